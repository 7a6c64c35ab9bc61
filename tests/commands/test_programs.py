"""Commands without torch: how they are started and judged, and what they may leave behind."""

import subprocess

import pytest

import oddclip
from oddclip.runner.explanation import explain

SCRIPT = """
import json, os, sys

rows = [json.loads(line) for line in open(sys.argv[1])]
short = [row for row in rows if row["duration"] < 0.1]
if short:
    {on_short}
{then}
"""


def script(project, on_short="pass", then=""):
    project.write("train.py", SCRIPT.format(on_short=on_short, then=then))


def run(project, command="python train.py {nemo}", clips=("100", "2s"), **settings):
    with oddclip.Session(folder=project.folder, **settings) as session:
        return session.run(command, *clips)


@pytest.mark.parametrize("command", ["python train.py {nemo}", "python -m train {nemo}", "sh run.sh {nemo}"])
@pytest.mark.parametrize(
    ("on_short", "verdict"),
    [
        ("sys.exit(0)", "trained"),
        ("1 / 0", "crashed"),
        ("raise ValueError(short[0]['audio_filepath'] + ' is too short')", "rejected"),
        ("sys.exit('error: ' + short[0]['audio_filepath'] + ' is too short')", "rejected"),
        ("sys.exit(3)", "crashed"),
        ("os.kill(os.getpid(), 11)", "crashed"),
    ],
)
def test_each_ending_gets_its_verdict_however_it_is_started(project, command, on_short, verdict):
    script(project, on_short)
    project.write("run.sh", 'PYTHONPATH=. python train.py "$@"')
    result = run(project, command)
    assert result.verdict == verdict, explain(result)
    assert result.isolation == ("process" if command.startswith("sh") else "fork")
    assert "were not watched" in result.notes[0]


def test_an_error_counts_though_the_shell_script_goes_on_and_one_that_the_control_has_too_does_not(project):
    script(project, "[][0]")
    project.write("run.sh", 'python -c "import optional_thing"\npython train.py "$@"\necho done')
    with oddclip.Session(folder=project.folder) as session:
        assert session.run("sh run.sh {nemo}", "1s").verdict == "trained"
        assert session.run("sh run.sh {nemo}", "100").error_type == "IndexError"


def test_an_error_that_the_trainer_catches_before_it_exits_is_the_cause(project):
    script(project, "\n    ".join(["try: [][0]", "except IndexError: sys.exit(1)"]))
    assert run(project).signature.startswith("IndexError | train.py")


@pytest.mark.parametrize(
    ("on_short", "verdict"),
    [("pass", "trained"), ("print('loss: nan')", "nonfinite"), ("sys.exit()", "dropped")],
)
def test_the_loss_is_read_from_the_log_and_ends_an_endless_run(project, on_short, verdict):
    script(project, on_short, "import time\nwhile True: print('step 1 loss: 2.5'); time.sleep(0.005)")
    result = run(project, loss=r"loss: (\S+)")
    assert result.verdict == verdict
    assert verdict != "trained" or result.loss == 2.5


@pytest.mark.parametrize("mirror", ["", "1"], ids=["overlay where allowed", "mirror"])
@pytest.mark.parametrize("command", ["python train.py {nemo}", "sh run.sh {nemo}"])
def test_the_project_is_read_and_left_as_it_was(project, monkeypatch, mirror, command):
    monkeypatch.setenv("ODDCLIP_MIRROR", mirror)
    project.write("conf/model.yaml", "width: 3")
    project.write("run.sh", 'test ! -e shell.log && echo ran > shell.log && python train.py "$@"')
    (project.folder / "big.pt").write_bytes(bytes(5 << 20))
    script(
        project,
        then="assert open('conf/model.yaml').read() == 'width: 3' and os.path.getsize('big.pt') == 5 << 20\n"
        "os.mkdir('checkpoints')\n"
        "for name in ('checkpoints/last.pt', 'conf/model.yaml', 'big.pt', __file__ + '.log'):\n"
        "    open(name, 'a').write('more')\n"
        "assert not os.listdir(sys.argv[2]); open(sys.argv[2] + '/last.pt', 'w')\n"
        "os.makedirs(os.environ['HF_DATASETS_CACHE'])",
    )
    before = {path: path.is_file() and path.read_bytes() for path in project.folder.rglob("*")}
    with oddclip.Session(folder=project.folder, workers=2) as session:
        results = session.run_cases(
            *(f"{command} {{out}}::{case}" for case in ("batch-of-one", "all-tiny"))
        ).results
    assert [each.verdict for each in results] == ["trained", "trained"], explain(results[0])
    assert {path: path.is_file() and path.read_bytes() for path in project.folder.rglob("*")} == before


def test_a_sitecustomize_of_the_users_still_runs_beside_the_watch(project, monkeypatch):
    project.write("site/sitecustomize.py", "import builtins; builtins.MARK = 1")
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site"))
    script(project, "[][0]", "assert MARK")
    project.write("run.sh", 'python train.py "$@" 2>/dev/null')
    assert run(project, "sh run.sh {nemo}").error_type == "IndexError"


def test_each_placeholder_and_variable_has_its_value(project):
    project.write(
        "show.py",
        "import os, sys; print(os.environ['A'], sys.argv[3:], "
        "*(len(list(open(name))) for name in sys.argv[1:3]))",
    )
    command = "A={seed} python show.py {rows} {rows:valid} {count} {device}"
    settings = {"row": "{id}", "seed": 5, "clips": ["1s,count=3"]}
    assert run(project, command, **settings).log == "5 ['3', 'cpu'] 3 4\n"
    assert run(project, command, phase="valid", **settings).log == "5 ['3', 'cpu'] 6 3\n"


def test_a_trainer_is_told_how_many_copies_were_started(project):
    project.write("show.py", "import sys; sys.stdout.write(sys.argv[2])")
    command = "python show.py {nemo} {ranks}"
    assert [run(project, command, **ranks).log for ranks in ({}, {"ranks": 2})] == ["1", "22"]


def test_a_named_command_runs_in_its_project_from_any_folder_and_so_does_a_toolkits(project):
    script(project, "[][0]")
    project.write(
        "pyproject.toml", '[tool.oddclip]\ntoolkits = ["kit"]\ncommands = { asr = "python train.py {nemo}" }'
    )
    project.write("kit/toolkit.toml", '[steps.ctc]\ncommand = "python ../train.py {nemo}"')
    with oddclip.Session(folder=project.folder / "kit") as session:
        results = [session.run(name, "100") for name in ("asr", "kit/ctc")]
    assert [(each.step, each.error_type) for each in results] == [
        ("asr", "IndexError"),
        ("kit/ctc", "IndexError"),
    ]


@pytest.mark.parametrize(
    ("then", "cause"),
    [
        ("rows[0]['transcript']", "It looks for a column 'transcript'"),
        ("raise ValueError('--text_column_name sentence not found in dataset')", "a column 'sentence'"),
        ("raise ValueError('Unknown split \"test\". Should be one of')", "evaluate on `validation`"),
        ("raise ValueError('SyncBatchNorm layers only work with GPU modules')", "Turn it off"),
        ("raise TypeError('`devices` selected with `CPUAccelerator` should be an int')", "Pass {ranks}"),
        ("open('data/tokens.txt')", "vocabulary or tokenizer is missing"),
        ("{'7': 1}[rows[0]['text'][0]]", "--alphabet"),
        ("import socket; raise socket.gaierror(-3, 'Temporary failure')", "It wants the network"),
        ("raise OSError('libavutil.so.56: cannot open shared object file')", "Install FFmpeg's"),
        ("import ctypes; ctypes.CDLL('libnone.so')", "Install libnone.so"),
        ("import no_such_toolkit", "has no no_such_toolkit"),
        ("import argparse; argparse.ArgumentParser().parse_args()", "unrecognized arguments"),
        ("import time; time.sleep(99)", "No update was seen within the time"),
    ],
)
def test_a_failing_control_gets_its_likely_cause(project, monkeypatch, tmp_path, then, cause):
    monkeypatch.setenv("ODDCLIP_CACHE", str(tmp_path / "cache"))
    script(project, then=then)
    result = run(project, timeout=0.5 if "sleep" in then else 60)
    assert (result.verdict, result.reason_code) == ("error", "control_failed")
    assert cause in result.reason


@pytest.mark.parametrize(("then", "runs"), [("rows[0]['transcript']", 1), ("1 / 0", 2 + 12)])
def test_a_fresh_process_and_twelve_other_controls_are_tried_only_if_its_cause_is_unknown(
    project, monkeypatch, tmp_path_factory, then, runs
):
    outside = tmp_path_factory.mktemp("outside")
    monkeypatch.setenv("ODDCLIP_CACHE", str(outside))
    script(project, then=f"open('{outside}/runs', 'a').write('x'); {then}")
    assert run(project).verdict == "error"
    assert len((outside / "runs").read_text()) == runs


def test_a_control_whose_loss_is_not_finite_gets_its_likely_causes(project, monkeypatch, tmp_path):
    monkeypatch.setenv("ODDCLIP_CACHE", str(tmp_path / "cache"))
    script(project, then="print('loss nan')")
    assert "may lack weights" in run(project, loss=r"loss (\S+)").reason


def test_a_failing_control_can_be_run_by_hand_on_the_data_that_is_kept(project, monkeypatch, tmp_path):
    monkeypatch.setenv("ODDCLIP_CACHE", str(tmp_path / "a cache"))
    monkeypatch.setenv("PATH", str(tmp_path / "no python here"))
    script(project, then="print('epoch 1'); open(rows[0]['audio_filepath']); rows[0]['transcript']")
    result = run(project)
    by_hand = subprocess.run(result.command, shell=True, capture_output=True, text=True)
    assert "KeyError: 'transcript'" in by_hand.stderr
    assert all(part in explain(result) for part in (result.command, "epoch 1", '"audio_filepath"'))


def test_a_program_that_is_not_there_is_said_to_be_missing(project, monkeypatch, tmp_path):
    monkeypatch.setenv("ODDCLIP_CACHE", str(tmp_path / "cache"))
    assert "no-such-trainer: No such file" in run(project, "no-such-trainer {kaldi}").reason
