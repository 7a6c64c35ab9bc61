import hashlib
import wave
from itertools import pairwise

import numpy as np
import pytest
import soundfile

from oddclip.clips.clip import DEFAULT_ALPHABET, ENCODINGS_OF_FORMAT
from oddclip.clips.spec import parse_clips
from oddclip.clips.staging import stage_clips
from oddclip.errors import HarnessError


@pytest.fixture
def stage(tmp_path):
    def stage(*specs, seed=0, alphabet=DEFAULT_ALPHABET):
        return stage_clips(parse_clips(specs), tmp_path, seed=seed, alphabet=alphabet)

    return stage


@pytest.fixture
def hear(stage, tmp_path):
    return lambda spec, **how: soundfile.read(tmp_path / stage(spec, **how)[0].file)[0]


@pytest.mark.parametrize("format", ENCODINGS_OF_FORMAT)
@pytest.mark.parametrize(("samples", "rate", "channels"), [(1, 16000, 1), (399, 8000, 2), (40009, 44100, 1)])
def test_a_file_is_exact_to_the_sample(stage, tmp_path, format, samples, rate, channels):
    [clip] = stage(f"{samples},format={format},rate={rate},channels={channels}")
    audio, found_rate = soundfile.read(tmp_path / clip.file, always_2d=True)
    assert (*audio.shape, found_rate) == (samples, channels, rate)
    assert (clip.samples, clip.channels, clip.sample_rate) == (samples, channels, rate)
    assert soundfile.info(tmp_path / clip.file).format == format.upper()


def test_gain_is_in_decibels_and_only_floats_leave_the_range_of_16_bits(hear):
    plain = hear("1s")
    assert np.allclose(hear("1s,gain=-20dB"), plain / 10, atol=2**-16)
    assert np.allclose(hear("1s,gain=60,encoding=float"), plain * 1000)
    assert np.abs(hear("1s,gain=60")).max() == 1
    assert (hear("1s,gain=-120").any(), hear("1s,gain=-120,encoding=float").any()) == (False, True)


def test_an_empty_clip_is_a_valid_file(stage, tmp_path):
    plain, flac = stage("0", "0,format=flac,rate=8000,channels=2")
    with wave.open(str(tmp_path / plain.file)) as file:
        assert (file.getnframes(), file.getframerate()) == (0, 16000)
    info = soundfile.info(tmp_path / flac.file)
    assert (info.samplerate, info.channels, info.subtype) == (8000, 2, "PCM_16")


@pytest.mark.parametrize(
    ("keys", "subtype", "error"),
    [
        ("encoding=pcm24", "PCM_24", 0),
        ("encoding=pcm32", "PCM_32", 0),
        ("encoding=float", "FLOAT", 0),
        ("format=flac,encoding=pcm24", "PCM_24", 0),
        ("encoding=u8", "PCM_U8", 1 / 128),
        ("encoding=ulaw", "ULAW", 0.02),
        ("format=ogg", "VORBIS", 0.1),
        ("format=mp3", "MPEG_LAYER_III", 0.1),
    ],
)
def test_every_encoding_holds_the_same_audio(stage, hear, tmp_path, keys, subtype, error):
    assert soundfile.info(tmp_path / stage(f"1s,{keys}")[0].file).subtype == subtype
    assert np.abs(hear(f"1s,{keys}") - hear("1s")).max() <= error


def test_samples_and_text_never_change(stage, tmp_path):
    """Known failures and case files rest on this. A new digest means recording them all again."""
    specs = ["3s", "1s,rate=44100,channels=2", "1s,signal=noise", "2s,signal=tone", "1s,signal=clipped"]
    digest = hashlib.sha256()
    for clip in stage(*specs, seed=7):
        digest.update(soundfile.read(tmp_path / clip.file, dtype="int16")[0].astype("<i2").tobytes())
        digest.update(clip.text.encode())
    assert digest.hexdigest()[:16] == "d1f20895a1288463"


@pytest.mark.parametrize("signal", ["speech", "noise", "tone"])
def test_a_shorter_clip_is_the_start_of_a_longer_one(hear, signal):
    assert np.array_equal(hear(f"9999,signal={signal}"), hear(f"10s,signal={signal}")[:9999])


def test_clips_channels_and_seeds_differ(stage, hear, tmp_path):
    clips = stage("400,count=8")
    assert len({(tmp_path / clip.file).read_bytes() for clip in clips}) == 8
    assert len({clip.text for clip in clips}) == 8
    assert [clip.id for clip in clips[:2]] == ["clip001", "clip002"]
    assert len({clip.speaker for clip in clips[:2]}) == 2
    assert not np.array_equal(*hear("400,channels=2").T)
    assert not np.array_equal(hear("400"), hear("400", seed=1))


def test_a_step_that_overwrites_its_clip_harms_no_other(stage, tmp_path):
    path = tmp_path / stage("1s")[0].file
    content = path.read_bytes()
    path.write_bytes(b"spoilt")
    stage("1s")
    assert path.read_bytes() == content


@pytest.mark.parametrize("seed", range(3))
def test_speech_has_pitch_formants_syllables_and_pauses(hear, seed):
    audio = hear("8s", seed=seed)
    frames = audio.reshape(-1, 640)
    level = 20 * np.log10(frames.std(axis=1))
    assert -30 < 20 * np.log10(audio.std()) < -18
    assert np.abs(audio).max() < 0.9
    assert 0.05 < np.mean(level < -55) < 0.35  # pauses
    assert level.min() > -75  # which are not digital silence
    loud = level > -28
    assert 2 < np.sum(loud[1:] & ~loud[:-1]) / 8 < 6  # syllables in a second

    power = np.abs(np.fft.rfft(frames[loud], 2048)) ** 2
    likeness = np.fft.irfft(power)
    lags = 50 + likeness[:, 50:250].argmax(axis=1)
    assert np.median(likeness[np.arange(len(lags)), lags] / likeness[:, 0]) > 0.5
    assert 75 < 16000 / np.median(lags) < 270
    assert np.std(16000 / lags) > 3  # intonation
    strongest = power.argmax(axis=1) * 16000 / 2048
    assert 200 < np.percentile(strongest, 10) < 450 < np.percentile(strongest, 90) < 1000  # first formants


def test_the_shortest_speech_is_not_silent(hear):
    assert all(hear("16", seed=seed).std() > 0.001 for seed in range(10))


def test_other_signals(hear):
    assert not hear("1s,signal=silence").any()
    assert set(hear("1s,signal=dc")) == {0.5}
    assert np.mean(np.abs(hear("1s,signal=clipped")) > 0.999) > 0.2
    assert np.isnan(hear("1s,signal=nan")).sum() == np.isnan(hear("1,signal=nan")).sum() == 1
    assert np.isinf(hear("1s,signal=inf")).sum() == 1
    tone, noise = (np.abs(np.fft.rfft(hear(f"2s,signal={name}"))) ** 2 for name in ("tone", "noise"))
    assert tone.max() / tone.sum() > 0.999
    assert noise[:8000].sum() / noise.sum() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("format", ENCODINGS_OF_FORMAT)
def test_damage(stage, tmp_path, format):
    def content(damage):
        [clip] = stage(f"2s,format={format}{damage and ',damage='}{damage}")
        assert clip.samples == 32000  # what a manifest would still say
        return (tmp_path / clip.file).read_bytes()

    def readable_samples(damage):
        content(damage)
        try:
            return len(soundfile.read(tmp_path / f"clip001.{format}")[0])
        except soundfile.SoundFileError:
            return 0

    whole, truncated, header = map(content, ["", "truncated", "header-only"])
    assert whole[:4] == truncated[:4] == header[:4]
    assert len(truncated) == (len(header) + len(whole)) // 2
    assert readable_samples("truncated") < 20000
    assert readable_samples("header-only") == readable_samples("not-audio") == 0
    assert content("zero-bytes") == b""


def test_transcripts(stage):
    lengths = [len(clip.text) for clip in stage("0", "399", "3s", "40s", "1s,chars=0", "1s,chars=500")]
    assert lengths == [1, 1, 12, 100, 0, 500]
    [clip] = stage("1s,chars=500", alphabet="ÄÖ")
    assert set(clip.text) == {"Ä", "Ö"}
    assert all(a != b for a, b in pairwise(clip.text))
    assert stage("1,chars=3", alphabet="a")[0].text == "aaa"


def test_an_alphabet_with_a_space_makes_words(stage):
    texts = [clip.text for clip in stage(*(f"1,chars={n}" for n in range(1, 40)), alphabet="abc ")]
    assert [len(text) for text in texts] == list(range(1, 40))
    assert all(text == " ".join(text.split()) for text in texts)
    assert " " in texts[-1]


def test_a_folder_that_cannot_be_written_is_the_harness_s_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(HarnessError, match="cannot write the clips"):
        stage_clips(parse_clips(["1"]), tmp_path / "file", seed=0, alphabet="a")
