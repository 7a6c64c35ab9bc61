"""Runners that stay warm, and threads to keep them all busy. The work happens in their worker processes."""

import os
import time
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, as_completed
from contextlib import contextmanager
from dataclasses import replace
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

_MEMORY_OF_A_WORKER = 2 << 30
_SECONDS_TO_STOP = 10


class Pool:
    """Runs jobs, as many at a time as `settings.workers`. Call it from one thread, and close it.

    A runner starts its worker at its first job, and the one used last is used next.
    """

    def __init__(self, settings: Settings, *, many_steps: bool = False) -> None:
        self.size = settings.workers or default_size(settings)
        self.runs = 0  # that have finished
        self._gpu_faults: dict[str, str] = {}
        self._runners = [
            Runner(
                replace(settings, worker=settings.worker + number),
                many_steps=many_steps,
                gpu_faults=self._gpu_faults,
            )
            for number in range(self.size)
        ]
        self._idle: LifoQueue[Runner] = LifoQueue()
        for runner in reversed(self._runners):
            self._idle.put(runner)
        self._waiting: SimpleQueue[tuple[Job, Future[Result]] | None] = SimpleQueue()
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
        self._gpu_faults.clear()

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
        futures = {Future[Result](): index for index in range(len(jobs))}
        try:
            for future, job in zip(futures, jobs, strict=True):
                self._waiting.put((job, future))
            while len(self._threads) < min(self.size, len(jobs)):
                self._threads.append(Thread(target=self._serve, daemon=True))
                self._threads[-1].start()
            for future in as_completed(futures, None if deadline is None else deadline - time.monotonic()):
                result = future.result()
                self.runs += 1
                yield futures[future], result
        finally:
            for future in futures:
                future.cancel()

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
        while waiting := self._waiting.get():
            job, future = waiting
            with self._borrowed() as runner:
                if not future.set_running_or_notify_cancel():
                    continue
                try:
                    result = runner.run_job(job)
                except BaseException as error:
                    future.set_exception(error)
                    continue
            future.set_result(result)


def default_size(settings: Settings) -> int:
    """A runner for each core, as far as memory allows. Runners that share a GPU would starve each other."""
    if settings.device == "cuda":
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(cores, memory // (settings.memory or _MEMORY_OF_A_WORKER)))


def raise_if_it_showed_nothing(result: Result) -> None:
    """For a search's first run: if the step is broken or missing, the other runs would only say so again."""
    if result.verdict == Verdict.SKIPPED:
        raise UnavailableError(f"{result.step}: {result.reason}")
    if result.verdict == Verdict.ERROR:
        raise HarnessError(f"{result.step}: {result.reason.rstrip('.')}. `{result.rerun}` shows more")
