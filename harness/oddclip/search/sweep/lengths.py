"""The lengths that have been run, and what has been read from them."""

from bisect import bisect_left, bisect_right, insort
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

import msgspec

from oddclip.judge.verdict import Verdict
from oddclip.runner.explanation import summary_of
from oddclip.runner.result import Result
from oddclip.runner.running import Job
from oddclip.search.boundary import cut_points, open_gaps
from oddclip.search.core import Behaviour, Search

Span = tuple[int, int]  # the first and the last length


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
