"""Errors that came as text, from a loader's worker or on a program's stderr, become links of the chain."""

import re
import signal
from dataclasses import replace

from oddclip.judge.frames import is_toolkit_code
from oddclip.judge.memory import shows_no_memory
from oddclip.judge.wording import why_unclear
from oddclip.logs.chain import ENDINGS, Chain, Error
from oddclip.logs.read import read_chain

_TRACEBACK = re.compile(r"(?:Original )?Traceback \(most recent call last\)")
_ERROR_LINE = re.compile(r"(?i)\b(?:error|fatal|fail(?:ed)?)\b")
_CHATTER = re.compile(r"(?i)\W*(?:\S+ )?(?:v?log|warn(?:ing)?|info|debug|note)\b|ERROR \(")


def unfold(chain: Chain) -> Chain:
    errors = [inner for error in chain for inner in _unfold_error(error)]
    causes = [*errors[1:], None]
    return tuple(error for error, cause in zip(errors, causes, strict=True) if not _is_echo(error, cause))


def _unfold_error(error: Error) -> Chain:
    if error.program and error.type not in ENDINGS:
        return _unfold_program(error)
    start = _TRACEBACK.search(error.message)
    inner = read_chain(error.message) if start else ()
    if not start or not inner or not inner[0].frames:
        return (error,)
    if error.type == "MXNetError":  # its "traceback" is the native stack
        return (replace(error, message=inner[0].message),)
    inner = tuple(replace(each, frames=error.frames + each.frames) for each in inner)
    if error.frames and is_toolkit_code(error.frames[-1]):
        return (replace(error, message=error.message[: start.start()].strip()), *inner)
    return inner


def _is_echo(error: Error, cause: Error | None) -> bool:
    """A process pool raises a copy of its worker's error, and a task group raises a group of them."""
    if cause is None or not error.frames or is_toolkit_code(error.frames[-1]):
        return False
    if error.type.endswith("ExceptionGroup"):
        return True
    return error.type == cause.type and error.message.split()[:8] == cause.message.split()[:8]


def _unfold_program(error: Error) -> Chain:
    program = (error.program or "").rpartition("/")[2]
    killer = error.signal or _signal_behind(error.exit_status)
    lines = [line.strip() for line in error.message.splitlines() if line.strip()]
    last = lines[-1] if lines else ""
    ending = Error(
        "Signal" if killer else "Exit", last, program=program, exit_status=error.exit_status, signal=killer
    )
    # abort() is how a program ends after its own report. Any other signal struck it unawares.
    if killer not in (None, "SIGABRT"):
        return (ending,)
    if printed := read_chain(error.message):
        if printed[0].type == "Signal":
            return printed
        return tuple(replace(each, program=each.program or program) for each in printed)
    for line in reversed(lines[-5:]):
        if shows_no_memory(line):
            return (replace(ending, message=line),)
        is_report = _ERROR_LINE.search(line) or (line is last and why_unclear(line) is None)
        if is_report and not killer and not _CHATTER.match(line):
            return (Error("ProgramError", line, raised=True, program=program, exit_status=error.exit_status),)
    return (ending,)


def _signal_behind(exit_status: int | None) -> str | None:
    """A shell passes a signal on as 128 plus its number."""
    fatal = (signal.SIGILL, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGKILL, signal.SIGSEGV)
    return next((each.name for each in fatal if exit_status == 128 + each), None)
