"""A sweep of a real step: which batch it varies, over which range, and the search itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from oddclip.clips.clip import ClipSpec, SyntheticClip, check_batch, check_clip
from oddclip.clips.spec import parse_clips
from oddclip.errors import UsageError, located
from oddclip.runner.pool import Pool, raise_if_it_showed_nothing
from oddclip.runner.result import Result
from oddclip.runner.running import Job
from oddclip.search.core import Search, Stop
from oddclip.search.sweep.chart import Chart, draw_chart
from oddclip.search.sweep.explore import Strategy, explore
from oddclip.search.sweep.lengths import LengthMap
from oddclip.toolkits.toolkit import Step
from oddclip.units import is_length, parse_length

MOST_RUNS = 1000
_LENGTH_UNDER_A_TRANSCRIPT = "2s"
_HOP_MULTIPLES = (2, 3, 4, 6, 8, 16)  # subsampling factors, and NeMo's patches
_ROUND_LENGTHS = (160, 200, 256, 320, 400, 512, 1000, 1024, 2048, 4096)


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
    step: Step, vary: str | None, spec: str | None, batch: str | None, others: tuple[ClipSpec, ...]
) -> SweptBatch:
    """From --vary, --clip, --batch and --beside. `spec` is a clip, whose length may be left out."""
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
        count = max(count, step.smallest_batch if step.options is not None else 2)
    if batch == "beside" and not others:
        others = step.control[: max(1, step.smallest_batch - count)]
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
) -> Swept:
    """Charts the lengths from `first` to `last`. Out of runs, or on Ctrl-C, it returns what it has.

    Raises HarnessError or UnavailableError if the step's healthy control shows nothing.
    """
    control = pool.run(Job(step, step.control))
    raise_if_it_showed_nothing(control)

    def job_for(length: int, seed_offset: int) -> Job:
        return Job(step, swept.batch(length), seed=(control.seed + seed_offset) % 2**32)

    known = LengthMap(Search(pool, "sweeping", runs=most_runs), job_for, first, last)
    with known.search:
        explore(known, strategy)
    return Swept(draw_chart(known), control, list(known.examples.values()), known.search.stopped)
