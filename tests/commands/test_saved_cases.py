"""Cases of a command: saved, drafted, triaged and run under pytest. No file may supply the command."""

import json
import tomllib

import pytest

from oddclip import Session
from oddclip.errors import UsageError
from training_script import COMMAND, FLAGS, LOSS, call_printed, name_command

pytestmark = pytest.mark.usefixtures("training_script")

LOG = """
    Traceback (most recent call last):
      File "/srv/asr/train.py", line 33, in <module>
        error_rate(row["text"])
      File "/srv/asr/scoring.py", line 3, in error_rate
        return 1 / len(reference)  # crashes on an empty one
    ZeroDivisionError: division by zero
"""


def case_in(path):
    return tomllib.loads(path.read_text())["case"][0]


@pytest.mark.slow
def test_a_saved_case_keeps_its_phase_and_ranks_and_not_its_command(project):
    how = ("--phase", "all", "--ranks", 2)
    assert (
        project.call("try", COMMAND, "2s,chars=0", "2s", *FLAGS, *how, "--save", "mine.toml").returncode == 1
    )
    case = case_in(project.folder / "mine.toml")
    assert (case["phase"], case["ranks"], case["step"][:8]) == ("valid", 2, "command-")
    assert "{nemo}" not in (project.folder / "mine.toml").read_text()
    status, results = project.run_json(COMMAND, "--cases", "mine.toml", "-k", "mine", *FLAGS)
    assert (status, results["mine"]["verdict"], results["mine"]["ranks"]) == (1, "crashed", 2)
    alone = project.call("shrink", "mine.toml")
    assert (alone.returncode, "give the command first" in alone.stderr) == (2, True)


@pytest.mark.slow
def test_new_drafts_a_case_in_validation_whose_next_command_runs(project):
    project.write("crash.log", LOG)
    done = project.call("new", "crash.log", "--step", COMMAND, *FLAGS, "--phase", "valid", "--json")
    draft = json.loads(done.stdout)
    assert (draft["reproduced"], draft["twin"] is None) == (True, False)
    assert case_in(project.folder / draft["path"])["phase"] == "valid"
    assert "{nemo}" not in (project.folder / draft["path"]).read_text()
    results = json.loads(call_printed(project, draft["next"], "--json").stdout)["results"]
    assert [(each["verdict"], each["phase"]) for each in results] == [
        ("crashed", "valid"),
        ("trained", "valid"),
    ]
    triaged = json.loads(project.call("triage", "crash.log", "--cases", draft["path"], "--json").stdout)
    assert triaged["known"] == [draft["case"]]
    assert triaged["next"].startswith(f"oddclip run 'python train.py --train {{nemo}}' -k {draft['case']}")


def test_new_picks_the_named_command_whose_script_is_in_the_traceback(project):
    name_command(project)
    project.write("crash.log", LOG)
    with Session(folder=project.folder, workers=1) as session:
        draft = session.new("crash.log", budget=0.01)
    assert draft.step == "asr"


@pytest.mark.parametrize("step", [COMMAND, "python train.py {ne\\\nmo}"])
def test_a_case_file_cannot_supply_a_command(project, step):
    project.write(
        "mine.toml", f'format = 1\n[[case]]\nid = "a"\nwhy = "b"\nclips = ["1s"]\nstep = {json.dumps(step)}'
    )
    with Session(folder=project.folder) as session, pytest.raises(UsageError, match="cannot supply"):
        session.shrink("mine.toml")


def test_triage_offers_no_command_from_a_file_of_known_failures(project):
    name_command(project)
    with Session(folder=project.folder) as session:
        signature = session.triage(text=LOG).signature
    entry = '[[failure]]\nstep = "{}"\nverdict = "crashed"\nsignature = "{}"\ncases = ["{}"]\n'
    entries = [entry.format("touch x {nemo}", signature, "theirs"), entry.format("asr", signature, "ours")]
    project.write("known.toml", "format = 1\n" + "".join(entries))
    with Session(folder=project.folder, known="known.toml") as session:
        found = session.triage(text=LOG)
    assert (found.known, found.next) == (["ours"], "oddclip run asr -k ours --known known.toml")


def test_a_toolkits_command_runs_in_its_folder_with_the_phase_and_ranks_of_one_run(project):
    project.write("toolkit.toml", f"format = 1\n[steps.asr]\ncommand = '{COMMAND}'\nloss = '{LOSS}'")
    folder = project.folder.rename(project.folder.with_name("mine"))
    with Session(folder=folder.parent, toolkits="mine") as session:
        assert session.run("mine/asr", "2s,chars=0").verdict == "trained"
        assert session.run("mine/asr", "2s,chars=0", phase="valid").verdict == "crashed"
        assert session.run("mine/asr", "2s", ranks=2).error_type == "IndexError"
        with pytest.raises(UsageError, match="train or valid"):
            session.run("mine/asr", "2s", phase="test")


@pytest.mark.slow
def test_pytest_takes_a_command_by_flag_by_decorator_and_by_fixture_from_any_folder(project):
    name_command(project, "[tool.pytest.ini_options]")
    project.write(
        "tests/test_mine.py",
        f"""
        import oddclip

        @oddclip.parametrize({COMMAND!r})
        def test_each(case):
            case.run().assert_passes()

        def test_stereo_by_hand(oddclip):
            assert oddclip.run("asr", "2s,rate=8000").verdict == "misread"
            assert oddclip.run({COMMAND!r}, "2s,chars=0", phase="valid").verdict == "crashed"
        """,
    )
    root, project.folder = project.folder, project.folder / "tests"
    done = project.pytest("-k", "stereo", "-v")
    assert (done.returncode, "test_each[stereo] PASSED" in done.stdout) == (0, True), done.stdout
    project.folder = root
    flags = (f"--oddclip={COMMAND}", "--oddclip-only", "--oddclip-phase=all")
    done = project.pytest(*flags, "-k", "empty-transcript", "-v")
    assert f"{COMMAND}::empty-transcript PASSED" in done.stdout
    assert f"{COMMAND}::empty-transcript[valid] FAILED" in done.stdout


@pytest.mark.slow
def test_a_baseline_holds_a_command_with_odd_quotes_and_its_rerun_line_pastes(project):
    (project.folder / "train.py").rename(project.folder / "it's $HOME.py")
    command = COMMAND.replace("train.py", '"it\'s $HOME.py"')
    run = (command, *FLAGS, "--phase", "all", "--known", "known.toml", "-k", "empty-transcript")
    assert project.call("run", *run, "--record").returncode == 0
    assert "{nemo}" not in (project.folder / "known.toml").read_text()
    done = project.call("run", *run, "--json")
    (known,) = [each for each in json.loads(done.stdout)["results"] if each["known"]]
    again = json.loads(call_printed(project, known["rerun"], "--json").stdout)
    assert (done.returncode, again["signature"], again["phase"]) == (0, known["signature"], "valid")
