"""`list`, `doctor`, `init` and `env` in a session."""

import json

import pytest

from oddclip import HarnessError, Session, UsageError
from oddclip.cli.main import main
from registries import PYTHON


def test_a_new_toolkit_is_listed_and_runs_in_the_same_session(tmp_path):
    with Session(folder=tmp_path) as session:
        assert "mine/train" not in [step.id for step in session.list().steps]
        new = session.init("mine")
        assert new.files == ["mine/steps.py", "mine/toolkit.toml", "pyproject.toml"]
        assert [step.id for step in session.list("mine").steps] == [new.step]
        assert session.run(new.step, "1s").verdict == "trained"


def test_a_session_locks_builds_lists_and_removes(kit, registry):
    session = Session(toolkits=kit.folder)
    assert [each.place for each in session.env_lock("kit").locked] == [str(kit.lock)]
    [built] = session.env_build("kit").built
    [listed] = session.env_list("kit").environments
    assert built.place == f"{listed.place}/bin/python"
    assert listed.bytes > 0
    assert session.doctor("kit").checks[-1].detail == "1.0 is built"
    with pytest.raises(UsageError, match="has no release '2'"):
        session.env_build("kit", release="2")
    assert session.env_remove("kit", release="2").removed == []
    assert [each.name for each in session.env_remove("kit").removed] == [listed.name]
    assert session.env_list("kit").environments == []


def test_a_release_that_cannot_be_built_does_not_stop_the_others(kit, registry):
    kit.ask_for(f'pypi = ["absent==1.0"]\n[releases."0.9"]\npython = "{PYTHON}"\npypi = ["speechkit==1.0"]')
    session = Session(toolkits=kit.folder)
    with pytest.raises(HarnessError, match=r"cannot build kit 1\.0"):
        session.env_build("kit", release="all")
    assert [each.release for each in session.env_list("kit").environments] == ["0.9"]


def test_an_old_release_may_write_its_requirements_as_was_allowed_then(kit, registry):
    registry.add_wheel("speechkit", "0.1", "features (>=1.0.*)")
    kit.ask_for('pypi = ["speechkit==0.1"]')
    assert kit.show('v("features")') == "1.0"


def test_the_command_prints_what_the_session_returns(registry, capsys):
    assert main(["list", "nemo", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == Session().list("nemo").to_json()


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("list --with x", "--with is for `env build`"),
        ("lock kit --with x", "--with is for `env build`"),
        ("remove kit --with x", "--with is for `env build`"),
        ("lock kit --runtime docker", "leave out --runtime docker"),
        ("list kti", "nothing was built under the name 'kti'"),
    ],
)
def test_env_refuses_what_it_would_not_honour(registry, capsys, words, complaint):
    assert main(["env", *words.split()]) == 2
    assert complaint in capsys.readouterr().err
