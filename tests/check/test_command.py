"""`oddclip check` as a user runs it, on a real worker."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile

import sample_datasets as samples

STEP = """
import wave

def step(batch):
    for clip in batch.clips:
        audio = wave.open(clip.path)
        assert audio.getnchannels() == 1
        if audio.getnframes() < batch.options.get("shortest", 1600):
            raise ValueError(f"{clip.id} is too short")
    return 1.0
"""


@pytest.fixture
def oddclip(tmp_path):
    (tmp_path / "mine.py").write_text(STEP)

    def oddclip(*arguments, command=("check", "mine.py:step")):
        argv = [sys.executable, "-m", "oddclip", *command, *map(str, arguments)]
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert "Traceback" not in done.stderr
        return done

    return oddclip


def test_it_reports_and_writes_a_copy_that_passes(oddclip, tmp_path):
    path = samples.nemo(tmp_path)
    lines = path.read_text().splitlines()
    samples.save(path, [*lines, "{oops", '{"audio_filepath": "=1+1\\u001b.wav"}'])
    done = oddclip(path, "--write", "clean.json", "--report", "list.csv")
    assert done.returncode == 1
    assert "leave out clips under 0.1 s\n" in done.stdout
    assert "2 of 4 clips will fail" in done.stdout
    assert "\x1b" not in done.stdout
    assert "a run takes" in done.stderr
    assert (tmp_path / "clean.json").read_text() == f"{lines[0]}\n{lines[2]}\n"
    with (tmp_path / "list.csv").open() as file:
        rows = [(row["list"], row["id"], row["line"], row["verdict"]) for row in csv.DictReader(file)]
    assert rows == [
        ("failing", "two", "2", "rejected"),
        ("failing", "'=1+1\x1b", "5", "crashed"),
        ("warnings", "line 4", "4", ""),
    ]
    assert oddclip("clean.json").returncode == 0


def test_options_move_the_limits_and_audio_inside_parquet_is_run(oddclip, tmp_path):
    result = json.loads(oddclip(samples.parquet(tmp_path), "-o", "shortest=20000", "--json").stdout)
    assert [(row["id"], row["basis"]) for row in result["failing"]] == [("one", "run"), ("two", "run")]
    assert (result["total"], result["limits"][0]["samples"], result["warnings"]) == (3, 20000, [])


def test_commands_are_unchecked_loudly_until_allowed(oddclip, tmp_path):
    data = samples.kaldi(tmp_path)
    samples.save(data / "wav.scp", ["one audio/one.wav", "two cat audio/two.wav |"])
    done = oddclip(data)
    assert (done.returncode, "1 UNCHECKED" in done.stdout, "--allow-commands" in done.stdout) == (
        0,
        True,
        True,
    )
    assert "Vouched for 50% of the clips: 1 run, 0 inferred from measured limits, 1 unknown." in done.stdout
    assert oddclip(data, "--min-coverage", "100", "--report", "all.json").returncode == 4
    merges = (oddclip("all.json", *flags, command=["merge"]) for flags in ([], ["--min-coverage=50.1%"]))
    assert [each.returncode for each in merges] == [0, 4]
    result = json.loads(oddclip(data, "--allow-commands", "--json").stdout)
    assert [(row["id"], row["cause"]) for row in result["failing"]] == [("two", "too-short")]


def test_a_cut_of_one_channel_reaches_the_step_as_mono(oddclip, tmp_path):
    soundfile.write(tmp_path / "call.wav", np.full((32000, 2), 0.1), 16000)
    recording = {"id": "r", "sources": [{"type": "file", "channels": [0, 1], "source": "call.wav"}]}
    cut = {"start": 0.5, "duration": 1, "recording": recording}
    cuts = [cut | {"id": "left", "channel": 0}, cut | {"id": "both", "channel": [0, 1]}]
    result = json.loads(
        oddclip(samples.save(tmp_path / "cuts.jsonl", map(json.dumps, cuts)), "--json").stdout
    )
    assert [(row["id"], row["cause"]) for row in result["failing"]] == [("both", "channels")]


def test_shards_are_merged(oddclip, tmp_path):
    path = samples.deepspeech(tmp_path)
    assert [oddclip(path, "--shard", f"{n}/2", "--report", f"{n}.json").returncode for n in (1, 2)] == [0, 1]
    done = oddclip("1.json", "2.json", "--json", command=["merge"])
    merged = json.loads(done.stdout)
    assert (done.returncode, merged["total"], [row["id"] for row in merged["failing"]]) == (1, 3, ["two"])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["absent.json"], "absent.json: does not exist"),
        (["audio/one.wav"], "holds no dataset"),
        (["empty"], "holds no clips"),
        (["blank.json"], "blank.json: is empty"),
        (["train.json", "--write", "train.json"], "would change the input"),
        (["train.json", "--report", "train.json"], "would change the input"),
        (["train.json", "--report", "a.json", "--write", "a.json"], "name another"),
        (["train.json", "--shard", "3/2"], "is no shard"),
        (["train.json", "--budget", "1h30"], "--budget: '1h30' is no time"),
        (["train.json", "--min-coverage", "101"], "is no percentage"),
        (["train.json", "--cases", "empty"], "unrecognized arguments: --cases"),
        (["train.json", "--known", "known.toml"], "unrecognized arguments: --known"),
    ],
)
def test_wrong_usage(oddclip, tmp_path, arguments, complaint):
    samples.nemo(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "blank.json").touch()
    done = oddclip(*arguments)
    assert (done.returncode, complaint in done.stderr, done.stderr.count("\n")) == (2, True, 1)


def test_the_result_is_printed_although_the_copy_is_refused(oddclip, tmp_path):
    samples.nemo(tmp_path)
    oddclip("train.json", "--write", "clean.json")
    (tmp_path / "audio").rename(tmp_path / "unmounted")
    done = oddclip("train.json", "--write", "clean.json", "--json", "-n", "2")
    assert (done.returncode, len(json.loads(done.stdout)["failing"])) == (2, 3)
    assert "clean.json: was kept" in done.stderr


def test_two_quick_interrupts_end_a_deep_scan_and_its_readers(tmp_path):
    (tmp_path / "mine.py").write_text(STEP)
    lines = [f"u{n} echo $PPID >> {tmp_path}/readers; sleep 60 |" for n in range(400)]
    samples.save(tmp_path / "data" / "wav.scp", lines)
    command = [sys.executable, "-m", "oddclip", "check", "mine.py:step", "data", "--deep", "-j", "2"]
    with subprocess.Popen([*command, "--allow-commands"], cwd=tmp_path, start_new_session=True) as process:
        try:
            readers = tmp_path / "readers"
            wait_until(lambda: readers.exists() and len(readers.read_text().split()) == 2)
            for _ in range(2):
                os.killpg(process.pid, signal.SIGINT)
                time.sleep(0.02)
            assert process.wait(20) in (130, -signal.SIGINT)
        finally:
            process.kill()
    wait_until(lambda: not any(map(is_running, readers.read_text().split())))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def wait_until(holds):
    deadline = time.monotonic() + 40
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)
