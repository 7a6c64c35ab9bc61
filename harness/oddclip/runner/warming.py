"""Runs a step's healthy control, and learns from it the quickest sound way to make the step's children."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

from oddclip.errors import UnfitGpuError
from oddclip.judge.batch import Evidence
from oddclip.judge.verdict import Reason, Verdict
from oddclip.progress import log
from oddclip.runner.commands import is_sure_to_fail_again
from oddclip.runner.late_imports import LateImports, imported_by, recall, remember
from oddclip.runner.launching import WorkerPlan
from oddclip.runner.orders import Order
from oddclip.runner.placement import has_torch
from oddclip.runner.probes import Trial
from oddclip.runner.settings import option_flags
from oddclip.runner.sharing import Once
from oddclip.runner.workers import Method, WorkerManager
from oddclip.runtimes.facts import ProcessFacts
from oddclip.toolkits.toolkit import Step

# Runs an order and judges it, beside the control's trial if there is one.
Try = Callable[[Step, WorkerPlan, Method, Trial | None, Order], Trial]


@dataclass(frozen=True)
class Control:
    """How the healthy batch went, which also settles how the step's children are made."""

    method: Method
    trial: Trial
    note: str | None = None
    responses: Once = field(default_factory=Once)  # to probes

    @property
    def trained(self) -> bool:
        return self.trial.judgement.verdict == Verdict.TRAINED


class Warmer:
    """Runs controls on one runner's worker. Runners that have the same `once` run each control once."""

    def __init__(self, isolation: str, workers: WorkerManager, try_: Try, once: Once) -> None:
        self._isolation = isolation
        self._workers = workers
        self._try = try_
        self._once = once
        self._unfit: set[tuple[Step, WorkerPlan]] = set()

    def control(self, step: Step, plan: WorkerPlan, order: Order, key: Hashable) -> Control:
        """`key` holds all that bears on the control, and names it for other runners and later runs."""
        is_forked = self._isolation == "fork"
        recalled = recall(key) if is_forked else None

        def warm_for_all() -> Control:
            control = self._warm(step, plan, order, key, recalled)
            if control.trained:
                self._workers.hand_out_copies(key, plan, control.method, order)
            return control

        # Waiting for another runner's control pays only if its worker can then be copied.
        if is_forked and self._workers.may_copy(plan, order.code, recalled.modules if recalled else ()):
            with self._workers.awaiting(key):
                return self._once(key, warm_for_all)
        return self._warm(step, plan, order, key, recalled)

    def _warm(
        self, step: Step, plan: WorkerPlan, order: Order, key: Hashable, recalled: LateImports | None
    ) -> Control:
        """`recalled` is what an earlier run remembered under `key`."""
        if recalled and not (plan.gpus and self._workers.examine_gpu(plan, Method("fork"))):
            method = Method("fork", recalled.modules)
            control = Control(method, self._try(step, plan, method, None, order))
            if control.trained and LateImports.of(method.modules, control.trial.evidence) == recalled:
                return control
            remember(key, None)
            self._workers.close()
        control = self._run_control(step, plan, order, key)
        if control.note:
            log.warning("%s: %s", step.id, control.note)
        return control

    def _run_control(self, step: Step, plan: WorkerPlan, order: Order, key: Hashable) -> Control:
        def attempt(method: Method) -> Control:
            return Control(method, self._try(step, plan, method, None, order))

        first = self._attempt_if_it_fits(step, plan, attempt)
        cold = first.trial.evidence
        found = first.trial.judgement
        # After CUDA was started in the parent, a child finds no GPU, or takes the CPU.
        is_final = found.verdict == Verdict.ERROR and found.code not in (Reason.GPU_FAULT, Reason.GPU_UNUSED)
        if self._isolation == "process" or is_final or declared_lack(step, first.trial):
            return first
        if not first.trained:
            # A command's first fork has imported nothing, so that is not what makes it slow.
            if step.command and (not cold.outcome.main.is_forked or cold.outcome.ending == "timeout"):
                return first
            if step.command and is_sure_to_fail_again(first.trial.judgement):
                return first
            fresh = attempt(Method("process"))
            note = "the healthy control fails under a fork, so each case gets a fresh process"
            if fresh.trained:
                return replace(fresh, note=note + _who_started_cuda(cold))
            return fresh if order.device == "cuda" else first  # there, the fork's error may hide the real one
        if not (modules := imported_by(cold)):
            return first
        # What the control imported late, the parent now imports once. That can spoil forking, hence again.
        warmed = attempt(Method("fork", modules))
        if warmed.trained and warmed.trial.evidence.training.updates == cold.training.updates:
            if warmed.trial.evidence.outcome.main.asked == cold.outcome.main.asked:
                remember(key, LateImports.of(modules, warmed.trial.evidence))
            return warmed
        self._workers.close()
        why = "makes other updates" if warmed.trained else f"is {warmed.trial.judgement.verdict}"
        note = f"with its late imports made beforehand, the control {why}, so each case imports them again"
        return replace(first, note=note + _who_started_cuda(warmed.trial.evidence))

    def _attempt_if_it_fits(
        self, step: Step, plan: WorkerPlan, attempt: Callable[[Method], Control]
    ) -> Control:
        """The control's first run. A torch that cannot use the GPU is refused, if the step needs it."""
        method = Method(self._isolation)
        misfit = self._workers.examine_gpu(plan, method) if plan.gpus else None
        if not misfit:
            return attempt(method)
        is_locked_to_torch = any(has_torch(step.toolkit, each) for each in step.releases)
        if not is_locked_to_torch and (step, plan) not in self._unfit:
            first = attempt(method)
            processes = first.trial.evidence.outcome.processes
            if not any(_was_in_torch(each) for each in processes):
                return first
            self._unfit.add((step, plan))
        raise UnfitGpuError(f"--device cuda: where the step runs, {misfit}")


def declared_lack(step: Step, control: Trial) -> str | None:
    """Only a control that fails as declared is excused, so a toolkit that has been fixed is run."""
    found = control.judgement
    for lack in step.lacks if found.verdict.is_defect else ():
        has_options = lack.options.items() <= control.order.options.items()
        if has_options and re.search(lack.pattern, found.message or found.reason):
            return f"{step.id} cannot train with {' '.join(option_flags(lack.options))}: {lack.reason}"
    return None


def _was_in_torch(process: ProcessFacts) -> bool:
    frames = (frame for error in process.chain for frame in error.frames)
    return process.training is not None or any("/torch/" in frame.file for frame in frames)


def _who_started_cuda(control: Evidence) -> str:
    line = control.outcome.main.cuda_started_at
    return f": {line} starts CUDA during the import; move that into a function" if line else ""
