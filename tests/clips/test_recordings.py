import os

import numpy as np
import pytest
import soundfile

from oddclip.clips.alteration import Alteration, Part, Unalterable, alter
from oddclip.clips.clip import Recording
from oddclip.clips.spec import parse_clips
from oddclip.clips.staging import stage_clips

RAMP = np.stack([np.arange(16000), -np.arange(16000)], axis=1) / 32768


@pytest.fixture
def stage(tmp_path):
    return lambda *clips: stage_clips(clips, tmp_path / "staged", seed=0, alphabet="ab")


def test_a_recording_is_copied_and_never_linked(stage, tmp_path):
    soundfile.write(tmp_path / "real.flac", RAMP, 8000)
    (tmp_path / "link.flac").symlink_to("real.flac")
    [clip] = stage(Recording(tmp_path / "link.flac", "../utt 1", "hello", speaker="s", extra={"lang": "en"}))
    copy = tmp_path / "staged" / clip.file
    assert (clip.id, clip.file, clip.text, clip.speaker) == ("../utt 1", "clip001.flac", "hello", "s")
    assert (clip.samples, clip.sample_rate, clip.channels, clip.extra) == (16000, 8000, 2, {"lang": "en"})
    assert copy.read_bytes() == (tmp_path / "real.flac").read_bytes()
    assert not copy.samefile(tmp_path / "real.flac")


@pytest.mark.parametrize(("name", "subtype"), [("a.wav", "PCM_24"), ("a.wav", "FLOAT"), ("a.flac", "PCM_16")])
@pytest.mark.parametrize(
    ("offset", "duration", "part"),
    [(0.5, 0.25, slice(4000, 6000)), (1.5, None, slice(12000, None)), (1.5, 9, slice(12000, None))],
)
def test_a_cut_is_exact(stage, tmp_path, name, subtype, offset, duration, part):
    soundfile.write(tmp_path / name, RAMP, 8000, subtype)
    [clip] = stage(Recording(tmp_path / name, offset=offset, duration=duration))
    copy = tmp_path / "staged" / clip.file
    assert np.array_equal(soundfile.read(copy)[0], soundfile.read(tmp_path / name)[0][part])
    assert (clip.samples, soundfile.info(copy).subtype) == (len(RAMP[part]), subtype)


@pytest.mark.parametrize(
    ("name", "offset", "samples"), [("a.ogg", 1, 4000), ("a.mp3", 1, 4000), ("a.flac", 5, 0)]
)
def test_a_cut_that_its_format_cannot_hold_exactly_is_a_wav(stage, tmp_path, name, offset, samples):
    soundfile.write(tmp_path / name, RAMP, 8000)
    [clip] = stage(Recording(tmp_path / name, offset=offset, duration=0.5))
    assert (clip.file, clip.samples) == ("clip001.wav", samples)
    assert soundfile.info(tmp_path / "staged" / clip.file).frames == samples


@pytest.mark.parametrize(
    "name", ["a.wav", "a.raw", "no-suffix", "a.m4a", os.fsdecode(b"\xff.wav")], ids=ascii
)
def test_an_unreadable_file_reaches_the_step_as_it_is(stage, tmp_path, name):
    (tmp_path / name).write_bytes(b"no audio")
    [clip] = stage(Recording(tmp_path / name, offset=1, duration=2))
    assert (tmp_path / "staged" / clip.file).read_bytes() == b"no audio"
    assert clip.samples == 32000


@pytest.mark.parametrize("make", [lambda path: None, os.mkdir, os.mkfifo], ids=["missing", "folder", "pipe"])
def test_what_is_no_file_is_missing_for_the_step_too(stage, tmp_path, make):
    make(tmp_path / "a.wav")
    [clip] = stage(Recording(tmp_path / "a.wav"))
    assert clip.samples == 0
    assert not (tmp_path / "staged" / clip.file).exists()


@pytest.mark.parametrize("spec", ["2s,format=flac,damage=truncated", "0,format=flac"])
def test_a_file_that_breaks_while_it_is_cut_is_copied_whole(stage, tmp_path, spec):
    [broken] = stage_clips(parse_clips([spec]), tmp_path, seed=0, alphabet="a")
    [clip] = stage(Recording(tmp_path / broken.file, offset=1.5))
    assert (tmp_path / "staged" / clip.file).read_bytes() == (tmp_path / broken.file).read_bytes()


def test_ids_are_made_distinct(stage, tmp_path):
    twice = Recording(tmp_path / "a.wav", id="utt")
    assert [clip.id for clip in stage(twice, twice, Recording(tmp_path / "a.wav"))] == [
        "utt",
        "utt-2",
        "clip003",
    ]


@pytest.mark.parametrize("name", ["missing.wav", "headerless.raw"])
def test_a_probe_passes_over_a_file_that_it_cannot_open(stage, tmp_path, name):
    (tmp_path / "headerless.raw").write_bytes(bytes(3200))
    [clip] = stage(Recording(tmp_path / name, duration=3.0))
    with pytest.raises(Unalterable, match="cannot be read"):
        alter(clip, tmp_path / "staged", Alteration(Part.AUDIO, 0), "ab")
