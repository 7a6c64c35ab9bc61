import os
import subprocess
import sys
import venv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement

from oddclip.environments.additions import Repository, parse_addition
from oddclip.environments.environment import prepare_environment
from oddclip.environments.packages import find_uv
from oddclip.errors import HarnessError, UsageError
from oddclip.toolkits.toolkit import Toolkit
from registries import write_checkout

ALL = 'v("speechkit"), v("features"), v("decoder")'


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", "-C", folder, *identity, *arguments], text=True).strip()


def commit(folder):
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Change")
    return git(folder, "rev-parse", "HEAD")


def state_of(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*") if ".git" not in path.parts}


def test_another_release_changes_only_what_it_must(kit, registry):
    assert kit.show(ALL) == "1.0 1.0 1.0"
    registry.add_wheel("speechkit", "2.0", "features", 'decoder>=2; extra == "asr"')
    registry.add_wheel("features", "2.0")
    registry.add_wheel("decoder", "2.0")
    assert kit.show(ALL, "speechkit==2.0") == "2.0 1.0 2.0"
    assert kit.show(ALL) == "1.0 1.0 1.0"
    registry.requests.clear()
    assert kit.show(ALL, "speechkit==2.0") == "2.0 1.0 2.0"
    assert registry.requests == []
    with pytest.raises(HarnessError, match=r"speechkit==7"):
        kit.prepare("speechkit==7")


def test_what_only_the_locked_release_needed_is_hidden(kit, registry):
    registry.add_wheel("speechkit", "0.5", "decoder")
    found = '[name for name in ("features", "decoder") if __import__("importlib.util").util.find_spec(name)]'
    listed = 'sorted({each.name for each in __import__("importlib.metadata").metadata.distributions()})'
    assert kit.show(f"{found}, {listed}", "speechkit==0.5") == "['decoder'] ['decoder', 'speechkit']"
    assert kit.show(found) == "['features', 'decoder']"


def test_a_bare_name_is_the_newest_release_each_time(kit, registry):
    assert kit.show('v("speechkit")', "speechkit") == "1.0"
    registry.add_wheel("speechkit", "3.0")
    assert kit.show('v("speechkit")', "speechkit") == "3.0"


def test_a_package_locked_without_dependencies_stays_without(kit, registry):
    kit.ask_for('pypi_no_deps = ["speechkit==1.0"]')
    registry.add_wheel("speechkit", "2.0", "vanished")
    assert kit.show('v("speechkit")', "speechkit==2.0") == "2.0"


@pytest.mark.parametrize("under_git", [True, False])
def test_a_checkout_runs_as_it_is_now_and_is_left_alone(kit, registry, tmp_path, under_git):
    checkout = write_checkout(tmp_path / "my checkout", "__version__ = 'old'")
    if under_git:
        commit(checkout)
    assert kit.show('v("speechkit")', str(checkout)) == "old"
    module = checkout / "speechkit/__init__.py"
    times = module.stat()
    module.write_text("__version__ = 'new'")
    os.utime(module, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert kit.show('v("speechkit")', f"speechkit @ {checkout.as_uri()}") == "new"
    (checkout / "speechkit/added.py").write_text("word = 'untracked'")
    before = state_of(checkout)
    assert kit.show('__import__("speechkit.added").added.word', "./my checkout") == "untracked"
    assert state_of(checkout) == before


def test_a_git_url_follows_its_branch_and_holds_to_a_commit(kit, registry, tmp_path):
    folder = write_checkout(tmp_path / "upstream", "__version__ = 'first'")
    first, url = commit(folder), f"git+{folder.as_uri()}"
    assert kit.show('v("speechkit")', f"{url}@main") == "first"
    commit(write_checkout(folder, "__version__ = 'second'"))
    assert kit.show('v("speechkit")', f"{url}@main") == "second"
    assert kit.show('v("speechkit")', f"speechkit @ {url}@{first[:10]}") == "first"


def test_the_users_python_is_used_and_never_changed(kit, registry, tmp_path):
    own = tmp_path / "own venv"
    venv.create(own, symlinks=True)
    subprocess.run(
        [find_uv(), "pip", "install", "-q", "-p", own / "bin/python", "speechkit[asr]"], check=True
    )
    (own / ".lock").unlink()
    registry.add_wheel("features", "2.0")
    wheel = registry.add_wheel("speechkit", "2.0", "features")
    before = state_of(own)
    kit.prepare(str(wheel), python=str(own))
    assert state_of(own) == before
    assert kit.show(f"sys.prefix, {ALL}", str(wheel), python=str(own)) == f"{own} 2.0 1.0 1.0"


def test_without_a_lock_steps_run_in_oddclips_python(registry, tmp_path):
    environment = prepare_environment(Toolkit("loose", tmp_path), None, requirements=("features",))
    assert str(environment.python) == sys.executable
    assert "features" in os.listdir(environment.variables["PYTHONPATH"].split(os.pathsep)[0])


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("kit[asr]>=2", Requirement("kit[asr]>=2")),
        ("https://example.invalid/a/kit", Repository("https://example.invalid/a/kit")),
        ("git@example.invalid:a/kit.git", Repository("ssh://git@example.invalid/a/kit.git")),
        (
            "kit[asr] @ git+ssh://git@example.invalid/kit@refs/pull/7/head#subdirectory=py",
            Repository("ssh://git@example.invalid/kit", "refs/pull/7/head", "py", "asr"),
        ),
        ("kit @ https://example.invalid/kit.whl", Requirement("kit @ https://example.invalid/kit.whl")),
    ],
)
def test_what_with_can_name(text, meaning):
    assert parse_addition(text) == meaning


@pytest.mark.parametrize(
    "text", ["", "kit=2", "-e .", "--index-url=x/y", "./absent", "/", "git+file:///a@--x"]
)
def test_what_it_cannot(text):
    with pytest.raises(UsageError, match="--with"):
        parse_addition(text)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"@[]/.~#= \0é", "kit", "git+", "https://", "file://", "==1"])).map("".join))
def test_any_text_is_understood_or_refused(text):
    try:
        assert parse_addition(text) is not None
    except UsageError as error:
        assert str(error).startswith("--with")
