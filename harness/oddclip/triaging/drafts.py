"""The case files that `new` and `try --save` write: their names, their cases and their comments."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from oddclip.cases.case import Case, Report
from oddclip.cases.write import case_id_from, save_case
from oddclip.clips.clip import DEFAULT_ALPHABET
from oddclip.runner.explanation import summary_of
from oddclip.runner.job import Job
from oddclip.runner.result import Result
from oddclip.runner.settings import Settings
from oddclip.search.fuzz.campaign import ConfirmedFailure
from oddclip.toolkits.commands import filed_name
from oddclip.toolkits.toolkit import Release
from oddclip.triaging.reproducing import Hunt
from oddclip.triaging.triage import Diagnosis

NOT_REPRODUCED = "A draft: these clips do not reproduce the report."
# A case, its twin, and the comments at the top of their file.
CaseFile = tuple[Case, Case | None, list[str]]


def describe_hunts(hunts: Sequence[Hunt], found: Diagnosis) -> list[str]:
    """What was tried, in a sentence for each step."""
    if found.fault and not hunts:
        return [f"nothing: the failure is not about the data. {found.fault.meaning}"]
    return list(map(_describe, hunts)) or ["nothing: the text points to no step; name one with --step"]


def write_up(
    hunts: Sequence[Hunt], tried: Sequence[str], blank: Case, report: Report, settings: Settings
) -> CaseFile:
    """`blank` has the case's id and file, and the batch to start from if the hunts found none."""
    path, name = blank.source, blank.id
    found = hunts[-1].found if hunts else None
    if found is None:
        comments = ["NOT REPRODUCED: no batch failed as reported. `oddclip new` tried:"]
        comments += [f"  {line}" for line in tried]
        blank = replace(blank, phase="valid" if settings.phase == "valid" else None, ranks=settings.ranks)
        if near := next((hunt.near for hunt in hunts if hunt.near), None):
            comments.append(
                f"The clips below fail in a like way, which proves nothing:\n  {near.result.signature}"
            )
            blank = _case_of(near.job, near.result, settings, path, name, NOT_REPRODUCED)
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
    proved, passing = f"This batch fails as reported on {filed_name(job.step) or job.step.id}{release}.", None
    if twin:
        passing = _case_of(
            twin.job, result, settings, path, f"{name}-twin", f"With {twin.change}, it trains."
        )
        proved, passing = f"{proved} {passing.why}", replace(passing, expect="trained")
    why = f"The reported {result.error_type or 'failure'} comes from this batch."
    case = _case_of(job, result, settings, path, name, why)
    return replace(case, report=replace(report, proved=proved)), passing, comments


def write_up_run(job: Job, result: Result, settings: Settings, path: Path, name: str) -> CaseFile:
    """For `try --save`."""
    why = f"When this batch was saved, its verdict was {result.verdict}."
    comments = ["Saved by `oddclip try`. Say in `why` what the case is for."]
    if result.signature:
        comments.append(f"Signature: {result.signature}")
    return _case_of(job, result, settings, path, name, why), None, comments + _on_flags(job, settings)


def write_up_finding(finding: ConfirmedFailure, settings: Settings, path: Path) -> CaseFile:
    """For `fuzz --save`. The case's id is the file's stem."""
    job, result, name = finding.case or finding.job, finding.result, path.stem
    why = f"When `oddclip fuzz` found this batch, it was {result.verdict}: {summary_of(result)[:200]}"
    comments = ["Saved by `oddclip fuzz`. Say in `why` what is odd about the clips."]
    comments += [f"Signature: {result.signature}"] if result.signature else []
    case, twin = replace(_case_of(job, result, settings, path, name, why), expect=None), None
    if finding.twin:
        why = f"With {finding.twin.change}, it trains."
        twin = _case_of(finding.twin.job, result, settings, path, f"{name}-twin", why)
        # A twin without a seed has its case's.
        twin = replace(twin, expect="trained", seed=finding.twin.job.seed if case.seed else twin.seed)
    else:
        comments.append("The search was stopped before it found a twin.")
    if result.alphabet not in (settings.alphabet, DEFAULT_ALPHABET):
        comments.append(f"Its transcripts were made with --alphabet {result.alphabet}.")
    return case, twin, comments + _on_flags(job, settings)


def _on_flags(job: Job, settings: Settings) -> list[str]:
    """Names the flags of a run that no case file can hold, without their values, which may be private."""
    given = {
        "--python": settings.python,
        "--image": settings.image,
        "--with": settings.requirements,
        "--device": settings.device != "cpu",
        "--memory": settings.memory,
        "--alphabet": settings.alphabet,
        "--guard": settings.guard,
        "--no-probes": settings.no_probes,
        "--phase all": settings.phase == "all",
        **{f"--{name}": job.step.command and name in settings.given for name in ("row", "loss", "updates")},
        **{f"-o {name}": name in {*settings.options, *job.options} for name in job.step.trusted_options},
    }
    flags = ", ".join(flag for flag, value in given.items() if value)
    comments = [f"It ran with {flags}, which a case file cannot hold."] if flags else []
    if filed_name(job.step):
        comments += [
            "A case file cannot supply a command, so `step` is a digest of it. The case runs when",
            "`oddclip run` is given the same command. Or name the command under [tool.oddclip.commands],",
            "and write that name here.",
        ]
    return comments


def _describe(hunt: Hunt) -> str:
    parts = [", ".join(f"{origin} ({count})" for origin, count in hunt.tried.items())]
    if hunt.unusable:
        step = "COMMAND" if filed_name(hunt.step) else hunt.step.id
        parts.append(f"it could not run ({hunt.unusable}; `oddclip try {step} 3s` says why)")
    elif hunt.stopped and not hunt.found:
        parts.append(f"{hunt.stopped} with {hunt.untried} batches to go")
    if hunt.near and not hunt.found:
        why = "from other code" if hunt.can_match else "but the report shows no place in this step's code"
        parts.append(f"a batch fails in a like way, {why}")
    return f"{filed_name(hunt.step) or hunt.step.id}: {'; '.join(filter(None, parts))}"


def id_for(path: Path, cases: Iterable[Case]) -> str:
    """The file's stem, as an id that no case outside that file has."""
    target = path.resolve()
    return free_id(path.stem, [case for case in cases if case.source.resolve() != target])


def free_id(wanted: str, cases: Iterable[Case], folder: Path | None = None) -> str:
    """An id that no case or its twin has, and that names no case file or its clips in `folder`."""
    taken = {case.id for case in cases}
    base = case_id_from(wanted)[:100]
    return next(
        name
        for name in (base if number == 1 else f"{base}-{number}" for number in count(1))
        if taken.isdisjoint((name, f"{name}-twin"))
        and not (folder and any(os.path.lexists(folder / f"{name}{end}") for end in (".toml", "-clips")))
    )


def _case_of(job: Job, result: Result, settings: Settings, path: Path, name: str, why: str) -> Case:
    """With what the flags chose written in, so that the case needs none. A pass becomes a demand."""
    options = {**settings.options, **job.options}
    release = job.release.name if isinstance(job.release, Release) else job.release or settings.release
    return Case(
        id=name,
        why=why,
        clips=job.clips,
        source=path,
        step=filed_name(job.step) or job.step.id,
        releases=(release,) if release else (),
        options={key: value for key, value in options.items() if key not in job.step.trusted_options},
        seed=result.seed or None,
        phase=None if result.phase == "train" else result.phase,
        ranks=result.ranks if result.ranks > 1 else None,
        expect=result.verdict.value if result.passed else None,
    )


def write_case(case: Case, twin: Case | None, comments: Sequence[str], *, force: bool) -> None:
    """Writes `case.source`. With `force` an old file gives way at once, and its recordings stay."""
    path = case.source
    if not (force and os.path.lexists(path)):
        save_case(path, case, twin, comments)
        return
    beside = path.with_name(f"{free_id(path.stem, (), path.parent)}.toml")
    save_case(beside, case, twin, comments)
    beside.replace(path)
