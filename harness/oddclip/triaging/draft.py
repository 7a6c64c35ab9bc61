"""The whole way from a report to its case file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from oddclip.cases.case import Case, Report
from oddclip.clips.clip import SyntheticClip
from oddclip.runner.pool import Pool
from oddclip.runner.settings import Settings
from oddclip.search.core import Stop
from oddclip.toolkits.toolkit import DEFAULT_CONTROL, Step
from oddclip.triaging.clues import read_clues
from oddclip.triaging.guesses import guesses
from oddclip.triaging.hunt import Hunt, hunt
from oddclip.triaging.refine import Refined, refine
from oddclip.triaging.saving import case_of, unsaved_flags
from oddclip.triaging.source import Source
from oddclip.triaging.triage import Triage


@dataclass(frozen=True)
class Inquiry:
    source: Source
    triage: Triage
    steps: Sequence[Step]  # the likeliest first
    cases: Sequence[Case]
    settings: Settings


@dataclass(frozen=True)
class Findings:
    hunts: tuple[Hunt, ...]
    refined: Refined | None  # None: not reproduced
    runs: int

    @property
    def tried(self) -> list[str]:
        return [each.tried for each in self.hunts] or [
            "nothing: the text points to no step; name one with --step"
        ]

    @property
    def interrupted(self) -> bool:
        return any(each.interrupted for each in self.hunts) or bool(
            self.refined and self.refined.stopped == Stop.INTERRUPTED
        )


@dataclass(frozen=True)
class Draft:
    case: Case
    twin: Case | None
    comments: tuple[str, ...]


def investigate(pool: Pool, inquiry: Inquiry, seconds: float, progress: Callable[[str], None]) -> Findings:
    """Each step is searched for `seconds` at most."""
    wanted = inquiry.triage.judgement
    hunts: list[Hunt] = []
    for step in inquiry.steps:
        progress(f"searching {step.id}")
        known = [each.case for each in inquiry.triage.matches if each.case and each.step == step.id]
        clues = read_clues(inquiry.source.log.text, wanted.message, step)
        # What the user chose stands, whatever the report says.
        options = {key: value for key, value in clues.options.items() if key not in inquiry.settings.options}
        clues = replace(clues, options=options, releases=() if inquiry.settings.release else clues.releases)
        hunts.append(hunt(pool, guesses(step, clues, inquiry.cases, known), wanted, seconds, progress))
        if found := hunts[-1].found:
            refined = refine(pool, found, seconds, progress)
            return Findings(tuple(hunts), refined, pool.runs)
        if hunts[-1].interrupted:
            break
    return Findings(tuple(hunts), None, pool.runs)


def write_up(inquiry: Inquiry, findings: Findings, path: Path, name: str) -> Draft:
    """Of the report, only its address and its signature go in, and a signature holds no path."""
    report = Report(url=inquiry.source.url, signature=inquiry.triage.judgement.signature)
    if findings.refined is None:
        return _not_reproduced(inquiry, findings, replace(report, reproduced=False), path, name)
    run, twin = findings.refined.run, findings.refined.twin
    proved = f"This batch fails as reported on {run.trial.step.id}"
    proved += f" (release {run.result.release})." if run.result.release else "."
    why = f"The reported {run.result.error_type or 'failure'} comes from this batch."
    comments = [
        "Drafted by `oddclip new`. Before you merge it, add `cause` and `way_out` to [report], one sentence",
        "each, and say in `why` what is odd about the clips.",
        *unsaved_flags(run.trial, inquiry.settings),
    ]
    if findings.refined.stopped:
        comments.append(
            f"The search for a smaller batch and its twin did not finish: {findings.refined.stopped}."
        )
    elif twin is None:
        comments.append("No single change made the batch train, so it has no twin yet.")
    case = replace(
        case_of(run.trial, run.result, inquiry.settings, path, name, why),
        report=replace(report, proved=proved + (f" With {twin.change}, it trains." if twin else "")),
    )
    if twin is None:
        return Draft(case, None, tuple(comments))
    passing = case_of(
        twin.trial, run.result, inquiry.settings, path, f"{name}-twin", f"With {twin.change}, it trains."
    )
    return Draft(case, replace(passing, expect="trained"), tuple(comments))


def _not_reproduced(inquiry: Inquiry, findings: Findings, report: Report, path: Path, name: str) -> Draft:
    comments = ["NOT REPRODUCED: no batch failed as reported. `oddclip new` tried:"]
    comments += [f"  {line}" for line in findings.tried]
    why = "A draft: these clips do not reproduce the report."
    if near := next((each.near for each in findings.hunts if each.near), None):
        comments += ["The clips below give the same message from other code:", f"  {near.result.signature}"]
        case = case_of(near.trial, near.result, inquiry.settings, path, name, why)
    else:
        step = inquiry.steps[0] if inquiry.steps else None
        clues = read_clues(inquiry.source.log.text, "", step)
        clips = tuple(map(SyntheticClip, clues.lengths)) or DEFAULT_CONTROL
        case = Case(name, why, clips, path, step.id if step else None, options=clues.options)
    comments.append(
        "Change the clips and options until `oddclip try` gives the signature, then drop `reproduced`."
    )
    return Draft(replace(case, report=report), None, tuple(comments))
