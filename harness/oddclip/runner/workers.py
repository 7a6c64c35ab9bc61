"""Keeps one worker ready: set up, with the step imported, and replaced when it is lost."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from threading import RLock

from oddclip.clips.alteration import Unalterable
from oddclip.environments.cuda import cuda_version
from oddclip.errors import GpuFaultError, HarnessError, UsageError
from oddclip.judge.batch import Evidence
from oddclip.judge.checks import judge
from oddclip.progress import task
from oddclip.runner.guarding import refusal
from oddclip.runner.launching import CASE_CACHES, WorkerPlan, open_runtime
from oddclip.runner.orders import Attempt, HealthyClips, Order, place_of, stage
from oddclip.runner.placement import torch_misfit
from oddclip.runtimes.connection import Connection, WorkerLost
from oddclip.runtimes.facts import Outcome, ProcessFacts
from oddclip.runtimes.gpus import taking_turns
from oddclip.runtimes.local import CopiedProcess, NotCopied
from oddclip.runtimes.runtime import Process, Runtime, Target
from oddclip.runtimes.staging import Staging, remove_tree
from oddclip.runtimes.worker.tracing import FILE as TRACE_FILE
from oddclip.toolkits.toolkit import Command, Function, Toolkit

SETUP_SECONDS = 900.0
# An import may take any time while it moves on. One module may take the time limit, or this if that is less.
LEAST_IMPORT_SECONDS = 10.0
# Beyond a limit, for the worker to notice it and answer.
GRACE_SECONDS = 30.0
# How long a worker that could be copied may go on with its case, before an import is quicker.
_SECONDS_TO_WAIT = 10.0
# A case that is over sooner has written little, and the removal of its folder is a real part of its cost.
_QUICK_SECONDS = 1.0
_MOST_TRACED = 4 << 20  # characters
_READY = Outcome(processes=(ProcessFacts("returned"),))


@dataclass(frozen=True)
class Method:
    """How a step's children are made."""

    isolation: str
    modules: tuple[str, ...] = ()  # for the parent to import, beyond the step's file


@dataclass
class Family:
    """The managers that may copy each other's workers."""

    members: list["WorkerManager"] = field(default_factory=list)
    forks_often: set[Toolkit] = field(default_factory=set)  # those whose workers start in huge pages


class Worker:
    """One worker with its staging folder. Its methods raise WorkerLost, after which it can only be closed."""

    def __init__(self, origin: "Runtime | Worker", plan: WorkerPlan) -> None:
        """Starts one in a runtime, or forks one that is idle, which may raise NotCopied."""
        self.plan = plan
        self.staging: Staging = Staging(origin.staging if isinstance(origin, Worker) else None)
        self._numbers = itertools.count(1)
        self._healthy = HealthyClips()
        self._finished: list[Path] = []  # folders that go while the next case runs
        start: Callable[[], Process]
        if isinstance(origin, Worker):
            ask = partial(origin._connection.ask, patience=GRACE_SECONDS)
            start = partial(CopiedProcess, ask, self.staging.path)
        else:
            start = partial(origin.start, plan.launch(self.staging.path))
        try:
            self._connection: Connection = Connection(start, self.staging)
        except BaseException:
            self.staging.remove()
            raise

    def import_step(self, order: Order, modules: Sequence[str], *, gathers: bool) -> Outcome:
        """From now on children are born with it. Until then, each imports for itself."""
        request = {"do": "import", "modules": list(modules), **place_of(order, self.plan.cwd)}
        request["gathers"] = gathers and not self.plan.memory  # huge pages hold a little more
        what = order.code.file.name if isinstance(order.code, Function) else "what the command needs"
        with task(f"importing {what}", unit="") as importing:
            try:
                answer = self._connection.ask(request, order.import_timeout + 5, importing)
            except WorkerLost as lost:
                if not lost.silent:
                    raise
                return Outcome(processes=(ProcessFacts("stalled"),), log=lost.ending.output)
        return Outcome.from_answer(answer)

    def find_gpu(self) -> ProcessFacts:
        (self.staging.path / "gpu").mkdir()
        request = {"do": "find-gpu", "folder": "gpu", "import_timeout": SETUP_SECONDS, "memory": None}
        return Outcome.from_answer(self._connection.ask(request, SETUP_SECONDS + GRACE_SECONDS)).main

    def settle(self) -> None:
        """Waits for the end of the last case's process, which outlives its answer by a moment."""
        self._connection.ask({"do": "settle"}, GRACE_SECONDS)

    def run(self, order: Order, method: Method) -> Attempt:
        folder = self.staging.path / str(next(self._numbers))
        is_quick = False
        try:
            self.staging.restore_shared()
            clips, request = stage(order, folder, self.plan.target.toolkit, self._healthy)
            if order.guard and (refused := refusal(order.guard, clips)):
                return Attempt(refused, clips, folder)
            request |= place_of(order, self.plan.cwd) | {
                "in_workdir": self.plan.cwd is None,
                "memory": None if order.is_setup else self.plan.memory,
                "forks": method.isolation == "fork",
                "may_mount": not os.environ.get("ODDCLIP_MIRROR"),
            }
            patience = order.import_timeout + order.timeout + GRACE_SECONDS
            answer = self._connection.ask(request, patience, meanwhile=self._remove_finished)
            is_quick = answer["seconds"] < _QUICK_SECONDS and not answer["disk_full"]
            if order.traced and (folder / TRACE_FILE).is_file():
                with (folder / TRACE_FILE).open(errors="replace") as stream:
                    answer = {**answer, "trace": stream.read(_MOST_TRACED)}
        finally:
            if isinstance(order.code, Command):
                remove_tree(folder)
                remove_tree(self.staging.path / "caches")
            elif is_quick:
                self._finished.append(folder)
            else:
                remove_tree(folder)
        if order.is_setup:
            self.staging.keep_shared()
        return Attempt(Outcome.from_answer(answer), clips, folder)

    def interrupt(self) -> None:
        self._connection.interrupt()

    def close(self) -> None:
        try:
            self._connection.close()
        finally:
            self.staging.remove()

    def _remove_finished(self) -> None:
        while self._finished:
            remove_tree(self._finished.pop())


class WorkerManager:
    """Holds at most one worker, and starts another when an order needs other surroundings."""

    def __init__(self, runtime: str, family: Family) -> None:
        self._family = family
        self._awaited: object = None
        self._has_declined = False  # to be copied
        self._in_use = RLock()  # so that no other asks the worker for a copy meanwhile
        self.gpu_name: str | None = None
        self._runtime = runtime
        self._gpus: dict[tuple[Target, str | None], ProcessFacts] = {}
        self._runtimes: dict[Target, Runtime | HarnessError] = {}
        self._worker: Worker | None = None
        self._isolation = ""
        self._ready: set[tuple[Function | Command, Method]] = set()
        self._set_up: Outcome | None = None
        family.members.append(self)

    def shared_folder(self, plan: WorkerPlan) -> Path | None:
        """What the toolkit's setup made, for this one's worker or for another's."""
        workers = (each._worker for each in (self, *self._family.members) if each._set_up)
        return next((each.staging.shared for each in workers if each and each.plan == plan), None)

    def run(self, plan: WorkerPlan, method: Method, order: Order) -> Attempt:
        """A worker that something else killed says nothing about the batch, so the batch gets a second."""
        with self._in_use:
            attempt, may_retry = self._attempt(plan, method, order)
            return self._attempt(plan, method, order)[0] if may_retry else attempt

    def may_copy(self, plan: WorkerPlan, code: Function | Command, modules: Iterable[str]) -> bool:
        """Whether a worker that has imported `modules` could be forked into a second, as far as is known.

        A container's limits and a GPU are one worker's, and so is a cache that is emptied after each case.
        """
        holds_a_cache = isinstance(code, Command) and not CASE_CACHES.keys().isdisjoint(modules)
        return self._runtime == "local" and not plan.gpus and not holds_a_cache

    @contextmanager
    def awaiting(self, control: object) -> Iterator[None]:
        """Meanwhile, whoever runs that control may replace this one's worker by a copy of its own."""
        self._awaited = control
        try:
            yield
        finally:
            self._awaited = None

    def hand_out_copies(self, control: object, plan: WorkerPlan, method: Method, order: Order) -> None:
        """To those that await `control`, who would otherwise also wait for the end of the first case."""
        for other in self._family.members:
            if other is not self and other._awaited == control:
                other._copy(self, plan, method, order)

    def examine_gpu(self, plan: WorkerPlan, method: Method) -> str | None:
        """Why torch cannot use the GPU where the step runs, if so. Raises if there is no GPU there."""
        key = plan.target, plan.gpu
        if key not in self._gpus:
            try:
                self._gpus[key] = self._start(plan, method).find_gpu()
            except BaseException as error:
                self.close()
                if isinstance(error, WorkerLost):
                    raise HarnessError(_outcome_of(error, False).problem) from None
                if isinstance(error, OSError):
                    raise _unstaged(error) from error
                raise
        found = self._gpus[key]
        self.gpu_name = found.gpu_name
        if found.gpu_name is None:
            del self._gpus[key]
            raise GpuFaultError(
                f"where the step runs, {found.problem or 'asking the driver crashed'}; "
                "check the driver and, for containers, the NVIDIA Container Toolkit"
            )
        cuda = cuda_version(found.cuda_number)
        return torch_misfit(found.torch, cuda, found.gpu_name, found.capability) if found.torch else None

    @contextmanager
    def turn_on(self, plan: WorkerPlan) -> Iterator[None]:
        """Keeps other workers off those of the plan's GPUs that take one process at a time."""
        exclusive = [gpu for gpu in plan.gpus if gpu.mode == "exclusive"]
        with taking_turns(exclusive):
            yield
            if exclusive and self._worker:
                try:
                    self._worker.settle()
                except WorkerLost:
                    self.close()

    def interrupt(self) -> None:
        if worker := self._worker:
            worker.interrupt()

    def close(self) -> None:
        with self._in_use:
            worker, self._worker = self._worker, None
            self._ready, self._set_up, self._has_declined = set(), None, False
        if worker:
            worker.close()

    def _attempt(self, plan: WorkerPlan, method: Method, order: Order) -> tuple[Attempt, bool]:
        started = False
        try:
            worker, readiness = self._prepare(plan, method, order)
            started = readiness.returned
            attempt = worker.run(order, method) if started else Attempt(readiness)
        except (Unalterable, UsageError):
            raise  # before the worker was asked
        except BaseException as error:
            # Whatever broke the wait, such as pytest-timeout, the worker's next answer is of no use.
            self.close()
            if isinstance(error, WorkerLost):
                return Attempt(_outcome_of(error, started)), not (error.ending.out_of_memory or error.silent)
            if isinstance(error, OSError):
                raise _unstaged(error) from error
            raise
        # Half an import stays in the worker, and what filled a container outlives its process.
        if attempt.outcome.oom_killed or not started:
            self.close()
        return attempt, False

    def _prepare(self, plan: WorkerPlan, method: Method, order: Order) -> tuple[Worker, Outcome]:
        if method.isolation == "fork" and not self._has_ready(plan, method, order):
            any(self._copy(other, plan, method, order) for other in self._family.members)
        if self._worker is None or self._worker.plan != plan or self._isolation != method.isolation:
            self._start(plan, method)
        assert self._worker is not None
        worker = self._worker
        if method.isolation == "fork" and (order.code, method) not in self._ready:
            gathers = plan.target.toolkit in self._family.forks_often
            if not (imported := worker.import_step(order, method.modules, gathers=gathers)).returned:
                return worker, imported
            self._ready.add((order.code, method))
        self._set_up = self._set_up or self._setup(worker, order)
        return worker, self._set_up

    def _has_ready(self, plan: WorkerPlan, method: Method, order: Order) -> bool:
        worker = self._worker
        return worker is not None and worker.plan == plan and (order.code, method) in self._ready

    def _offered(self, plan: WorkerPlan, method: Method, order: Order) -> Worker | None:
        """Its worker, if that has done the order's imports and may be copied."""
        is_free = all(self.may_copy(plan, code, each.modules) for code, each in set(self._ready))
        return (
            self._worker
            if is_free and not self._has_declined and self._has_ready(plan, method, order)
            else None
        )

    def _copy(self, other: "WorkerManager", plan: WorkerPlan, method: Method, order: Order) -> bool:
        """Takes a fork of the other's worker, if that has done the imports."""
        if not (other._offered(plan, method, order) and other._in_use.acquire(timeout=_SECONDS_TO_WAIT)):
            return False
        origin, ready = other._offered(plan, method, order), set(other._ready)
        try:
            if not origin:
                return False
            copy = Worker(origin, plan)
        except NotCopied:
            other._has_declined = True
            return False
        except WorkerLost:
            other.close()
            return False
        finally:
            other._in_use.release()
        self.close()
        self._worker, self._isolation, self._ready = copy, method.isolation, ready
        return True

    def _start(self, plan: WorkerPlan, method: Method) -> Worker:
        self.close()
        self._worker = Worker(self._open(plan.target), plan)
        self._isolation = method.isolation
        return self._worker

    def _open(self, target: Target) -> Runtime:
        if target not in self._runtimes:
            try:
                self._runtimes[target] = open_runtime(self._runtime, target)
            except HarnessError as error:
                self._runtimes[target] = error  # or every case would try the same failing build
        runtime = self._runtimes[target]
        if isinstance(runtime, HarnessError):
            raise runtime
        return runtime

    def _setup(self, worker: Worker, order: Order) -> Outcome:
        setup = worker.plan.target.toolkit.setup
        if setup is None:
            return _READY
        basics = (order.options, order.device, 0, order.alphabet, SETUP_SECONDS, order.import_timeout)
        order = Order(setup, (), *basics, is_setup=True)
        outcome = worker.run(order, Method("fork")).outcome
        if outcome.returned or outcome.main.ending == "unloadable":
            return outcome
        judgement = judge(Evidence(outcome, timeout=order.timeout))
        problem = f"the toolkit's setup failed: {judgement.message[:500] or judgement.reason}"
        return replace(outcome, ending="lost", problem=problem)


def _unstaged(error: OSError) -> HarnessError:
    return HarnessError(f"cannot stage the clips ({error.strerror or error}); free some space, or set TMPDIR")


def _outcome_of(lost: WorkerLost, started: bool) -> Outcome:
    ending = lost.ending
    if ending.runtime_lost:
        return Outcome("lost", log=ending.output, problem=f"the runtime went away: {ending.description}")
    if not started:
        why = "ran out of memory" if ending.out_of_memory else f"ended ({ending.description})"
        return Outcome("lost", log=ending.output, problem=f"the worker {why} before it could run the step")
    if ending.out_of_memory or lost.silent:
        return Outcome("memory" if ending.out_of_memory else "timeout", log=ending.output)
    return Outcome(processes=(ProcessFacts("died", signal=ending.description),), log=ending.output)
