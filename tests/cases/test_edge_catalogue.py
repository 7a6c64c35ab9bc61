import pytest

from oddclip.cases.load import load_cases
from oddclip.clips.clip import DAMAGES, DEFAULT_ALPHABET, ENCODINGS, ENCODINGS_OF_FORMAT, SIGNALS
from oddclip.clips.staging import stage_clips
from oddclip.files.paths import bundled

CASES = [case for case in load_cases([bundled("cases") / "edge"]) if not case.variant]
CLIPS = [clip for case in CASES for clip in case.clips]


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("signal", SIGNALS),
        ("format", ENCODINGS_OF_FORMAT),
        ("encoding", set(ENCODINGS) - {"pcm16"}),
        ("damage", DAMAGES),
        ("channels", [1, 2]),
        ("rate", [8000, 16000, 44100, 48000]),
        ("samples", [0, 1, 159, 160, 399, 400, 511, 512, 1920, 640000]),
    ],
)
def test_it_covers(key, values):
    assert set(values) <= {getattr(clip, key) for clip in CLIPS}


def test_every_case_is_its_own_batch_for_any_step():
    assert len({case.clips for case in CASES}) == len(CASES) >= 100
    assert not [case.id for case in CASES if case.step or case.options]


def test_a_case_says_when_it_is_about_text_or_speakers():
    for case in CASES:
        has_text = any(
            clip.text is not None or clip.chars is not None or clip.omit == "text" for clip in case.clips
        )
        has_speaker = any(clip.speaker for clip in case.clips)
        assert case.about == ("text",) * has_text + ("speaker",) * has_speaker, case.id


def test_few_cases_are_long():
    assert (
        sum(any(clip.samples > 10 * clip.rate for clip in case.clips) for case in CASES if not case.ranks)
        <= 3
    )


def test_every_case_can_be_staged(tmp_path):
    for case in CASES:
        staged = stage_clips(case.clips, tmp_path, seed=0, alphabet=DEFAULT_ALPHABET)
        assert [clip.samples for clip in staged] == [clip.samples for clip in case.clips]
