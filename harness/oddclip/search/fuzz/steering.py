"""Works out batches that turn the step's own comparisons and divisions the other way.

A run that differs from another in one number shows which of the step's numbers follow it, and how steeply.
From that slope comes the length, count or gain at which a comparison tips, or a remainder is 0 or 1.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from random import Random

from oddclip.search.fuzz.batches import KNOBS, Hints, Input
from oddclip.search.fuzz.trace import ABOVE, BELOW, EQUAL, ONE_OVER, ONE_UNDER, WHOLE, Reading, Trace

_MOST_ATTEMPTS = 3  # at one outcome, with one knob
_MOST_READINGS = 8  # of one site, as the worker tells them
# Every common hop and stride divides this many samples, so that slopes come out exact.
_LENGTH_STEP = 23040
_STEPS = {"chars": 24, "count": 1, "gain": -12, "rate": 8000, "channels": 1, "seed": 1}


@dataclass(frozen=True)
class TracedRun:
    """A batch, and what the step did with it."""

    batch: Input
    trace: Trace


@dataclass(frozen=True)
class PlannedBatch:
    """A batch to try. One with a `parent` differs from it by `by` in one knob."""

    batch: Input
    parent: TracedRun | None = None
    knob: str = ""
    by: int = 0
    site: str | None = None  # that it is aimed at


class Steering:
    """Give each run to `learn`, and `take` the batches that it plans. It adds what it sees to `hints`."""

    def __init__(self, rng: Random, hints: Hints, is_allowed: Callable[[Input], bool]) -> None:
        self.noisy: set[str] = set()  # sites that differ between two runs of one batch, as clocks do
        self.seen: set[Hashable] = set()
        self._rng, self._hints, self._is_allowed = rng, hints, is_allowed
        self._slopes: dict[str, dict[str, tuple[float, float]]] = defaultdict(dict)  # with their evidence
        self._examined: set[str] = set()
        self._attempts: Counter[Hashable] = Counter()
        self._waiting: list[tuple[int, int, Hashable, PlannedBatch]] = []
        self._order = count()

    def ignore_noise(self, one: Trace, again: Trace) -> None:
        self.noisy = {site for site, each in one.readings.items() if again.readings.get(site) != each}

    def learn(self, candidate: PlannedBatch, trace: Trace, behaviour: Hashable) -> bool:
        """Takes in a run, and plans further ones. Returns whether the step did something new."""
        run, before = TracedRun(candidate.batch, trace), len(self.seen)
        self.seen.update(trace.features(self.noisy), [behaviour])
        if candidate.parent:
            sloped = self._learn_slopes(candidate, candidate.parent.trace, trace)
            if candidate.site is None:
                self._aim(candidate.parent, sloped)
        if is_new := len(self.seen) > before:
            self._examine(run)
            self._aim(run, list(trace.readings))
        elif candidate.site:
            self._aim(run, [candidate.site])  # a step nearer, where the slope was not exact
        return is_new

    def take(self, most: int) -> list[PlannedBatch]:
        """Those that were tried least, and whose outcome has not been seen in the meantime."""
        taken: list[PlannedBatch] = []
        while self._waiting and len(taken) < most:
            *_, wanted, candidate = heappop(self._waiting)
            if wanted not in self.seen:
                taken.append(candidate)
        return taken

    def _examine(self, run: TracedRun) -> None:
        """Turns each knob once, where a run has met comparisons that none before it had."""
        sites = {site for sites in run.trace.by_line(self.noisy).values() for site in sites}
        if sites <= self._examined and self._examined:
            return
        self._examined |= {*sites, ""}
        length = min(_LENGTH_STEP, max(1, run.batch.clips[0].samples // 2))
        turns = [("length", _LENGTH_STEP), ("length", -length), *((knob, _STEPS[knob]) for knob in KNOBS[1:])]
        odd = min(
            range(len(run.batch.clips)), key=lambda position: run.batch.clips.count(run.batch.clips[position])
        )
        for knob, by in turns:
            self._push(0, None, PlannedBatch(run.batch.turned(knob, [odd], by), run, knob, by))

    def _learn_slopes(self, candidate: PlannedBatch, before: Trace, after: Trace) -> list[str]:
        """Returns the sites that were not known to follow this knob."""
        knob, sloped = candidate.knob, []
        for site, readings in after.readings.items():
            pairs = zip(
                before.readings.get(site, ()) if site not in self.noisy else (), readings, strict=False
            )
            rise = max((_level(new, knob) - _level(old, knob) for old, new in pairs), key=abs, default=0)
            slopes = self._slopes[site] if rise else {}
            if not rise or abs(rise) <= slopes.get(knob, (0, 0))[1]:
                continue
            sloped += [] if knob in slopes else [site]
            slopes[knob] = rise / candidate.by, abs(rise)
            self._take_hints(readings, knob, rise / candidate.by)
        return sloped

    def _take_hints(self, readings: Sequence[Reading], knob: str, slope: float) -> None:
        hints = self._hints
        for reading in readings:
            if knob == "chars" and reading.word and slope == 1 and reading.word not in hints.words:
                hints.words.append(reading.word)
            stride = abs((reading.modulus or 1) / slope)
            is_whole = stride > 1 and math.isclose(stride, round(stride))
            if (
                knob == "length"
                and is_whole
                and reading.left.is_integer()
                and round(stride) not in hints.strides
            ):
                hints.strides.append(round(stride))

    def _aim(self, run: TracedRun, sites: Sequence[str]) -> None:
        trace, chosen = run.trace, {site for site in sites if self._slopes.get(site)}
        for line, parts in trace.by_line(self.noisy).items() if chosen else ():
            for part, site in enumerate(parts):
                readings = trace.readings[site] if site in chosen else []
                for index in {reading: index for index, reading in enumerate(readings)}.values():
                    outcomes = trace.outcomes(parts, index)
                    for outcome, move in _moves(readings[index]):
                        wanted = line, (*outcomes[:part], outcome, *outcomes[part + 1 :])
                        if wanted not in self.seen:
                            self._solve(run, site, index, move, wanted)

    def _solve(
        self, run: TracedRun, site: str, index: int, move: tuple[float, int], wanted: Hashable
    ) -> None:
        reading, (distance, beyond) = run.trace.readings[site][index], move
        for knob, (slope, _) in self._slopes[site].items():
            if (attempts := self._attempts[wanted, knob]) >= _MOST_ATTEMPTS:
                continue
            is_whole = reading.left.is_integer() and float(reading.right).is_integer() and knob != "gain"
            rise = -_level(reading, knob) if knob == "gain" else distance + (beyond if is_whole else 0)
            if not abs(rise / slope) < 1e9:
                continue
            by = round(rise / slope) + (0 if is_whole else beyond if slope > 0 else -beyond)
            batch = run.batch.turned(knob, self._positions(run, site, index), by)
            if by and self._push(attempts + 1, wanted, PlannedBatch(batch, run, knob, by, site)):
                self._attempts[wanted, knob] += 1

    def _positions(self, run: TracedRun, site: str, index: int) -> Sequence[int]:
        """The clip behind a reading. A line that runs once a batch looks at an extreme, or at them all."""
        clips = run.batch.clips
        if len(run.trace.readings[site]) == min(len(clips), _MOST_READINGS):
            return [index]
        by_length = sorted(range(len(clips)), key=lambda position: clips[position].samples)
        return self._rng.choice((by_length[-1:], by_length[:1], by_length))

    def _push(self, rank: int, wanted: Hashable, candidate: PlannedBatch) -> bool:
        if is_allowed := self._is_allowed(candidate.batch):
            heappush(self._waiting, (rank, next(self._order), wanted, candidate))
        return is_allowed


def _level(reading: Reading, knob: str) -> float:
    """What moves in a line with the knob: the left side's lead, or for a gain in dB its logarithm."""
    if knob != "gain":
        return reading.left - reading.right
    return math.log(abs(reading.left / reading.right)) if reading.left and reading.right else 0.0


def _moves(reading: Reading) -> Iterator[tuple[Hashable, tuple[float, int]]]:
    """Each other outcome, how far the left side is from where it tips, and which way from there it lies."""
    if reading.kind == "C":
        distance = -reading.gap % reading.modulus if reading.modulus else -reading.gap
        yield from ((outcome, (distance, way)) for outcome, way in ((EQUAL, 0), (ABOVE, 1), (BELOW, -1)))
        return
    whole = max(1, round(reading.left / reading.modulus)) * reading.modulus
    for outcome, rest in ((WHOLE, 0), (ONE_OVER, 1), (ONE_UNDER, -1)):
        yield (outcome, whole + rest >= reading.modulus), (whole - reading.left, rest)
