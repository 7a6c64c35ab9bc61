"""What every search stands on: runs within a budget, "the same failure", and the search for a boundary.

with Search(pool, "shrinking", seconds=120) as search:
    while ...:
        best = ... search.run(job) ...    # what is found is kept outside the search
return best, search.stopped               # reached after Ctrl-C and a spent budget too
"""

import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import islice, pairwise
from types import TracebackType
from typing import Literal, Self

from oddclip import progress
from oddclip.judge.verdict import Verdict
from oddclip.known.editions import found_by_probe
from oddclip.runner.job import Job
from oddclip.runner.pool import Pool
from oddclip.runner.result import Result


class Stop(StrEnum):
    """Why a search ended before it had its answer. The values are those of `stopped` in JSON."""

    INTERRUPTED = "interrupted"
    OUT_OF_TIME = "out of time"
    OUT_OF_RUNS = "out of runs"
    INTERMITTENT = "intermittent"  # the same batch did not give the same answer twice


class Stopped(Exception):
    """Ends the `with` block of a `Search`, from however deep inside it."""

    def __init__(self, reason: Stop) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class Behaviour:
    """What a run did. Two are equal, and so the same failure, if all but their messages agree."""

    verdict: Verdict
    signature: str | None = None
    message: str = field(default="", compare=False)
    objection: str | None = field(default=None, kw_only=True)  # why a verdict that passes fails all the same

    @property
    def passes(self) -> bool:
        return self.verdict.passes and self.objection is None

    @classmethod
    def of(cls, result: Result) -> Self:
        """Its message is the step's own, or else the verdict's reason; empty for a run that trained."""
        message = "" if result.verdict == Verdict.TRAINED else result.message or result.reason
        return cls(result.verdict, result.signature, message, objection=result.objection)


def same_failure(one: Result, other: Result) -> bool:
    """Whether two runs have equal behaviours."""
    return Behaviour.of(one) == Behaviour.of(other)


def probing_as_needed(job: Job, first: Result) -> Job:
    """For the rest of a search: a job that leaves it open probes only for a failure that a probe found."""
    return job if job.probes is not None else replace(job, probes=found_by_probe(first))


class Search:
    """Runs jobs on a pool, each only once, until a budget is spent. Use it from one thread.

    A run that the budget has no room for raises `Stopped`. As a context manager it shows progress, and
    turns `Stopped` and Ctrl-C into `stopped`, so the code after the block always runs. It can be entered
    again, with its memo and counts kept.
    """

    def __init__(
        self,
        pool: Pool,
        description: str,
        *,
        seconds: float | None = None,
        runs: int | None = None,
        patient: bool = False,
    ) -> None:
        """`seconds` count from the end of the first run, which may have to build an environment.

        When they are over, a run under way is abandoned; a `patient` search waits for one, to see a hang.
        """
        self.pool = pool
        self.runs = 0  # that have finished; answers from the memo are free
        self.stopped: Stop | None = None
        self.stage = ""  # for the progress line
        self._description = description
        self._seconds = seconds
        self._most_runs = runs
        self._patient = patient
        self._deadline: float | None = None
        self._memo: dict[Job, Result] = {}
        self._task: progress.Task | None = None
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        self.stopped = None
        self._task = self._exits.enter_context(progress.task(self._description, self._most_runs))
        self._task.may_end_early = True
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: TracebackType | None) -> bool:
        self._task = None
        self._exits.close()
        if isinstance(error, Stopped):
            self.stopped = error.reason
        elif isinstance(error, KeyboardInterrupt):
            self.stopped = Stop.INTERRUPTED
        return isinstance(error, Stopped | KeyboardInterrupt)

    @property
    def seconds_left(self) -> float:
        """Infinite without a limit on time, and never negative."""
        if self._deadline is not None:
            return max(0.0, self._deadline - time.monotonic())
        return float("inf") if self._seconds is None else self._seconds

    @property
    def runs_left(self) -> int:
        """More than any search can make, if there is no limit on runs."""
        return sys.maxsize if self._most_runs is None else max(0, self._most_runs - self.runs)

    def allow(self, seconds: float) -> None:
        """Sets the time that is left, counted from now."""
        self._deadline = time.monotonic() + seconds

    def remember(self, job: Job, result: Result) -> None:
        """Adds a result that was got elsewhere to the memo."""
        self._memo[job] = result

    def recall(self, job: Job) -> Result | None:
        """The job's result if it is in the memo. Nothing runs."""
        return self._memo.get(job)

    def run(self, job: Job, *, memo: bool = True) -> Result:
        """One job's result, as from `run_each`."""
        return self.run_all([job], memo=memo)[0]

    def run_all(self, jobs: Sequence[Job], *, memo: bool = True) -> list[Result]:
        """The results of `run_each`, in the order of the jobs."""
        results = dict(self.run_each(jobs, memo=memo))
        return [results[index] for index in range(len(jobs))]

    def run_each(self, jobs: Sequence[Job], *, memo: bool = True) -> Iterator[tuple[int, Result]]:
        """Runs jobs side by side, and yields each one's index and result as it ends.

        As many as the budget allows are yielded before `Stopped` is raised. With `memo=False` every job runs
        and none is kept: for a second opinion, or where a file's content changes under one name.
        """
        waiting: dict[Job | int, list[int]] = {}
        for index, job in enumerate(jobs):
            if memo and job in self._memo:
                yield index, self._memo[job]
            else:
                waiting.setdefault(job if memo else index, []).append(index)
        equals = list(waiting.values())
        for number, result in self._run_new([jobs[indexes[0]] for indexes in equals]):
            if memo:
                self._memo[jobs[equals[number][0]]] = result
            yield from ((index, result) for index in equals[number])

    def run_in_order(self, jobs: Iterable[Job]) -> Iterator[Result]:
        """Results in the order of the jobs, a wave of the pool's size at a time.

        A caller that stops at the first hit wastes less than a wave, and gets the same hit on any machine.
        """
        waiting = iter(jobs)
        while wave := list(islice(waiting, self.pool.size)):
            yield from self.run_all(wave)

    def boundary(
        self, build: Callable[[int], Job], holds: Callable[[Result], bool], inside: int, outside: int
    ) -> int:
        """`find_boundary` over the results of `build(number)`, with a number for each worker in a wave."""
        return find_boundary_in_waves(
            lambda numbers: map(holds, self.run_in_order([build(number) for number in numbers])),
            inside,
            outside,
            parts=self.pool.size + 1,
        )

    def _run_new(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Result]]:
        if affordable := jobs[: self.runs_left]:
            self._check_time()
            try:
                with closing(self._start(affordable)) as ends:
                    for ended, found in enumerate(ends, 1):
                        self._count_run()
                        yield found
                        if ended < len(affordable):
                            self._check_time()
            except TimeoutError:
                raise Stopped(Stop.OUT_OF_TIME) from None
        if len(affordable) < len(jobs):
            raise Stopped(Stop.OUT_OF_RUNS)

    def _start(self, jobs: Sequence[Job]) -> Generator[tuple[int, Result], None, None]:
        deadline = None if self._patient else self._deadline
        if len(jobs) == 1 and deadline is None:
            yield 0, self.pool.run(jobs[0])  # in this thread, so that Ctrl-C ends an installation too
        else:
            yield from self.pool.run_each(jobs, deadline)

    def _check_time(self) -> None:
        if self._deadline is not None and not self.seconds_left:
            raise Stopped(Stop.OUT_OF_TIME)

    def _count_run(self) -> None:
        self.runs += 1
        if self._deadline is None and self._seconds is not None:
            self.allow(self._seconds)
        if self._task:
            self._task.advance(note=self.stage)


@dataclass(frozen=True)
class Limit:
    """The least or the most of something with which a step still trains."""

    side: Literal["least", "most"]
    value: int  # it is allowed itself
    unit: str = "samples"
    rate: int = 16000  # of the samples
    exact: bool = True  # the next number was seen to fail; otherwise the true limit may lie farther out

    @property
    def seconds(self) -> float:
        """Samples as a time for a duration filter: four decimals, rounded to the safe side."""
        ticks, rest = divmod(self.value * 10_000, self.rate)
        return (ticks + 1 if rest and self.side == "least" else ticks) / 10_000


def find_boundary(
    holds: Callable[[int], bool], inside: int, outside: int, *, stride: int | None = None, growth: int = 2
) -> int:
    """A number for which `holds` is true, whose neighbour toward `outside` is one for which it is false.

    It is taken to be true at `inside` and false at `outside`, either of which may be the greater. Only
    numbers strictly between them are asked about, each at most once, so `outside` may be one past the end of
    a range. It makes at most log2 of the distance calls, rounded up.

    With `stride`, it first gallops from `inside` in steps that grow `growth` times. That is quicker for a
    boundary that is near, and prefers the nearest of several.
    """
    return find_boundary_in_waves(
        lambda numbers: map(holds, numbers), inside, outside, stride=stride, growth=growth
    )


def find_boundary_in_waves(
    hold: Callable[[Sequence[int]], Iterable[bool]],
    inside: int,
    outside: int,
    *,
    parts: int = 2,
    first: Sequence[int] = (),
    stride: int | None = None,
    growth: int = 2,
) -> int:
    """`find_boundary` for answers that can be got side by side: each wave cuts the gap into `parts`.

    `hold` is given a wave's numbers, nearest to `inside` first, and its answers are read only up to the first
    false one. `first` is a first wave of the caller's choosing.
    """
    low, high = sorted((inside, outside))
    way = 1 if outside > inside else -1
    wave = sorted({number for number in first if low < number < high})[::way]
    while abs(outside - inside) > 1:
        if not wave:
            wave = cut_points(inside, outside, parts)
            if stride is not None:
                if stride < abs(wave[0] - inside):
                    wave = [inside + way * stride]
                stride *= growth
        for number, held in zip(wave, hold(wave), strict=True):
            if not held:
                outside = number
                break
            inside = number
        wave = []
    return inside


def cut_points(start: int, end: int, parts: int = 2) -> list[int]:
    """The numbers strictly between two others that cut the gap into even parts, nearest to `start` first."""
    low, high = sorted((start, end))
    points = {low + (high - low) * part // parts for part in range(1, parts)}
    return sorted(points - {low}, reverse=start > end)


def open_gaps(answers: Iterable[tuple[int, object]]) -> list[tuple[int, int]]:
    """For many boundaries at once: the neighbours among the numbers tried that differ, with untried between.

    Trying the `cut_points` of each until none is left finds a boundary in every one.
    """
    tried = sorted(answers, key=lambda each: each[0])
    return [
        (low, high) for (low, before), (high, after) in pairwise(tried) if high - low > 1 and before != after
    ]
