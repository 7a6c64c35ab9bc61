"""Runs this batch on this step, and gives the verdict. Every command and the plugin come through here."""

import math
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from oddclip.clips.clip import ClipSpec
from oddclip.clips.spec import format_clips
from oddclip.errors import BuildError, HarnessError, UnavailableError
from oddclip.files.tables import Scalar
from oddclip.judge.checks import Evidence, judge, loader_fault
from oddclip.judge.evidence import Clues
from oddclip.judge.frames import is_toolkit_code, where_raised
from oddclip.judge.verdict import Judgement, Reason, Verdict
from oddclip.logs.chain import Error
from oddclip.logs.programs import split_stack_dump
from oddclip.progress import log
from oddclip.runner.launching import WorkerPlan, plan_for
from oddclip.runner.options import check_options, takes, values_for
from oddclip.runner.result import Result
from oddclip.runner.settings import Settings, flags_to_repeat, option_flags
from oddclip.runner.workers import LEAST_IMPORT_SECONDS, Attempt, Method, Order, WorkerManager
from oddclip.runtimes.facts import Outcome
from oddclip.toolkits.catalogue import release_named
from oddclip.toolkits.toolkit import Release, Step

DEFAULT_TIMEOUT = 120.0


LOG_CHARACTERS = 6000
MESSAGE_CHARACTERS = 4000
# The staging folder is gone by the time anyone reads a result, and would make equal results differ.
_STAGING = re.compile(r"(?<![\w./-])/[^\s'\"]*?oddclip-run-\w+/(?:\d+/(?:clips/)?)?")


@dataclass(frozen=True)
class Control:
    """How the healthy batch went, which also settles how the step's children are made."""

    method: Method
    attempt: Attempt
    judgement: Judgement
    note: str | None = None

    @property
    def trained(self) -> bool:
        return self.judgement.verdict == Verdict.TRAINED


@dataclass(frozen=True)
class Job:
    """One batch on one step. None means what the settings say."""

    step: Step
    clips: tuple[ClipSpec, ...]
    options: Mapping[str, Scalar] = field(default_factory=dict, hash=False)  # the control runs without these
    release: str | Release | None = None
    seed: int | None = None
    control_options: Mapping[str, Scalar] = field(default_factory=dict, hash=False)  # and with these


class Runner:
    """Runs jobs one at a time, on one worker that stays warm between them. Close it to end the worker."""

    def __init__(self, settings: Settings, *, many_steps: bool = False) -> None:
        """With `many_steps`, an option in the settings is passed over by steps that do not have it."""
        self.settings = settings
        self._many_steps = many_steps
        self._workers = WorkerManager(settings.runtime)
        self._controls: dict[object, Control] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def interrupt(self) -> None:
        """For another thread to call: a run that waits for its worker raises KeyboardInterrupt."""
        self._workers.interrupt()

    def close(self) -> None:
        self._workers.close()

    def options_for(self, step: Step) -> dict[str, Scalar]:
        if not self._many_steps:
            check_options([step], self.settings.options)
        return {name: value for name, value in self.settings.options.items() if takes(step, name)}

    def run_job(self, job: Job) -> Result:
        """Runs the step's healthy control if it has not run yet, then the batch, and judges it.

        Whatever the step does ends in a result. Only wrong input raises, as UsageError.
        """
        step, clips, options, release = job.step, job.clips, job.options, job.release
        seed, control_options = job.seed, job.control_options
        own = {**(control_options or {}), **(options or {})}
        check_options([step], own, "options")
        trusted = {name: value for name, value in own.items() if name in step.trusted_options}
        healthy = {**self.options_for(step), **(control_options or {}), **trusted}
        locked = release
        if not isinstance(locked, Release):
            locked = release_named(step, locked or self.settings.release)
        order = self._order(step, clips, healthy | own, self.settings.seed if seed is None else seed)
        result = self._blank(step, order, healthy | own, locked)
        try:
            plan = plan_for(step, locked, healthy, self.settings)
            control = self._control(step, plan, healthy)
            result = self._with_surroundings(result, step, plan, control)
            if not control.trained:
                return _control_failed(result, control, healthy)
            attempt = self._workers.run(plan, control.method, order)
        except UnavailableError as error:
            return replace(
                result, verdict=Verdict.SKIPPED, reason=str(error), reason_code=Reason.UNAVAILABLE.value
            )
        except HarnessError as error:
            code = Reason.BUILD_FAILED if isinstance(error, BuildError) else Reason.HARNESS_FAILED
            return replace(result, reason=str(error), reason_code=code.value)
        result = with_findings(result, attempt, self._judge(step, order, attempt, control.attempt))
        if self.settings.strict and result.verdict in ("rejected", "filtered") and not result.names_clip:
            return replace(result, objection="--strict: the message does not name the clip")
        return result

    def _order(
        self, step: Step, clips: Sequence[ClipSpec], options: Mapping[str, Scalar], seed: int
    ) -> Order:
        settings = self.settings
        timeout = settings.timeout or step.timeout or DEFAULT_TIMEOUT
        return Order(
            function=step.function,
            clips=clips,
            options=values_for(step, options, settings.base),
            device=settings.device,
            seed=seed,
            alphabet=settings.alphabet or step.alphabet,
            timeout=timeout,
            import_timeout=max(timeout, LEAST_IMPORT_SECONDS),
        )

    def _blank(self, step: Step, order: Order, options: dict[str, Scalar], release: Release | None) -> Result:
        clips = format_clips(order.clips)
        named = release.name if release and release != release_named(step, None) else None
        flags = flags_to_repeat(replace(self.settings, seed=order.seed), options, named)
        return Result(
            Verdict.ERROR,
            "",
            runtime=self.settings.runtime,
            device=order.device,
            step=step.id,
            clips=clips,
            options=options,
            seed=order.seed,
            alphabet=order.alphabet,
            rerun=try_command(step.id, clips, flags),
            release=release.name if release else None,
            lock=named,
            isolation=self.settings.isolation,
        )

    def _control(self, step: Step, plan: WorkerPlan, options: Mapping[str, Scalar]) -> Control:
        key = (step, plan, tuple(sorted(options.items())))
        if key not in self._controls:
            order = self._order(step, step.control, options, self.settings.seed)
            # It pays for late imports and first calls, which a limit chosen for cases does not allow for.
            order = replace(order, describe=True, timeout=min(3 * order.timeout, order.timeout + 60))
            control = self._controls[key] = self._run_control(step, plan, order)
            if control.note:
                log.warning("%s: %s", step.id, control.note)
        return self._controls[key]

    def _run_control(self, step: Step, plan: WorkerPlan, order: Order) -> Control:
        def attempt(method: Method) -> Control:
            made = self._workers.run(plan, method, order)
            return Control(method, made, self._judge(step, order, made, None))

        first = attempt(Method(self.settings.isolation))
        if self.settings.isolation == "process" or first.judgement.verdict == Verdict.ERROR:
            return first
        if not first.trained:
            fresh = attempt(Method("process"))
            note = "the healthy control fails under a fork, so each case gets a fresh process"
            return replace(fresh, note=note) if fresh.trained else first
        cold = first.attempt.outcome.main
        if not cold.modules:
            return first
        # What the control imported late, the parent now imports once. That can spoil forking, hence again.
        warmed = attempt(Method("fork", cold.modules))
        if warmed.trained and _updates(warmed.attempt.outcome) == _updates(first.attempt.outcome):
            return warmed
        self._workers.close()
        why = "makes other updates" if warmed.trained else f"is {warmed.judgement.verdict}"
        note = f"with its late imports made beforehand, the control {why}, so each case imports them again"
        return replace(first, note=note)

    def _judge(self, step: Step, order: Order, attempt: Attempt, control: Attempt | None) -> Judgement:
        healthy = (control.clips, control.outcome.log) if control else ((), "")
        evidence = Evidence(
            attempt.outcome,
            clip_ids=[clip.id for clip in attempt.clips],
            clip_paths=[f"{attempt.folder}/clips/{clip.file}" for clip in attempt.clips],
            control=control.outcome if control else None,
            overrides=step.toolkit.overrides,
            device=order.device,
            learns=order.device not in step.data_path_only,
            timeout=order.timeout,
            memory=self.settings.memory,
            clues=Clues(attempt.clips, *healthy),
            validation_errors=self.settings.validation_errors,
        )
        return judge(evidence)

    def _with_surroundings(self, result: Result, step: Step, plan: WorkerPlan, control: Control) -> Result:
        software, target = control.attempt.outcome.main.software, plan.target
        release = result.release or software.version
        if target.release and (target.python or target.image or target.requirements):
            # The same number need not be the same code, or the same torch, as the lock's.
            locked = software.version in [None, *(each.name for each in step.toolkit.releases)]
            release = f"{software.version or 'unknown'}{'+unlocked' if locked else ''}"
        notes = [control.note] if control.note else []
        if result.device in step.data_path_only:
            notes.append(f"on {result.device} only the data path works, so loss and gradients are not judged")
        return replace(
            result,
            release=release,
            isolation=control.method.isolation,
            device_name=self._workers.gpu_name,
            versions=dict(software.versions),
            imported_from=software.imported_from,
            notes=notes,
        )


def _control_failed(result: Result, control: Control, options: Mapping[str, Scalar]) -> Result:
    found = control.judgement
    code, reason = found.code, found.reason
    if found.verdict != Verdict.ERROR:
        code = Reason.CONTROL_FAILED
        if fault := loader_fault(found.chain):
            reason = f"a native library does not load ({fault})"
        given = " ".join(option_flags(options))
        first = f"Check {given}, mend the step" if given else "Mend the step"
        reason = (
            f"the healthy control must train before any case counts, and it is {found.verdict}: {reason}. "
            f"{first}, or declare another control in toolkit.toml"
        )
    judgement = replace(found, code=code, reason=reason, signature=None, names_clip=False, advice=None)
    return with_findings(result, control.attempt, judgement)


def with_findings(result: Result, attempt: Attempt, judgement: Judgement) -> Result:
    outcome = attempt.outcome
    staging = f"{attempt.folder}/clips/" if attempt.folder else "\0"

    def tidy(text: str) -> str:
        text = text.replace(staging, "")
        return _STAGING.sub("", text) if "oddclip-run-" in text else text

    process = outcome.main
    chain, deciding, log = judgement.chain or process.chain, judgement.error, outcome.log
    if outcome.ending == "timeout" or process.ending == "died":
        log, frames = split_stack_dump(log)
        deciding = Error(process.signal or "Timeout", "", frames) if frames else None
        chain = (deciding,) if deciding else ()
    watched = process.training.grad_norm if process.training else None
    return replace(
        result,
        verdict=judgement.verdict,
        reason=tidy(judgement.reason),
        reason_code=judgement.code.value,
        message=tidy(judgement.message[:MESSAGE_CHARACTERS]),
        signature=judgement.signature,
        names_clip=judgement.names_clip,
        advice=judgement.advice,
        seconds=round(outcome.seconds, 4),
        loss=_plain(process.loss),
        grad_norm=_plain(process.grad_norm if watched is None else watched),
        updates=_updates(outcome),
        used=process.used,
        peak_memory=outcome.peak_memory,
        error_type=judgement.error.type if judgement.error else None,
        raised=where_raised(deciding) if deciding else None,
        errors=[_stored(error, tidy(error.message[:MESSAGE_CHARACTERS])) for error in chain],
        log=tidy(log[-(LOG_CHARACTERS // 4 if judgement.verdict == Verdict.TRAINED else LOG_CHARACTERS) :]),
    )


def try_command(step: str, clips: Sequence[str], flags: Sequence[str]) -> str:
    return shlex.join(["oddclip", "try", step, *clips, *flags])


def _updates(outcome: Outcome) -> int | None:
    return outcome.main.training.updates if outcome.main.training else None


def _plain(number: float | None) -> float | str | None:
    return number if number is None or math.isfinite(number) else str(number)


def _stored(error: Error, message: str) -> dict[str, Any]:
    frames = [
        {
            "file": frame.file,
            "line": frame.line,
            "function": frame.function,
            "source": frame.source,
            "toolkit": is_toolkit_code(frame),
        }
        for frame in error.frames
    ]
    return {"type": error.type, "message": message, "frames": frames}
