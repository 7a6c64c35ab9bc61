"""The catalogue on steps that need other lengths, another rate or capitals."""

import json
from dataclasses import replace
from random import Random

import pytest

from oddclip import Session
from oddclip.cases.load import load_cases
from oddclip.clips.clip import check_clip
from oddclip.clips.spec import format_clips, parse_clips
from oddclip.clips.staging import stage_clips
from oddclip.files.paths import bundled
from oddclip.runner.fitting import CAPITALS, Fit
from oddclip.runner.job import Job
from oddclip.runner.selection import applies
from oddclip.toolkits.catalogue import Catalogue
from training_script import call_printed

EDGE = load_cases([bundled("cases") / "edge"])
PICKY = """
    def step(batch):
        for clip in batch.clips:
            if {needs_rate} and clip.sample_rate != 24000:
                raise ValueError(f"{{clip.id}} has an unsupported sample rate of {{clip.sample_rate}} Hz")
            if not {least} <= clip.duration <= {most}:
                raise ValueError(f"{{clip.id}} is too short or too long: {{clip.duration}} s")
            if {needs_capitals} and clip.text != clip.text.upper():
                raise ValueError(f"the transcript of {{clip.id}} has unknown characters")
            1 // (clip.channels == 1)
        return 1.0
"""


def picky(project, needs_rate=False, least=0, most=99, needs_capitals=False):
    return project.step(PICKY.format(**locals())).id


def fit_for(step, rate=16000, shortest=0.25, longest=10):
    return Fit(step, rate, 2, max(3, shortest), shortest, longest)


@pytest.mark.parametrize(
    "needs",
    [
        {"least": 8},
        {"most": 2},
        {"needs_rate": True},
        {"needs_capitals": True},
        {"needs_rate": True, "least": 8, "needs_capitals": True},
    ],
    ids=str,
)
def test_an_oddity_meets_a_picky_step_on_clips_that_otherwise_suit_it(project, needs):
    step = picky(project, **needs)
    with Session(folder=project.folder, workers=1) as session:
        ids = ("healthy_mixed_lengths_fitted", "stereo_fitted", "stereo")
        healthy, stereo, released = session.run_cases(*(f"{step}::{each}" for each in ids)).results
    assert (healthy.verdict, stereo.verdict, stereo.error_type) == ("trained", "crashed", "ZeroDivisionError")
    assert released.clips == ["2s,count=2,channels=2"]
    assert "so the control is" in released.notes[0]
    assert json.loads(call_printed(project, stereo.rerun, "--json").stdout)["signature"] == stereo.signature


def test_capitals_are_learnt_where_small_letters_become_unknown_tokens_in_silence(project):
    step = project.step(
        "def step(batch):\n    return sum(ord(c) for c in batch.clips[0].text if c.isupper()) + 1"
    )
    with Session(folder=project.folder, workers=1) as session:
        assert session.pool.fit(Job(step, ())).step.alphabet == CAPITALS
        (result,) = session.run_cases(f"{step.id}::batch_of_one_fitted").results
    assert result.rerun.endswith(f"--alphabet {CAPITALS}")
    with Session(folder=project.folder, workers=1, alphabet="xyz") as session:
        assert session.run_cases(f"{step.id}::batch_of_one_fitted").results[0].alphabet == "xyz"


def test_check_calibrates_on_the_control_that_was_found(project):
    step = picky(project, least=8)
    stage_clips(parse_clips(["9s", "9s,channels=2"]), project.folder / "audio", seed=0, alphabet="ab")
    with Session(folder=project.folder, workers=1) as session:
        assert [clip.verdict for clip in session.check(step, "audio").failing] == ["crashed"]


def test_a_declared_control_is_never_replaced(project):
    picky(project, least=8)
    project.write("kit/train.py", (project.folder / "train.py").read_text())
    project.write(
        "kit/toolkit.toml", 'format = 1\n[steps.one]\nrun = "train.py:step"\ncontrol = ["2s,count=2"]\n'
    )
    with Session(folder=project.folder, toolkits="kit") as session:
        assert session.run("kit/one", "9s").reason_code == "control_failed"


def test_company_keeps_a_filter_from_emptying_the_dataset_and_is_short(project):
    step = project.step("""
        def step(batch):
            kept = [clip.id for clip in batch.clips if clip.duration >= 0.5]
            if len(kept) < len(batch.clips):
                print(f"skipping {len(batch.clips) - len(kept)} clips that are too short")
            return {"loss": 1 / len(kept), "used": kept}
    """)
    with Session(folder=project.folder, workers=1) as session:
        ids = (f"{step.id}::{each}" for each in ("exactly-one-window", "exactly_one_window_accompanied"))
        alone, accompanied = session.run_cases(*ids).results
        shrunk = session.shrink(step.id, "exactly_one_window_accompanied", budget=1)
    assert (alone.verdict, accompanied.verdict) == ("crashed", "filtered")
    assert accompanied.clips == ["400,count=2", "0.5s,count=2"]
    assert shrunk.original.clips == 4


def test_on_a_step_that_suits_the_catalogue_fitting_changes_nothing(project):
    fit = fit_for(project.on_short_clips("pass"))
    assert all(fit.adapt(case.clips, accompanied=False) == case.clips for case in EDGE if case.variant)


@pytest.mark.parametrize(
    ("spec", "fitted"),
    [
        ("16001", "204001,rate=24000"),
        ("399", "559,rate=24000"),
        ("1s,chars=40", "8.5s,rate=24000,chars=340"),
        ("1s,text=aa", f"8.5s,rate=24000,text={'a' * 17}"),
        ("2s,rate=24000", "9.5s"),
        ("2s,offset=1s,within=2.5s", "9.5s,rate=24000,offset=1s,within=10s"),
        ("40s", "40s,rate=24000"),
    ],
)
def test_what_is_odd_stays_odd(project, spec, fitted):
    fit = fit_for(project.on_short_clips("pass"), 24000, 8, 16)
    assert format_clips(fit.adapt(parse_clips([spec]), accompanied=False)) == [fitted]


def test_ordinary_lengths_land_within_any_range(project):
    rng, step = Random(0), project.on_short_clips("pass")
    for _ in range(60):
        shortest, longest = sorted(rng.sample([0.025, 0.5, 1, 2, 3, 8, 12, 30], 2))
        fit = replace(fit_for(step, rng.choice([8000, 22050, 48000])), shortest=shortest, longest=longest)
        for clip in {clip for case in EDGE if case.variant for clip in case.clips}:
            (moved,) = fit.adapt([clip], accompanied=False)
            check_clip(moved)
            if 0.95 <= clip.samples / clip.rate < 30 and longest > shortest + 0.4:
                assert shortest <= moved.samples / moved.rate <= longest + 0.01, (clip, fit)


def test_bundled_steps_get_fitted_cases_only_with_a_control_of_their_own():
    (case,) = (each for each in EDGE if each.id == "stereo_fitted")
    steps = map(Catalogue.open().step, ("nemo/ssl", "nemo/ctc"))
    assert [applies(case, step) for step in steps] == [True, False]
