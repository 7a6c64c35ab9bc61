"""What a run showed, put into its result in a form that outlasts the run's folders."""

import math
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from oddclip.errors import BuildError, GpuFaultError, HarnessError, UnfitGpuError
from oddclip.judge.batch import Evidence
from oddclip.judge.frames import is_toolkit_code, where_raised
from oddclip.judge.verdict import Judgement, Reason, Verdict
from oddclip.logs.chain import Error
from oddclip.logs.programs import split_stack_dump
from oddclip.runner.result import Result
from oddclip.toolkits.commands import project_of
from oddclip.toolkits.toolkit import Step
from oddclip.units import counted

LOG_CHARACTERS = 6000
MESSAGE_CHARACTERS = 4000
# The staging folder is gone by the time anyone reads a result, and would make equal results differ.
_STAGING = re.compile(r"(?<![\w./-])/[^\s'\"]*?oddclip-run-\w+/(?:\d+/(?:clips/|project/)?)?")
_MIRRORED = re.compile(r".*/oddclip-run-\w+/\d+/project/(.+)")


def skipped(result: Result, code: Reason, reason: str) -> Result:
    return replace(result, verdict=Verdict.SKIPPED, reason=reason, reason_code=code.value)


def errored(result: Result, error: HarnessError) -> Result:
    codes = {
        BuildError: Reason.BUILD_FAILED,
        GpuFaultError: Reason.GPU_FAULT,
        UnfitGpuError: Reason.GPU_UNFIT,
    }
    return replace(result, reason=str(error), reason_code=codes.get(type(error), Reason.HARNESS_FAILED).value)


def unwatched(control: Evidence) -> list[str]:
    """What cannot be seen in this command."""
    if control.training.backwards:
        notes = []
        if control.counted is None and control.phase == "train":
            notes.append("the clips that enter this model cannot be counted, so only probes show one missing")
        if control.training.optimizers and not control.training.updates and control.phase == "train":
            notes.append(
                "the healthy control makes gradients but no update, so what an update does to the weights "
                "is not seen; if the command accumulates gradients, set that to 1"
            )
        return notes
    if control.loss_pattern:
        return ["no torch was seen to train, so gradients, updates and the clips used were not watched"]
    return [
        "no torch was seen to train, so loss, gradients, updates and the clips used were not watched; "
        "--loss PATTERN reads the loss from the log"
    ]


def with_findings(result: Result, step: Step, evidence: Evidence, judgement: Judgement) -> Result:
    outcome, process, training = evidence.outcome, evidence.process, evidence.training
    staging = f"{os.path.dirname(evidence.clip_paths[0])}/" if evidence.clip_paths else "\0"

    def tidy(text: str) -> str:
        text = text.replace(staging, "")
        return _STAGING.sub("", text) if "oddclip-run-" in text else text

    chain, deciding, log = judgement.chain or process.chain, judgement.error, outcome.log
    if (outcome.ending == "timeout" or process.ending == "died") and not judgement.chain:
        log, frames = split_stack_dump(log)
        deciding = Error(process.signal or "Timeout", "", frames) if frames else None
        chain = (deciding,) if deciding else ()
    loss, notes = process.loss, list(result.notes)
    if evidence.program:
        loss = training.bad_loss or next(iter(evidence.losses), None)
    if judgement.verdict == Verdict.TRAINED and training.zeroed and evidence.phase == "train":
        notes.append(f"the CTC loss of {counted(training.zeroed, 'clip')} was infinite, and was set to zero")
    if (
        result.ranks > 1
        and process.ending in ("raised", "died")
        and judgement.code != Reason.RANKS_OUT_OF_STEP
    ):
        notes.append(f"rank {process.rank} failed first")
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
        loss=_plain(loss),
        grad_norm=_plain(process.grad_norm if training.grad_norm is None else training.grad_norm),
        updates=training.updates if process.training else None,
        used=evidence.counted if evidence.program and process.ending == "returned" else process.used,
        peak_memory=outcome.peak_memory,
        peak_gpu_memory=max((each.peak_gpu_memory or 0 for each in outcome.processes), default=0) or None,
        error_type=judgement.error.type if judgement.error else None,
        raised=where_raised(deciding) if deciding else None,
        errors=[_stored(error, tidy(error.message[:MESSAGE_CHARACTERS]), step) for error in chain],
        log=tidy(log[-(LOG_CHARACTERS // 4 if judgement.verdict == Verdict.TRAINED else LOG_CHARACTERS) :]),
        notes=notes,
    )


def try_command(step: str, clips: Sequence[str], flags: Sequence[str]) -> str:
    return shlex.join(["oddclip", "try", step, *clips, *flags])


def _plain(number: float | None) -> float | str | None:
    return number if number is None or math.isfinite(number) else str(number)


def _stored(error: Error, message: str, step: Step) -> dict[str, Any]:
    def lasting(file: str) -> str:
        """A command may have run in a mirror of its project, which is gone."""
        mirrored = _MIRRORED.fullmatch(file)
        return str(project_of(step.command) / mirrored[1]) if mirrored and step.command else file

    frames = [
        {
            "file": lasting(frame.file),
            "line": frame.line,
            "function": frame.function,
            "source": frame.source,
            "toolkit": is_toolkit_code(frame),
        }
        for frame in error.frames
    ]
    return {"type": error.type, "message": message, "frames": frames}
