"""A sweep of a step: which batch it varies, over which range, and in which order.

The most useful runs come first, so that a sweep that is cut short still says most.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from oddclip.clips.clip import ClipSpec, SyntheticClip, check_batch, check_clip
from oddclip.clips.spec import parse_clips
from oddclip.clips.synthesis import Rng
from oddclip.errors import UsageError, located
from oddclip.judge.verdict import Verdict
from oddclip.runner.job import Job
from oddclip.runner.orders import cycled
from oddclip.runner.pool import Pool, raise_if_it_showed_nothing
from oddclip.runner.result import Result
from oddclip.search.core import Behaviour, Search, Stop, find_boundary
from oddclip.search.sweep.chart import Band, Block, Chart, LengthMap, Span, draw_chart
from oddclip.search.sweep.periods import find_patterns
from oddclip.toolkits.toolkit import Step
from oddclip.units import is_length, parse_length

MOST_RUNS = 1000
_LENGTH_UNDER_A_TRANSCRIPT = "2s"
_HOP_MULTIPLES = (2, 3, 4, 6, 8, 16)  # subsampling factors, and NeMo's patches
_ROUND_LENGTHS = (160, 200, 256, 320, 400, 512, 1000, 1024, 2048, 4096)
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


@dataclass(frozen=True)
class SweptBatch:
    """Which clip changes, in what, and what stands beside it."""

    clip: SyntheticClip
    vary: Literal["length", "chars"] = "length"
    count: int = 1
    beside: tuple[ClipSpec, ...] = ()

    @property
    def unit(self) -> str:
        return "samples" if self.vary == "length" else "characters"

    @property
    def default_last(self) -> int:
        return 30 * self.clip.rate if self.vary == "length" else 1000

    def batch(self, length: int) -> tuple[ClipSpec, ...]:
        if self.vary == "length":
            clip = replace(self.clip, samples=length)
        else:
            clip = replace(self.clip, text=None, chars=length)
        return (clip,) * self.count + self.beside

    def parse(self, text: str) -> int:
        """An end of the range. Raises UsageError if no batch of that length can be made."""
        if self.vary == "length":
            length = parse_length(text, self.clip.rate)
        elif text.isdecimal() and len(text) < 19:
            length = int(text)
        else:
            raise UsageError(f"{text!r:.60} is not a number of characters; write one such as 500")
        check_clip(self.batch(length)[0])
        check_batch(self.batch(length))
        return length

    def strategy(self) -> Strategy:
        if self.vary == "chars":
            return Strategy(window=16, window_offset=0)
        rate = self.clip.rate
        hop = rate // 100
        periods = {hop * multiple for multiple in _HOP_MULTIPLES} | {*_ROUND_LENGTHS, rate // 2, rate}
        landmarks = (*_ROUND_LENGTHS, rate, 2 * rate, 3 * rate, 10 * rate)
        return Strategy(window_offset=2 * rate, periods=tuple(sorted(periods)), landmarks=landmarks)


@dataclass(frozen=True)
class Swept:
    """What a sweep found."""

    chart: Chart
    control: Result  # says what ran, and where
    examples: Sequence[Result]  # one for each behaviour
    stopped: Stop | None


def choose_batch(
    step: Step,
    vary: str | None,
    spec: str | None,
    batch: str | None,
    others: tuple[ClipSpec, ...],
    ranks: int = 1,
) -> SweptBatch:
    """From --vary, --clip, --batch and --beside. `spec` is a clip, whose length may be left out.

    Where those leave the size open, every rank gets its share.
    """
    if vary not in (None, "length", "chars"):
        raise UsageError(f"--vary: {vary!r:.60} is unknown; choose from length, chars")
    if batch not in (None, "alone", "smallest", "beside"):
        raise UsageError(f"--batch: {batch!r:.60} is unknown; choose from alone, smallest, beside")
    if batch == "alone" and others:
        raise UsageError("--batch alone puts no clip beside the swept one; leave out that or --beside")
    spec = spec or _LENGTH_UNDER_A_TRANSCRIPT
    if not is_length(head := spec.partition(",")[0]):
        if "=" not in head:
            raise UsageError(f"--clip: {spec!r:.60} is no synthetic clip; give keys, such as signal=silence")
        spec = f"{_LENGTH_UNDER_A_TRANSCRIPT},{spec}"
    clip, *copies = parse_clips([spec])
    assert isinstance(clip, SyntheticClip)
    if vary == "chars":
        clip = replace(clip, text=None, chars=None)
    else:
        clip = replace(clip, samples=0, chars=1 if clip.text is None and clip.chars is None else clip.chars)
    count = 1 + len(copies)
    if batch == "smallest":
        # A file step declares nothing, and a batch of one is what `alone` is for.
        count = max(count, ranks * (step.smallest_batch if step.options is not None else 2))
    if batch == "beside" and not others:
        size = max(1, ranks * step.smallest_batch - count)
        others = cycled(step.control, size)[:size]
    if batch is None and not others and not copies:
        count = ranks
    return SweptBatch(clip, "chars" if vary == "chars" else "length", count, others)


def choose_range(
    swept: SweptBatch, least: str | int | None, most: str | int | None, earlier: Chart | None
) -> tuple[int, int]:
    """From --min and --max. What they leave open is as in the earlier sweep, if there is one."""
    first, last = (earlier.first, earlier.last) if earlier else (0, swept.default_last)
    with located("--min"):
        first = swept.parse(str(first if least is None else least))
    with located("--max"):
        last = swept.parse(str(last if most is None else most))
    if first > last:
        raise UsageError(f"--min is {first} {swept.unit}, beyond --max at {last}; raise --max")
    return first, last


def sweep(
    pool: Pool,
    step: Step,
    swept: SweptBatch,
    first: int,
    last: int,
    strategy: Strategy,
    most_runs: int = MOST_RUNS,
    *,
    ranks: int = 1,
    probes: bool = False,
) -> Swept:
    """Charts the lengths from `first` to `last`. Out of runs, or on Ctrl-C, it returns what it has.

    Raises HarnessError or UnavailableError if the step's healthy control shows nothing.
    """
    control = pool.run(Job(step, cycled(step.control, ranks), probes=False))
    raise_if_it_showed_nothing(control)

    def job_for(length: int, seed_offset: int) -> Job:
        return Job(step, swept.batch(length), seed=(control.seed + seed_offset) % 2**32, probes=probes)

    known = LengthMap(Search(pool, "sweeping", runs=most_runs), job_for, first, last)
    with known.search:
        explore(known, strategy)
    return Swept(draw_chart(known), control, list(known.examples.values()), known.search.stopped)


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
