"""What a sweep knows of each length: while it runs, as a finished chart, and against an earlier chart."""

from bisect import bisect_left, bisect_right, insort
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import groupby, pairwise
from typing import Literal, Self

import msgspec

from oddclip.judge.verdict import Verdict
from oddclip.runner.explanation import summary_of
from oddclip.runner.job import Job
from oddclip.runner.result import Result
from oddclip.search.core import Behaviour, Search, cut_points, open_gaps

Span = tuple[int, int]  # the first and the last length

MOST_RANGES = 500_000  # of one pattern; beyond, its cycle alone describes it
_MOST_LANDMARKS = 80


class Block(msgspec.Struct, frozen=True):
    """Lengths that all behave alike, as far as they were run. Both ends belong to it."""

    first: int
    last: int
    verdict: Verdict
    signature: str | None = None
    objection: str | None = None

    @classmethod
    def of(cls, first: int, last: int, behaviour: Behaviour) -> "Block":
        return Block(first, last, behaviour.verdict, behaviour.signature, behaviour.objection)

    @property
    def behaviour(self) -> Behaviour:
        return Behaviour(self.verdict, self.signature, objection=self.objection)

    @property
    def width(self) -> int:
        return self.last - self.first + 1

    def moved(self, first: int, last: int) -> Self:
        return msgspec.structs.replace(self, first=first, last=last)


class Band(msgspec.Struct, frozen=True):
    """A limit that moves with the seed. Each number is the first length of the later behaviour."""

    limit: int  # under the sweep's own seed
    lowest: int
    highest: int
    seeds: int


@dataclass(frozen=True)
class Pattern:
    """Lengths over which one cycle of blocks repeats."""

    first: int
    last: int
    cycle: tuple[Block, ...]  # one period, with no gaps, wherever it was measured

    @property
    def period(self) -> int:
        return self.cycle[-1].last - self.cycle[0].first + 1

    def fold(self, length: int) -> int:
        """The length's counterpart in the measured cycle."""
        return self.cycle[0].first + (length - self.cycle[0].first) % self.period

    def predict(self, length: int) -> Behaviour:
        return self.cycle[
            bisect_right(self.cycle, self.fold(length), key=lambda block: block.first) - 1
        ].behaviour

    def unroll(self) -> list[Block]:
        start = self.first - self.fold(self.first)
        moved = (
            block.moved(max(block.first + shift, self.first), min(block.last + shift, self.last))
            for shift in range(start, self.last - self.cycle[0].first + 1, self.period)
            for block in self.cycle
        )
        return [block for block in moved if block.width > 0]


class LengthMap:
    """What a sweep knows. It is consistent after every run, so that one that is stopped can report it."""

    def __init__(self, search: Search, job_for: Callable[[int, int], Job], first: int, last: int) -> None:
        """`job_for` takes a length, and a number to add to the sweep's seed."""
        self.search = search
        self.first = first
        self.last = last
        self.seen: dict[int, Behaviour] = {}
        self.examples: dict[Behaviour, Result] = {}
        self.spread: set[int] = set()  # chosen without regard to any result, so they can estimate a share
        self.patterns: list[Pattern] = []
        self.scatters: list[Span] = []  # where behaviours alternate with no period that was found
        self.bands: list[Band] = []
        self._job_for = job_for
        self._lengths: list[int] = []

    def probe(self, lengths: Iterable[int]) -> None:
        """Runs those that are in the range and have not been run."""
        new = [n for n in dict.fromkeys(lengths) if self.first <= n <= self.last and n not in self.seen]
        # `seen` is the memo here: a million whole results would not fit.
        for index, result in self.search.run_each([self._job_for(length, 0) for length in new], memo=False):
            behaviour = Behaviour.of(result)
            self.examples.setdefault(behaviour, result)
            self.seen[new[index]] = replace(behaviour, message=behaviour.message and summary_of(result)[:300])
            insort(self._lengths, new[index])

    def probe_spread(self, lengths: Sequence[int]) -> None:
        self.spread.update(lengths)
        self.probe(lengths)

    def at(self, length: int) -> Behaviour:
        self.probe([length])
        return self.seen[length]

    def under_seed(self, seed_offset: int, lengths: Sequence[int]) -> list[Behaviour]:
        results = self.search.run_all([self._job_for(length, seed_offset) for length in lengths])
        return [Behaviour.of(result) for result in results]

    def lengths(self, first: int, last: int) -> list[int]:
        """Those that were run, in order."""
        return self._lengths[bisect_left(self._lengths, first) : bisect_right(self._lengths, last)]

    def blocks(self, first: int, last: int) -> list[Block]:
        groups = groupby(self.lengths(first, last), self.seen.__getitem__)
        return [Block.of(lengths[0], lengths[-1], key) for key, group in groups if (lengths := list(group))]

    def gaps(self, first: int, last: int) -> list[Span]:
        return open_gaps((length, self.seen[length]) for length in self.lengths(first, last))

    def halve(self, gaps: Iterable[Span]) -> None:
        self.probe(middle for gap in gaps for middle in cut_points(*gap))

    def resolve(self, first: int, last: int, most_blocks: int) -> bool:
        """Bisects every gap. Gives up if that keeps turning up new blocks."""
        while gaps := self.gaps(first, last):
            if len(self.blocks(first, last)) > most_blocks:
                return False
            self.halve(gaps)
        return True

    def plain_spans(self) -> list[Span]:
        """What no pattern or scatter explains."""
        spans = []
        start = self.first
        for first, last in sorted([*self.scatters, *((each.first, each.last) for each in self.patterns)]):
            spans.append((start, first - 1))
            start = last + 1
        return [(first, last) for first, last in [*spans, (start, self.last)] if first <= last]

    def shares(self, first: int, last: int) -> dict[Behaviour, float]:
        """Of the fairly chosen runs, unless all lengths were run. Commonest first."""
        lengths = self.lengths(first, last)
        if len(lengths) <= last - first:
            lengths = [length for length in lengths if length in self.spread] or lengths
        counts = Counter(self.seen[length] for length in lengths)
        return {behaviour: count / len(lengths) for behaviour, count in counts.most_common()}


class Grounds(StrEnum):
    """How a range is known, strongest first."""

    RUN = "run"  # every length was run
    INFERRED = "inferred"  # both ends were run, and all runs between them agree
    PERIODIC = "periodic"  # it follows from a period that held wherever it was checked
    SAMPLED = "sampled"  # only the lengths that were run are known: others may differ


class Range(Block, frozen=True):
    """A block, with the grounds for it."""

    evidence: Grounds = Grounds.SAMPLED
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
            ranges.append(_range(known, block, Grounds.INFERRED))
            shares = _shares({known.seen[block.first]: 1})
            stretches.append(Stretch(block.first, block.last, "uniform", ranges[-1].runs, shares))
    for pattern in known.patterns:
        stretches.append(_periodic(known, pattern))
        if stretches[-1].width // pattern.period * len(pattern.cycle) > MOST_RANGES:
            ranges += _tile(known, stretches[-1])
        else:
            ranges += (_range(known, block, Grounds.PERIODIC) for block in pattern.unroll())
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


def _range(known: LengthMap, block: Block, evidence: Grounds) -> Range:
    runs = len(known.lengths(block.first, block.last))
    evidence = Grounds.RUN if runs == block.width else evidence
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
    return [_range(known, block, Grounds.SAMPLED) for block in blocks if block.width > 0]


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
            evidence = max(before.evidence, each.evidence, key=list(Grounds).index)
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
    sampled = [each for each in chart.ranges if each.evidence == Grounds.SAMPLED]
    certain: list[Block] = [each for each in chart.ranges if each.evidence != Grounds.SAMPLED]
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
