"""The verdict on a batch: that of the first in a list of checks to find something."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from oddclip.judge.announcements import Announcement, advice_on_silence, announcement
from oddclip.judge.errors import judge_errors
from oddclip.judge.evidence import Clues
from oddclip.judge.frames import where_raised
from oddclip.judge.memory import exhausted_memory
from oddclip.judge.signature import SEPARATOR
from oddclip.judge.verdict import Judgement, Reason
from oddclip.logs.chain import Chain, Error
from oddclip.runtimes.facts import Outcome, ProcessFacts, Training
from oddclip.toolkits.toolkit import Override

_NO_SPACE = re.compile(r"No space left on device|Disk quota exceeded")
# What the dynamic loader says. A library that tries several builds buries the telling line among the others.
_LOADER_FAULTS = (
    re.compile(r"\S+: version .[\w.]+. not found|\S+: undefined symbol: \w+"),
    re.compile(r"\S+: cannot open shared object file"),
)
_IMPORT_REMEDIES = {
    "SystemExit": 'move the code that reads arguments or trains under `if __name__ == "__main__":`',
    "ModuleNotFoundError": "install it, or name the Python that has it with --python",
}


@dataclass(frozen=True)
class Evidence:
    """What happened to a batch, and all else that the judge may know of it."""

    outcome: Outcome
    clip_ids: Sequence[str] = ()
    clip_paths: Sequence[str] = ()
    control: Outcome | None = None  # None for the control itself
    overrides: Sequence[Override] = ()
    device: str = "cpu"
    learns: bool = True  # False where only the data path works, so that only the clips count
    timeout: float = 0.0
    memory: int | None = None
    clues: Clues = field(default_factory=Clues)
    validation_errors: Sequence[str] = ()

    @property
    def process(self) -> ProcessFacts:
        return self.outcome.main

    @property
    def training(self) -> Training:
        return self.process.training or Training()

    @property
    def left_out(self) -> int:
        return 0 if self.process.used is None else len(self.clip_ids) - self.process.used

    @property
    def has_numbers(self) -> bool:
        """With no clip left, a loss means nothing."""
        return self.learns and self.left_out < len(self.clip_ids)

    @property
    def is_idle(self) -> bool:
        healthy = self.control.main.training if self.control else None
        return self.has_numbers and bool(healthy and healthy.updates) and not self.training.updates

    @cached_property
    def announced(self) -> Announcement | None:
        """The line of the log that tells of lost clips, and whether it names one."""
        if self.control is None or not (self.left_out or (self.is_idle and self.process.used is None)):
            return None
        return announcement(self.outcome.log, self.clues, self.process.left_out)


def judge(evidence: Evidence) -> Judgement:
    return next(filter(None, (check(evidence) for check in CHECKS)), None) or _trained(evidence)


def loader_fault(chain: Chain) -> str | None:
    """The dynamic loader's line, where a native library did not load."""
    text = "\n".join(error.message for error in chain)
    return next((found[0] for pattern in _LOADER_FAULTS if (found := pattern.search(text))), None)


def _failure(code: Reason, reason: str, *signature: str) -> Judgement:
    return Judgement(code, reason, signature=SEPARATOR.join((code.verdict, *signature)))


def _worker_lost(evidence: Evidence) -> Judgement | None:
    if evidence.outcome.ending != "lost":
        return None
    return Judgement(Reason.WORKER_LOST, evidence.outcome.problem or "the worker was lost")


def _memory_ran_out(evidence: Evidence) -> Judgement | None:
    outcome, process = evidence.outcome, evidence.process
    if outcome.ending == "memory":
        limit = f"the limit of {evidence.memory >> 20} MiB" if evidence.memory else "its container may"
        return _failure(Reason.MEMORY_LIMIT, f"the step held more memory than {limit}", "host")
    # The step, a program that it ran, or one of its loader's processes.
    killed = process.signal == "SIGKILL" or any(
        error.signal == "SIGKILL" or "killed by signal: Killed" in error.message for error in process.chain
    )
    if outcome.oom_killed and killed:
        return _failure(Reason.OUT_OF_MEMORY, "the kernel killed the step because memory ran out", "host")
    if process.signal == "SIGABRT":
        last_words = "\n".join(outcome.log.partition("Fatal Python error")[0].splitlines()[-3:])
        if exhausted_memory(Error("abort", last_words)):
            reason = "the step aborted, and its last words show that memory ran out"
            return _failure(Reason.OUT_OF_MEMORY, reason, "host")
    return None


def _disk_filled(evidence: Evidence) -> Judgement | None:
    chain = evidence.process.chain
    said = next((error for error in chain if _NO_SPACE.search(error.message)), None)
    if evidence.outcome.returned or not (said or evidence.outcome.disk_full):
        return None
    reason = "the disk filled up, which says nothing about the clips; free some space, or set TMPDIR"
    return Judgement(Reason.DISK_FULL, reason, said.message if said else "", error=said, chain=chain)


def _did_not_import(evidence: Evidence) -> Judgement | None:
    process = evidence.process
    if process.ending == "stalled" or (evidence.outcome.ending == "timeout" and process.importing):
        place = (where_raised(process.chain[0]) if process.chain else None) or "in a module that it imports"
        reason = (
            f"importing the step's file stood still for the whole time limit, {place}; "
            'move work under `if __name__ == "__main__":` or into the step, or raise --timeout'
        )
        return Judgement(Reason.STEP_UNLOADABLE, reason)
    if process.ending != "unloadable":
        return None
    error = process.chain[0]
    lacking = re.search(r"has no attribute ('\w+')", error.message)
    if lacking and error.type == "AttributeError" and not error.frames:
        reason = f"the step's file has no function {lacking[1]}; define it at the top level of the file"
    else:
        said = loader_fault(process.chain) or error.message.strip()[:300]
        remedy = "save the file as UTF-8" if "null bytes" in said else _IMPORT_REMEDIES.get(error.type)
        reason = "; ".join(filter(None, [f"the step's file does not import: {error.type}: {said}", remedy]))
    return Judgement(Reason.STEP_UNLOADABLE, reason, error.message, error=error, chain=process.chain)


def _timed_out(evidence: Evidence) -> Judgement | None:
    if evidence.outcome.ending != "timeout":
        return None
    return _failure(Reason.TIME_LIMIT, f"no answer within {evidence.timeout:g} s", "time limit")


def _died(evidence: Evidence) -> Judgement | None:
    process = evidence.process
    if process.ending != "died":
        return None
    if process.signal:
        return _failure(Reason.DIED, f"the step was ended by {process.signal}", "python", process.signal)
    reason = f"the step exited with status {process.exit_status} and no result"
    return _failure(Reason.DIED, reason, "python", f"exit {process.exit_status}")


def _broke_the_contract(evidence: Evidence) -> Judgement | None:
    process = evidence.process
    if process.problem:
        return Judgement(Reason.STEP_BREAKS_CONTRACT, f"the step {process.problem}")
    error = process.chain[0] if process.chain and evidence.control is None else None
    # A TypeError without a frame came from the call itself.
    if error and error.type == "TypeError" and not error.frames:
        return Judgement(
            Reason.STEP_BREAKS_CONTRACT,
            f"the step cannot be called: {error.message[:300]}; write a function of one argument, the batch",
        )
    return None


def _raised(evidence: Evidence) -> Judgement | None:
    if evidence.process.ending != "raised":
        return None
    names = [*evidence.clip_ids, *evidence.clip_paths]
    return judge_errors(
        evidence.process.chain,
        clip_names=names,
        overrides=evidence.overrides,
        clues=evidence.clues,
        validation_errors=evidence.validation_errors,
    )


def _not_finite(evidence: Evidence) -> Judgement | None:
    if not evidence.has_numbers:
        return None
    loss, training = evidence.process.loss, evidence.training
    if loss is not None and not math.isfinite(loss):
        return _failure(Reason.NONFINITE_LOSS, f"the loss is {loss}", "loss")
    though = "" if loss is None else f", though the step reported a loss of {loss:.4g}"
    if training.bad_loss is not None:
        return _failure(Reason.NONFINITE_LOSS, f"the loss was {training.bad_loss}{though}", "loss")
    for norm in (training.grad_norm, evidence.process.grad_norm):
        if norm is not None and not math.isfinite(norm):
            return _failure(Reason.NONFINITE_GRADIENT, f"the gradient's norm is {norm}{though}", "gradient")
    return None


def _left_out_in_silence(evidence: Evidence) -> Judgement | None:
    if not evidence.left_out or evidence.announced:
        return None
    count = f"{evidence.left_out} of {len(evidence.clip_ids)}"
    reason = f"{count} clips never reached the model, and the log does not say so"
    advice = advice_on_silence(evidence.clues, evidence.process.left_out)
    return replace(_failure(Reason.CLIPS_LEFT_OUT, reason, "clips left out"), advice=advice)


def _learnt_nothing(evidence: Evidence) -> Judgement | None:
    if evidence.is_idle:
        if evidence.announced and evidence.process.used is None:
            return None
        reason = "the optimizer made no update, as it does on a healthy batch"
        return _failure(Reason.NO_UPDATE, reason, "no update")
    if evidence.has_numbers and 0 in (evidence.process.grad_norm, evidence.training.grad_norm):
        reason = "every gradient is zero, so nothing was learnt"
        return _failure(Reason.ZERO_GRADIENT, reason, "zero gradient")
    return None


def _left_out_and_said_so(evidence: Evidence) -> Judgement | None:
    if evidence.announced is None:
        return None
    line, names_clip = evidence.announced
    count = "the" if evidence.is_idle else f"{evidence.left_out} of {len(evidence.clip_ids)}"
    reason = f"{count} clips were left out, and the log says so"
    return Judgement(Reason.ANNOUNCED, reason, line, names_clip=names_clip)


def _stayed_on_the_cpu(evidence: Evidence) -> Judgement | None:
    if evidence.device != "cuda" or evidence.process.software.used_gpu is not False:
        return None
    reason = "the step never touched the GPU; move the model and the batch to batch.device"
    return Judgement(Reason.GPU_UNUSED, reason)


def _trained(evidence: Evidence) -> Judgement:
    used = "" if evidence.process.used is None else ", and no clip was left out"
    if not evidence.learns:
        return Judgement(Reason.DATA_PATH_ONLY, f"the step finished{used}")
    measured = evidence.process.grad_norm is not None or evidence.training.grad_norm is not None
    what = "the loss and the gradients are" if measured else "the loss is"
    return Judgement(Reason.FINITE, f"{what} finite{used}")


# In order: what says nothing about the clips, then how the step ended, then what it learnt.
CHECKS: tuple[Callable[[Evidence], Judgement | None], ...] = (
    _worker_lost,
    _memory_ran_out,
    _disk_filled,
    _did_not_import,
    _timed_out,
    _died,
    _broke_the_contract,
    _raised,
    _not_finite,
    _left_out_in_silence,
    _learnt_nothing,
    _left_out_and_said_so,
    _stayed_on_the_cpu,
)
