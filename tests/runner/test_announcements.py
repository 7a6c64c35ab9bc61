import pytest

from oddclip.clips.clip import StagedClip
from oddclip.judge.announcements import announcement
from oddclip.judge.evidence import Clues

HEALTHY = """\
[I 05:30:00] loading /tmp/oddclip-run-a1/1/clips/clip001.wav
[I 05:30:00] batch: clip001 clip002 clip003 clip004
[I 05:30:00] 0 files were filtered totalling 0.00 hours
Skipping the sanity check on samples
WARNING:root:0 files were filtered out
"""
CLIPS = [StagedClip(f"clip00{n}", f"clip00{n}.wav", "a b", "one", 32000, 16000, 1) for n in range(1, 5)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("[I 06:41:17] 1 files were filtered totalling 0.00 hours", False),
        ("WARNING (main():a.cc:9) No features for utterance clip001", True),
        ("dropped 10 of 20 examples", False),
        ("\x1b[33mskipping clip001.wav\x1b[0m", True),
        ("skipping an utterance of 0 frames", False),
        ("[I 06:41:17] 0 files were filtered totalling 0.00 hours", None),
        ("[I 06:41:17] loading /tmp/oddclip-run-b2/17/clips/clip002.flac", None),
        ("[I 06:41:17] batch: clip001 clip002", None),
        ("Skipping the sanity check on samples", None),
        ("kept 3, dropped 1 by duration, dropped 0 by empty text", False),
        ("kept 0, dropped 0 by duration, dropped 2 by empty text", False),
        ("kept 4, dropped 0 by duration, dropped 0 by empty text", None),
        ("utterances skipped: 0", None),
        ("no files were skipped", None),
        ("skipping the checkpoint", None),
        ("reading clip0011", None),
        ("WARNING:root:1 files were filtered out", False),
        ("WARNING:root:0 files were filtered out", None),
        ("Removing temporary files", None),
        ("finished with clip001", None),
        ("[Suppressed LoadingError] the lengths diverged in clip001", True),
        ("No normalization statistics for clip001, producing no output", True),
        ("已过滤 1 条过短的音频", False),
    ],
)
def test_only_a_new_line_about_lost_clips_counts(line, expected):
    found = announcement(line, Clues(CLIPS[:2], CLIPS, HEALTHY), None)
    assert (found and found[1]) is expected


@pytest.mark.parametrize(
    ("line", "names_clip"),
    [
        ("truncating clip001 to 30 s", True),
        ("clip001.wav was cut to 480000 samples", True),
        ("dropped 3 unknown characters from the transcript of clip001", True),
        ("1 utterance was truncated to 30 s", False),
        ("dropping the last 10 s of the audio", False),
        ("replaced 3 characters with <unk>", False),
        ("truncating clip002 to 30 s", None),
        ("skipping clip002: it is too short", None),
        ("skipped 1 utterance that is too short", None),
        ("kept 3 of 4 utterances", None),
        ("not truncating clip001", None),
        ("loaded clip001", None),
        ("truncating the log file", None),
        ("truncating the checkpoint's name", None),
        ("skipping augmentation for clip001", None),
    ],
)
def test_a_cut_is_told_only_by_a_line_about_a_part_of_that_clip(line, names_clip):
    found = announcement(line, Clues(CLIPS[:2], CLIPS, HEALTHY), ["clip001"], in_part=True)
    assert (found and found.names_clip) is names_clip


@pytest.mark.parametrize(
    ("line", "tells"),
    [
        ("zeroed the CTC loss of 1 utterance", True),
        ("the loss of clip001 is infinite and was zeroed", True),
        ("ignoring 1 utterance whose transcript is too long", True),
        ("zeroed the CTC loss of 0 utterances", False),
        ("zeroing the optimizer's state", False),
        ("zero_infinity=True", False),
    ],
)
def test_a_zeroed_loss_is_told_of_whichever_clip(line, tells):
    assert bool(announcement(line, Clues(CLIPS[:2], CLIPS, HEALTHY), None, in_part=True)) is tells


@pytest.mark.parametrize("line", ["truncating clip001 to 30 s", "1 utterance was truncated to 30 s"])
def test_a_cut_does_not_tell_of_a_clip_that_was_lost_whole(line):
    assert announcement(line, Clues(CLIPS[:2], CLIPS, HEALTHY), ["clip001"]) is None


def test_a_cut_that_the_control_also_logs_tells_nothing():
    clues = Clues(CLIPS[:2], CLIPS, "truncating clip003 to 30 s")
    assert announcement("truncating clip001 to 30 s", clues, ["clip001"], in_part=True) is None
