"""Where the line runs between a clear error and a crash, for messages that a toolkit raised on purpose."""

import pytest

from oddclip.judge.errors import judge_errors
from oddclip.logs.chain import Error, Frame

NAMES = ("clip001", "/tmp/stage/clip001.wav", "empty")
CHECK = Frame("/env/site-packages/kit/data.py", "load", 7, "raise ValueError(problem)")

CLEAR = [
    "Labels' sequence length 450 cannot exceed the maximum allowed length of 448 tokens.",
    "Error opening '/tmp/stage/clip001.wav': Format not recognised.",
    "Error opening '/tmp/stage/clip001.wav': Error in WAV file. No 'data' chunk marker.",
    "WaveData: can read only PCM data, format id in file is: 3",
    "clip001 is too short",
    "/tmp/stage/clip001.wav has 100 samples; the model needs at least 1000",
    "has 6 frames and is too short for subsampling (it needs more than 7 frames), return empty results",
    "received a tensor of length 1. Make sure your audio length has enough samples for a single feature",
    "Expected a sampling rate of 16000, got 8000",
    "Only mono-channel audio is supported",
    "The transcript is empty",
    "clip001 has multiple channels. You must specify one.",
    "WaveData: expected RIFF, got HTML",
    "Reading clip001 failed.\n#0: its format is not recognised\n#1: No module named 'codec'",
    "Built for sampling_rate 16000, but sampling_rate=8000 was passed. You can change the audio's rate.",
    "Requested more audio (4.0s) than available (2.0s)",
    "The audio must be mono, and has two dimensions",
    "File not found: /data/a.wav",
    "utterance 12: duration 0.01 s is below the minimum",
    "The recording has no samples",
    "Reading\nthe audio: it is\nshorter than one window",
    "the audio file(s) must be mono",
]
UNCLEAR = [
    ("No samples left.", "does not say what is wrong"),
    ("`mask_length` has to be smaller than `sequence_length`, but got `mask_length`: 10", "names neither"),
    ("choose a window size 400 that is [2, 182]", "names neither"),
    ("All tensors must have the same number of dimensions", "names neither"),
    ("input length is too short for this size", "names neither"),
    ("num_frames must be at least 3", "names neither"),
    ("`labels` must be a tensor", "names neither"),
    ("expected labels.shape[0] == frames[1]", "names neither"),
    ("Output shape mismatch for audio_signal: expected (batch, time), found [2, 32000, 2]", "names neither"),
    ("--num-frames must be positive", "names neither"),
    ("/data/audio/settings.json is missing", "names neither"),
    ("the config file needs a section", "names neither"),
    ("Expected at least 3D Tensor (..., freq, channel, channel)", "names neither"),
    ("The channel dimension of the mask must match", "names neither"),
    ("Input waveform must have only one dimension, shape is ()", "dimensions"),
    ("Reading audio failed.\n#1: <class 'ImportError'>: a codec is required", "does not say what is wrong"),
    ("hidden channels must be divisible by groups", "names neither"),
    ("error while processing audio /tmp/stage/clip001.wav", "does not say what is wrong"),
    ("failed to load the audio file", "does not say what is wrong"),
    ("unknown error in utterance clip001", "does not say what is wrong"),
    ("failed on audio /data/too-short/only.wav", "does not say what is wrong"),
    ("failed on utterance empty", "does not say what is wrong"),
    ("audio clip001: Expected more than 1 value per channel when training", "does not say what is wrong"),
    ("audio clip001: RuntimeError: the kernel must be smaller", "does not say what is wrong"),
    ("Expected 5 frames in the audio. Please open an issue with this message.", "bug report"),
    ("The audio is empty, which should never happen", "bug report"),
    ("Loss is inf: the audio may be too short", "the loss"),
    ("ctc_loss needs more frames", "the loss"),
    ("", "no message"),
]


def judge(message):
    return judge_errors((Error("ValueError", message, (CHECK,)),), clip_names=NAMES)


@pytest.mark.parametrize("message", CLEAR)
def test_a_subject_and_a_fault_make_a_clear_error(message):
    assert judge(message).verdict == "rejected"


@pytest.mark.parametrize(("message", "reason"), UNCLEAR)
def test_anything_less_is_a_crash_and_the_reason_says_what_is_lacking(message, reason):
    judgement = judge(message)
    assert judgement.verdict == "crashed"
    assert reason in judgement.reason


@pytest.mark.parametrize(
    ("message", "names", "expected"),
    [
        ("clip001 is too short", NAMES, True),
        ("cannot use '/tmp/stage/clip001.wav': too short", NAMES, True),
        ("clip0012 is too short", NAMES, False),
        ("the audio is too short", NAMES, False),
        ("the audio has only 7 frames", ("7",), False),
        ("D:\\corpus\\a.flac is too short", (), True),
    ],
)
def test_whether_the_message_names_the_clip(message, names, expected):
    assert judge_errors((Error("ValueError", message, (CHECK,)),), clip_names=names).names_clip is expected
