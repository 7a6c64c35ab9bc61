"""A finished sweep as plain data, and what changed between two of them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from itertools import groupby, pairwise
from typing import Literal

import msgspec

from oddclip.judge.verdict import Verdict
from oddclip.search.core import Behaviour
from oddclip.search.sweep.lengths import Band, Block, LengthMap, Pattern

MOST_RANGES = 500_000  # of one pattern; beyond, its cycle alone describes it
_MOST_LANDMARKS = 80


class Evidence(StrEnum):
    """How a range is known, strongest first."""

    RUN = "run"  # every length was run
    INFERRED = "inferred"  # both ends were run, and all runs between them agree
    PERIODIC = "periodic"  # it follows from a period that held wherever it was checked
    SAMPLED = "sampled"  # only the lengths that were run are known: others may differ


class Range(Block, frozen=True):
    """A block, with the grounds for it."""

    evidence: Evidence = Evidence.SAMPLED
    runs: int = 0


class Share(msgspec.Struct, frozen=True):
    """The part of a stretch that has one behaviour."""

    verdict: Verdict
    signature: str | None
    message: str
    share: float
    objection: str | None = None

    @property
    def behaviour(self) -> Behaviour:
        return Behaviour(self.verdict, self.signature, objection=self.objection)


class Stretch(msgspec.Struct, frozen=True):
    """A line of the summary: one range, or the many of a pattern or a scatter."""

    first: int
    last: int
    kind: Literal["uniform", "periodic", "scattered", "unresolved"]
    runs: int
    shares: list[Share] = []  # commonest first
    period: int | None = None
    cycle: list[Block] = []  # in remainders of the period; the last may run past it

    @property
    def width(self) -> int:
        return self.last - self.first + 1


class Chart(msgspec.Struct, frozen=True):
    """What is known of each length from `first` to `last`."""

    first: int
    last: int
    runs: int
    stretches: list[Stretch]  # in order; they cover all
    bands: list[Band]
    ranges: list[Range]  # in order; they cover all but the unresolved stretches
    seen: list[Block]  # the lengths that were run, joined where they are neighbours


class ChangeKind(StrEnum):
    """How a length's behaviour differs from that in an earlier sweep."""

    GUARDED = "guarded"  # failed, and is now refused or filtered
    FIXED = "mended"  # did not train, and now does
    STILL_FAILS = "still fails"
    TOO_STRICT = "too strict"  # trained, and is now refused or filtered
    BROKEN = "broken"  # passed, and now fails

    @property
    def is_fault(self) -> bool:
        return self not in (ChangeKind.GUARDED, ChangeKind.FIXED)


class ChangedRange(msgspec.Struct, frozen=True):
    """Lengths that changed in one way."""

    first: int
    last: int
    change: ChangeKind
    before: Verdict
    after: Verdict


def draw_chart(known: LengthMap) -> Chart:
    """Runs nothing, so it serves a sweep that was stopped too."""
    ranges: list[Range] = []
    stretches: list[Stretch] = []
    for span in known.plain_spans():
        for block in known.blocks(*span):
            ranges.append(_range(known, block, Evidence.INFERRED))
            shares = _shares({known.seen[block.first]: 1})
            stretches.append(Stretch(block.first, block.last, "uniform", ranges[-1].runs, shares))
    for pattern in known.patterns:
        stretches.append(_periodic(known, pattern))
        if stretches[-1].width // pattern.period * len(pattern.cycle) > MOST_RANGES:
            ranges += _tile(known, stretches[-1])
        else:
            ranges += (_range(known, block, Evidence.PERIODIC) for block in pattern.unroll())
    for first, last in known.scatters:
        stretches.append(_scattered(known, first, last))
        ranges += _tile(known, stretches[-1])
    return Chart(
        first=known.first,
        last=known.last,
        runs=known.search.runs,
        stretches=list(_with_gaps(stretches, known.first, known.last)),
        bands=sorted(known.bands, key=lambda band: band.limit),
        ranges=_joined(ranges),
        seen=_neighbours(known, known.first, known.last),
    )


def _range(known: LengthMap, block: Block, evidence: Evidence) -> Range:
    runs = len(known.lengths(block.first, block.last))
    evidence = Evidence.RUN if runs == block.width else evidence
    return Range(block.first, block.last, block.verdict, block.signature, block.objection, evidence, runs)


def _shares(parts: Mapping[Behaviour, float]) -> list[Share]:
    return [
        Share(each.verdict, each.signature, each.message, part, each.objection)
        for each, part in parts.items()
    ]


def _periodic(known: LengthMap, pattern: Pattern) -> Stretch:
    period = pattern.period
    widths: Counter[Behaviour] = Counter()
    for block in pattern.cycle:
        widths[known.seen[block.first]] += block.width
    shares = _shares({behaviour: width / period for behaviour, width in widths.most_common()})
    cycle = [each.moved(each.first % period, each.first % period + each.width - 1) for each in pattern.cycle]
    cycle.sort(key=lambda block: block.first)
    runs = len(known.lengths(pattern.first, pattern.last))
    return Stretch(pattern.first, pattern.last, "periodic", runs, shares, period, cycle)


def _scattered(known: LengthMap, first: int, last: int) -> Stretch:
    lengths, shares = known.lengths(first, last), known.shares(first, last)
    unsampled = {known.seen[length]: 0.0 for length in lengths if known.seen[length] not in shares}
    return Stretch(first, last, "scattered", len(lengths), _shares(shares | unsampled))


def _tile(known: LengthMap, stretch: Stretch) -> list[Range]:
    """The rarer behaviours where they were seen, and the commonest in between."""
    usual = stretch.shares[0].behaviour
    blocks = []
    start = stretch.first
    for block in _neighbours(known, stretch.first, stretch.last):
        if block.behaviour != usual:
            blocks += [Block.of(start, block.first - 1, usual), block]
            start = block.last + 1
    blocks.append(Block.of(start, stretch.last, usual))
    return [_range(known, block, Evidence.SAMPLED) for block in blocks if block.width > 0]


def _neighbours(known: LengthMap, first: int, last: int) -> list[Block]:
    numbered = enumerate(known.lengths(first, last))
    groups = groupby(numbered, lambda each: (each[1] - each[0], known.seen[each[1]]))
    return [Block.of(run[0][1], run[-1][1], key) for (_, key), group in groups if (run := list(group))]


def _joined(ranges: list[Range]) -> list[Range]:
    """Like ranges meet at the ends of a pattern. Together they have the weaker evidence."""
    joined: list[Range] = []
    for each in sorted(ranges, key=lambda each: each.first):
        if joined and (joined[-1].last + 1, joined[-1].behaviour) == (each.first, each.behaviour):
            before = joined.pop()
            evidence = max(before.evidence, each.evidence, key=list(Evidence).index)
            each = msgspec.structs.replace(
                before, last=each.last, evidence=evidence, runs=before.runs + each.runs
            )
        joined.append(each)
    return joined


def _with_gaps(stretches: list[Stretch], first: int, last: int) -> Iterator[Stretch]:
    for stretch in sorted(stretches, key=lambda each: each.first):
        if first < stretch.first:
            yield Stretch(first, stretch.first - 1, "unresolved", 0)
        yield stretch
        first = stretch.last + 1
    if first <= last:
        yield Stretch(first, last, "unresolved", 0)


def landmarks_of(earlier: Chart) -> tuple[int, ...]:
    """Both sides of the earlier limits, so that the next sweep runs them and does not infer them."""
    pairs = [(a.last, b.first) for a, b in pairwise(earlier.ranges)]
    stride = -(-2 * len(pairs) // _MOST_LANDMARKS) | 1  # odd, to take both edges of recurring failures
    return tuple(length for pair in pairs[::stride] for length in pair)


def compare(earlier: Chart, later: Chart) -> tuple[list[ChangedRange], int]:
    """The changes, and how many lengths both sweeps know."""
    changes: list[ChangedRange] = []
    compared = 0
    for before, after in _overlaps(_certain(earlier), _certain(later)):
        first, last = max(before.first, after.first), min(before.last, after.last)
        compared += last - first + 1
        if kind := _change(before.behaviour, after.behaviour):
            how = (kind, before.verdict, after.verdict)
            if changes and changes[-1] == ChangedRange(changes[-1].first, first - 1, *how):
                first = changes.pop().first
            changes.append(ChangedRange(first, last, *how))
    return changes, compared


def _change(before: Behaviour, after: Behaviour) -> ChangeKind | None:
    if not after.passes:
        return ChangeKind.BROKEN if before.passes else ChangeKind.STILL_FAILS
    if after.verdict == Verdict.TRAINED:
        return None if before.verdict == Verdict.TRAINED else ChangeKind.FIXED
    if before.verdict == Verdict.TRAINED:
        return ChangeKind.TOO_STRICT
    return None if before.passes else ChangeKind.GUARDED


def _certain(chart: Chart) -> list[Block]:
    """Of a sampled range, only the lengths that were run."""
    sampled = [each for each in chart.ranges if each.evidence == Evidence.SAMPLED]
    certain: list[Block] = [each for each in chart.ranges if each.evidence != Evidence.SAMPLED]
    certain += (
        b.moved(max(a.first, b.first), min(a.last, b.last)) for a, b in _overlaps(sampled, chart.seen)
    )
    return certain


def _overlaps(left: Sequence[Block], right: Sequence[Block]) -> Iterator[tuple[Block, Block]]:
    left, right = (sorted(side, key=lambda block: block.first) for side in (left, right))
    i = j = 0
    while i < len(left) and j < len(right):
        if left[i].first <= right[j].last and right[j].first <= left[i].last:
            yield left[i], right[j]
        i, j = (i + 1, j) if left[i].last < right[j].last else (i, j + 1)
