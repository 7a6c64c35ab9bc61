"""One run of `fuzz`: it explores in waves, confirms what fails, and shrinks that before the time is over."""

import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from random import Random

from oddclip.judge.verdict import Verdict
from oddclip.known.editions import found_by_probe
from oddclip.progress import log
from oddclip.runner.explanation import summary_of
from oddclip.runner.fitting import Fit
from oddclip.runner.job import Job
from oddclip.runner.pool import Pool, raise_if_it_showed_nothing
from oddclip.runner.result import Result, TracedResult
from oddclip.search.core import Behaviour, Search, Stop, Stopped, same_failure
from oddclip.search.fuzz.batches import Hints, Input, Mutator
from oddclip.search.fuzz.steering import PlannedBatch, Steering
from oddclip.search.fuzz.trace import read_trace
from oddclip.search.shrink import shrink
from oddclip.search.twin import Hit, Twin, find_twin, with_healthy_lengths
from oddclip.units import counted

DEFAULT_SECONDS = 300.0
# Fixed, and taken in in order, so that a seed gives the same batches on any number of workers.
_WAVE = 16
_MOST_RERUNS = 3  # of failures with one signature that do not show again
_RUNS_TO_SHRINK = 80
_SHARE_TO_SHRINK = 0.35  # of the budget, at most
_LEAST_RUNS_TO_SHRINK = 20
_RUNS_FOR_A_TWIN = 120
_MOST_STRIDES = 3
_HANGS_TO_SHRINK = 5  # each costs the whole limit
# While exploring, a batch gets this many times what the healthy one took.
_PATIENCE, _LEAST_SECONDS = 30, 4.0


@dataclass
class Memory:
    """What one campaign leaves to the next."""

    waves: int = 0
    corpus: list[Input] = field(default_factory=list)
    failing: list[Input] = field(default_factory=list)


@dataclass
class ConfirmedFailure:
    """A failure that showed twice, with the smallest batch that was seen to give it."""

    job: Job
    result: Result
    run: int  # that first showed it
    seconds: float  # into the search
    is_shrunk: bool = False
    case: Job | None = None  # to save in its place: the same with healthy lengths, if that fails too
    twin: Twin | None = None
    is_pending: bool = True  # it has not had its turn to be shrunk


class Campaign:
    """Its findings, memory and counts are consistent at every moment, so it can be stopped at any."""

    def __init__(
        self, pool: Pool, fit: Fit, seed: int, memory: Memory, *, steered: bool = True, twins: bool = False
    ) -> None:
        """Without `steered`, every batch is drawn afresh from the healthy one, which a benchmark compares."""
        self.findings: dict[Behaviour, ConfirmedFailure] = {}
        self.unconfirmed: dict[Behaviour, Result] = {}
        self.stopped: Stop | None = None
        self.notes: list[str] = []
        self._pool, self._fit = pool, fit
        self._steered, self._wants_twins = steered, twins
        self._rng, self._hints = Random(f"{seed} {memory.waves}"), Hints()
        self._mutator = Mutator(fit, self._rng, self._hints, seed)
        self._steering = Steering(self._rng, self._hints, self._mutator.is_allowed)
        self._corpus: dict[Input, float] = {}  # with how likely each is to be built on
        self._replays = deque(filter(self._mutator.is_allowed, [*memory.failing, *memory.corpus]))
        self._tried: set[Input] = set()
        self._to_confirm: list[tuple[int, Job, Result]] = []
        self._reruns: Counter[Behaviour] = Counter()
        self._waves = memory.waves
        self._limit: float | None = None
        self._traces = False
        self._like = Job(fit.step, ())  # all of a job but its batch
        self._started, self._first_run = time.monotonic(), pool.runs
        self._seconds_per_run = 0.0  # with all workers busy

    @property
    def runs(self) -> int:
        return self._pool.runs - self._first_run

    @property
    def memory(self) -> Memory:
        jobs = (each.job for each in self.findings.values())
        failing = [Input(job.clips, job.seed or 0) for job in jobs]  # type: ignore[arg-type]
        return Memory(self._waves, list(dict.fromkeys([*self._corpus, *self._replays])), failing)

    def run(self, seconds: float, most_runs: int | None = None) -> None:
        """Searches for `seconds`, or for `most_runs` batches. After Ctrl-C it returns, and `stopped` says so.

        What was found last is still confirmed and shrunk, which can take a little longer.
        """
        search = Search(self._pool, "fuzzing", seconds=seconds, runs=most_runs)
        with search:
            self._begin(search)
            while True:
                pending = sum(each.is_pending for each in self.findings.values())
                reserve = min(_SHARE_TO_SHRINK * seconds, pending * _RUNS_TO_SHRINK * self._seconds_per_run)
                if pending and search.seconds_left <= reserve:
                    self._refine(search.seconds_left)
                deque(self._explore(search), maxlen=0)
                self._confirm()
        self.stopped = search.stopped
        if self.stopped != Stop.INTERRUPTED:
            with Search(self._pool, "finishing") as last:
                self._confirm()
                self._refine(search.seconds_left)
            self.stopped = last.stopped or self.stopped
        self.unconfirmed |= {Behaviour.of(result): result for *_, result in self._to_confirm}
        # Whatever hung did so only under the short limit.
        for behaviour, each in list(self.findings.items()):
            if each.is_pending and each.result.verdict == Verdict.HUNG:
                self.unconfirmed[behaviour] = self.findings.pop(behaviour).result
        self.unconfirmed = {key: each for key, each in self.unconfirmed.items() if key not in self.findings}

    def explore(self, search: Search, like: Job) -> Iterator[Hit]:
        """Each batch as it is tried, with the options and release of `like`, until `search` is spent.

        For a caller that looks for one failure: nothing is confirmed or shrunk.
        """
        self._like = replace(like, step=self._fit.step)
        self._begin(search)
        while True:
            yield from self._explore(search)

    def _job(self, batch: Input, *, traced: bool = False) -> Job:
        return replace(self._like, clips=batch.clips, seed=batch.seed, traced=traced, timeout=self._limit)

    def _begin(self, search: Search) -> None:
        healthy = self._mutator.healthy
        plain = search.run(self._job(healthy))
        raise_if_it_showed_nothing(plain)
        self._corpus[healthy] = 1.0
        self._tried.add(healthy)
        seconds = plain.seconds
        if self._steered:
            one, again = search.run_all([self._job(healthy, traced=True)] * 2, memo=False)
            first, seconds = read_trace(_trace_of(one)), max(seconds, again.seconds)
            if one.verdict != plain.verdict or not first.lines:
                why = f"is {one.verdict} when it is followed" if first.lines else "runs no Python to follow"
                self.notes.append(f"the step {why}, so only its verdicts steered the search")
            self._traces = one.verdict == plain.verdict and bool(first.lines)
            self._steering.ignore_noise(first, read_trace(_trace_of(again)))
            self._steering.learn(PlannedBatch(healthy), first, Behaviour.of(plain))
        self._limit = max(_LEAST_SECONDS, _PATIENCE * seconds)

    def _explore(self, search: Search) -> Iterator[Hit]:
        wave, began = self._next_wave(), time.monotonic()
        jobs = [self._job(each.batch, traced=self._traces) for each in wave]
        results = {}
        for index, result in search.run_each(jobs, memo=False):
            results[index] = result
            hit = Hit(replace(jobs[index], traced=False), _untraced(result))
            if not result.passed and result.verdict.is_conclusive:
                self._to_confirm.append((index, hit.job, hit.result))
            yield hit
        self._waves += 1
        self._seconds_per_run = (time.monotonic() - began) / len(wave)
        if all(each.verdict == Verdict.ERROR for each in results.values()):
            raise_if_it_showed_nothing(results[0])
        for index, candidate in enumerate(wave) if self._steered else ():
            result = results[index]
            if self._steering.learn(candidate, read_trace(_trace_of(result)), Behaviour.of(result)):
                self._corpus[candidate.batch] = self._promise(candidate.batch, result)
        search.stage = f"{counted(len(self.findings), 'finding')}, {len(self._corpus):,} in the corpus"

    def _promise(self, batch: Input, result: Result) -> float:
        """A batch that stops early hides what else is changed in it, and a large one is slow."""
        size = max(1, batch.seconds / self._mutator.healthy.seconds)
        return (1 if result.verdict == Verdict.TRAINED else 0.1) / size

    def _next_wave(self) -> Sequence[PlannedBatch]:
        planned = [PlannedBatch(self._replays.popleft()) for _ in range(min(len(self._replays), _WAVE // 2))]
        planned += self._steering.take((_WAVE - len(planned)) * 5 // 8)
        wave: list[PlannedBatch] = []
        while len(wave) < _WAVE:
            if planned:
                candidate = planned.pop(0)
            else:
                (drawn,) = self._rng.choices(list(self._corpus), list(self._corpus.values()))
                parent = self._rng.choice((self._mutator.healthy, drawn, drawn))
                candidate = PlannedBatch(self._mutator.mutated(parent))
            if candidate.batch not in self._tried:
                self._tried.add(candidate.batch)
                wave.append(candidate)
        return wave

    def _confirm(self) -> None:
        """Runs each new kind of failure again, and this time does not follow the step."""
        self._to_confirm.sort(key=lambda each: each[0])
        while self._to_confirm:
            _, job, result = self._to_confirm[0]
            behaviour = Behaviour.of(result)
            if behaviour not in self.findings and self._reruns[behaviour] < _MOST_RERUNS:
                job = replace(job, phase=result.phase)
                if same_failure(again := self._pool.run(job), result):
                    self.findings[behaviour] = ConfirmedFailure(
                        job, again, self.runs, time.monotonic() - self._started
                    )
                    log.info("found %s: %s", again.verdict, summary_of(again)[:140])
                else:
                    self._reruns[behaviour] += 1
                    self.unconfirmed[behaviour] = result
            del self._to_confirm[0]

    def _refine(self, seconds: float) -> None:
        """Shrinks what is pending, in even shares of `seconds`."""
        deadline = time.monotonic() + seconds
        while pending := [item for item in self.findings.items() if item[1].is_pending]:
            behaviour, finding = pending[0]
            share = (deadline - time.monotonic()) / len(pending)
            if finding.result.verdict == Verdict.HUNG:
                share = min(share, _HANGS_TO_SHRINK * finding.result.seconds)
            self._shrink(finding, max(share, _LEAST_RUNS_TO_SHRINK * self._seconds_per_run, 1.0))
            if finding.result.verdict == Verdict.HUNG:
                log.info("waiting for the whole time limit, to tell a hang from a slow batch")
                result = self._pool.run(replace(finding.job, timeout=None))
                if not same_failure(result, finding.result):
                    self._reruns[behaviour] += 1
                    self.unconfirmed[behaviour] = self.findings.pop(behaviour).result
                    continue
                finding.result = result
            finding.is_pending = False
            if self._wants_twins:
                self._find_twin(finding)

    def _shrink(self, finding: ConfirmedFailure, seconds: float) -> None:
        usual = replace(finding.job, seed=self._mutator.healthy.seed)
        if usual != finding.job and same_failure(result := self._pool.run(usual), finding.result):
            finding.job, finding.result = usual, result
        # Probes would only slow the runs that train, unless one found this.
        job = replace(finding.job, probes=found_by_probe(finding.result))
        small = shrink(
            self._pool, job, seconds=seconds, strides=sorted(self._hints.strides)[::-1][:_MOST_STRIDES]
        )
        if small.stopped != Stop.INTERMITTENT and same_failure(small.result, finding.result):
            finding.job, finding.result = replace(finding.job, clips=small.clips), small.result
            finding.is_shrunk = small.stopped is None
        if small.stopped == Stop.INTERRUPTED:
            raise Stopped(Stop.INTERRUPTED)

    def _find_twin(self, finding: ConfirmedFailure) -> None:
        with Search(self._pool, "looking for a twin", runs=_RUNS_FOR_A_TWIN) as search:
            healthy = replace(self._job(self._mutator.healthy), phase=finding.job.phase)
            if search.run(healthy).verdict == Verdict.TRAINED:
                finding.twin = Twin(healthy, "healthy clips")
            if same_failure(search.run(longer := with_healthy_lengths(finding.job)), finding.result):
                finding.case = longer
            finding.twin = (
                find_twin(search, Hit(finding.case or finding.job, finding.result))[1] or finding.twin
            )
        if search.stopped == Stop.INTERRUPTED:
            raise Stopped(Stop.INTERRUPTED)


def _trace_of(result: Result) -> str:
    return result.trace if isinstance(result, TracedResult) else ""


def _untraced(result: Result) -> Result:
    return Result(**{key: value for key, value in vars(result).items() if key != "trace"})
