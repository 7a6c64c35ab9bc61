"""A run's summary tells each defect once, in words, and the worst first."""

import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from oddclip import Session
from oddclip.cli.main import parse
from oddclip.reports.defects import sections_of
from oddclip.reports.github import job_summary
from oddclip.reports.summary import summarize
from oddclip.runner.result import Result, Verdict

TOOLKIT = 'format = 1\n[steps.a]\nrun = "steps.py:step"\n[steps.b]\nrun = "steps.py:step"\n'
STEP = """
def step(batch):
    shortest = min(clip.samples for clip in batch.clips)
    return float("nan") if shortest == 1 else 1 / shortest
"""
FINDINGS = """[findings.short]
summary = "Nothing checks the <length>."
source = "json/decoder.py:1"
symbol = "JSON"
step = "a"
clips = ["1"]
"""


def failure(*clips, verdict="crashed", signature="E | train.py:step", flags=(), **more):
    rerun = shlex.join(["oddclip", "try", "train.py:step", *clips, *flags])
    told = {"objection": None if more.get("known") else "why", "case": " ".join(clips)} | more
    return Result(
        Verdict(verdict),
        "why",
        signature=signature,
        step="train.py:step",
        clips=[*clips],
        rerun=rerun,
        **told,
    )


def only_defect(*results):
    [section] = sections_of(results)
    [defect] = section.defects
    return defect


@pytest.mark.parametrize(
    ("batches", "headline", "has_fix"),
    [
        (["399,count=2", "160", "182,rate=8000"], "Short clips (160 to 399 samples) crash the step.", True),
        (["2s,channels=2", "0.5s,channels=6"], "Clips with several channels crash the step.", True),
        (
            ["2s,chars=0", "3s,chars=0", "40s"],
            "Empty transcripts and long clips (from 40 s) crash the step.",
            True,
        ),
        (["400 2s"], "Short clips (400 samples) crash the step.", False),
        (["0.5s,signal=nan"], "Samples that are not finite crash the step.", False),
        (["2s,damage=truncated", "2s"], "Damaged files and other batches crash the step.", False),
        (["missing.wav"], "Some batches crash the step.", False),
    ],
)
def test_a_new_defect_is_told_by_what_its_cases_have_in_common(batches, headline, has_fix):
    defect = only_defect(*(failure(*batch.split()) for batch in batches))
    assert (defect.headline, bool(defect.fix)) == (headline, has_fix)


def test_it_has_the_users_line_the_smallest_batch_and_a_fix_with_the_runs_flags():
    frames = [
        {"file": file, "line": 8, "function": "f", "source": "conv(x)", "toolkit": True}
        for file in (str(Path.cwd() / "train.py"), "/env/site-packages/kit/model.py")
    ]
    more = {"errors": [{"type": "E", "message": "", "frames": frames}], "flags": ["--seed", "3", "--strict"]}
    defect = only_defect(failure("1", "2s", **more), failure("399", **more), failure("2,count=2", **more))
    assert defect.place == "train.py:8  conv(x)"
    assert defect.command == "oddclip try train.py:step 399 --seed 3 --strict"
    assert defect.fix == "oddclip guard train.py:step --out guard.py --seed 3"
    parse(shlex.split(defect.fix)[1:])
    assert not only_defect(failure("399", flags=["--guard", "guard.py"])).fix
    assert not only_defect(replace(failure("399"), rerun="oddclip run train.py:step::mine")).fix


def test_news_comes_first_and_silence_before_a_crash():
    known = [failure("1", known=True, cause=f"Cause {number}.") for number in range(4)]
    new = [failure("1"), failure("2"), failure("3", verdict="dropped", signature="dropped")]
    text = "\n".join(summarize([*known, *new]))
    assert text.index("FAILED train.py: 2 new defects (3 of 7 cases)") < text.index("  dropped  ")
    assert text.index("  dropped  ") < text.index("  crashed  ") < text.index("KNOWN train.py: 4 defects")
    assert "Cause 3." not in text
    assert "Cause 3." in "\n".join(summarize(known))
    assert "Cause 3." in "\n".join(summarize([*known, *new], verbose=True))


def test_a_note_on_the_step_is_told_once_and_one_on_a_defect_stays_with_it():
    results = [failure("1", notes=["no torch", "its own"]), failure("2", signature="F", notes=["no torch"])]
    for text in ("\n".join(summarize(results)), job_summary(results)):
        assert (text.count("no torch"), text.count("note     its own")) == (1, 1)


def test_an_older_release_is_called_so_and_comes_last():
    results = [failure("1", release=release) for release in ("1.9", "1.10")]
    names = [section.title.partition(":")[0] for section in sections_of(results)]
    assert names == ["train.py 1.10", "train.py 1.9, an older release"]


def test_a_clip_that_is_lost_beside_healthy_ones_has_a_guard():
    assert only_defect(failure("40s", "2s", verdict="dropped")).fix


@pytest.mark.slow
def test_a_finding_is_one_defect_over_steps_and_verdicts_and_heads_its_repro(project):
    project.write("kit/toolkit.toml", TOOLKIT)
    project.write("kit/steps.py", STEP)
    project.write("kit/findings.toml", FINDINGS)
    tests = [f"kit/{step}::{case}" for step in "ab" for case in ("no-samples", "one-sample")]
    with Session(folder=project.folder, toolkits="kit", workers=1) as session:
        session.run_cases(*tests, record=True)
        known = project.folder / "kit/known.toml"
        known.write_text(known.read_text().replace('cause = ""', 'cause = "Why."\nfinding = "short"'))
    with Session(folder=project.folder, toolkits="kit", workers=1) as session:
        results = session.run_cases(*tests).results
        assert session.run("kit/a", "1", "2s").finding is None  # any NaN has that signature
        assert session.repro("kit/a", "1", out="out").verified
    defect = only_defect(*results)
    assert (defect.place, defect.extent) == ("json/decoder.py:1", "a, b; 4 cases; nonfinite, crashed")
    assert job_summary(results).count("Nothing checks the &lt;length&gt;.") == 1
    report = (project.folder / "out/report.md").read_text()
    assert report.startswith("# Nothing checks the \\<length\\>\n\nOne training step")
    assert '>    1  """Implementation of JSONDecoder' in report
