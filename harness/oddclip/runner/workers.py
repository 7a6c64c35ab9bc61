"""Keeps one worker ready: set up, with the step imported, and replaced when it is lost."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from oddclip.clips.clip import ClipSpec, StagedClip
from oddclip.clips.staging import stage_clips
from oddclip.errors import HarnessError
from oddclip.files.tables import Scalar
from oddclip.judge.checks import Context, judge_outcome
from oddclip.runner.launching import WorkerPlan, open_runtime
from oddclip.runtimes.connection import Connection, WorkerLost
from oddclip.runtimes.facts import Outcome
from oddclip.runtimes.runtime import Runtime, Target
from oddclip.runtimes.staging import Staging, remove_tree
from oddclip.toolkits.toolkit import Function

IMPORT_SECONDS = 900.0
# Beyond a case's own limit, for the worker to kill it and answer.
GRACE_SECONDS = 30.0


@dataclass(frozen=True)
class Order:
    function: Function
    clips: Sequence[ClipSpec]
    options: Mapping[str, Scalar]
    device: str
    seed: int
    alphabet: str
    timeout: float
    kind: str = "step"  # or setup
    describe: bool = False  # also report the software and the modules that the step needed


@dataclass(frozen=True)
class Attempt:
    outcome: Outcome
    clips: Sequence[StagedClip] = ()
    folder: Path | None = None  # where the clips were


class Server:
    """Its methods raise WorkerLost, after which it can only be closed."""

    def __init__(self, runtime: Runtime, plan: WorkerPlan) -> None:
        self.plan = plan
        self.staging = Staging()
        self._numbers = itertools.count(1)
        self._imported: set[Path] = set()
        try:
            self._connection = Connection(runtime, plan.launch(self.staging.path), self.staging)
        except BaseException:
            self.staging.remove()
            raise

    def import_file(self, file: Path, modules: Sequence[str] = ()) -> Outcome:
        """From now on children are born with it. Until then, each imports for itself."""
        request = {"do": "import", "modules": list(modules), **self._place(file)}
        outcome = Outcome.from_answer(self._connection.ask(request, IMPORT_SECONDS))
        self._imported.add(file)
        return outcome

    def find_gpu(self) -> dict[str, Any]:
        request = {"do": "find-gpu", "folder": ".", "import_timeout": IMPORT_SECONDS, "memory": None}
        return self._connection.ask(request, IMPORT_SECONDS + GRACE_SECONDS)

    def run(self, job: Order) -> Attempt:
        folder = self.staging.path / str(next(self._numbers))
        toolkit = self.plan.target.toolkit
        # With its file imported, only a lock that the parent held at the fork can keep a child from starting.
        starting = job.timeout if job.function.file in self._imported else IMPORT_SECONDS
        try:
            self.staging.restore_shared()
            (folder / "work").mkdir(parents=True)
            (folder / "clips").mkdir()
            clips = stage_clips(job.clips, folder / "clips", seed=job.seed, alphabet=job.alphabet)
            request = {
                "do": job.kind,
                **self._place(job.function.file),
                "function": job.function.name,
                "folder": folder.name,
                "clips": [vars(clip) | {"extra": dict(clip.extra)} for clip in clips],
                "options": dict(job.options),
                "device": job.device,
                "seed": job.seed,
                "in_workdir": self.plan.cwd is None,
                "timeout": job.timeout,
                "import_timeout": starting,
                "memory": self.plan.memory if job.kind == "step" else None,
                "describe": job.describe,
                "package": toolkit.package,
                "module": toolkit.module,
            }
            answer = self._connection.ask(request, starting + job.timeout + GRACE_SECONDS)
        finally:
            remove_tree(folder)
        if job.kind == "setup":
            self.staging.keep_shared()
        return Attempt(Outcome.from_answer(answer), clips, folder)

    def interrupt(self) -> None:
        self._connection.interrupt()

    def close(self) -> None:
        try:
            self._connection.close()
        finally:
            self.staging.remove()

    def _place(self, file: Path) -> dict[str, Any]:
        folders = [file.parent, *filter(None, [self.plan.cwd])]
        return {"file": str(file), "folders": [str(folder) for folder in folders]}


@dataclass(frozen=True)
class Method:
    """How a step's children are made."""

    isolation: str
    modules: tuple[str, ...] = ()  # for the parent to import, beyond the step's file


class Station:
    def __init__(self, runtime: str) -> None:
        self.gpu_name: str | None = None
        self._runtime = runtime
        self._runtimes: dict[Target, Runtime | HarnessError] = {}
        self._server: Server | None = None
        self._isolation = ""
        self._ready: dict[tuple[Function, Method], Outcome] = {}
        self._set_up: Outcome | None = None

    def run(self, plan: WorkerPlan, method: Method, job: Order) -> Attempt:
        """A worker that something else killed says nothing about the batch, so the batch gets a second."""
        try:
            return self._attempt(plan, method, job)
        except WorkerLost as lost:
            self.close()
            if lost.ending.out_of_memory or lost.silent:
                return Attempt(_outcome_of(lost))
        try:
            return self._attempt(plan, method, job)
        except WorkerLost as lost:
            self.close()
            return Attempt(_outcome_of(lost))

    def interrupt(self) -> None:
        if server := self._server:
            server.interrupt()

    def close(self) -> None:
        server, self._server = self._server, None
        self._ready, self._set_up = {}, None
        if server:
            server.close()

    def _attempt(self, plan: WorkerPlan, method: Method, job: Order) -> Attempt:
        try:
            try:
                server, readiness = self._prepare(plan, method, job)
            except WorkerLost as lost:
                raise _LostBeforeTheStep(lost.ending) from None
            attempt = server.run(job) if readiness.ending == "returned" else Attempt(readiness)
            if attempt.outcome.oom_killed:
                self.close()  # what filled a container, such as shared memory, outlives the process
            return attempt
        except OSError as error:
            self.close()
            raise HarnessError(
                f"cannot stage the clips ({error.strerror or error}); free some space, or set TMPDIR"
            ) from error
        except KeyboardInterrupt:
            self.close()
            raise

    def _prepare(self, plan: WorkerPlan, method: Method, job: Order) -> tuple[Server, Outcome]:
        if self._server is None or self._server.plan != plan or self._isolation != method.isolation:
            self.close()
            self._server = Server(self._open(plan.target), plan)
            self._isolation = method.isolation
            if plan.gpu is not None:
                self._verify_gpu(self._server)
        server = self._server
        key = (job.function, method)
        if key not in self._ready:
            forks = method.isolation == "fork"
            imported = server.import_file(job.function.file, method.modules) if forks else Outcome("returned")
            self._ready[key] = self._setup(server, job) if imported.ending == "returned" else imported
        return server, self._ready[key]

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

    def _verify_gpu(self, server: Server) -> None:
        found = server.find_gpu()
        self.gpu_name = found.get("name")
        if self.gpu_name is None:
            self.close()
            problem = found.get("problem", "asking the driver crashed")
            raise HarnessError(
                f"--device cuda: where the step runs, {problem}; check the driver and, for containers, "
                "the NVIDIA Container Toolkit"
            )

    def _setup(self, server: Server, job: Order) -> Outcome:
        setup = server.plan.target.toolkit.setup
        if setup is None:
            return Outcome("returned")
        if self._set_up is None:
            job = replace(job, function=setup, clips=(), kind="setup", timeout=IMPORT_SECONDS, seed=0)
            self._set_up = server.run(replace(job, describe=False)).outcome
            if self._set_up.ending not in ("returned", "unloadable"):
                judgement = judge_outcome(self._set_up, Context((), timeout=job.timeout))
                problem = f"the toolkit's setup failed: {judgement.message[:500] or judgement.reason}"
                self._set_up = replace(self._set_up, ending="lost", problem=problem, oom_killed=False)
        return self._set_up


class _LostBeforeTheStep(WorkerLost):
    pass


def _outcome_of(lost: WorkerLost) -> Outcome:
    ending = lost.ending
    if ending.runtime_lost:
        return Outcome("lost", ending.output, problem=f"the runtime went away: {ending.description}")
    if isinstance(lost, _LostBeforeTheStep):
        why = "ran out of memory" if ending.out_of_memory else f"ended ({ending.description})"
        return Outcome("lost", ending.output, problem=f"the worker {why} before it could run the step")
    if ending.out_of_memory:
        return Outcome("memory", ending.output)
    if lost.silent:
        return Outcome("timeout", ending.output)
    return Outcome("died", ending.output, signal=ending.description)
