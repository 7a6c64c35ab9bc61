"""Messages are judged by who raised them, what they name and quote, and what the control printed."""

import re
import runpy
from pathlib import Path

import pytest

import oddclip
from oddclip.clips.clip import StagedClip
from oddclip.errors import UsageError
from oddclip.judge.announcements import advice_on_silence, announcement
from oddclip.judge.errors import judge_errors
from oddclip.judge.evidence import Clues
from oddclip.logs.chain import Error, Frame

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "messages.py"))
CHECK = (Frame("/project/data.py", "load"),)
HEALTHY = [StagedClip("well", "well.wav", "a b c", "one", 48000, 16000, 1)]


def clues_for(name="k7-4f9a2c", healthy_log="", text="a b", samples=137, rate=16000, channels=1):
    return Clues(
        [StagedClip(name, f"{name}.wav", text, "one", samples, rate, channels)], HEALTHY, healthy_log
    )


def judged(message, clues):
    return judge_errors((Error("ValueError", message, CHECK, raised=True),), clues=clues)


@pytest.mark.parametrize("label", [True, False], ids=["guards", "decoys"])
def test_the_score_on_labelled_messages_does_not_fall(label):
    rows = [row for row in BENCHMARK["read_rows"]() if row["passes"] == label]
    assert sum(BENCHMARK["passes"](row) == label for row in rows) >= 0.96 * len(rows) > 0


def test_each_message_that_was_written_for_a_rule_is_judged_rightly():
    rows = [row for row in BENCHMARK["read_rows"]() if row["origin"] == "own"]
    assert rows
    assert [row["text"] for row in rows if BENCHMARK["passes"](row) != row["passes"]] == []


@pytest.mark.parametrize(
    ("message", "odd", "verdict"),
    [
        ("got an sr that we do not handle", {"rate": 8000}, "rejected"),
        ("got an sr that we do not handle", {"channels": 2}, "crashed"),
        ("run_encoder only takes single-channel input", {"channels": 2}, "rejected"),
        ("run_encoder only takes single-channel input", {"rate": 8000}, "crashed"),
        ("``target_sr`` is required", {"rate": 8000}, "crashed"),
        ("every item must be a MonoTrack", {"channels": 2}, "crashed"),
        ("found NaN in audio_data", {}, "rejected"),
        ("audio_data must be given", {}, "crashed"),
    ],
)
def test_a_vague_complaint_counts_only_if_it_is_about_what_is_odd_in_the_clip(message, odd, verdict):
    assert judged(message, clues_for(samples=32000, **odd)).verdict == verdict


@pytest.mark.parametrize("name", ["clip001-4f9a2c", "spk3_utt.17", "录音甲"])
@pytest.mark.parametrize(("quoted", "verdict"), [(137, "rejected"), (138, "crashed")])
def test_in_an_unknown_language_the_name_and_the_measure_decide(name, quoted, verdict):
    judgement = judged(f"Äänite {name} on liian lyhyt: {quoted} näytettä", clues_for(name))
    assert (judgement.verdict, judgement.names_clip) == (verdict, True)


@pytest.mark.parametrize(
    "message",
    [
        "got torch.Size([2, 137, 2])",
        "the samples of a batch must be sorted",
        "unit must be 'frames' or 'seconds'",
        "invalid audio k7-4f9a2c: name 'sf' is not defined",
    ],
)
def test_a_shape_a_setting_or_a_quoted_slip_is_not_about_the_clip(message):
    assert judged(message, clues_for()).verdict == "crashed"


def test_a_program_that_prints_the_same_line_for_the_control_has_not_refused():
    error = Error("ProgramError", "error: k7-4f9a2c.wav is too short", raised=True, program="feats")
    assert judge_errors((error,), clues=clues_for()).verdict == "rejected"
    routine = clues_for(healthy_log="error: well.wav is too short")
    assert judge_errors((error,), clues=routine).verdict == "crashed"


@pytest.mark.parametrize(
    "oddity",
    [{"samples": 0}, {"samples": 1}, {"samples": 1500}, {"samples": 640000}, {"rate": 8000}, {"channels": 2},
     {"samples": 32000, "text": ""}, {"samples": 32000, "text": "a" * 200},
     {"samples": 32000, "text": "天气"}],
)  # fmt: skip
def test_the_sample_line_passes(oddity):
    clues = clues_for(**oddity)
    (raised,) = re.findall(r'"(.*)"', judged("no", clues).advice)
    assert judged(raised, clues).verdict == "rejected"
    (logged,) = re.findall(r'"(.*)"', advice_on_silence(clues, None))
    assert announcement(logged, clues, None) == (logged, True)


GUARDS = """
class AudioError(Exception): pass
class TooShort(AudioError): pass

def chinese(clip):
    raise ValueError(f"音频{clip.path}太短（{clip.samples}个采样点）")

def terse(clip):
    raise TooShort("E17")

def catch_all(clip, kind=RuntimeError, words="invalid audio", work=lambda: misspelt, chained=True):
    try:
        work()
    except Exception as error:
        raise kind(f"{words}: {clip.path}") from error if chained else None

def hidden_slip(clip):
    catch_all(clip, words="too short", chained=False)

def declared_slip(clip):
    catch_all(clip, AudioError)

def vague_accident(clip):
    catch_all(clip, work=lambda: 1 / 0)

def explained_accident(clip):
    catch_all(clip, words="too short", work=lambda: 1 / 0)

def step(batch):
    for clip in short(batch):
        globals()[batch.options["guard"]](clip)
    return 1.0
"""


def test_guards_through_a_real_worker(project, monkeypatch):
    project.step(GUARDS)
    project.write("pyproject.toml", '[tool.oddclip]\nvalidation_errors = ["train.AudioError"]')
    monkeypatch.chdir(project.folder)
    expected = {
        "chinese": "clear_error",
        "terse": "declared_clear",
        "explained_accident": "clear_error",
        **dict.fromkeys(["catch_all", "hidden_slip", "declared_slip", "vague_accident"], "accidental_error"),
    }
    with oddclip.Session() as session:
        results = {name: session.run("train.py:step", "100", options={"guard": name}) for name in expected}
    assert {name: result.reason_code for name, result in results.items()} == expected
    assert results["catch_all"].error_type == "NameError"


@pytest.mark.slow
def test_the_advice_names_the_setting_that_makes_a_type_pass(project):
    project.step(GUARDS)
    words = ("try", "train.py:step", "100", "-o", "guard=terse")
    before = project.call(*words)
    assert before.returncode == 1
    assert "list TooShort under validation_errors" in before.stdout
    assert "is too short: 100 samples" in before.stdout
    assert project.call(*words, "--validation-errors", "TooShort").returncode == 0


def test_a_declared_built_in_type_counts_only_when_raised_on_purpose():
    verdicts = [
        judge_errors(
            (Error("ValueError", "no", CHECK, raised=raised),), validation_errors=["ValueError"]
        ).verdict
        for raised in (True, False)
    ]
    assert verdicts == ["rejected", "crashed"]


def test_what_is_no_class_name_is_refused():
    with pytest.raises(UsageError, match="such as AudioError"):
        oddclip.Session(validation_errors=["A, B"])


def test_an_emptied_dataset_gets_advice():
    sampler = Frame("/env/site-packages/torch/utils/data/sampler.py", "__init__", 9, "raise ValueError(")
    error = Error(
        "ValueError", "num_samples should be a positive integer value, but got num_samples=0", (sampler,)
    )
    found = judge_errors((error,), clues=clues_for(samples=1))
    assert (found.verdict, "a filter leaves no clip" in found.advice) == ("crashed", True)
