"""The verdict on a batch: that of the first in a list of checks to find something."""

import re
from collections.abc import Callable
from dataclasses import replace

from oddclip.judge import gpu, learning
from oddclip.judge.batch import Evidence, failure
from oddclip.judge.errors import judge_errors
from oddclip.judge.frames import where_raised
from oddclip.judge.memory import exhausted_memory
from oddclip.judge.merging import dead_helper, is_out_of_step
from oddclip.judge.verdict import Judgement, Reason, Verdict
from oddclip.logs.chain import Chain, Error
from oddclip.runtimes.facts import ProcessFacts
from oddclip.units import counted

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


def judge(evidence: Evidence) -> Judgement:
    return next(filter(None, (check(evidence) for check in CHECKS)), None) or learning.trained(evidence)


def loader_fault(chain: Chain) -> str | None:
    """The dynamic loader's line, where a native library did not load."""
    text = "\n".join(error.message for error in chain)
    return next((found[0] for pattern in _LOADER_FAULTS if (found := pattern.search(text))), None)


def _worker_lost(evidence: Evidence) -> Judgement | None:
    if evidence.outcome.ending != "lost":
        return None
    return Judgement(Reason.WORKER_LOST, evidence.outcome.problem or "the worker was lost")


def _memory_ran_out(evidence: Evidence) -> Judgement | None:
    outcome, process = evidence.outcome, evidence.process
    if outcome.ending == "memory":
        limit = f"the limit of {evidence.memory >> 20} MiB" if evidence.memory else "its container may"
        return failure(Reason.MEMORY_LIMIT, f"the step held more memory than {limit}", "host")
    # The step, a program that it ran, or one of its loader's processes.
    killed = process.signal == "SIGKILL" or any(
        error.signal == "SIGKILL" or "killed by signal: Killed" in error.message for error in process.chain
    )
    if outcome.oom_killed and killed:
        return failure(Reason.OUT_OF_MEMORY, "the kernel killed the step because memory ran out", "host")
    if process.signal == "SIGABRT":
        last_words = "\n".join(outcome.log.partition("Fatal Python error")[0].splitlines()[-3:])
        if exhausted_memory(Error("abort", last_words)):
            reason = "the step aborted, and its last words show that memory ran out"
            return failure(Reason.OUT_OF_MEMORY, reason, "host")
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
    if process.problem:
        return Judgement(
            Reason.STEP_UNLOADABLE, f"the command does not start ({process.problem}); check its first word"
        )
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
    return failure(Reason.TIME_LIMIT, f"no answer within {evidence.timeout:g} s", "time limit")


def _died(evidence: Evidence) -> Judgement | None:
    process = evidence.process
    if process.ending != "died":
        return None
    if process.signal:
        return failure(Reason.DIED, f"the step was ended by {process.signal}", "python", process.signal)
    reason = f"the step exited with status {process.exit_status} and no result"
    return failure(Reason.DIED, reason, "python", f"exit {process.exit_status}")


def _broke_the_contract(evidence: Evidence) -> Judgement | None:
    process = evidence.process
    if process.problem:
        return Judgement(Reason.STEP_BREAKS_CONTRACT, f"the step {process.problem}")
    error = process.chain[0] if process.chain and evidence.control is None and not evidence.program else None
    # A TypeError without a frame came from the call itself.
    if error and error.type == "TypeError" and not error.frames:
        return Judgement(
            Reason.STEP_BREAKS_CONTRACT,
            f"the step cannot be called: {error.message[:300]}; write a function of one argument, the batch",
        )
    return None


def _ranks_fell_out_of_step(evidence: Evidence) -> Judgement | None:
    outcome, process = evidence.outcome, evidence.process
    ranks = sorted(
        (each for each in outcome.processes if (each.ranks or 0) > 1), key=lambda each: each.rank or 0
    )
    has_failed = process.ending in ("raised", "died")
    if not ranks or not (is_out_of_step(process, outcome.log) if has_failed else outcome.ending == "stuck"):
        return None
    reason = f"the ranks fell out of step: {'; '.join(map(_whereabouts, ranks))}"
    return failure(Reason.RANKS_OUT_OF_STEP, reason, "ranks out of step")


def _whereabouts(rank: ProcessFacts) -> str:
    updates = max(rank.updates_by_then, rank.training.updates if rank.training else 0)
    state = (
        "waits in" if rank.is_waiting else "has ended, last in" if rank.ending != "running" else "was last in"
    )
    return f"rank {rank.rank} {state} {rank.collective or 'no collective'} after {counted(updates, 'update')}"


def _raised(evidence: Evidence) -> Judgement | None:
    return _judge_chain(evidence, evidence.process.chain) if evidence.process.ending == "raised" else None


def _helper_died(evidence: Evidence) -> Judgement | None:
    chain = dead_helper(evidence.outcome)
    if not chain or evidence.control is None or dead_helper(evidence.control.outcome):
        return None
    found = _judge_chain(evidence, chain)
    if found.verdict == Verdict.OOM:
        return found
    reason = (
        "a thread or a child process died of this error, and the step went on without it or waited for it"
    )
    return replace(found, code=Reason.HELPER_DIED, reason=reason, advice=None)


def _judge_chain(evidence: Evidence, chain: Chain) -> Judgement:
    return judge_errors(
        chain,
        clip_names=[*evidence.clip_ids, *evidence.clip_paths],
        overrides=evidence.overrides,
        clues=evidence.clues,
        validation_errors=evidence.validation_errors,
    )


# In order: what says nothing about the clips, then how the step ended, then what it learnt.
CHECKS: tuple[Callable[[Evidence], Judgement | None], ...] = (
    _worker_lost,
    _memory_ran_out,
    _disk_filled,
    gpu.gpu_failed,
    _did_not_import,
    _ranks_fell_out_of_step,
    _died,
    _broke_the_contract,
    _raised,
    _helper_died,
    _timed_out,
    learning.not_finite,
    learning.never_trained,
    learning.left_out_in_silence,
    learning.learnt_nothing,
    learning.optimizer_skipped,
    learning.loss_zeroed,
    learning.left_out_and_said_so,
    gpu.stayed_on_the_cpu,
)
