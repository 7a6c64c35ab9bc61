"""From a check's findings to its document: counts, groups, a histogram, and rows made on demand."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from oddclip.datasets.dataset import Dataset
from oddclip.datasets.scan import Array, Scan
from oddclip.reports.check import (
    BATCHES,
    EXAMPLES,
    LISTS,
    CheckReport,
    ClipCounts,
    ClipGroup,
    Coverage,
    DurationBin,
    ListedClip,
    SafeValue,
    WhatWasRead,
    effect_of,
    join_groups,
    remedy_of,
    silent_losses,
    title_of,
)
from oddclip.reports.documents import FORMAT
from oddclip.search.check.findings import Cohort, FileFault, Findings, sort_clips
from oddclip.search.check.prober import ALONE, BESIDE, Prober
from oddclip.search.core import Limit
from oddclip.toolkits.toolkit import Step
from oddclip.units import describe_length

# The same for every dataset, so that shards add up.
_EDGES = (
    0, 0.025, 0.05, 0.1, 0.2, 0.3, 0.5, 1, 2, 3, 5, 7, 10, 15, 20, 30, 45, 60, 120, 300, 600, 1800, 3600
)  # fmt: skip
_MOST_UNPROBED = 4
_OF_TEXT = ("characters", "text", "no-transcript")
_LONGEST_TEXT = 1000
_STAGED_FILE = re.compile(r"\bclip001\.[a-z0-9]{2,4}\b")
_title = lru_cache(maxsize=256)(title_of)


class Listing(Sequence[ListedClip]):
    """The clips of one list, in the dataset's order. It reads like a list, and holds no rows."""

    def __init__(self, prober: Prober, cohorts: list[Cohort], first: Sequence[ListedClip] = ()) -> None:
        self._first = first
        self._prober = prober
        self._cohorts = cohorts
        clips = np.concatenate([np.zeros(0, np.int64), *(cohort.clips for cohort in cohorts)])
        order = np.argsort(clips, kind="stable")
        self._clips = clips[order]
        self._owners = np.repeat(np.arange(len(cohorts)), [len(cohort.clips) for cohort in cohorts])[order]

    def __len__(self) -> int:
        return len(self._first) + len(self._clips)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return [self[each] for each in range(len(self))[place]]
        if (place := range(len(self))[place] - len(self._first)) < 0:
            return self._first[place]
        return _row(self._prober, self._cohorts[self._owners[place]], int(self._clips[place]))

    def __iter__(self) -> Iterator[ListedClip]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | Listing) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(self[:10]).removesuffix("]") + (", ...]" if len(self) > 10 else "]")


def summarise(prober: Prober, findings: Findings, **about: Any) -> tuple[CheckReport, Array]:
    """The report, with `about` as its other keys; and for each clip, whether a copy should keep it."""
    scan, calibration = prober.scan, prober.calibration
    reads_text = "text" not in calibration.step.ignores
    cohorts = sort_clips(scan, findings, reads_text)
    marks = {name: np.zeros(len(scan), bool) for name in LISTS}
    for cohort in cohorts:
        marks[cohort.list][cohort.clips] = True
    broken = scan.where(lambda kind: kind.flaw == "broken-line")
    limits = [
        SafeValue(
            *key, limit.seconds, "seconds", limit.value, limit.exact, _option_for(calibration.step, key[0])
        )
        if isinstance(limit, Limit)
        else SafeValue(*key, limit.value, limit.unit)
        for key, limit in findings.limits.items()
    ]
    notes = []
    if findings.needs_deep:
        notes.append("A clip failed for what its samples hold, and only --deep finds the others like it.")
    if reads_text and not scan.has_text:
        made_up = "" if prober.written and prober.written.own.files else ", so short ones were made up"
        notes.append(f"No transcripts were found{made_up}; see --text-column.")
    if not prober.takes_synthetic:
        notes.append("The step does not train on synthetic clips, so its control is made of the first rows.")
    for why, parts in sorted(prober.unprobed.items())[:_MOST_UNPROBED]:
        notes.append(f"Not probed in some clips ({', '.join(sorted(each.words for each in parts))}): {why}.")
    faults = list(map(_file_group, findings.file_faults))
    first = {"warnings": [group.examples[0] for group in faults]}
    lists: dict[str, Any] = {
        name: Listing(prober, [each for each in cohorts if each.list == name], first.get(name, ()))
        for name in LISTS
    }
    counts = {name: int(marks[name].sum()) + len(first.get(name, ())) for name in LISTS}
    groups = join_groups([*faults, *(_group(prober, cohort) for cohort in cohorts)], limits)
    total, unknown = len(scan) - int(broken.sum()), marks["undecided"] | marks["unchecked"]
    report = CheckReport(
        format=FORMAT,
        kind="check",
        step=calibration.step.id,
        options=dict(calibration.result.options),
        release=calibration.result.release,
        device=calibration.result.device,
        deep=scan.deep,
        smallest_batch=calibration.smallest_batch,
        total=total,
        counts=ClipCounts(**counts, broken_lines=int(broken.sum()) + len(faults)),
        coverage=Coverage.of(int((~unknown[list(prober.tried)]).sum()), int(unknown.sum()), total),
        silent=silent_losses(groups),
        hours=float(scan.seconds.sum()) / 3600,
        hours_lost=float(scan.seconds[marks["failing"]].sum()) / 3600,
        runs=calibration.runs + prober.search.runs,
        clips_run=len(prober.tried),
        groups=groups,
        limits=limits,
        histogram=_histogram(scan, marks["failing"]),
        notes=notes,
        written=None,
        **lists,
        **about,
    )
    return report, ~(marks["failing"] | broken)


def reading_of(dataset: Dataset, prober: Prober) -> WhatWasRead:
    read, written = dataset.reading(), prober.written
    skipped = [f"{what} {why}" for what, why in read.skipped]
    rows: Any = "converted" if not written else "written" if written.own.files else "stated"
    return WhatWasRead(list(map(str, read.files)), dict(read.columns), skipped, rows)


def _option_for(step: Step, cause: str) -> str | None:
    """The step's option, or the word of its command, that filters clips by this limit in seconds."""
    bound = "min" if cause == "too-short" else "max"
    words = [*(step.options or ()), *(step.command.words if step.command else ())]
    pattern = rf"([\w.+-]*{bound}[_-](?:duration|seconds)(?:[_-]in[_-]seconds)?)(?:=.*)?"
    names = [found[1] for word in words if (found := re.fullmatch(pattern, word))]
    return next((name for name in names if not re.search("valid|test|eval", name)), None)


def _file_group(fault: FileFault) -> ClipGroup:
    """It counts as a broken line, since no clip is at fault."""
    title, failure = f"the file {fault.words}", fault.failure
    verdict, message = (failure.verdict, failure.message[:1000]) if failure else (None, None)
    reason = f"{title}: {message:.300}" if message else title
    basis = "run" if failure else "read"
    row = ListedClip(
        f"line {fault.line}", str(fault.path), fault.line, verdict, reason, "file", basis, None, None
    )
    signature, run = failure.signature if failure else None, int(bool(failure))
    return ClipGroup(
        "warnings", "file", title, title, verdict, None, signature, message, 1, run, 0.0, [row], fault.remedy
    )


def _row(prober: Prober, cohort: Cohort, index: int) -> ListedClip:
    scan, diagnosis = prober.scan, cohort.diagnosis
    entry, kind, failure = scan.entries[index], scan.kind(index), diagnosis.failure
    reason = _title(diagnosis.cause, kind.detail or diagnosis.subject)
    if diagnosis.cause == "broken-line":
        reason = f"line {entry.line} {kind.detail}"
    elif diagnosis.cause == "duplicate-id":
        reason += f": {entry.id}"
    elif diagnosis.cause in ("stated-duration", "misfit"):
        reason += f": {scan.columns['stated'][index]:g} s, and the audio has {scan.seconds[index]:g} s"
    elif kind.rate:
        reason += f": {describe_length(int(scan.samples[index]), kind.rate)}"
        reason += "" if entry.text is None else f" with {len(entry.text)} characters"
    basis = "inferred" if failure else "read" if cohort.list == "warnings" else None
    if diagnosis.cause == "duplicate-id":
        basis = "read"
    elif failure and index in prober.failures:
        basis, failure = "run", prober.failures[index]
        reason += f"; {BATCHES[failure.batch or ALONE]}: {_about(entry.path, failure.message):.300}"
        if prober.tried[index].get(BESIDE, failure) is None:
            reason += f"; it trains {BATCHES[BESIDE]}"
    return ListedClip(
        id=entry.name,
        path=entry.path,
        line=entry.line or None,
        verdict=failure.verdict if failure else None,
        reason=reason,
        cause=diagnosis.cause,
        basis=basis,
        batch=failure.batch if failure else None,
        seconds=round(float(scan.seconds[index]), 6) if kind.rate else None,
        reason_code=failure.reason_code or None if failure else None,
        text=entry.text[:_LONGEST_TEXT] if entry.text and diagnosis.cause.startswith(_OF_TEXT) else None,
    )


def _group(prober: Prober, cohort: Cohort) -> ClipGroup:
    diagnosis, failure = cohort.diagnosis, cohort.diagnosis.failure
    ran = cohort.clips[np.isin(cohort.clips, list(prober.failures) if failure else [])]
    examples = list(dict.fromkeys([*ran[:EXAMPLES].tolist(), *cohort.clips[:EXAMPLES].tolist()]))
    message = failure.message if failure else ""
    if ran.size and prober.failures[examples[0]].message == message:
        message = _about(prober.scan.entries[examples[0]].path, message)
    return ClipGroup(
        list=cohort.list,
        cause=diagnosis.cause,
        subject=str(diagnosis.subject),
        title=title_of(diagnosis.cause, diagnosis.subject),
        verdict=failure.verdict if failure else None,
        batch=failure.batch if failure else None,
        signature=failure.signature if failure else None,
        message=message[:1000] if failure else None,
        count=len(cohort.clips),
        run=len(ran),
        hours=float(prober.scan.seconds[cohort.clips].sum()) / 3600,
        examples=[_row(prober, cohort, index) for index in examples[:EXAMPLES]],
        remedy=remedy_of(cohort),
        effect=effect_of(cohort),
    )


def _about(path: str | None, message: str) -> str:
    """The step got a copy of the file, under a name that its owner has never seen."""
    return _STAGED_FILE.sub(lambda found: os.path.basename(path or "") or found[0], message)


def _histogram(scan: Scan, failing: Array) -> list[DurationBin]:
    bins = np.searchsorted(_EDGES, scan.seconds, "right") - 1
    measured = scan.where(lambda kind: kind.rate > 0)
    clips, lost = (np.bincount(bins[each], minlength=len(_EDGES)) for each in (measured, measured & failing))
    return [
        DurationBin(start, end, int(clips[place]), int(lost[place]))
        for place, (start, end) in enumerate(zip(_EDGES, [*_EDGES[1:], None], strict=True))
    ]
