"""A slip of the hand, or a refusal of the system's, costs no file and is never taken for a failed case."""

import json
import os
import signal
import subprocess
import sys

import pytest

from oddclip.cli.main import main
from user_project import eventually

RUN = "run train.py:step -k no-samples"
TOO_LONG = "x" * 300


@pytest.fixture
def call(project, monkeypatch, capsys):
    project.on_short_clips("pass")
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    return lambda line: (main(line.split()), *capsys.readouterr())


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (f"{RUN} --results train.py", "train.py: exists, and is no report"),
        (f"{RUN} --results manifest.json", "manifest.json: exists, and is no report"),
        (f"{RUN} --junitxml train.py", "give --junitxml another name"),
        (f"{RUN} --junitxml train.py/report.xml", "cannot write a file there"),
        (f"{RUN} --results a --junitxml a", "is a file that --results writes"),
        (f"{RUN} --known k.toml --record --results k.toml", "is a file that this run needs"),
        (f"{RUN} --results /", "cannot write a file there"),
        ("sweep train.py:step --html train.py", "give --html another name"),
        ("check train.py:step manifest.json --report train.py", "give --report another name"),
        ("check train.py:step manifest.json --report a --html a", "is a file that --report writes"),
        ("check train.py:step manifest.json --write train.py", "is no earlier copy of manifest.json"),
        ("list --cases pasted.toml", r"mend that line: 'format =\xa01'"),
        ("try train.py:step 1s --python ~no-such-user/python", "there is no such program"),
        ("try ~no-such-user/train.py:step 1s", "there is no such file"),
        (f"try {TOO_LONG}.py:step 1s", TOO_LONG),
        (f"list --toolkits {TOO_LONG}", TOO_LONG),
    ],
)
def test_it_is_refused_and_no_file_changes(project, call, line, complaint):
    project.write("manifest.json", '{"audio_filepath": "a.wav", "text": "a", "duration": 1}\n')
    (project.folder / "pasted.toml").write_text("# from a page\nformat =\xa01\n", "utf-8")
    files = lambda: {path: path.read_bytes() for path in project.folder.iterdir() if path.is_file()}  # noqa: E731
    before = files()
    status, stdout, stderr = call(line)
    assert (status, stdout, stderr.count("\n"), files()) == (2, "", 1, before)
    assert complaint in stderr


def test_a_folder_of_cases_that_cannot_be_read_is_not_passed_over(project, call, monkeypatch):
    inner = project.write("qa/inner/a.toml", "").parent
    listing = type(inner).iterdir

    def iterdir(folder):  # permissions do not bind root
        if folder == inner:
            raise PermissionError(13, "Permission denied")
        return listing(folder)

    monkeypatch.setattr(type(inner), "iterdir", iterdir)
    status, _, stderr = call("list --cases qa")
    assert (status, "inner: cannot read it" in stderr) == (2, True)


def test_a_bug_is_an_error_and_no_failure(call, monkeypatch):
    monkeypatch.setattr("oddclip.cli.machine.list_command", lambda _: 1 / 0)
    status, stdout, _ = call("list --json")
    assert (status, "a bug in oddclip" in json.loads(stdout)["error"]) == (3, True)


def test_reports_are_replaced_by_a_run_but_not_by_one_of_nothing(project):
    project.on_short_clips("pass")
    flags = ["--results=r.json", "--html=r.html", "--junitxml=r.xml"]
    assert [project.call(*RUN.split(), *flags).returncode for _ in range(2)] == [0, 0]
    reports = lambda: [(project.folder / name).read_bytes() for name in ("r.json", "r.html")]  # noqa: E731
    before = reports()
    statuses = [project.call("run", "train.py:step", "-k", k, *flags).returncode for k in ("zzz", "a or")]
    assert (statuses, reports()) == ([2, 2], before)


def test_results_of_other_tests_are_said_to_compare_nothing(project, call):
    for name in "ab":
        project.write(name, json.dumps({"results": [{"verdict": "trained", "reason": "", "case": name}]}))
    status, _, stderr = call("merge a --against b")
    assert (status, "nothing was compared" in stderr) == (2, True)
    assert call("merge a --against a")[0] == 0


def test_a_cancelled_shard_does_not_pass_for_a_whole_one(project, call):
    project.on_short_clips("open('started', 'w'); time.sleep(600)")
    run = project.start(
        "run", "train.py:step", "-k", "batch-of-one or no-samples", "--shard=1/1", "--results=r"
    )
    eventually((project.folder / "started").exists)
    run.send_signal(signal.SIGTERM)
    run.communicate()
    status, _, stderr = call("merge r")
    assert (status, "cut short" in stderr) == (2, True)
    assert "cut short" not in call("merge r --partial")[2]


@pytest.mark.parametrize("line", ["list", RUN])
@pytest.mark.parametrize(("sink", "status", "lines"), [("pipe", 141, 0), ("/dev/full", 3, 1)])
def test_output_that_cannot_be_written(project, line, sink, status, lines):
    project.on_short_clips("pass")
    if sink == "pipe":
        reader, sink = os.pipe()
        os.close(reader)
    with open(sink, "w") as stdout:
        command = [sys.executable, "-m", "oddclip", *line.split()]
        done = subprocess.run(command, cwd=project.folder, stdout=stdout, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (status, lines)
