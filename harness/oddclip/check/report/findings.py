"""Sorts what was found into failing clips, warnings, and clips that are undecided or unchecked."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from oddclip.check.report.causes import title_of
from oddclip.check.search.bench import ALONE, BESIDE, Bench
from oddclip.check.search.ledger import OPEN, Finding, Ledger
from oddclip.datasets.audio import TOLERANCE_SECONDS
from oddclip.datasets.scan import Array
from oddclip.datasets.audio import ODD, UNREADABLE
from oddclip.datasets.scan import Scan
from oddclip.judge.verdict import Verdict
from oddclip.units import describe_length

LISTS = ("failing", "undecided", "unchecked", "warnings")
BATCHES = {ALONE: "alone", BESIDE: "beside a healthy clip"}


@dataclass(frozen=True, eq=False)
class Cohort:
    """The clips that share one finding."""

    list: str
    finding: Finding
    clips: Array


def cohorts(scan: Scan, ledger: Ledger, reads_text: bool) -> list[Cohort]:
    order = np.flatnonzero(ledger.finding_of != OPEN)
    order = order[np.argsort(ledger.finding_of[order], kind="stable")]
    ends = np.searchsorted(ledger.finding_of[order], np.arange(len(ledger.findings) + 1))
    found = [
        Cohort(_list_of(each), each, order[ends[n] : ends[n + 1]]) for each, n in ledger.findings.items()
    ]
    failing = np.zeros(len(scan), bool)
    for cohort in found:
        failing[cohort.clips] = cohort.list == "failing"
    for finding, marks in _oddities(scan, reads_text):
        found.append(Cohort("warnings", finding, np.flatnonzero(marks & ~failing)))
    return [cohort for cohort in found if len(cohort.clips)]


def listed(bench: Bench, found: list[Cohort]) -> Iterator[dict[str, Any]]:
    """A row for each clip of these cohorts, in the order of the data set."""
    if found:
        clips = np.concatenate([cohort.clips for cohort in found])
        owners = np.repeat(np.arange(len(found)), [len(cohort.clips) for cohort in found])
        for place in np.argsort(clips, kind="stable"):
            yield row(bench, found[owners[place]], int(clips[place]))


def row(bench: Bench, cohort: Cohort, index: int) -> dict[str, Any]:
    scan, finding = bench.scan, cohort.finding
    entry, kind, outcome = scan.entries[index], scan.kind(index), finding.outcome
    ran = outcome is not None and index in bench.failures
    reason = _title(finding.cause, kind.detail or finding.subject)
    if finding.cause == "broken-line":
        reason = f"line {entry.line} {kind.detail}"
    elif finding.cause == "stated-duration":
        reason += f": {survey.columns['stated'][index]:g} s, and the audio has {survey.seconds[index]:g} s"
    elif kind.rate:
        reason += f": {describe_length(int(survey.samples[index]), kind.rate)}"
        reason += "" if entry.text is None else f" with {len(entry.text)} characters"
    if ran:
        outcome = bench.failures[index]
        reason += f"; {BATCHES[outcome.batch or ALONE]}: {outcome.message:.300}"
        if bench.tried[index].get(BESIDE, outcome) is None:
            reason += f"; it trains {BATCHES[BESIDE]}"
    return {
        "id": entry.name,
        "path": entry.path,
        "line": entry.line or None,
        "verdict": outcome.verdict.value if outcome else None,
        "reason": reason,
        "cause": finding.cause,
        "basis": "run" if ran else "inferred" if outcome else "read" if cohort.list == "warnings" else None,
        "batch": outcome.batch if outcome else None,
        "seconds": round(float(scan.seconds[index]), 6) if kind.rate else None,
    }


_title = lru_cache(maxsize=256)(title_of)


def _list_of(finding: Finding) -> str:
    if finding.outcome is None:
        return {"budget": "undecided", "broken-line": "warnings"}.get(finding.cause, "unchecked")
    if finding.outcome.verdict == Verdict.FILTERED and finding.cause not in UNREADABLE:
        return "warnings"
    return "undecided" if finding.outcome.verdict in (Verdict.ERROR, Verdict.SKIPPED) else "failing"


def _oddities(scan: Scan, reads_text: bool) -> Iterator[tuple[Finding, Array]]:
    """What is wrong with a clip even if the step trains on it."""

    def having(field: str, value: object) -> Array:
        return scan.where(lambda kind: kind.rate > 0 and getattr(kind, field) == value)

    off = abs(scan.columns["stated"] - scan.seconds) > TOLERANCE_SECONDS
    yield Finding("stated-duration"), off & scan.where(lambda kind: kind.rate > 0)
    for flaw in ODD:
        yield Finding(flaw), having("flaw", flaw)
    if reads_text and scan.has_text:
        yield Finding("no-transcript"), scan.where(lambda kind: kind.text != "words")
    for field, unit in (("rate", " Hz"), ("channels", "")):
        sizes: Counter[int] = Counter()
        for kind, size in zip(scan.kinds, scan.sizes.tolist(), strict=True):
            sizes[getattr(kind, field)] += size if kind.rate else 0
        values = [value for value, size in sizes.most_common() if size]
        for value in values[1:]:
            subject = f"{value}{unit}, where most have {values[0]}{unit}"
            yield Finding(f"unusual-{field}", subject), having(field, value)
