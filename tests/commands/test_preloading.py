"""What the worker imports for a command must be what the command would have imported itself."""

import pytest

import oddclip

# It tells on a short clip only, so the healthy control trains whatever was imported.
SCRIPT = """
import json, os, sys
{first}
import trainer
if any(json.loads(line)["duration"] < 0.1 for line in open(sys.argv[1])):
    raise RuntimeError(" ".join([trainer.SETTING, trainer.loader.PLACE, str(trainer.PID != os.getpid())]))
"""
TRAINER = "import os, loader\nSETTING, PID = os.environ.get('SETTING', 'unset'), os.getpid()\n"


@pytest.fixture
def seen(project, tmp_path_factory, monkeypatch):
    """The library's setting, where its loader is from, and whether the worker had imported it."""
    installed, checkout = tmp_path_factory.mktemp("installed"), tmp_path_factory.mktemp("checkout")
    (installed / "trainer.py").write_text(TRAINER)
    (installed / "loader.py").write_text("PLACE = 'installed'")
    (checkout / "loader.py").write_text("PLACE = 'checkout'")
    monkeypatch.setenv("PYTHONPATH", str(installed))

    def run(variables="", first=""):
        project.write("train.py", SCRIPT.format(first=first.format(checkout=checkout)))
        variables = variables.format(checkout=checkout, installed=installed)
        with oddclip.Session(folder=project.folder) as session:
            result = session.run(f"{variables} python train.py {{nemo}}", "100")
        assert result.isolation == "fork"
        return result.message.split()

    return run


def test_a_library_reads_the_commands_variable_as_it_loads(seen):
    assert seen(variables="SETTING=on") == ["on", "installed", "True"]


def test_a_library_reads_what_the_script_set_before_importing_it_and_no_more(seen):
    assert seen(first="os.environ.setdefault('SETTING', 'on')") == ["on", "installed", "True"]
    assert seen(first="import trainer; os.environ['SETTING'] = 'late'") == ["unset", "installed", "True"]


def test_what_the_control_compiled_is_compiled_before_the_fork(seen):
    first = (
        "import re, trainer; before = len(re._cache); re.compile('odd = clip+', re.I); "
        "trainer.SETTING = str(len(re._cache) == before)"
    )
    assert seen(first=first)[0] == "True"


@pytest.mark.parametrize(
    "way", [{"variables": "PYTHONPATH={checkout}:{installed}"}, {"first": "sys.path.insert(0, '{checkout}')"}]
)
def test_a_checkout_is_not_exchanged_for_the_installed_release(seen, way):
    assert seen(**way)[1] == "checkout"


def test_nor_is_the_projects_own_copy_that_a_library_imports(seen, project):
    project.write("loader.py", "PLACE = 'project'")
    assert seen()[1] == "project"


@pytest.mark.parametrize(
    ("edit", "then"),
    [
        ("os.environ['SETTING'] = 'on'", ["on", "installed"]),
        ("sys.path.insert(0, '{checkout}')", ["unset", "checkout"]),
    ],
)
def test_what_an_earlier_run_imported_is_given_up_after_an_edit_that_bears_on_it(seen, edit, then):
    assert seen() == ["unset", "installed", "True"]
    assert seen(first=edit)[:2] == then
    assert seen() == ["unset", "installed", "True"]


def test_a_rerun_imports_once_and_a_library_that_is_no_longer_asked_for_stays_out(
    project, tmp_path, monkeypatch
):
    library = tmp_path / "site-packages"
    library.mkdir()
    (library / "trainer.py").write_text(
        f"open({str(tmp_path / 'imports')!r}, 'a').write('x'); exec('import os', {{}})"
    )
    (library / "patch.py").write_text("import trainer; trainer.PATCHED = True")
    monkeypatch.setenv("PYTHONPATH", str(library))

    def run(imported, fault):
        (tmp_path / "imports").write_text("")
        short = "json.loads(open(sys.argv[1]).readline())['duration'] < 0.1"
        project.write("train.py", f"import json, sys, {imported}\nif {short}:\n    {fault}")
        with oddclip.Session(folder=project.folder) as session:
            result = session.run("python train.py {nemo}", "100")
        return result.error_type, len((tmp_path / "imports").read_text())

    assert run("trainer, patch", "1 / 0") == ("ZeroDivisionError", 2)
    assert run("trainer, patch", "trainer.PATCHED") == (None, 1)
    assert run("trainer", "trainer.PATCHED")[0] == "AttributeError"


def test_a_script_for_torchrun_is_told_of_ranks(project, monkeypatch, tmp_path):
    monkeypatch.setenv("ODDCLIP_CACHE", str(tmp_path / "cache"))
    project.write("train.py", "import os; os.environ['LOCAL_RANK']")
    with oddclip.Session(folder=project.folder) as session:
        assert "Give --ranks 1" in session.run("python train.py {nemo}", "1s").reason
    with oddclip.Session(folder=project.folder, ranks=1) as session:
        assert session.run("python train.py {nemo}", "1s").verdict == "trained"
