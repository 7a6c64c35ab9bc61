"""Probes on small numpy steps, each of which loses one part of a clip, or only seems to."""

from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import oddclip
from oddclip.clips.alteration import Alteration, Part, alter
from oddclip.clips.clip import DEFAULT_ALPHABET, StagedClip
from oddclip.clips.spec import parse_clips
from oddclip.clips.staging import stage_clips
from oddclip.runner.explanation import explain
from user_project import Project

STEP = """
import json, random
import numpy as np, soundfile

def read(clip, do):
    cache = f"{os.environ['TMPDIR']}/../../{clip.id}.npy"
    if do == "cache" and os.path.exists(cache):
        return np.load(cache)
    wave, rate = soundfile.read(clip.path, always_2d=True)
    wave = wave.mean(1)
    if do == "skip other rates" and rate != 16000:
        return np.zeros(400)
    if do != "ignore the rate" and len(wave):
        wave = np.interp(np.arange(0, len(wave), rate / 16000), np.arange(len(wave)), wave)
    if do == "cache":
        np.save(cache, wave)
    if "cut" in do and len(wave) > 80000:
        if "say so" in do:
            print(f"truncating {clip.id} to 5 s")
        wave = wave[:80000]
    if do == "mask by chance" and len(wave) > 80000 and random.random() > 0.5:
        wave[-9000:] = 0
    return wave

def step(batch):
    do, total = batch.options["do"], 0.0
    for clip in batch.clips:
        if do == "swap" and (clip.samples < 400 or not soundfile.read(clip.path)[0].any()):
            clip = batch.healthy[0]
        wave = read(clip, do)
        labels = [ord(letter) for letter in clip.text.lower() if letter.isascii() and letter.isalpha()]
        labels = [] if "no text" in do else labels[:30] if do == "shorten the text" else labels
        total += np.sin(np.arange(len(wave))) @ wave
        total += np.cos(np.arange(len(labels))) @ np.array(labels, float)
    total += time.time() % 1 if "clock" in do else 0
    return round(total, 1) if "few digits" in do else total
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("probes"))
    project.step(STEP)
    with oddclip.Session(folder=project.folder) as session:
        yield lambda do, clips, **more: session.run(
            "train.py:step", *clips.split(), options={"do": do}, **more
        )


def outcomes(result):
    return {each["part"]: each["reached"] for each in result.probes if each["clip"] == "clip001"}


@pytest.mark.parametrize(
    ("do", "clips", "verdict", "code"),
    [
        ("nothing", "2s,text=今天天气很好 2s", "dropped", "transcript_unused"),
        ("nothing", "2s,text=2024 2s", "dropped", "transcript_unused"),
        ("shorten the text", "3s,chars=40 3s", "dropped", "transcript_cut"),
        ("cut", "6s 3s", "dropped", "audio_cut"),
        ("cut and say so", "6s 3s", "filtered", "announced"),
        ("swap", "100 3s", "dropped", "audio_unused"),
        ("swap", "3s,signal=silence 3s", "dropped", "transcript_unused"),
        ("skip other rates", "3s,rate=8000 3s", "dropped", "audio_unused"),
        ("ignore the rate", "3s,rate=8000 3s", "misread", "rate_ignored"),
        ("ignore the rate, no text", "3s 3s", "trained", "finite"),
    ],
)
def test_a_part_that_never_counts_is_found(run, do, clips, verdict, code):
    result = run(do, clips)
    assert (result.verdict, result.reason_code) == (verdict, code), explain(result)


@pytest.mark.parametrize(
    ("do", "clips", "expected"),
    [
        ("nothing", "3s,count=2", {}),
        ("nothing", "3s,text=Fold-It! 3s", {"transcript": True}),
        ("nothing", "3s,channels=2 3s", {"audio": True}),
        ("nothing", "3s,rate=8000 3s", {"audio": True, "rate": True}),
        ("nothing", "3s,rate=8000,format=ogg 3s", {"audio": True, "rate": None}),
        ("nothing", "6s 3s", {"transcript_end": True, "audio_end": True}),
        ("nothing", "0 3s", {"audio": None, "transcript": True}),
        ("cache", "6s 3s", {"transcript_end": True, "audio_end": True}),
        ("cut, no text", "6s,chars=5 3s", {"audio": True, "audio_end": None}),
        ("cut by the clock", "6s,chars=5 3s", {"audio": None, "audio_end": None}),
        ("cut, few digits", "6s,chars=5 3s", {"audio": True, "audio_end": None}),
    ],
)
def test_only_what_is_odd_is_probed_and_what_cannot_be_is_said(run, do, clips, expected):
    result = run(do, clips)
    assert (result.verdict, outcomes(result)) == ("trained", expected), explain(result)
    assert all(each["why"] for each in result.probes if each["reached"] is None)
    assert "every clip" not in result.reason


def test_a_random_mask_is_no_alarm_when_the_next_seed_has_another(run):
    result = run("mask by chance", "6s,chars=5 3s", seed=0)
    assert (result.verdict, outcomes(result)["audio_end"]) == ("trained", None)
    assert "random mask" in explain(result)


@pytest.mark.parametrize("off", [{"no_probes": True}, {"probes": False}])
def test_no_probes_runs_none(project, off):
    project.step(STEP)
    with oddclip.Session(folder=project.folder, **off, options={"do": "cut"}) as session:
        result = session.run("train.py:step", "6s")
    assert (result.verdict, result.probes, "--no-probes" in result.rerun) == ("trained", [], True)


def test_ids_and_files_differ_where_the_content_does(project):
    project.step(
        "def step(batch):\n clip = batch.clips[0]\n"
        " print(*clip.id, *os.path.basename(clip.path), sep='_')\n return 1.0"
    )
    with oddclip.Session(folder=project.folder, no_probes=True) as session:
        batches = ["1s", "1s", "1.1s", "1s,text=other", "1s,rate=8000", "1s,speaker=x"]
        names = [session.run("train.py:step", clip).log for clip in batches]
    assert names[0] == names[1]
    assert len(set(names)) == len(batches) - 1


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(st.text("abzAZ 09'-éß今天λ", max_size=12).map("a".__add__), st.sampled_from([1, 2]))
def test_other_letters_keep_the_length_the_repeats_and_what_is_known(text, variant):
    clip = StagedClip("a", "a.wav", text, "s", 0, 16000, 1)
    other = alter(clip, None, Alteration(Part.TRANSCRIPT, 0, variant=variant), DEFAULT_ALPHABET).text
    assert len(other) == len(text)
    assert [a == b for a, b in pairwise(other)] == [a == b for a, b in pairwise(text)]
    for old, new in zip(text, other, strict=True):
        assert (old != new, old in DEFAULT_ALPHABET) == (old.isalnum(), new in DEFAULT_ALPHABET)


@pytest.mark.parametrize(
    "kind",
    ["encoding=pcm16", "encoding=pcm24", "encoding=u8", "encoding=ulaw", "encoding=float", "format=flac"],
)
def test_a_change_of_the_end_or_the_rate_keeps_every_other_sample(tmp_path, kind):
    (clip,) = stage_clips(parse_clips([f"1s,channels=2,{kind}"]), tmp_path, seed=0, alphabet="ab")
    before = soundfile.read(tmp_path / clip.file)[0]
    alter(clip, tmp_path, Alteration(Part.AUDIO_END, 0), "ab")
    alter(clip, tmp_path, Alteration(Part.RATE, 0, rate=8000), "ab")
    after, rate = soundfile.read(tmp_path / clip.file)
    assert (rate, after.shape) == (8000, before.shape)
    assert np.array_equal(after[:8000], before[:8000])
    assert (after[8000:] != before[8000:]).mean() > 0.9


def test_a_damaged_file_is_not_probed_and_its_decoder_stays_quiet(run, capfd):
    result = run("nothing", "3s,format=mp3,damage=truncated 3s")
    assert outcomes(result)["audio"] is None
    assert not capfd.readouterr().err


def test_a_rate_that_the_step_is_told_of_is_not_misread(project):
    project.step(STEP)
    options = {"do": "ignore the rate", "sample_rate": 22050}
    with oddclip.Session(folder=project.folder, options=options) as session:
        own, other = (session.run("train.py:step", f"3s,rate={rate}") for rate in (22050, 8000))
    assert (own.verdict, outcomes(own)["rate"], other.verdict) == ("trained", None, "misread")


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("Character '今' not found in the vocabulary. Discarding it.", "filtered"),
        ("Character cache is stale. Discarding old entries.", "dropped"),
    ],
)
def test_a_log_may_tell_of_lost_letters(project, line, verdict):
    project.step(
        STEP.replace(
            "        wave = read(", f"        clip.text.isascii() or print({line!r})\n        wave = read("
        )
    )
    with oddclip.Session(folder=project.folder, options={"do": "nothing"}) as session:
        assert session.run("train.py:step", "2s,text=今天", "2s").verdict == verdict


@pytest.mark.parametrize(
    ("line", "flags", "verdict"),
    [("", [], "dropped"), ("probes = false", [], "trained"), ("probes = true", ["--no-probes"], "trained")],
)
def test_a_twin_is_probed_unless_it_or_the_run_says_otherwise(project, line, flags, verdict):
    project.step(STEP.replace('batch.options["do"]', '"cut"'))
    case = '[[case]]\nid = "own"\nwhy = "Short."\nclips = ["1s"]\n[case.twin]\nclips = ["6s"]'
    project.write("own.toml", f"format = 1\n{case}\n{line}\n")
    done = project.call("run", "train.py:step::own-twin", "--cases", "own.toml", *flags)
    assert f"1 result: 1 {verdict}" in done.stdout, done.stdout + done.stderr
    with oddclip.Session(folder=project.folder, cases="own.toml", no_probes=bool(flags)) as session:
        assert session.shrink("train.py:step", "own-twin", budget=0.01).result.verdict == verdict
