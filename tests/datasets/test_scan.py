import io
import os
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from oddclip.clips.headers import read_plain
from oddclip.datasets.audio import measure
from oddclip.datasets.dataset import Entry
from oddclip.datasets.scan import measure_chunk, scan_entries

NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, 48000)
SUBTYPES = ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"]


def encoded(wave, format="WAV", subtype=None, rate=16000):
    stream = io.BytesIO()
    soundfile.write(stream, wave, rate, subtype, format=format)
    return stream.getvalue()


def with_ffmpegs_tag(content):
    tag = b"LIST\x1a\0\0\0INFOISFT\x0e\0\0\0Lavf61.7.100\0\0"
    body = content[8:].replace(b"data", tag + b"data", 1)
    return b"RIFF" + struct.pack("<I", len(body)) + body


@settings(derandomize=True, max_examples=600, deadline=None)
@given(
    frames=st.integers(4, 40),
    channels=st.integers(1, 3),
    rate=st.sampled_from([8000, 16000, 44100]),
    subtype=st.sampled_from(SUBTYPES),
    tagged=st.booleans(),
    changes=st.lists(st.tuples(st.integers(0, 110), st.integers(0, 255) | st.integers(0, 4)), max_size=2),
    grown=st.sampled_from([0, 0, 0, 0, -3, -1, 1, 8]),
)
def test_a_header_read_by_hand_is_libsndfiles(
    tmp_path_factory, frames, channels, rate, subtype, tagged, changes, grown
):
    clean = encoded(NOISE[: frames * channels].reshape(-1, channels), "WAV", subtype, rate)
    content = bytearray(with_ffmpegs_tag(clean) if tagged else clean)
    for place, byte in changes:
        content[place % len(content)] = byte
    path = tmp_path_factory.getbasetemp() / "header.wav"
    path.write_bytes((content + bytes(8))[: len(content) + grown])
    header = read_plain(str(path))
    if header is None:
        assert changes or grown or (subtype in ("PCM_U8", "PCM_24") and frames * channels % 2)
    else:
        info = soundfile.info(path)
        assert header == (info.frames, info.samplerate, info.channels, f"{info.format} {info.subtype}")


def flaw_of(path, content, deep=False, **entry):
    path.write_bytes(content)
    return measure(Entry(1, str(path), **entry), deep)[4]


@pytest.mark.parametrize("format", ["WAV", "WAVEX", "AIFF", "AU", "FLAC", "OGG", "MP3"])
@pytest.mark.parametrize("deep", [False, True])
def test_a_file_that_was_cut_is_told_from_a_whole_one(tmp_path, format, deep):
    content = encoded(NOISE, format)
    assert flaw_of(tmp_path / "a", content, deep) == ""
    assert flaw_of(tmp_path / "a", content[: len(content) * 3 // 4], deep) == "truncated"


def test_a_wav_from_a_pipe_is_whole(tmp_path):
    content = encoded(NOISE)
    assert flaw_of(tmp_path / "a", content[:40] + b"\xff" * 4 + content[44:]) == ""


@pytest.mark.parametrize(
    ("content", "entry", "flaw", "deep_flaw"),
    [
        (b"", {}, "unreadable", "unreadable"),
        (b"<html>Not Found</html>" * 9, {}, "unreadable", "unreadable"),
        (b"\0\0\0\x18ftypM4A " + bytes(99), {}, "foreign", "foreign"),
        (encoded(NOISE * 0), {}, "", "silent"),
        (encoded(np.append(NOISE, np.inf), subtype="FLOAT"), {}, "", "nonfinite-samples"),
        (encoded(np.append(NOISE, NOISE * 0)), {"offset": 3.5, "duration": 1.0}, "", "silent"),
        (encoded(np.stack([NOISE, NOISE * 0], 1)), {"channel": 1}, "", "silent"),
        (encoded(NOISE), {"offset": 3.0}, "outside", "outside"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_flaws(tmp_path, content, entry, flaw, deep_flaw):
    assert [flaw_of(tmp_path / "a", content, deep, **entry) for deep in (False, True)] == [flaw, deep_flaw]


def test_damage_in_the_middle_shows_only_when_decoded(tmp_path):
    content = encoded(NOISE, "FLAC")
    damaged = content[:20000] + bytes(9000) + content[29000:]
    assert flaw_of(tmp_path / "a", damaged) == ""
    assert flaw_of(tmp_path / "a", damaged, deep=True) in ("unreadable", "miscounted")


def test_what_is_no_file_does_not_hold_it_up(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    paths = [tmp_path / "pipe", tmp_path, "a\0b", tmp_path / "absent"]
    assert [measure(Entry(1, str(path)), True)[4] for path in paths] == ["unreadable"] * 3 + ["missing"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text("ab é語😀", max_size=6), min_size=1, max_size=5))
def test_transcripts_are_counted_as_a_plain_loop_would(texts):
    chunk = measure_chunk([Entry(1, text=text, broken="x") for text in texts], False)
    counted = zip(
        *(chunk.columns[name] for name in ("characters", "repeats", "spaces", "bytes")), strict=True
    )
    assert list(counted) == [
        (len(text), sum(map(str.__eq__, text, text[1:])), text.count(" "), len(text.encode()))
        for text in texts
    ]
    assert chunk.alphabet == set("".join(texts))


@pytest.mark.parametrize("count", [2500, 12000])  # the few are read before a reader has started
def test_parallel_readers_keep_the_order(tmp_path, count):
    (tmp_path / "a.wav").write_bytes(encoded(NOISE))
    entries = [Entry(n, str(tmp_path / "a.wav"), offset=0, duration=n, in_samples=True) for n in range(count)]
    scan = scan_entries(entries, deep=False, jobs=2)
    assert scan.samples.tolist() == list(range(count))
    assert scan.entries[2049] == entries[2049]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    form=st.sampled_from([("FLAC", "PCM_16"), ("FLAC", "PCM_24"), ("OGG", "OPUS"), ("MP3", None)]),
    frames=st.integers(1, 24000),
    channels=st.integers(1, 2),
    rate=st.sampled_from([8000, 16000, 48000]),
    cut=st.sampled_from([0, 0, 0, 1, 2, 300]),
)
def test_a_compressed_header_read_by_hand_is_libsndfiles(tmp_path_factory, form, frames, channels, rate, cut):
    content = encoded(NOISE[: frames * channels].reshape(-1, channels), *form, rate)
    path = tmp_path_factory.getbasetemp() / "header"
    path.write_bytes(content[: -cut or None])
    if header := read_plain(str(path)):
        info = soundfile.info(path)
        assert not cut
        assert header == (info.frames, info.samplerate, info.channels, f"{info.format} {info.subtype}")


@pytest.mark.parametrize("form", [("FLAC", None), ("OGG", "OPUS"), ("MP3", None)])
def test_ordinary_files_need_no_libsndfile(tmp_path, form):
    (tmp_path / "a").write_bytes(encoded(NOISE, *form))
    assert read_plain(str(tmp_path / "a"))[:3] == (48000, 16000, 1)


@pytest.mark.parametrize("deep", [False, True])
def test_an_mp3_of_varying_rate_that_states_no_length_is_counted(tmp_path, deep):
    content = encoded(np.append(NOISE[:8000], NOISE * 0), "MP3")
    (tmp_path / "a.mp3").write_bytes(content[content.index(content[:2], 150) :])
    assert soundfile.info(tmp_path / "a.mp3").frames < 40000
    samples, *_, flaw, _ = measure(Entry(1, str(tmp_path / "a.mp3")), deep)
    assert (56000 <= samples < 58000, flaw) == (True, "miscounted")
    stated = measure_chunk([Entry(1, str(tmp_path / "a.mp3"), duration=each) for each in (3.5, 2.0)], deep)
    assert stated.columns["stated"].tolist() == pytest.approx([samples / 16000, 2.0])


def test_libmpg123_is_not_heard(tmp_path, capfd):
    content = encoded(NOISE, "MP3")
    (tmp_path / "a.mp3").write_bytes(content[:3000] + bytes(700) + content[3700:-2000])
    soundfile.read(tmp_path / "a.mp3")
    assert capfd.readouterr().err
    measure(Entry(1, str(tmp_path / "a.mp3")), True)
    assert not capfd.readouterr().err


def test_a_second_scan_sees_that_a_segments_file_was_replaced(tmp_path):
    path = tmp_path / "long.wav"
    for rate in (8000, 16000):
        path.write_bytes(encoded(NOISE, rate=rate))
        scan = scan_entries([Entry(1, str(path), offset=1.0, duration=1.0)], deep=False, jobs=1)
        assert (scan.kind(0).rate, scan.samples[0]) == (rate, rate)
