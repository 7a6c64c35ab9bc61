"""The verdict on a batch: the first of a list of checks that finds something."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from oddclip.judge.announcements import announcement
from oddclip.judge.errors import judge_errors
from oddclip.judge.memory import exhausted_memory
from oddclip.judge.signature import SEPARATOR
from oddclip.judge.verdict import Judgement, Reason, Verdict
from oddclip.logs.chain import Error
from oddclip.runtimes.facts import Outcome
from oddclip.toolkits.toolkit import Override


@dataclass(frozen=True)
class Context:
    clip_ids: Sequence[str]
    clip_paths: Sequence[str] = ()
    control: Outcome | None = None  # None for the control itself
    overrides: Sequence[Override] = ()
    learns: bool = True
    timeout: float = 0.0
    memory: int | None = None


def judge_outcome(outcome: Outcome, around: Context) -> Judgement:
    if outcome.ending == "memory":
        limit = f"the limit of {around.memory >> 20} MiB" if around.memory else "its container may"
        return _out_of_memory(f"the step held more memory than {limit}")
    if outcome.oom_killed and _was_killed(outcome):
        return _out_of_memory("the kernel killed the step because memory ran out")
    if outcome.ending == "timeout":
        reason = f"no answer within {around.timeout:g} s"
        return Judgement(Reason.TIME_LIMIT, reason, signature=SEPARATOR.join((Verdict.HUNG, "time limit")))
    if outcome.ending == "died":
        return _death(outcome)
    if outcome.ending == "raised":
        if around.control is None and (mismatch := why_uncallable(outcome.chain[0])):
            return Judgement(Reason.STEP_BREAKS_CONTRACT, mismatch)
        names = [*around.clip_ids, *around.clip_paths]
        return judge_errors(outcome.chain, clip_names=names, overrides=around.overrides)
    if outcome.ending == "unloadable":
        error = outcome.chain[0]
        return Judgement(
            Reason.STEP_UNLOADABLE, why_unloadable(error), error.message, error=error, chain=outcome.chain
        )
    if outcome.ending == "lost":
        return Judgement(Reason.WORKER_LOST, outcome.problem or "the worker was lost")
    if outcome.problem:
        return Judgement(Reason.STEP_BREAKS_CONTRACT, f"the step {outcome.problem}")
    return judge_finished(outcome, around.clip_ids, around.control, learns=around.learns)


def _was_killed(outcome: Outcome) -> bool:
    """The step, a program that it ran, or one of its loader's processes."""
    return outcome.signal == "SIGKILL" or any(
        error.signal == "SIGKILL" or "killed by signal: Killed" in error.message for error in outcome.chain
    )


def _death(outcome: Outcome) -> Judgement:
    last_words = "\n".join(outcome.log.partition("Fatal Python error")[0].splitlines()[-3:])
    if outcome.signal == "SIGABRT" and exhausted_memory(Error("abort", last_words)):
        return _out_of_memory("the step aborted, and its last words show that memory ran out")
    how = outcome.signal or f"exit {outcome.exit_status}"
    reason = (
        f"the step was ended by {outcome.signal}"
        if outcome.signal
        else f"the step exited with status {outcome.exit_status} and no result"
    )
    return Judgement(Reason.DIED, reason, signature=SEPARATOR.join((Verdict.CRASHED, "python", how)))


def _out_of_memory(reason: str) -> Judgement:
    return Judgement(Reason.OUT_OF_MEMORY, reason, signature=SEPARATOR.join((Verdict.OOM, "host")))


def judge_finished(
    outcome: Outcome, clip_ids: Sequence[str], control: Outcome | None, *, learns: bool = True
) -> Judgement:
    """`control` is None for the control itself. Where the step cannot learn, only its clips count."""
    total = len(clip_ids)
    used = total if outcome.used is None else outcome.used
    # With no clip left, a loss means nothing.
    judged = learns and used > 0
    if judged and (failure := _nonfinite(outcome)):
        return failure
    idle = judged and control is not None and bool(control.updates) and not outcome.updates
    said = None
    if control is not None and (used < total or (idle and outcome.used is None)):
        said = announcement(outcome.log, control.log, clip_ids, outcome.left_out)
    if used < total and not said:
        return _failure(
            Reason.CLIPS_LEFT_OUT,
            "clips left out",
            f"{total - used} of {total} clips never reached the model, and the log does not say so",
        )
    if idle and not (said and outcome.used is None):
        return _failure(
            Reason.NO_UPDATE, "no update", "the optimizer made no update, as it does on a healthy batch"
        )
    if judged and not idle and 0 in (outcome.grad_norm, outcome.watched_norm):
        return _failure(
            Reason.ZERO_GRADIENT, "zero gradient", "every gradient is zero, so nothing was learnt"
        )
    if said:
        count = "the clips were" if idle else f"{total - used} of {total} clips were"
        reason = f"{count} left out, and the log says so"
        return Judgement(Reason.ANNOUNCED, reason, message=said[0], names_clip=said[1])
    if not learns:
        return Judgement(Reason.DATA_PATH_ONLY, "the step finished, and every clip was used")
    measured = outcome.grad_norm is not None or outcome.watched_norm is not None
    what = "the loss and the gradients are" if measured else "the loss is"
    return Judgement(Reason.FINITE, f"{what} finite, and no clip was left out")


def _nonfinite(outcome: Outcome) -> Judgement | None:
    if outcome.loss is not None and not math.isfinite(outcome.loss):
        return _failure(Reason.NONFINITE_LOSS, "loss", f"the loss is {outcome.loss}")
    reported = f"though the step reported a loss of {outcome.loss:.4g}" if outcome.loss is not None else ""
    if outcome.watched_loss is not None:
        return _failure(Reason.NONFINITE_LOSS, "loss", f"the loss was {outcome.watched_loss}, {reported}")
    for norm in (outcome.watched_norm, outcome.grad_norm):
        if norm is not None and not math.isfinite(norm):
            return _failure(
                Reason.NONFINITE_GRADIENT, "gradient", f"the gradient's norm is {norm}, {reported}"
            )
    return None


def _failure(code: Reason, kind: str, reason: str) -> Judgement:
    return Judgement(code, reason, signature=SEPARATOR.join((code.verdict, kind)))


_MOVE_UNDER_MAIN = 'move the code that reads arguments or trains under `if __name__ == "__main__":`'
_REMEDIES = {
    "SystemExit": _MOVE_UNDER_MAIN,
    "ModuleNotFoundError": "install it, or name the Python that has it with --python",
}


def why_unloadable(error: Error) -> str:
    lacking = re.search(r"has no attribute ('\w+')", error.message)
    if lacking and error.type == "AttributeError" and not error.frames:
        return f"the step's file has no function {lacking[1]}; define it at the top level of the file"
    remedy = "save the file as UTF-8" if "null bytes" in error.message else _REMEDIES.get(error.type)
    reason = f"the step's file does not import: {error.type}: {error.message.strip()[:300]}"
    return f"{reason}; {remedy}" if remedy else reason


def why_uncallable(error: Error) -> str | None:
    """A TypeError without a frame came from the call itself."""
    if error.type != "TypeError" or error.frames:
        return None
    return f"the step cannot be called: {error.message[:300]}; write a function of one argument, the batch"
