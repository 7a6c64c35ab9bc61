"""What has been decided about each clip so far."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from oddclip.datasets.audio import ODD, TOLERANCE_SECONDS, UNREADABLE, Kind
from oddclip.datasets.scan import Array, Scan
from oddclip.judge.verdict import Verdict
from oddclip.search.check.prober import BatchFailure, Prober
from oddclip.search.core import Limit

OPEN = -1
ListName = Literal["failing", "undecided", "unchecked", "warnings"]


@dataclass(frozen=True)
class Diagnosis:
    """Why some clips fail, or why nothing is known about them."""

    cause: str
    subject: str = ""  # the clips that the cause is about, such as "8 kHz mono"
    failure: BatchFailure | None = None  # None: nothing was learnt about them


class TextLimit(NamedTuple):
    """The most, or least, text with which clips trained; or the characters with which none did."""

    value: float | str
    unit: str


class FileFault(NamedTuple):
    """Why a toolkit will not load a file, whichever clips are left in it."""

    path: Path
    line: int
    words: str  # follow "the file ..."
    remedy: str
    failure: BatchFailure | None = None  # None: it was not run
    stays_in_copy: bool = True


@dataclass(frozen=True, eq=False)
class Family:
    """Clips that can train, and that differ only in length, transcript and a harmless encoding."""

    kind: Kind
    subject: str
    members: Array  # in order
    anchors: tuple[int, ...]  # clips whose audio trained

    @property
    def is_plain(self) -> bool:
        return not self.kind.flaw and not self.kind.row and self.kind.text in ("words", "absent")

    def has(self, clips: Array) -> Array:
        places = np.searchsorted(self.members, clips).clip(max=len(self.members) - 1)
        return np.asarray(self.members[places] == clips)


@dataclass
class Findings:
    """A diagnosis for each clip that has one. The first that a clip is given stands."""

    number_of: Array  # for each clip, its diagnosis as `numbers` counts them, or OPEN
    numbers: dict[Diagnosis, int] = field(default_factory=dict)
    limits: dict[tuple[str, str], Limit | TextLimit] = field(default_factory=dict)  # by cause and subject
    needs_deep: bool = False  # a clip failed for what its samples hold, and the scan read only headers
    repeated: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # clips with an earlier one's id
    is_keyed: bool = False  # then those fail
    file_faults: list[FileFault] = field(default_factory=list)

    def open(self, indices: Array) -> Array:
        return np.asarray(indices[self.number_of[indices] == OPEN])

    def record(self, indices: Array | Sequence[int], diagnosis: Diagnosis) -> None:
        if len(chosen := self.open(np.asarray(indices, np.int64))):
            self.number_of[chosen] = self.numbers.setdefault(diagnosis, len(self.numbers))

    def settle(self, prober: Prober, indices: Array | Sequence[int], diagnosis: Diagnosis) -> None:
        """Infers the diagnosis for these clips, except that one which was run keeps its own failure."""
        chosen = self.open(np.asarray(indices, np.int64))
        ran = np.isin(chosen, list(prober.tried))
        for index in chosen[ran].tolist():
            if failure := prober.failures.get(index):
                self.record([index], Diagnosis(diagnosis.cause, diagnosis.subject, failure))
        self.record(chosen[~ran], diagnosis)

    def unexplained(self, prober: Prober, family: Family) -> list[int]:
        """The clips of a family that failed when they were run, and have no cause yet."""
        failed = self.open(np.array(sorted(prober.failures), np.int64))
        return list(map(int, failed[family.has(failed)]))


@dataclass(frozen=True, eq=False)
class Cohort:
    """The clips that share one diagnosis."""

    list: ListName
    diagnosis: Diagnosis
    clips: Array


def sort_clips(scan: Scan, findings: Findings, reads_text: bool) -> list[Cohort]:
    """Sorts what was found into failing clips, warnings, and clips that are undecided or unchecked."""
    if findings.is_keyed:
        refused = BatchFailure(Verdict.REJECTED, message="the format's own loader or validation refuses it")
        failed = [n for each, n in findings.numbers.items() if _list_of(each) == "failing"]
        passing = findings.repeated[~np.isin(findings.number_of[findings.repeated], failed)]
        findings.number_of[passing] = OPEN
        findings.record(passing, Diagnosis("duplicate-id", "", refused))
    order = np.flatnonzero(findings.number_of != OPEN)
    order = order[np.argsort(findings.number_of[order], kind="stable")]
    ends = np.searchsorted(findings.number_of[order], np.arange(len(findings.numbers) + 1))
    found = [
        Cohort(_list_of(each), each, order[ends[n] : ends[n + 1]]) for each, n in findings.numbers.items()
    ]
    failing = np.zeros(len(scan), bool)
    for cohort in found:
        failing[cohort.clips] = cohort.list == "failing"
    found.append(
        Cohort("warnings", Diagnosis("duplicate-id"), findings.repeated[~failing[findings.repeated]])
    )
    for diagnosis, marks in _oddities(scan, reads_text):
        found.append(Cohort("warnings", diagnosis, np.flatnonzero(marks & ~failing)))
    return [cohort for cohort in found if len(cohort.clips)]


def _list_of(diagnosis: Diagnosis) -> ListName:
    if diagnosis.failure is None:
        lists: dict[str, ListName] = {"budget": "undecided", "broken-line": "warnings"}
        return lists.get(diagnosis.cause, "unchecked")
    is_left_out = diagnosis.failure.verdict == Verdict.FILTERED and not diagnosis.failure.objected
    if is_left_out and diagnosis.cause not in UNREADABLE:
        return "warnings"
    return "undecided" if diagnosis.failure.verdict in (Verdict.ERROR, Verdict.SKIPPED) else "failing"


def _oddities(scan: Scan, reads_text: bool) -> Iterator[tuple[Diagnosis, Array]]:
    """What is wrong with a clip even if the step trains on it."""

    def having(trait: str, value: object) -> Array:
        return scan.where(lambda kind: kind.rate > 0 and getattr(kind, trait) == value)

    off = abs(scan.columns["stated"] - scan.seconds) > TOLERANCE_SECONDS
    yield Diagnosis("stated-duration"), off & scan.where(lambda kind: kind.rate > 0)
    for flaw in ODD:
        yield Diagnosis(flaw), having("flaw", flaw)
    if reads_text and scan.has_text:
        yield Diagnosis("no-transcript"), scan.where(lambda kind: kind.text != "words")
    for trait, unit in (("rate", " Hz"), ("channels", "")):
        sizes: Counter[int] = Counter()
        for kind, size in zip(scan.kinds, scan.sizes.tolist(), strict=True):
            sizes[getattr(kind, trait)] += size if kind.rate else 0
        values = [value for value, size in sizes.most_common() if size]
        for value in values[1:]:
            subject = f"{value}{unit}, where most have {values[0]}{unit}"
            yield Diagnosis(f"unusual-{trait}", subject), having(trait, value)
