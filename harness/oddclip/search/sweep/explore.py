"""The order of a sweep: the most useful runs first, so that one that is cut short still says most."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from oddclip.clips.synthesis import Rng
from oddclip.judge.verdict import Verdict
from oddclip.search.boundary import find_boundary
from oddclip.search.core import Behaviour
from oddclip.search.sweep.lengths import Band, Block, LengthMap, Span
from oddclip.search.sweep.periods import find_patterns

_FEW_BLOCKS = 8
_EVEN_PROBES = 32
_LEAST_RETURNS = 3  # a behaviour that has this many blocks may be scattered
_MANY_BLOCKS = 16
_SAMPLE = 100
_BY_CHANCE = 0.001
_STEPS_BACK = (1, 2, 3, 5, 9, 17, 41, 101, 251, 601)
_MORE_SEEDS = 4  # times as many, once a limit has moved
_MOST_LIMITS = 8


@dataclass(frozen=True)
class Strategy:
    """Where a sweep looks, beyond its grid."""

    window: int = 512  # this many lengths in a row are all run, which shows every period up to it
    window_offset: int = 16000  # how far past the limits it lies
    periods: tuple[int, ...] = ()  # longer ones that are worth a try
    landmarks: tuple[int, ...] = ()  # lengths to run in any case
    seeds: int = 6


def explore(known: LengthMap, strategy: Strategy) -> None:
    """Fills `known`, unless its search is stopped first."""
    known.search.stage = "scanning the range"
    known.probe([known.first, known.last])
    known.probe_spread(_grid(known.first, known.last))
    known.probe(strategy.landmarks)
    known.search.stage = "bisecting the limits"
    _resolve_clear_limits(known)
    known.search.stage = "probing for failures that recur"
    known.probe(_window(known, strategy))
    find_patterns(known, strategy.periods, strategy.window)
    known.search.stage = "checking what was inferred"
    _find_scatters(known)
    while gaps := [gap for span in known.plain_spans() for gap in known.gaps(*span)]:
        known.halve(gaps)
    known.search.stage = "trying other seeds"
    _find_bands(known, strategy.seeds)


def _grid(first: int, last: int) -> list[int]:
    """Close together where clips are short, and at no regular step, which could miss a period."""
    rng = Rng("grid")
    lengths = []
    length = first
    while (length := length + 1 + length * rng.between(15, 35) // 100) < last:
        lengths.append(length)
    stride = (last - first) // _EVEN_PROBES
    return lengths + [first + part * stride + rng.between(0, stride) for part in range(_EVEN_PROBES)]


def _resolve_clear_limits(known: LengthMap) -> None:
    """Where behaviours alternate, bisection would spend the budget on a few of thousands of edges."""
    while True:
        blocks = known.blocks(known.first, known.last)
        counts = Counter(block.behaviour for block in blocks)
        gaps = [
            gap
            for gap in known.gaps(known.first, known.last)
            if len(blocks) <= _FEW_BLOCKS or any(counts[known.seen[length]] == 1 for length in gap)
        ]
        if not gaps:
            return
        known.halve(gaps)


def _window(known: LengthMap, strategy: Strategy) -> Iterable[int]:
    """Lies where the step trains, or else where it does what it does most."""
    blocks = known.blocks(known.first, known.last)
    widths: Counter[Verdict] = Counter()
    for block in blocks:
        widths[block.verdict] += block.width
    verdict = Verdict.TRAINED if Verdict.TRAINED in widths else widths.most_common(1)[0][0]
    if verdict == Verdict.HUNG and strategy.window <= known.last - known.first:
        return ()  # each run would cost the whole time limit
    own = [block for block in blocks if block.verdict == verdict]
    home = max(own, key=lambda block: block.width)
    # Where it alternates with another verdict, the window goes among the alternations.
    first, last = (home.first, home.last) if len(own) < 3 else (own[1].first, own[-1].last)
    start = first + max(0, min(strategy.window_offset, (last - first - strategy.window) // 2))
    start = max(known.first, min(start, known.last - strategy.window + 1))
    return range(start, min(start + strategy.window, known.last + 1))


def _find_scatters(known: LengthMap) -> None:
    """Failures that come and go with no period, such as those that hang on how a float rounds."""
    for span in known.plain_spans():
        for group in _alternations(known.blocks(*span)):
            first, last = group[0].first, group[-1].last
            rng = Rng("scatter", first)
            size = min(_SAMPLE, known.search.runs_left // 2)
            known.probe_spread([rng.between(first, last) for _ in range(size)])
            # A few real ranges stay few under more runs; a scatter keeps breaking up.
            if len(known.blocks(first, last)) <= _MANY_BLOCKS and known.resolve(first, last, _MANY_BLOCKS):
                continue
            first, last = _without_solid_ends(known, known.blocks(first, last))
            known.scatters.append((first, last))
            known.probe([first - 1, last + 1])


def _alternations(blocks: Sequence[Block]) -> list[Sequence[Block]]:
    """The stretches from a behaviour's first block to its last, joined where they overlap."""
    counts = Counter(block.behaviour for block in blocks)
    ends = {block.behaviour: index for index, block in enumerate(blocks)}
    groups = []
    start = reach = 0
    for index, block in enumerate(blocks):
        reach = max(reach, ends[block.behaviour])
        if index == reach:
            group = blocks[start : index + 1]
            if any(counts[each.behaviour] >= _LEAST_RETURNS for each in group):
                groups.append(group)
            start = reach = index + 1
    return groups


def _without_solid_ends(known: LengthMap, blocks: list[Block]) -> Span:
    """Leaves out a block at either end that holds too many like runs to be part of the scatter."""
    share = known.shares(blocks[1].first, blocks[-2].last)

    def is_solid(block: Block) -> bool:
        runs = len(known.spread.intersection(known.lengths(block.first, block.last)))
        return max(share.get(block.behaviour, 0), 0.05) ** runs < _BY_CHANCE

    first, last = blocks[0].first, blocks[-1].last
    return (
        _end_of_solid(known, first, last) + 1 if is_solid(blocks[0]) else first,
        _end_of_solid(known, last, first) - 1 if is_solid(blocks[-1]) else last,
    )


def _end_of_solid(known: LengthMap, start: int, toward: int) -> int:
    """Bisection alone can land on a like length inside the scatter, so the lengths before it are run too."""
    way = 1 if toward > start else -1
    while True:
        solid, following = known.blocks(*sorted((start, toward)))[::way][:2]
        end, beyond = (solid.last, following.first) if way > 0 else (solid.first, following.last)
        runs = known.search.runs
        if abs(beyond - end) > 1:
            known.halve([(end, beyond)])
        else:
            known.probe(end - way * back for back in _STEPS_BACK if back < solid.width)
        if known.search.runs == runs:
            return end


def _find_bands(known: LengthMap, seeds: int) -> None:
    """Limits that move with the seed, as they do when augmentation changes a clip's length."""
    limits = [
        (blocks, index)
        for span in known.plain_spans()
        if (blocks := known.blocks(span[0] - 1, span[1] + 1))
        for index in range(1, len(blocks))
    ]
    # Limits of training come first, since they are the ones that a user sets.
    limits.sort(key=lambda each: not any(block.behaviour.passes for block in each[0][each[1] - 1 :][:2]))
    for blocks, index in limits[:_MOST_LIMITS]:
        _find_band(known, blocks[index].first, _side_of(blocks, index), seeds)


def _find_band(known: LengthMap, limit: int, is_past: Callable[[Behaviour], bool], seeds: int) -> None:
    lowest = highest = limit
    tried = 1
    try:
        while tried < (seeds if lowest == highest else seeds * _MORE_SEEDS) and seeds > 1:
            below, above = max(lowest - 1, known.first), min(highest, known.last)
            at_below, at_above = known.under_seed(tried, [below, above])
            if is_past(at_below):
                lowest = _follow(known, tried, is_past, below, known.first - 1)
            elif not is_past(at_above):
                highest = _follow(known, tried, is_past, above, known.last + 1) + 1
            tried += 1
    finally:
        if lowest < highest:
            known.bands.append(Band(limit, lowest, highest, tried))


def _follow(
    known: LengthMap, seed: int, is_past: Callable[[Behaviour], bool], start: int, outside: int
) -> int:
    """The farthest length from `start` toward `outside` that is on the same side of the limit."""
    way = 1 if outside > start else -1

    def side(distance: int) -> bool:
        return is_past(known.under_seed(seed, [start + way * distance])[0])

    reach = find_boundary(
        lambda far: side(far) == side(0), 0, abs(outside - start), stride=max(1, start // 50)
    )
    return start + way * reach


def _side_of(blocks: Sequence[Block], index: int) -> Callable[[Behaviour], bool]:
    """Tells whether a behaviour belongs past the limit at the start of `blocks[index]`."""
    farthest_first = sorted(range(len(blocks)), key=lambda each: -abs(each - index + 0.5))
    sides = {blocks[each].behaviour: each >= index for each in farthest_first}
    # A failure that only another seed shows counts with the side that fails.
    return lambda behaviour: sides.get(behaviour, behaviour.passes == blocks[index].behaviour.passes)
