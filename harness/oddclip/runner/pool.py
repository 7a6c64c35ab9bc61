"""Runners that stay warm, and threads to keep them all busy. The work happens in their worker processes."""

import os
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, as_completed
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from queue import LifoQueue, SimpleQueue
from threading import Thread
from typing import Self

from oddclip.errors import HarnessError, UnavailableError
from oddclip.judge.verdict import Verdict
from oddclip.runner.fitting import Fit
from oddclip.runner.job import Job
from oddclip.runner.result import Result
from oddclip.runner.running import Runner
from oddclip.runner.settings import Settings
from oddclip.runner.sharing import Shared
from oddclip.runner.stretches import stretches
from oddclip.runtimes.worker.huge_pages import WORTH_IT_AFTER_FORKS
from oddclip.toolkits.toolkit import Toolkit

_MEMORY_OF_A_WORKER = 2 << 30
_SECONDS_TO_STOP = 10


class Run(Future[Result]):
    """A job, and in time its result."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
        self.seconds = 0.0

    def perform(self, runner: Runner) -> Callable[[], None]:
        """Returns what hands the result, or the error, to whoever waits."""
        started = time.monotonic()
        try:
            return partial(self.set_result, runner.run_job(self.job))
        except BaseException as error:
            return partial(self.set_exception, error)
        finally:
            self.seconds = time.monotonic() - started


class Pool:
    """Runs jobs, as many at a time as `settings.workers`. Call it from one thread, and close it.

    A runner starts its worker at its first job, and the one used last is used next.
    """

    def __init__(self, settings: Settings, *, many_steps: bool = False) -> None:
        self.size = settings.workers or default_size(settings)
        self.runs = 0  # that have finished
        self._shared = Shared()
        self._runners = [
            Runner(
                replace(settings, worker=settings.worker + number),
                many_steps=many_steps,
                shared=self._shared,
            )
            for number in range(self.size)
        ]
        self._idle: LifoQueue[Runner] = LifoQueue()
        for runner in reversed(self._runners):
            self._idle.put(runner)
        self._waiting: SimpleQueue[Iterator[Run] | None] = SimpleQueue()
        self._threads: list[Thread] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends every worker. The pool can be used again."""
        threads, self._threads = self._threads, []
        for _ in threads:
            self._waiting.put(None)
        patience = time.monotonic() + _SECONDS_TO_STOP
        while busy := [thread for thread in threads if thread.is_alive()]:
            if time.monotonic() > patience:
                return  # it is building an environment; what it started ends with this process
            self._interrupt()
            busy[0].join(0.1)
        for runner in self._runners:
            runner.close()
        self._shared.gpu_faults.clear()

    def expect_many(self, toolkit: Toolkit) -> None:
        """Before its first run: its workers then make their forks quicker while they import."""
        self._shared.family.forks_often.add(toolkit)

    def run(self, job: Job) -> Result:
        with self._borrowed() as runner:
            result = runner.run_job(job)
        self.runs += 1
        return result

    def fit(self, job: Job) -> Fit:
        """Which clips suit the job's step. Raises HarnessError or UnavailableError if it shows nothing."""
        with self._borrowed() as runner:
            fit = runner.fitter.fit(job)
        if fit is None:
            raise_if_it_showed_nothing(self.run(replace(job, clips=job.step.control, variant=None)))
            raise HarnessError(f"{job.step.id}: its healthy control trains only now and then; fix the step")
        return fit

    def run_all(self, jobs: Sequence[Job], deadline: float | None = None) -> list[Result]:
        results = dict(self.run_each(jobs, deadline))
        return [results[index] for index in range(len(jobs))]

    def run_each(
        self, jobs: Sequence[Job], deadline: float | None = None
    ) -> Generator[tuple[int, Result], None, None]:
        """Yields each job's index and result as it ends. Jobs start in order.

        Raises TimeoutError at `deadline`, on the clock of time.monotonic(). Then, on Ctrl-C, or when the
        caller stops early, the jobs that have not started are dropped.
        """
        with closing(self._run(jobs, [[index] for index in range(len(jobs))], deadline)) as running:
            for index, ended in running:
                yield index, ended.result()

    def run_stretches(self, jobs: Sequence[Job]) -> Generator[tuple[int, Run], None, None]:
        """As `run_each`, for jobs that are sorted by step: each runner keeps to a stretch of them."""
        counts = Counter(job.step.toolkit for job in jobs)
        for toolkit, count in counts.items():
            if count >= WORTH_IT_AFTER_FORKS:
                self.expect_many(toolkit)
        return self._run(jobs, stretches(len(jobs), self.size), None)

    def _run(
        self, jobs: Sequence[Job], shares: Sequence[Iterable[int]], deadline: float | None
    ) -> Generator[tuple[int, Run], None, None]:
        """One runner does all the jobs of a share."""
        runs = [Run(job) for job in jobs]
        indices: dict[Future[Result], int] = {run: index for index, run in enumerate(runs)}
        try:
            for share in shares:
                self._waiting.put(map(runs.__getitem__, share))
            while len(self._threads) < min(self.size, len(jobs)):
                self._threads.append(Thread(target=self._serve, daemon=True))
                self._threads[-1].start()
            for ended in as_completed(runs, None if deadline is None else deadline - time.monotonic()):
                self.runs += 1
                yield indices[ended], runs[indices[ended]]
        finally:
            for run in runs:
                run.cancel()

    def _interrupt(self) -> None:
        for runner in self._runners:
            runner.interrupt()

    @contextmanager
    def _borrowed(self) -> Iterator[Runner]:
        runner = self._idle.get()
        try:
            yield runner
        finally:
            self._idle.put(runner)

    def _serve(self) -> None:
        while share := self._waiting.get():
            # The last answer waits until the runner is free, so that the caller's next job gets a warm one.
            with ExitStack() as answers, self._borrowed() as runner:
                for run in share:
                    answers.close()
                    if run.set_running_or_notify_cancel():
                        answers.callback(run.perform(runner))


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_size(settings: Settings) -> int:
    """A runner for each core, as far as memory allows. Runners that share a GPU would starve each other."""
    if settings.device == "cuda":
        return 1
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(core_count(), memory // (settings.memory or _MEMORY_OF_A_WORKER)))


def raise_if_it_showed_nothing(result: Result) -> None:
    """For a search's first run: if the step is broken or missing, the other runs would only say so again."""
    if result.verdict == Verdict.SKIPPED:
        raise UnavailableError(f"{result.step}: {result.reason}")
    if result.verdict == Verdict.ERROR:
        raise HarnessError(f"{result.step}: {result.reason.rstrip('.')}. `{result.rerun}` shows more")
