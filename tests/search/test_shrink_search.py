"""Shrinking against made-up failures."""

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from oddclip.clips.clip import Recording, SyntheticClip, check_clip
from oddclip.clips.spec import format_clips, parse_clips
from oddclip.judge.verdict import Verdict
from oddclip.runner.job import Job
from oddclip.search.core import Behaviour
from oddclip.search.shrink import samples_of, shrink
from search.planted import PlantedPool

quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)


def shrunk(clips, fails, width=2):
    pool = PlantedPool(lambda job: Behaviour(Verdict.CRASHED if fails(job.clips) else Verdict.TRAINED), width)
    assert fails(clips)
    found = shrink(pool, Job(None, tuple(clips)))
    assert fails(found.clips)
    *asked, again = (job.clips for job in pool.asked)
    assert (len(set(asked)), again, found.stopped) == (len(asked), found.clips, None)
    assert found.runs == len(pool.asked)
    for clip in {clip for batch in asked for clip in batch}:
        check_clip(clip)
    return found.clips


def chars(clip):
    return len(clip.text) if clip.text is not None else 1 if clip.chars is None else clip.chars


@pytest.mark.parametrize(
    ("specs", "fails", "smallest"),
    [
        ("2s,count=7 3000 2s", lambda batch: any(400 <= c.samples < 3280 for c in batch), "400"),
        ("2s,count=40", lambda batch: len(batch) >= 13, "0,count=13"),
        (
            "2s 3s,channels=6,format=flac,rate=8000,speaker=a 1s",
            lambda batch: len({c.channels for c in batch}) > 1,
            "0 0,channels=2",
        ),
        (
            "2s,signal=nan,encoding=float",
            lambda batch: batch[0].signal == "nan" and batch[0].samples,
            "1,signal=nan",
        ),
        ("1s,chars=500", lambda batch: chars(batch[0]) > 448, "0,chars=449"),
        ("1s,text=abc§defgh", lambda batch: "§" in (batch[0].text or ""), "0,text=§"),
        ("1s,text=private", lambda batch: chars(batch[0]) > 3, "0,chars=4"),
        (
            "5000,count=4",
            lambda batch: len(batch) > 1 and len(set(batch)) == 1 and batch[0].samples > 9,
            "10,count=2",
        ),
    ],
)
def test_only_what_the_failure_needs_is_left(specs, fails, smallest):
    assert " ".join(format_clips(shrunk(parse_clips(specs.split()), fails))) == smallest


def test_a_pair_is_found_that_fails_only_at_other_lengths():
    def fails(batch):
        masked = sum(clip.samples // 2560 for clip in batch)
        return len({clip.signal for clip in batch}) > 1 and len(batch) in (2, 16) and masked % len(batch)

    assert len(shrunk(parse_clips(["51200,count=15,signal=noise", "185600,signal=silence"]), fails)) == 2


@quick
@given(st.lists(st.integers(0, 50000), min_size=1, max_size=20), st.data())
def test_a_limit_is_found_to_the_sample(lengths, data):
    limit = data.draw(st.integers(0, max(lengths)))
    clips = [SyntheticClip(length) for length in lengths]
    assert shrunk(clips, lambda batch: any(clip.samples >= limit for clip in batch)) == (
        SyntheticClip(limit),
    )


@quick
@given(st.lists(st.integers(0, 50000), min_size=1, max_size=6), st.integers(2, 7))
def test_the_answer_is_the_same_on_any_number_of_cores(lengths, modulus):
    def fails(batch):
        return sum(clip.samples + 1 for clip in batch) % modulus == (sum(lengths) + len(lengths)) % modulus

    clips = [SyntheticClip(length) for length in lengths]
    assert shrunk(clips, fails, width=1) == shrunk(clips, fails, width=8)


def test_a_real_file_gives_way_to_a_synthetic_one(tmp_path):
    soundfile.write(tmp_path / "a.flac", np.zeros((900, 2)), 8000)

    def fails(batch):
        clip = batch[0]
        return isinstance(clip, Recording) or (clip.signal, clip.rate, clip.samples > 99) == (
            "silence",
            8000,
            True,
        )

    private = Recording(tmp_path / "a.flac", "utt", "my words", speaker="me")
    assert shrunk([private], fails) == (SyntheticClip(100, "silence", 8000),)


def test_a_file_that_is_not_audio_gives_way_too(tmp_path):
    (tmp_path / "a.wav").write_text("oops")
    smallest = shrunk([Recording(tmp_path / "a.wav")], lambda batch: getattr(batch[0], "damage", True))
    assert smallest == (SyntheticClip(0, damage="not-audio"),)


def test_a_file_that_nothing_can_replace_is_cut_to_what_matters(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(16000), 16000)

    def fails(batch):
        clip = batch[0]
        return isinstance(clip, Recording) and 0 <= 9000 - round(clip.offset * 16000) < samples_of(clip)

    [clip] = shrunk([Recording(tmp_path / "a.wav", text="my words")], fails)
    assert (round(clip.offset * 16000), samples_of(clip), clip.text) == (9000, 1, None)
