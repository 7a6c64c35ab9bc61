"""Failures that recur with a period: guess it from one island, and test what the guess predicts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil, isqrt

from oddclip.search.core import find_boundary
from oddclip.search.sweep.chart import Block, LengthMap, Pattern, Span

_MOST_ISLANDS = 4
_MOST_RUNS_ON_GUESSES = 40  # for each island
_RUNS_TO_KEEP = 120  # for the stages that follow
_MOST_BLOCKS_TO_BISECT = 12
_LEAST_REPEATS = 3
_LEAST_WIDTH = 200  # a short period holds over a few lengths by chance
_SPOT_CHECKS = 6


def find_patterns(known: LengthMap, usual_periods: Sequence[int], window: int) -> None:
    """Adds to `known.patterns` each period that held wherever it was checked."""
    tried: list[Block] = []
    while len(tried) < _MOST_ISLANDS and known.search.runs_left > _RUNS_TO_KEEP:
        untried = [
            (island, span)
            for span in known.plain_spans()
            for island in _islands(known, span)
            if not any(island.first <= other.last and other.first <= island.last for other in tried)
        ]
        if not untried:
            return
        # The best start is an island whose edges are known, among many runs.
        island, span = min(untried, key=lambda each: (not _is_exact(known, each[0]), each[0].width))
        tried.append(island)
        _look_for_the_next(known, island, span, window)
        if pattern := _pattern_around(known, island, span, usual_periods):
            known.patterns.append(pattern)
            known.probe([pattern.first - 1, pattern.last + 1])


def _islands(known: LengthMap, span: Span) -> list[Block]:
    """Blocks that interrupt another behaviour, or whose own comes again."""
    blocks = known.blocks(*span)
    counts = Counter(block.behaviour for block in blocks)
    return [
        block
        for before, block, after in zip(blocks, blocks[1:], blocks[2:], strict=False)
        if (counts[block.behaviour] > 1 or before.behaviour == after.behaviour)
        and block.width * _LEAST_REPEATS < span[1] - span[0]
    ]


def _look_for_the_next(known: LengthMap, island: Block, span: Span, window: int) -> None:
    """A window that holds one island may be just too short to hold its next."""
    if sum(block.behaviour == island.behaviour for block in _islands(known, span)) > 1:
        return
    offsets = range(island.width, window + 1, island.width)
    ways = ([island.first + way * offset for offset in offsets] for way in (1, -1))
    new = min(([length for length in lengths if length not in known.seen] for lengths in ways), key=len)
    if _is_exact(known, island) and len(new) <= min(window // 2, known.search.runs_left - _RUNS_TO_KEEP):
        known.probe(new)


def _is_exact(known: LengthMap, block: Block) -> bool:
    return block.first - 1 in known.seen and block.last + 1 in known.seen


def _onset(known: LengthMap, island: Block) -> int:
    """A length of the island's behaviour whose predecessor has another."""
    below = known.lengths(known.first, island.first - 1)[-1]
    # Galloping down first keeps to this island, where there may be many more in the gap.
    return find_boundary(lambda n: known.at(n) == island.behaviour, island.first, below, stride=1, growth=4)


def _pattern_around(known: LengthMap, island: Block, span: Span, usual: Sequence[int]) -> Pattern | None:
    onset = _onset(known, island)
    limit = known.search.runs + _MOST_RUNS_ON_GUESSES
    for period in _guesses(known, island, onset, span, usual):
        if known.search.runs > limit:
            return None
        starts = (onset - repeats * period for repeats in range(_LEAST_REPEATS))
        for start in starts:
            if _recurs(known, onset, start, period, span) and (found := _grow(known, start, period, span)):
                return _shortest(found)
    return None


def _guesses(known: LengthMap, island: Block, onset: int, span: Span, usual: Sequence[int]) -> Iterator[int]:
    """Distances to like edges that are known; usual periods; then divisors of distances to far edges."""

    def distances() -> list[int]:
        like = (block for block in known.blocks(*span) if block.behaviour == island.behaviour)
        return sorted({abs(block.first - onset) for block in like if block.first - 1 in known.seen} - {0})

    def guesses() -> Iterator[int]:
        yield from (distance for distance in distances() if distance <= _LEAST_WIDTH * 3)
        yield from sorted(usual)
        others = [block for block in _islands(known, span) if block.behaviour == island.behaviour]
        nearest = sorted(others, key=lambda block: abs(block.first - onset))
        for other in [block for block in nearest if not block.first <= island.first <= block.last][:1]:
            yield from _divisors(abs(_onset(known, other) - onset))

    offered = set()
    for period in guesses():
        if (
            island.last - onset + 1 < period <= (span[1] - span[0]) // _LEAST_REPEATS
            and period not in offered
        ):
            offered.add(period)
            yield period


def _recurs(known: LengthMap, onset: int, start: int, period: int, span: Span) -> bool:
    """Whether the edge at `onset` comes at `start` and in the periods after it."""
    edges = [start + repeat * period for repeat in range(_LEAST_REPEATS)]
    if start <= span[0] or edges[-1] > span[1]:
        return False
    expected = {edge - back: known.seen[onset - back] for back in (0, 1) for edge in edges}
    # Runs that were made already can refute it for nothing.
    order = sorted(expected, key=lambda length: length not in known.seen)
    return all(known.at(length) == expected[length] for length in order)


def _grow(known: LengthMap, start: int, period: int, span: Span) -> Pattern | None:
    """Measures the cycle at `start`, and follows it both ways until a run contradicts it."""
    end = start + period - 1
    while known.resolve(start, end, _MOST_BLOCKS_TO_BISECT):
        pattern = Pattern(start, end, tuple(known.blocks(start, end)))
        pattern = replace(
            pattern, first=_reach(known, pattern, span[0]), last=_reach(known, pattern, span[1])
        )
        if tuple(known.blocks(start, end)) != pattern.cycle:
            continue  # the cycle had more blocks than were known
        return pattern if _is_no_accident(known, pattern, span) else None
    return None


def _is_no_accident(known: LengthMap, pattern: Pattern, span: Span) -> bool:
    """It lasts, and where it ends, the alternation ends too."""
    least = max(pattern.period * (_LEAST_REPEATS - 1) + 1, min(_LEAST_WIDTH, (span[1] - span[0]) // 2))
    own = {block.behaviour for block in pattern.cycle}
    strays = (
        block
        for side in ((span[0], pattern.first), (pattern.last, span[1]))
        for blocks in [known.blocks(*side)]
        for before, block, after in zip(blocks, blocks[1:], blocks[2:], strict=False)
        if block.width <= pattern.period and before.behaviour in own and after.behaviour in own
    )
    return pattern.last - pattern.first + 1 >= least and not any(strays)


def _reach(known: LengthMap, pattern: Pattern, bound: int) -> int:
    """The farthest length toward `bound` up to which the pattern holds."""
    way = 1 if bound >= pattern.last else -1
    home = pattern.last if way > 0 else pattern.first
    good = 0  # periods from home
    while True:
        lengths = known.lengths(*sorted((home, bound)))[::way]
        wrong = next((length for length in lengths if known.seen[length] != pattern.predict(length)), None)
        room = abs((bound if wrong is None else wrong - way) - home)
        whole = room // pattern.period
        if good < whole:
            # Without a contradiction, spot checks go the whole way; with one, they bisect.
            stride = ceil(whole / _SPOT_CHECKS if wrong is None else (whole - good) / 2)
            step = min(good + stride, whole)
            if _holds(known, pattern, way * step * pattern.period, span=(home, bound)):
                good = step
            continue
        good = whole
        # What is left is part of a period: its edges are run too, and the last agreeing run ends it.
        runs = known.search.runs
        _holds(known, pattern, way * (whole + 1) * pattern.period, span=(home, home + way * room))
        if known.search.runs > runs:
            continue
        if wrong is None:
            return bound
        known.probe([pattern.fold(wrong)])
        return lengths[lengths.index(wrong) - 1]


def _holds(known: LengthMap, pattern: Pattern, shift: int, span: Span) -> bool:
    """Runs the first length of each block of the cycle, and the last of the narrowest, moved by `shift`."""
    blocks = sorted(pattern.cycle, key=lambda block: block.width)[:4]
    ends = [blocks[0].last, *(block.first for block in blocks)]
    lengths = [end + shift for end in ends if min(span) <= end + shift <= max(span)]
    known.probe(lengths)
    return all(known.seen[length] == pattern.predict(length) for length in lengths)


def _shortest(pattern: Pattern) -> Pattern:
    """A guess can be a multiple of the true period."""
    shape = [(block.width, block.behaviour) for block in pattern.cycle]
    size = next(size for size in _divisors(len(shape)) if shape == shape[:size] * (len(shape) // size))
    return replace(pattern, cycle=pattern.cycle[:size])


def _divisors(number: int) -> list[int]:
    small = [factor for factor in range(1, isqrt(number) + 1) if number % factor == 0]
    return sorted({*small, *(number // factor for factor in small)})
