"""Clips that fail for their audio: a rate, a channel count, an encoding, a flaw or a length."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from math import isqrt
from typing import Literal

import numpy as np

from oddclip.clips.alteration import END_SECONDS
from oddclip.clips.clip import SyntheticClip
from oddclip.datasets.audio import UNREADABLE, Kind
from oddclip.datasets.scan import Array, Scan
from oddclip.judge.verdict import Reason, Verdict
from oddclip.search.check.findings import Diagnosis, Family, Findings
from oddclip.search.check.prober import ALONE, BOTH, BatchFailure, Prober
from oddclip.search.core import Limit, cut_points, find_boundary, open_gaps

# Where in a kind's range of lengths to look for a clip that trains.
_QUANTILES = (0.5, 0.85, 0.15, 1.0, 0.0)
# Running all of so few clips costs no more than inferring them. Rows that are off by degrees follow no limit.
_FEW = 12
_FEW_BY_DEGREES = 32
_LACKS = {
    "absent": "no transcript",
    "empty": "an empty transcript",
    "wordless": "no letter in the transcript",
}


def sort_kinds(prober: Prober, findings: Findings) -> list[Family]:
    """Settles the kinds of which no clip trains, and makes families of the others."""
    scan = prober.scan
    numbers = [number for number, kind in enumerate(scan.kinds) if kind.rate]
    oddness = [(bool(kind.flaw), _lacks(scan, kind), _is_graded(prober, kind)) for kind in scan.kinds]
    numbers.sort(key=lambda number: (oddness[number], -scan.sizes[number]))
    alike: dict[Kind, list[tuple[Array, int]]] = {}
    for number in numbers:
        kind, members = scan.kinds[number], np.flatnonzero(scan.columns["kind"] == number)
        probes = _probes(scan, members)
        if _is_graded(prober, kind):
            probes += _by_degrees(scan, members)
            prober.trials(probes)
            for index in probes if len(members) <= _FEW_BY_DEGREES else ():
                if index in prober.failures and prober.row_is_at_fault(index):
                    findings.record([index], Diagnosis("misfit", kind.row, prober.failures[index]))
        anchor = next((index for index in probes if _audio_trains(prober, index)), None)
        if anchor is None:
            failure = Counter(prober.failures[index] for index in probes).most_common(1)[0][0]
            findings.settle(prober, members, Diagnosis(*_blame(prober, kind, probes), failure))
        else:
            # An encoding or a layout that can be read at all moves no limit, unless the file is damaged.
            key = kind if kind.flaw else kind._replace(encoding="")
            key = key if _is_graded(prober, kind) else key._replace(row="")
            alike.setdefault(key, []).append((members, anchor))
    families = []
    for kind, found in alike.items():
        members = np.sort(np.concatenate([clips for clips, _ in found]))
        families.append(Family(kind, _subject(scan, kind), members, tuple(anchor for _, anchor in found)))
        if len(members) <= _FEW:
            prober.trials(_extremes_first(scan, members))
    return families


def _extremes_first(scan: Scan, members: Array) -> list[int]:
    """Once these have passed under probes, the others need none."""
    seconds, characters = scan.seconds[members], scan.columns["characters"][members]
    density = characters / np.maximum(seconds, 1e-4)
    extremes = members[[seconds.argmin(), seconds.argmax(), characters.argmax(), density.argmax()]]
    return list(dict.fromkeys([*extremes.tolist(), *members.tolist()]))


def _is_graded(prober: Prober, kind: Kind) -> bool:
    return prober.written is not None and kind.row in prober.written.graded


def _by_degrees(scan: Scan, members: Array) -> list[int]:
    """All of a few; of many, some from across what they state, and across how far that is off."""
    if len(members) <= _FEW_BY_DEGREES:
        return list(map(int, members))
    stated, places = scan.columns["stated"][members], np.linspace(0, len(members) - 1, 5).astype(int)
    return [
        int(n) for key in (stated, stated - scan.seconds[members]) for n in members[np.argsort(key)[places]]
    ]


def audio_is_at_fault(prober: Prober, index: int) -> bool:
    """Of a clip that failed."""
    return prober.scan.kind(index).text != "words" or prober.trial_of_audio(index) is not None


def _audio_trains(prober: Prober, index: int) -> bool:
    return prober.trial(index) is None or not (_is_its_row(prober, index) or audio_is_at_fault(prober, index))


def _is_its_row(prober: Prober, index: int) -> bool:
    """Once a clip has trained, the usual row is beyond doubt."""
    is_in_doubt = prober.scan.kind(index).row or prober.healthy is None or prober.healthy_kind.row
    return bool(is_in_doubt) and prober.row_is_at_fault(index)


def _probes(scan: Scan, members: Array) -> list[int]:
    order = members[np.argsort(scan.samples[members], kind="stable")]
    probes = []
    for quantile in _QUANTILES:
        middle = round(quantile * (len(order) - 1))
        reach = min(4, len(order) // 20) if 0 < quantile < 1 else 0
        near = order[middle - reach : middle + reach + 1]
        by_text = near[np.argsort(scan.columns["characters"][near], kind="stable")]
        probes.append(int(by_text[len(near) // 3]))
    return list(dict.fromkeys(probes))


def _lacks(scan: Scan, kind: Kind) -> str:
    return _LACKS.get(kind.text, "") if scan.has_text else ""


def _subject(scan: Scan, kind: Kind) -> str:
    return ", ".join(
        filter(None, (kind.sound, kind.flaw, _lacks(scan, kind), kind.row and f"the row {kind.row}"))
    )


def _blame(prober: Prober, kind: Kind, probes: list[int]) -> tuple[str, str]:
    """The cause and its subject: the first way in which the kind differs from a clip that trains."""
    healthy, seconds = prober.healthy_kind, prober.scan.seconds[probes]
    if prober.written and _is_its_row(prober, probes[0]):
        return "misfit" if _is_graded(prober, kind) else "row", kind.row or prober.written.usual
    if kind.flaw:
        return kind.flaw, ""
    if lack := _lacks(prober.scan, kind):
        return "no-transcript", lack
    too_short = seconds.max() < prober.healthy_seconds
    if prober.takes_synthetic and (too_short or seconds.min() > prober.healthy_seconds):
        nearest = probes[int(seconds.argmax() if too_short else seconds.argmin())]
        samples = round(float(prober.scan.seconds[nearest]) * healthy.rate)
        usual = SyntheticClip(samples, rate=healthy.rate, channels=healthy.channels, chars=1)
        failure = prober.failures[nearest]
        if prober.experiment(usual, [failure.batch or ALONE]) == failure:
            return "too-short" if too_short else "too-long", kind.sound
    if kind.row and kind._replace(row=healthy.row) == healthy:
        return "misfit" if _is_graded(prober, kind) else "row", kind.row
    if kind.rate != healthy.rate:
        return "rate", f"{kind.rate} Hz, where {healthy.rate} Hz trains"
    if kind.channels != healthy.channels:
        return "channels", f"{kind.channels}, where {healthy.channels} trains"
    if prober.healthy and kind.encoding != healthy.encoding:
        return "encoding", f"{kind.encoding}, where {healthy.encoding} trains"
    return "other", kind.sound


_MOST_STRETCHES = 3  # with more, length is not what tells the clips apart
_CHECKS_IN_A_STRETCH = 4
_SIDES: dict[str, Literal["least", "most"]] = {"too-short": "least", "too-long": "most"}


def by_length(scan: Scan, members: Array) -> tuple[Array, Array]:
    """The distinct lengths in order, and for each the clip with the shortest transcript."""
    lengths, rungs = np.unique(scan.samples[members], return_inverse=True)
    # The count of characters and the place in one number, which saves two sorts.
    ranks = scan.columns["characters"][members].astype(np.int64) * len(members) + np.arange(len(members))
    least = np.full(len(lengths), np.iinfo(np.int64).max)
    np.minimum.at(least, rungs, ranks)
    return lengths, members[least % max(len(members), 1)]


class Ladder:
    """The distinct lengths of a family, each with one clip that stands for it."""

    def __init__(self, prober: Prober, family: Family, members: np.ndarray) -> None:
        self._prober = prober
        scan = prober.scan
        self.lengths, self.clips = by_length(scan, members)
        self.answers: dict[int, BatchFailure | None] = {}
        for index in family.anchors:
            if (rung := int(np.searchsorted(self.lengths, scan.samples[index]))) < len(self.lengths):
                self.answers[rung] = None

    def climb(self, rung: int) -> None:
        if rung not in self.answers:
            index = int(self.clips[rung])
            failure = self._prober.trial(index)
            is_audio = failure and (self._lies_amid(rung, failure) or audio_is_at_fault(self._prober, index))
            self.answers[rung] = failure if is_audio else None

    def _lies_amid(self, rung: int, failure: BatchFailure) -> bool:
        """Whether the nearest rungs on both sides failed in this way for their audio."""
        below = max((each for each in self.answers if each < rung), default=rung)
        above = min((each for each in self.answers if each > rung), default=rung)
        return self.answers.get(below) == failure == self.answers.get(above)

    def bisect(self) -> None:
        while len(self.stretches()) <= _MOST_STRETCHES:
            if not (gaps := open_gaps(self.answers.items())):
                return
            self.climb(cut_points(*gaps[0])[0])

    def stretches(self) -> list[list[int]]:
        """The rungs that failed, in runs with none between them that trained."""
        runs = groupby(sorted(self.answers), lambda rung: self.answers[rung] is not None)
        return [list(rungs) for failed, rungs in runs if failed]


def search_lengths(prober: Prober, findings: Findings, family: Family) -> None:
    members = findings.open(family.members)
    if not len(members):
        return
    ladder = Ladder(prober, family, members)
    top = len(ladder.lengths) - 1
    # One clip in each octave too: a toolkit may pass over an empty clip, and crash on a short one.
    octaves = np.unique(np.log2(ladder.lengths + 0.5).astype(int), return_index=True)[1][:-1]  # but the top's
    for rung in (0, top, *(octaves[::-1].tolist() if family.is_plain else ())):
        ladder.climb(rung)
    ladder.bisect()
    for stretch in ladder.stretches():
        for rung in np.linspace(stretch[0], stretch[-1], _CHECKS_IN_A_STRETCH + 1).astype(int).tolist():
            ladder.climb(rung)
    ladder.bisect()
    if len(ladder.stretches()) > _MOST_STRETCHES:
        return
    samples = prober.scan.samples[members]
    for stretch in ladder.stretches():
        cause = "too-short" if stretch[0] == 0 else "too-long" if stretch[-1] == top else "length"
        edge = stretch[0] if cause == "too-long" else stretch[-1]
        # A lone failure may be due to what the clip holds, such as silence, or to a hole that recurs.
        length = int(ladder.lengths[edge])
        near = length, max(0, length - 1) if cause == "too-short" else length + 1
        is_lone = len(stretch) < 3 and prober.takes_synthetic
        if is_lone and not all(length_fails(prober, family, each, BOTH) for each in near):
            continue
        for first, last in pairwise([*stretch, stretch[-1] + 1]):
            between = (samples >= ladder.lengths[first]) & (samples <= ladder.lengths[last - 1])
            findings.settle(prober, members[between], Diagnosis(cause, family.subject, ladder.answers[first]))
        if cause != "length" and family.is_plain and len(stretch) < len(ladder.answers):
            safe = int(ladder.lengths[edge + (1 if cause == "too-short" else -1)])
            side = _SIDES[cause]
            findings.limits[cause, family.subject] = Limit(side, safe, rate=family.kind.rate, exact=False)


def sharpen_limit(prober: Prober, findings: Findings, family: Family, cause: str) -> None:
    """The real clips only bracket a limit. Synthetic ones find the sample at which it lies."""
    key = cause, family.subject
    numbers = [n for each, n in findings.numbers.items() if (each.cause, each.subject) == key]
    failed = [index for index in prober.failures if findings.number_of[index] in numbers]
    if not isinstance(limit := findings.limits.get(key), Limit) or not failed or not prober.takes_synthetic:
        return
    nearest = min(failed, key=lambda index: abs(prober.scan.samples[index] - limit.value))
    bad, failure = int(prober.scan.samples[nearest]), prober.failures[nearest]
    batches = [failure.batch] if failure.batch else BOTH

    def trains(samples: int) -> bool:
        return not length_fails(prober, family, samples, batches)

    if not failure.is_slow and trains(limit.value) and not trains(bad):
        good = limit.value
        while max(good, bad) > 4 * max(min(good, bad), 1):  # far apart, halving the ratio is quicker
            middle = isqrt(max(good, 1) * max(bad, 1))
            good, bad = (middle, bad) if trains(middle) else (good, middle)
        good = find_boundary(trains, good, bad)
        if not length_fails(prober, family, good, BOTH):
            findings.limits[key] = replace(limit, value=good, exact=True)
            if failure.reason_code == Reason.AUDIO_CUT and cause == "too-long":
                # A probe sees a cut only once all of the end that it changes is gone.
                whole = good + 1 - int(END_SECONDS * limit.rate)
                findings.limits[key] = replace(limit, value=whole, exact=False)


def length_fails(prober: Prober, family: Family, samples: int, batches: Sequence[str]) -> bool:
    clip = SyntheticClip(samples, rate=family.kind.rate, channels=family.kind.channels)
    return prober.experiment(replace(clip, chars=1) if samples < clip.rate else clip, batches) is not None


_REFUSED = BatchFailure(Verdict.REJECTED, message="oddclip cannot read it")
_MOST_REASONS = 8  # for one flaw; a reason that quotes its line or its command makes no group


def try_unreadable(prober: Prober, findings: Findings) -> None:
    """One run for each reason shows how the step takes it, or that it reads what libsndfile cannot."""
    for flaw, detail, members in _groups(prober.scan):
        if flaw in ("missing", "unreadable", "foreign") or (flaw == "outside" and prober.written):
            failure = prober.trial(int(members[0]), [ALONE])
            if failure and failure.verdict != Verdict.ERROR:
                findings.record(members, Diagnosis(flaw, detail, failure))


def record_unreadable(scan: Scan, findings: Findings) -> None:
    for flaw, detail, members in _groups(scan):
        findings.record(members, Diagnosis(flaw, detail, _REFUSED if flaw in UNREADABLE else None))


def _groups(scan: Scan) -> Iterator[tuple[str, str, Array]]:
    numbers = defaultdict(list)
    for number in np.argsort(-scan.sizes, kind="stable").tolist():
        if not scan.kinds[number].rate:
            numbers[scan.kinds[number].flaw].append(number)
    for flaw, reasons in numbers.items():
        for number in reasons[:_MOST_REASONS]:
            yield flaw, scan.kinds[number].detail, np.flatnonzero(scan.columns["kind"] == number)
        if rest := reasons[_MOST_REASONS:]:
            yield flaw, "", np.flatnonzero(np.isin(scan.columns["kind"], rest))
