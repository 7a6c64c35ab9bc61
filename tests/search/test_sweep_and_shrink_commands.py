"""The commands, on real workers."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile

from oddclip import Session, UsageError
from oddclip.cli.main import main
from oddclip.reports.sweep import SweepReport

STEPS = """
import os, time
import numpy as np
import soundfile

def framing(batch):
    waves = [soundfile.read(clip.path)[0] for clip in batch.clips]
    return sum(np.lib.stride_tricks.sliding_window_view(wave, 400).std() for wave in waves)

def guarded(batch):
    for clip in batch.clips:
        if clip.samples < batch.options["least"]:
            raise ValueError(f"{clip.id} is too short: {clip.samples} samples")
    return framing(batch)

def labels(batch):
    return float("inf") if any(len(clip.text) > clip.samples // 320 for clip in batch.clips) else 1.0

def stacking(batch):
    return float(np.stack([soundfile.read(clip.path)[0].std(axis=0) for clip in batch.clips]).size)

def stalls(batch):
    if any(clip.samples == 0 for clip in batch.clips):
        with open("stalled.part", "w") as file:
            file.write(str(os.getpid()))
        os.rename("stalled.part", "stalled")
        time.sleep(600)
    return framing(batch)

def nameless(batch):
    if any(clip.samples < 400 for clip in batch.clips):
        raise ValueError("the audio is too short: it needs 400 samples")
    return 1.0

def lone(batch):
    return float("nan") if len(batch.clips[0].text) == 41 else 1.0

def markup(batch):
    if batch.clips[0].samples < 400:
        os.makedirs("taken.html", exist_ok=True)
        raise KeyError("<script>alert(1)</script>")
    return 1.0

def broken(batch):
    return "no loss"
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "steps.py").write_text(STEPS)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def oddclip(capsys):
    def oddclip(line):
        status = main(line.split())
        output = capsys.readouterr()
        return status, json.loads(output.out) if "--json" in line else output.out + output.err

    return oddclip


def spans(found):
    return [(each["first"], each["last"], each["verdict"]) for each in found["ranges"]]


def test_a_guard_is_checked_against_an_earlier_sweep(oddclip, tmp_path):
    status, before = oddclip("sweep steps.py:framing --min 395 --max 405 --seeds 1 --json")
    assert (status, before["runs"], before["format"]) == (1, 11, 1)
    assert spans(before) == [(395, 399, "crashed"), (400, 405, "trained")]
    assert before["ranges"][0]["signature"].startswith("ValueError | steps.py:")
    (tmp_path / "before.json").write_text(json.dumps(before), "utf-16")  # as PowerShell redirects

    status, text = oddclip("sweep steps.py:guarded -o least=400 --against before.json --plot")
    assert status == 0
    assert "trains from 400 samples, 0.025 s" in text
    assert "not probed" in text
    assert "guarded      395 to 399 (was crashed, is rejected)" in text
    assert "rejected |#####      |" in text

    status, after = oddclip("sweep steps.py:guarded -o least=402 --against before.json --json")
    assert (status, after["against"]["conclusion"]) == (1, "not mended exactly: too strict at 2 lengths")

    status, text = oddclip("sweep steps.py:framing --against before.json --batch beside")
    assert (status, "swept another batch" in text) == (2, True)


def test_the_transcript_is_swept(oddclip):
    _, found = oddclip("sweep steps.py:labels --vary chars --clip 1s --max 80 --seeds 1 --json")
    assert (spans(found), found["unit"]) == ([(0, 50, "trained"), (51, 80, "nonfinite")], "characters")


@pytest.mark.parametrize(
    ("batch", "verdict"),
    [("alone", "trained"), ("smallest", "trained"), ("beside", "crashed")],
)
def test_the_clip_s_company_can_be_chosen(oddclip, batch, verdict):
    _, found = oddclip(f"sweep steps.py:stacking --clip channels=2 --batch {batch} --min 9 --max 9 --json")
    assert (spans(found), found["count"]) == ([(9, 9, verdict)], 2 if batch == "smallest" else 1)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("sweep steps.py:framing --min 2s --max 1s", 2, "beyond --max"),
        ("sweep steps.py:framing --max 3.2", 2, "--max: '3.2' is not a length"),
        ("sweep steps.py:framing --max 99999s", 2, "--max: the length is outside the limit"),
        ("sweep steps.py:framing --clip steps.py", 2, "is no synthetic clip"),
        ("sweep steps.py:framing --against steps.py", 2, "is not a saved sweep"),
        ("sweep steps.py:framing -n 0", 2, "not a whole number from 1"),
        ("sweep steps.py:framing --seeds 0", 2, "--seeds: '0' is not a whole number from 1"),
        ("sweep steps.py:framing --batch all", 2, "choose from alone, smallest, beside"),
        ("sweep steps.py:framing --vary rate", 2, "choose from length, chars"),
        ("sweep steps.py:framing --batch alone --beside 1s", 2, "leave out that or --beside"),
        ("sweep steps.py:framing --exhaustive --max 100s", 2, "over the limit of 1,000,000 runs"),
        ("sweep steps.py:framing --cases cases.toml", 2, "unrecognized arguments: --cases"),
        ("sweep steps.py:framing --known steps.py", 2, "steps.py: is not valid TOML"),
        ("sweep steps.py:framing --html steps.py", 2, "steps.py: exists"),
        ("shrink steps.py:framing 399 --known steps.py", 2, "steps.py: is not valid TOML"),
        ("shrink steps.py:framing 399 --budget soon", 2, "--budget: 'soon' is no time"),
        ("shrink steps.py:framing 399 --budget 0", 2, "is no budget"),
        ("sweep steps.py:broken", 3, "steps.py:broken: "),
        ("shrink steps.py:broken 1s", 3, "steps.py:broken: "),
        ("shrink steps.py:framing 1s", 0, "nothing to shrink"),
    ],
)
def test_what_cannot_be_searched_says_why(oddclip, line, status, message):
    found, text = oddclip(line)
    assert (found, message in text) == (status, True), text


def test_only_an_exhaustive_sweep_is_sure_to_find_a_lone_failure():
    with Session() as session:
        swept = {"vary": "chars", "clip": "100", "max": 90, "seeds": 1}
        inferred = session.sweep("steps.py:lone", **swept)
        whole = session.sweep("steps.py:lone", **swept, exhaustive=True)
    assert [(each.verdict, each.evidence) for each in inferred.ranges] == [("trained", "inferred")]
    assert spans(whole.to_json()) == [(0, 40, "trained"), (41, 41, "nonfinite"), (42, 90, "trained")]
    assert ({each.evidence for each in whole.ranges}, whole.runs, whole.exit_status) == ({"run"}, 91, 1)


def test_a_session_sweeps_and_shrinks_from_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    with Session(folder=tmp_path, workers=1) as session:
        found = session.sweep("steps.py:framing", min=398, max="25ms", seeds=1, beside="1s", html="s.html")
        small = session.shrink("steps.py:framing", "399", "3s,count=8", budget="2m")
    assert [(each.first, each.last, each.verdict) for each in found.ranges] == [
        (398, 399, "crashed"),
        (400, 400, "trained"),
    ]
    assert (found.beside, found.advice.first, found.exit_status) == (["1s"], 400, 1)
    assert "trains from 400 samples" in (tmp_path / "s.html").read_text()
    assert ([clip.spec for clip in small.clips], small.original.clips, small.exit_status) == (["0"], 9, 1)

    saved = tmp_path / "saved.json"
    saved.write_text(json.dumps(found.to_json()))
    assert saved.read_text().startswith('{"format": 1, "kind": "sweep", "step"')
    assert SweepReport.read(saved) == found
    saved.write_text(json.dumps(found.to_json() | {"ranges": [{"first": "0"}]}))
    with pytest.raises(UsageError, match=r"saved.json: .*ranges\[0\].first"):
        SweepReport.read(saved)


def test_under_strict_a_refusal_that_names_no_clip_is_a_failure(oddclip):
    line = "sweep steps.py:nameless --min 399 --max 400 --seeds 1 -n 1"
    status, lenient = oddclip(f"{line} --json")
    assert (status, spans(lenient)) == (0, [(399, 399, "rejected"), (400, 400, "trained")])
    Path("before.json").write_text(json.dumps(lenient))
    status, text = oddclip(f"{line} --strict")
    assert (status, "does not name the clip" in text) == (1, True)
    assert oddclip(f"{line} --strict --against before.json --json")[1]["against"]["clean"] is False
    assert oddclip("shrink steps.py:nameless 1 --strict -n 1")[0] == 1


def test_known_failures_are_marked_and_a_case_can_be_shrunk(oddclip):
    Path("cases.toml").write_text('format = 1\n[[case]]\nid = "mine"\nwhy = "."\nclips = ["1s", "3"]\n')
    _, small = oddclip("shrink steps.py:framing mine --cases cases.toml -n 1 --json")
    assert ([clip["spec"] for clip in small["clips"]], small["result"]["known"]) == (["0"], False)
    signature = json.dumps(small["signature"])
    Path("known.toml").write_text(
        f'[[failure]]\nstep = "steps.py:framing"\nverdict = "crashed"\nsignature = {signature}'
    )
    assert oddclip("shrink steps.py:framing 0 --known known.toml -n 1 --json")[1]["result"]["known"]
    line = "sweep steps.py:framing --max 0 --known known.toml -n 1"
    assert "known: ValueError" in oddclip(line)[1]
    assert oddclip(f"{line} --no-known --json")[1]["known"] == []


def test_the_html_report_replaces_a_stranger_s_file_only_by_force_and_keeps_text_as_text(oddclip):
    Path("notes.html").write_text("my notes")
    line = "sweep steps.py:markup --max 0 -n 1 --html notes.html"
    assert (oddclip(line)[0], Path("notes.html").read_text()) == (2, "my notes")
    assert oddclip(f"{line} --force")[0] == 1
    page = Path("notes.html").read_text()
    assert ("&lt;script&gt;alert(1)" in page, "<script" in page, '<rect class="crashed"' in page) == (
        True,
        False,
        True,
    )


def test_an_html_report_that_cannot_be_written_does_not_cost_the_answer(oddclip):
    status, found = oddclip("sweep steps.py:markup --max 0 -n 1 --html taken.html --json")
    assert (status, spans(found), "taken.html" in found["unwritten"]) == (2, [(0, 0, "crashed")], True)


def test_private_files_shrink_to_synthetic_clips(oddclip):
    soundfile.write("mono.wav", np.linspace(0, 1, 9000), 16000)
    soundfile.write("stereo.flac", np.zeros((7000, 2)), 44100)
    status, found = oddclip(
        "shrink steps.py:stacking mono.wav,count=3 stereo.flac,text=secret mono.wav --json"
    )
    assert [(clip["samples"], clip["spec"]) for clip in found["clips"]] == [(0, "0"), (0, "0,channels=2")]
    assert (status, found["stopped"]) == (1, None)
    assert oddclip(found["rerun"].removeprefix("oddclip ") + " --json")[1]["signature"] == found["signature"]


def test_the_budget_ends_a_run_that_stalls(oddclip):
    _, found = oddclip("shrink steps.py:stalls 1s 399 --budget 1500ms --json")
    assert (found["stopped"], found["verdict"]) == ("out of time", "crashed")


@pytest.mark.parametrize("line", ["sweep steps.py:stalls", "shrink steps.py:stalls 1s 399"])
def test_ctrl_c_prints_what_is_known_and_leaves_nothing(line, tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    command = [sys.executable, "-m", "oddclip", *line.split(), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while not (tmp_path / "stalled").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)  # as Ctrl-C, which a shell may have told us to ignore
        found = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, found["stopped"]) == (130, "interrupted")
    assert "ranges" in found or [clip["samples"] for clip in found["clips"]] == [399]
    assert not list((tmp_path / "tmp").iterdir())
    assert not Path("/proc", (tmp_path / "stalled").read_text()).exists()
