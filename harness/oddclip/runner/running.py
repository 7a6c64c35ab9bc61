"""Runs this batch on this step, and gives the verdict. Every command and the plugin come through here."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Self

from oddclip.clips.spec import format_clips
from oddclip.errors import GpuFaultError, HarnessError, UnavailableError, UsageError
from oddclip.files.tables import Scalar
from oddclip.judge.batch import Evidence
from oddclip.judge.checks import judge, loader_fault
from oddclip.judge.evidence import Clues
from oddclip.judge.gpu import blamed_on_the_gpu, may_be_the_gpus
from oddclip.judge.learning import unreached
from oddclip.judge.verdict import Judgement, Reason, Verdict
from oddclip.progress import log
from oddclip.runner.commands import goal_for, keep_data, likely_cause, settled
from oddclip.runner.findings import errored, skipped, try_command, unwatched, with_findings
from oddclip.runner.fitter import Fitter, on_another_control
from oddclip.runner.guarding import load_guard
from oddclip.runner.job import Job
from oddclip.runner.launching import WorkerPlan, plan_for
from oddclip.runner.options import check_command_flags, check_options, takes, values_for
from oddclip.runner.orders import Order, cycled
from oddclip.runner.probes import Prober, Trial
from oddclip.runner.result import Result, TracedResult
from oddclip.runner.settings import Settings, flags_to_repeat, option_flags
from oddclip.runner.sharing import Shared
from oddclip.runner.warming import Control, Warmer, declared_lack
from oddclip.runner.workers import LEAST_IMPORT_SECONDS, Method, WorkerManager
from oddclip.toolkits.catalogue import release_named
from oddclip.toolkits.commands import FORMS_WITH, unsayable_key
from oddclip.toolkits.toolkit import Command, Release, Step

DEFAULT_TIMEOUT = 120.0


class Runner:
    """Runs jobs one at a time, on one worker that stays warm between them. Close it to end the worker."""

    def __init__(self, settings: Settings, *, many_steps: bool = False, shared: Shared | None = None) -> None:
        """With `many_steps`, an option in the settings is passed over by steps that do not have it.

        Runners with the same `shared` warm a step once, and all stop using a GPU that failed for one of them.
        """
        self._shared = shared or Shared()
        self._gpu_faults = self._shared.gpu_faults
        self.settings = settings
        self._many_steps = many_steps
        self._workers = WorkerManager(settings.runtime, self._shared.family)
        self._warmer = Warmer(settings.isolation, self._workers, self._try, self._shared.controls)
        self._controls: dict[object, tuple[Control, Prober]] = {}
        self.fitter = Fitter(settings, self._run_phase, self._shared.fits)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def interrupt(self) -> None:
        """For another thread to call: a run that waits for its worker raises KeyboardInterrupt."""
        self._workers.interrupt()

    def close(self) -> None:
        self._workers.close()
        self.fitter.forget_results()

    def options_for(self, step: Step) -> dict[str, Scalar]:
        if not self._many_steps:
            check_options([step], self.settings.options)
            check_command_flags([step], self.settings)
        return {name: value for name, value in self.settings.options.items() if takes(step, name)}

    def run_job(self, job: Job) -> Result:
        """Runs the step's healthy control if it has not run yet, then judges the batch and probes it.

        Under the phase `all`, a batch that passes in training is then validated. Whatever the step does ends
        in a result. Only wrong input raises, as UsageError.
        """
        phases = [job.phase] if job.phase else self.settings.phases
        had = [phase for phase in phases if phase in (job.step.phases or phases)]
        if not had:
            raise UsageError(
                f"{job.step.id} has no phase {phases[0]}; its toolkit.toml declares no such `phases`"
            )
        if key := unsayable_key(job.step, job.clips):
            forms = ", ".join(f"{{{form}}}" for form in FORMS_WITH[key])
            raise UsageError(
                f"{key} is said in a dataset's row, and {job.step.id} gets none that can; "
                f"give a command whose placeholders are among {forms}, or leave the key out"
            )
        if self.settings.guard:
            load_guard(self.settings.guard)  # a wrong file is better found before the wait
        result = self.fitter.run(replace(job, phase=had[0]))
        if had[1:] and result.passed:
            later = self.fitter.run(replace(job, phase=had[1]))
            if later.verdict != Verdict.SKIPPED and (not later.passed or result.verdict == Verdict.TRAINED):
                return replace(later, notes=[*later.notes, f"in training, the batch is {result.verdict}"])
            return replace(result, notes=[*result.notes, f"in validation, the batch is {later.verdict}"])
        return result

    def _run_phase(self, job: Job) -> Result:
        step, settings = job.step, self.settings
        own = {**job.control_options, **job.options}
        check_options([step], own, "options")
        trusted = {name: value for name, value in own.items() if name in step.trusted_options}
        healthy = {**self.options_for(step), **job.control_options, **trusted}
        locked = job.release
        if not isinstance(locked, Release):
            locked = release_named(step, locked or settings.release)
        probes = not settings.no_probes if job.probes is None else job.probes
        job = replace(job, probes=probes)
        order = self.order_for(job, healthy | own)
        result = self._blank(step, order, healthy | own, locked)
        if result.ranks > 1 and not step.distributed:
            reason = "the step trains in one process; for ranks, give your own training command as the step"
            return skipped(result, Reason.NOT_DISTRIBUTED, reason)
        try:
            return self._run_on_a_sound_gpu(job, order, result, locked, healthy)
        except UnavailableError as error:
            return skipped(result, Reason.UNAVAILABLE, str(error))
        except HarnessError as error:
            return errored(result, error)

    def _run_on_a_sound_gpu(
        self, job: Job, order: Order, blank: Result, release: Release | None, healthy: Mapping[str, Scalar]
    ) -> Result:
        """A GPU that fails is given up, and the job moves on. On the CPU there is one round."""
        planned = partial(plan_for, job.step, release, healthy, self.settings, blank.ranks, self._gpu_faults)
        plan, moves, was_tried = planned(), list[str](), False
        while True:
            with self._workers.turn_on(plan):
                result, trial = self._run_on(plan, job, order, blank, healthy)
            if result.reason_code != Reason.GPU_FAULT:
                break
            gpu = plan.gpus[(trial.evidence.process.rank or 0) % len(plan.gpus) if trial else 0]
            self._gpu_faults[gpu.uuid] = result.reason
            self._controls = {key: each for key, each in self._controls.items() if each[0].trained}
            self._workers.close()
            log.warning("%s is no longer used: %s", gpu.label, result.reason)
            # A batch gets two GPUs at most, lest it be what brings them down.
            if trial and trial.evidence.control:
                if was_tried:
                    break
                was_tried = True
            try:
                plan = planned()
            except GpuFaultError:
                break
            moves.append(f"it was run again, since {gpu.label} failed")
        return replace(result, notes=[*result.notes, *moves]) if moves else result

    def _run_on(
        self, plan: WorkerPlan, job: Job, order: Order, result: Result, healthy: Mapping[str, Scalar]
    ) -> tuple[Result, Trial | None]:
        """Also gives the run that decided, if it came to one."""
        step, settings = job.step, self.settings
        try:
            control, prober = self._control(job, plan, healthy)
            if suited := self._suited_step(job, plan, control):
                job = replace(job, step=suited)
                step, order = suited, self.order_for(job, result.options)
                control, prober = self._control(job, plan, healthy)
                control = replace(control, note=control.note or on_another_control(suited))
                result = replace(result, alphabet=order.alphabet)
            result = self._with_surroundings(result, step, plan, control)
            if lack := declared_lack(step, control.trial):
                return skipped(result, Reason.DECLARED_LACK, lack), None
            if not control.trained:
                return self._control_failed(result, step, plan, control.trial, healthy), control.trial
            if settings.gpu_memory and control.trial.evidence.process.training is None:
                raise UsageError(
                    f"--gpu-memory caps torch's allocator, and {step.id} does not use torch; leave it out"
                )
            if job.phase == "valid" and step.function and not control.trial.evidence.process.asked_phase:
                reason = "the step has no validation phase, as it never reads batch.phase"
                return skipped(result, Reason.NO_SUCH_PHASE, reason), None
            own = replace(order, traced=job.traced, timeout=min(order.timeout, job.timeout or order.timeout))
            trial = self._try(step, plan, control.method, control.trial, own)
            trial = replace(trial, order=replace(trial.order, traced=False))  # as probes repeat it
            judgement = self._unless_the_gpu_failed(step, plan, control, trial)
            is_probed = job.probes and judgement.verdict == Verdict.TRAINED
            found = prober.probe(trial, first_too=job.probes_first) if is_probed else []
        except HarnessError as error:
            return errored(result, error), None
        if found and found[-1].reached is False:
            judgement = unreached(trial.evidence, found[-1].part, found[-1].clip)
        result = with_findings(result, step, trial.evidence, judgement)
        result = replace(result, probes=[vars(each) | {"part": each.part.value} for each in found])
        if settings.strict and result.verdict in ("rejected", "filtered") and not result.names_clip:
            result = replace(result, objection="--strict: the message does not name the clip")
        if job.traced:
            result = TracedResult(**vars(result), trace=trial.evidence.outcome.trace)
        return result, trial

    def _suited_step(self, job: Job, plan: WorkerPlan, control: Control) -> Step | None:
        """The step with a control that trains, where it declares none and the usual one fails."""
        if control.trained or declared_lack(job.step, control.trial):
            return None

        def attempt(other: Step) -> Judgement:
            clips = cycled(other.control, 2 * (control.trial.order.ranks or 1))
            order = self.order_for(replace(job, step=other, clips=clips, seed=None), {})
            order = replace(order, options=control.trial.order.options)
            return self._try(other, plan, control.method, None, order).judgement

        return self.fitter.with_another_control(job, control.trial.judgement, attempt)

    def _unless_the_gpu_failed(
        self, step: Step, plan: WorkerPlan, control: Control, trial: Trial
    ) -> Judgement:
        """Where a failure's words do not tell the batch from the GPU, the control does, by running again."""
        if may_be_the_gpus(trial.evidence, trial.judgement):
            again = self._try(step, plan, control.method, None, control.trial.order)
            if again.judgement.code == Reason.GPU_FAULT or may_be_the_gpus(again.evidence, again.judgement):
                return blamed_on_the_gpu(trial.judgement, again.judgement)
        return trial.judgement

    def order_for(self, job: Job, options: Mapping[str, Scalar]) -> Order:
        """What a worker is asked for a job whose phase is settled."""
        step, settings = job.step, self.settings
        timeout = settings.timeout or step.timeout or DEFAULT_TIMEOUT
        code = settled(step.command, settings) if step.command else step.function
        assert code is not None and job.phase is not None
        # Healthy clips that a command trains on fill every rank's batches, even if those hold {count} clips.
        ranks = job.ranks or settings.ranks
        unit = (ranks or 1) * (len(job.clips) if job.phase == "valid" and step.command else 1)
        return Order(
            code,
            job.clips,
            values_for(step, options, settings.base),
            device=settings.device,
            seed=settings.seed if job.seed is None else job.seed,
            alphabet=settings.alphabet or step.alphabet,
            timeout=timeout,
            import_timeout=max(timeout, LEAST_IMPORT_SECONDS),
            healthy=cycled(step.control, unit),
            phase=job.phase,
            ranks=ranks,
            gpu_memory=settings.gpu_memory,
            guard=settings.guard,
            fingerprints=bool(job.probes),
        )

    def _blank(self, step: Step, order: Order, options: dict[str, Scalar], release: Release | None) -> Result:
        clips = format_clips(order.clips)
        named = release.name if release and release != release_named(step, None) else None
        used = replace(self.settings, seed=order.seed, phase=order.phase, ranks=order.ranks)
        if step.command is None:
            used = replace(used, row=None, loss=None, updates=None)
        flags = flags_to_repeat(
            replace(used, no_probes=used.no_probes and not order.fingerprints), options, named
        )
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
            phase=order.phase,
            ranks=order.ranks or 1,
        )

    def _control(self, job: Job, plan: WorkerPlan, options: Mapping[str, Scalar]) -> tuple[Control, Prober]:
        step, ranks = job.step, job.ranks or self.settings.ranks
        key = (step, plan, tuple(sorted(options.items())), job.phase, ranks)
        if key not in self._controls:
            clips = cycled(step.control, 2 * ranks) if ranks else step.control
            order = self.order_for(replace(job, clips=clips, seed=None, probes=True), options)
            # It pays for late imports and first calls, which a limit chosen for cases does not allow for.
            order = replace(order, describe=True, timeout=min(3 * order.timeout, order.timeout + 60))
            control = self._warmer.control(step, plan, order, key)
            run = partial(self._try, step, plan, control.method, control.trial)
            self._controls[key] = control, Prober(run, control.trial, control.responses)
        return self._controls[key]

    def _try(
        self, step: Step, plan: WorkerPlan, method: Method, control: Trial | None, order: Order
    ) -> Trial:
        healthy = control.evidence if control else None
        command = order.code if isinstance(order.code, Command) else None
        # A run that is repeated, as the control is for probes, must end where it ended before.
        if command and order.goal is None:
            order = replace(order, goal=goal_for(order, command, healthy.training if healthy else None))
        if healthy and not any(each.helper_error for each in healthy.outcome.processes):
            order = replace(order, minds_helpers=True)
        attempt = self._workers.run(plan, method, order)
        evidence = Evidence(
            attempt.outcome,
            Clues(attempt.clips, *((healthy.clues.clips, healthy.outcome.log) if healthy else ((), ""))),
            clip_paths=[f"{attempt.folder}/clips/{clip.file}" for clip in attempt.clips],
            control=healthy,
            overrides=step.toolkit.overrides,
            validation_errors=self.settings.validation_errors,
            program=os.path.basename(command.words[0]) if command else None,
            loss_pattern=command.loss if command else None,
            phase=order.phase,
            device=order.device,
            learns=order.device not in step.data_path_only,
            timeout=order.timeout,
            memory=self.settings.memory,
        )
        return Trial(order, evidence, judge(evidence))

    def _with_surroundings(self, result: Result, step: Step, plan: WorkerPlan, control: Control) -> Result:
        evidence, target = control.trial.evidence, plan.target
        software = evidence.process.software
        release = result.release or software.version
        if target.release and (target.python or target.image or target.requirements):
            # The same number need not be the same code, or the same torch, as the lock's.
            locked = software.version in [None, *(each.name for each in step.toolkit.releases)]
            release = f"{software.version or 'unknown'}{'+unlocked' if locked else ''}"
        notes = [control.note] if control.note else []
        if result.device in step.data_path_only:
            notes.append(f"on {result.device} only the data path works, so loss and gradients are not judged")
        if step.command and control.trained:
            notes += unwatched(evidence)
        if "simulated" in (self._workers.gpu_name or "").lower():
            notes.append("the GPU is simulated, so this shows nothing about a real one")
        if result.device == "cuda" and control.trained and not evidence.training.on_gpu:
            notes.append("no backward pass of torch was seen, so it is known only that the step loaded CUDA")
        is_ungrouped = all((each.ranks or 1) == 1 for each in evidence.outcome.processes)
        if result.ranks > 1 and control.trained and is_ungrouped:
            notes.append("no process group of torch was seen, so nothing shows that the ranks stay in step")
        is_forked = step.function or evidence.outcome.main.is_forked
        return replace(
            result,
            release=release,
            isolation=control.method.isolation if is_forked else "process",
            device_name=self._workers.gpu_name,
            versions=dict(software.versions),
            imported_from=software.imported_from,
            notes=notes,
        )

    def _control_failed(
        self, result: Result, step: Step, plan: WorkerPlan, control: Trial, options: Mapping[str, Scalar]
    ) -> Result:
        found, evidence, order = control.judgement, control.evidence, control.order
        code, reason = found.code, found.reason
        if found.verdict != Verdict.ERROR:
            code = Reason.CONTROL_FAILED
            if fault := loader_fault(found.chain):
                reason = f"a native library does not load ({fault})"
            reason = (
                f"the healthy control must train before any case counts, and it is {found.verdict}: {reason}."
            )
            if step.command:
                cause = likely_cause(found, evidence.process.training, evidence.outcome.log)
                reason += (
                    f" Likely cause: {cause}"
                    if cause
                    else " Run the command by hand on the data that is kept."
                )
            else:
                given = " ".join(option_flags(options))
                first = f"Check {given}, fix the step" if given else "Fix the step"
                reason += f" {first}, or declare another control in toolkit.toml"
        if step.command and code in (Reason.CONTROL_FAILED, Reason.STEP_UNLOADABLE):
            python = evidence.outcome.main.software.python if result.runtime == "local" else None
            keep = partial(keep_data, order, step, python, self._workers.shared_folder(plan))
            command, data = self._shared.controls(
                (step.id, result.phase, order.ranks, str(order.options)), keep
            )
            result = replace(result, command=command, notes=[*result.notes, data])
        judgement = replace(found, code=code, reason=reason, signature=None, names_clip=False, advice=None)
        return with_findings(result, step, evidence, judgement)
