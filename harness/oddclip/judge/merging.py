"""One account of a batch from the records of all its processes: who failed first, and what was learnt."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from oddclip.logs.chain import Chain, Error
from oddclip.runtimes.facts import Outcome, ProcessFacts, Training

# What a rank says when its peer is gone, or is in another collective than itself.
OUT_OF_STEP = re.compile(
    r"(?i)(?:gloo|nccl|c10d).*(?:connection (?:closed|reset)|broken pipe|read error|timed out|remote process)"
    r"|op\.preamble\.length|op\.nread == op\.preamble|Detected mismatch between collectives"
    r"|Watchdog caught collective",
    re.DOTALL,
)


def merged(outcome: Outcome, control: Outcome | None = None, program: str | None = None) -> ProcessFacts:
    """As if one process had done it all. `program` is the name of a command, and None for a function."""
    if len(outcome.processes) == 1 and program is None:
        return outcome.main
    copies = _copies(outcome)
    first = _first_failure(outcome, control, program)
    if first is None:
        first = _with_what_ranks_returned(copies)
        if program is not None and outcome.ending == "ended" and first.ending == "running":
            first = replace(first, ending="returned")
    described = next((each for each in reversed(outcome.processes) if each.software.versions), first)
    trainers = [each for each in outcome.processes if each.training and each.training.has_begun]
    watched = trainers or [each for each in outcome.processes if each.training]
    return replace(first, software=described.software, training=_together(watched) if watched else None)


def dead_helper(outcome: Outcome) -> Chain:
    """The error of the first thread or child process to die unnoticed."""
    dead = [each for each in outcome.processes if each.helper_error]
    return min(dead, key=lambda each: each.ended_at).helper_error if dead else ()


def is_out_of_step(process: ProcessFacts, log: str) -> bool:
    """Whether this failure only shows that the ranks no longer made the same calls."""
    if process.signal == "SIGABRT":
        return bool(OUT_OF_STEP.search(log.partition("Fatal Python error")[0][-2000:]))
    return any(OUT_OF_STEP.search(error.message[:2000]) for error in process.chain[-1:])


def _copies(outcome: Outcome) -> list[ProcessFacts]:
    """The processes that the worker itself started, by rank."""
    copies = [each for each in outcome.processes if each.is_copy] or [outcome.main]
    return sorted(copies, key=lambda each: each.rank or 0)


def _first_failure(outcome: Outcome, control: Outcome | None, program: str | None) -> ProcessFacts | None:
    failed = [each for each in _copies(outcome) if each.ending not in ("running", "returned")]
    if program is not None:
        # A script may try things that fail on healthy data too, and may go on after training has died.
        usual = {_kind(each.chain) for each in control.processes} if control else set()
        inner = [
            each
            for each in outcome.processes
            if not each.is_copy and _kind(each.chain) not in usual and each.ending == "raised"
        ]
        failed += [each for each in inner if failed or control or each.training]
        handled = next((each.handled for each in outcome.processes if each.handled), ())
        failed = [_explained(each, handled, outcome.log, program) for each in failed]
    if not failed:
        return None
    return min(failed, key=lambda each: (is_out_of_step(each, outcome.log), each.ended_at))


def _kind(chain: Chain) -> object:
    return tuple((error.type, *(frame.source for frame in error.frames[-1:])) for error in chain)


def _explained(process: ProcessFacts, handled: Chain, log: str, program: str) -> ProcessFacts:
    """A command that exits with a status has left its reason in the error that it caught, or in its log."""
    if process.ending != "died" or (process.signal and (process.is_forked or process.training)):
        return process
    printed = Error(
        "ProgramError", log, program=program, exit_status=process.exit_status, signal=process.signal
    )
    return replace(process, ending="raised", chain=process.handled or handled or (printed,))


def _with_what_ranks_returned(copies: Sequence[ProcessFacts]) -> ProcessFacts:
    first = next((each for each in copies if each.problem), copies[0])
    if len(copies) == 1:
        return first
    used, left_out = None, None
    if all(each.used is not None for each in copies):
        used = sum(each.used or 0 for each in copies)
    if all(each.left_out is not None for each in copies):
        by_all = set.intersection(*(set(each.left_out or ()) for each in copies))
        left_out = tuple(each for each in first.left_out or () if each in by_all)
        used = (first.used or 0) + len(first.left_out or ()) - len(left_out)
    return replace(
        first,
        loss=_worst((each.loss for each in copies if each.used != 0), largest=False),
        grad_norm=_worst(each.grad_norm for each in copies),
        used=used,
        left_out=left_out,
    )


def _together(processes: Sequence[ProcessFacts]) -> Training:
    all_ = [each.training for each in sorted(processes, key=lambda each: each.rank or 0) if each.training]
    if len(all_) == 1:
        return all_[0]
    counts = [each.clips for each in all_]
    return Training(
        optimizers=max((each.optimizers for each in all_), key=sum),
        backwards=max(each.backwards for each in all_),
        grad_norm=_worst(each.grad_norm for each in all_),
        losses=tuple(loss for each in all_ for loss in each.losses),
        bad_loss=_worst(each.bad_loss for each in all_),
        bad_weights=max((each.bad_weights for each in all_), key=len),
        bad_buffers=max((each.bad_buffers for each in all_), key=len),
        on_gpu=any(each.on_gpu for each in all_),
        cpu_loss=any(each.cpu_loss for each in all_),
        cpu_weights=max((each.cpu_weights for each in all_), key=len),
        saw_ctc=any(each.saw_ctc for each in all_),
        zeroed=sum(each.zeroed for each in all_),
        wholly_zeroed=sum(each.wholly_zeroed for each in all_),
        ctc_labels=tuple(count for each in all_ for count in each.ctc_labels),
        gradients=sum(each.gradients for each in all_),
        clips=None if None in counts else sum(filter(None, counts)),
        batches=max(each.batches for each in all_),
        validated=sum(each.validated for each in all_),
        most_barren=max(each.most_barren for each in all_),
        inputs=sum(each.inputs for each in all_),
        contours=tuple(contour for each in all_ for contour in each.contours),
        first_layers=tuple(layer for each in all_ for layer in each.first_layers),
    )


def _worst(numbers: Iterable[float | None], *, largest: bool = True) -> float | None:
    """One that is not finite, or else the largest or the first."""
    known = [each for each in numbers if each is not None]
    usual = max(known, default=None) if largest else next(iter(known), None)
    return next((each for each in known if not math.isfinite(each)), usual)
