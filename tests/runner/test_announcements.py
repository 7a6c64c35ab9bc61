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
