"""The words of the case files that `new` and `try --save` write, and what `new` answers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from oddclip.cases.case import Case, Report
from oddclip.files.tables import Scalar
from oddclip.reports.crashes import labelled
from oddclip.runner.result import Result
from oddclip.runner.running import Job
from oddclip.runner.settings import Settings
from oddclip.search.core import Stop
from oddclip.triaging.reproducing import Hunt
from oddclip.triaging.saving import case_of, unsaved_flags

NOT_REPRODUCED = "A draft: these clips do not reproduce the report."
# A case, its twin, and the comments at the top of their file.
CaseFile = tuple[Case, Case | None, list[str]]


class DraftTwin(msgspec.Struct, frozen=True):
    """The batch beside a drafted case that trains."""

    clips: list[str]
    options: dict[str, Scalar]
    why: str


class Draft(msgspec.Struct, frozen=True):
    """The case that `new` wrote. Unless it is `reproduced`, its clips are only a start."""

    reproduced: bool
    path: str
    case: str  # its id
    step: str | None
    clips: list[str]  # as on the command line
    options: dict[str, Scalar]
    twin: DraftTwin | None
    signature: str | None
    report: str | None  # its address
    known: list[str]  # cases that were on record with this failure
    tried: list[str]  # a sentence for each step
    runs: int
    stopped: Stop | None  # why the last step's search did not finish
    rerun: str | None  # a command that runs the batch, if it is reproduced
    next: str | None  # and one that runs the case

    @property
    def exit_status(self) -> int:
        """0 if the failure was reproduced, 1 if not, and 130 after Ctrl-C."""
        if self.stopped == Stop.INTERRUPTED:
            return 130
        return 0 if self.reproduced else 1

    def to_json(self) -> dict[str, Any]:
        """What `new --json` prints."""
        return dict(msgspec.to_builtins(self))


def draft_text(draft: Draft) -> str:
    rows = [("signature", draft.signature), ("report", draft.report)]
    rows += [("known", f"{name} is already on record with this failure") for name in draft.known[:1]]
    if draft.reproduced:
        none = f"none found ({draft.stopped})" if draft.stopped else "none found"
        twin = draft.twin.why if draft.twin else none
        rows += [("case", draft.rerun), ("twin", twin), ("next", draft.next)]
    else:
        rows += [("tried", line) for line in draft.tried]
    heading = f"{'reproduced' if draft.reproduced else 'not reproduced'}: wrote {draft.path}"
    return labelled(heading, rows, whole=[label for label, _ in rows])


def describe_hunts(hunts: Sequence[Hunt]) -> list[str]:
    """What was tried, in a sentence for each step."""
    return list(map(_describe, hunts)) or ["nothing: the text points to no step; name one with --step"]


def write_up(hunts: Sequence[Hunt], blank: Case, report: Report, settings: Settings) -> CaseFile:
    """`blank` has the case's id and file, and the batch to start from if the hunts found none."""
    path, name = blank.source, blank.id
    found = hunts[-1].found if hunts else None
    if found is None:
        comments = ["NOT REPRODUCED: no batch failed as reported. `oddclip new` tried:"]
        comments += [f"  {line}" for line in describe_hunts(hunts)]
        if near := next((hunt.near for hunt in hunts if hunt.near), None):
            comments.append(
                f"The clips below give the same message from other code:\n  {near.result.signature}"
            )
            blank = case_of(near.job, near.result, settings, path, name, NOT_REPRODUCED)
        comments.append(
            "Change the clips and options until `oddclip try` gives the signature, then drop `reproduced`."
        )
        return replace(blank, why=NOT_REPRODUCED, report=replace(report, reproduced=False)), None, comments
    job, result, twin, stopped = found.job, found.result, hunts[-1].twin, hunts[-1].stopped
    comments = [
        "Drafted by `oddclip new`. Before you merge it, add `cause` and `way_out` to [report], one sentence",
        "each, and say in `why` what is odd about the clips.",
        *_on_flags(job, settings),
    ]
    if stopped:
        comments.append(f"The search for a smaller batch and its twin did not finish: {stopped}.")
    elif twin is None:
        comments.append("No single change made the batch train, so it has no twin yet.")
    release = f" (release {result.release})" if result.release else ""
    proved, passing = f"This batch fails as reported on {job.step.id}{release}.", None
    if twin:
        passing = case_of(twin.job, result, settings, path, f"{name}-twin", f"With {twin.change}, it trains.")
        proved, passing = f"{proved} {passing.why}", replace(passing, expect="trained")
    why = f"The reported {result.error_type or 'failure'} comes from this batch."
    case = case_of(job, result, settings, path, name, why)
    return replace(case, report=replace(report, proved=proved)), passing, comments


def write_up_run(job: Job, result: Result, settings: Settings, path: Path, name: str) -> CaseFile:
    """For `try --save`."""
    why = f"When this batch was saved, its verdict was {result.verdict}."
    comments = ["Saved by `oddclip try`. Say in `why` what the case is for."]
    if result.signature:
        comments.append(f"Signature: {result.signature}")
    return case_of(job, result, settings, path, name, why), None, comments + _on_flags(job, settings)


def _on_flags(job: Job, settings: Settings) -> list[str]:
    flags = unsaved_flags(job, settings)
    return [f"It ran with {', '.join(flags)}, which a case file cannot hold."] if flags else []


def _describe(hunt: Hunt) -> str:
    parts = [", ".join(f"{origin} ({count})" for origin, count in hunt.tried.items())]
    if hunt.unusable:
        parts.append(f"it could not run ({hunt.unusable}; `oddclip try {hunt.step.id} 3s` says why)")
    elif hunt.stopped and not hunt.found:
        parts.append(f"{hunt.stopped} with {hunt.untried} batches to go")
    return f"{hunt.step.id}: {'; '.join(filter(None, parts))}"
