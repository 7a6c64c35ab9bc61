"""Errors that are no Python traceback: Kaldi and Eesen, Torch7's Lua, checks in C and C++, and signals."""

import re
from collections.abc import Iterator, Sequence

from oddclip.logs.chain import Chain, Error, Frame, Sighting, Weight
from oddclip.logs.paste import before_the_reporter

# ERROR (program[version]:Function():file.cc:line) message
_LOGGED = re.compile(
    r"\b(ERROR|ASSERTION_?FAILED) \([^\s:]{0,100}:(\S{1,100}?(?: \S{1,20}?)?)(?:\(\))?:([^\s:]{1,200}):"
    r"(\d{1,9})\) ?(.*)"
)
# KALDI_ASSERT: at program:Function:file.cc:line, failed: condition
_OLD_ASSERTION = re.compile(
    r"KALDI_?ASSERT: at [^\s:]{0,100}:(\S{1,100}?):([^\s:]{1,200}):(\d{1,9}), failed: (.*)"
)
_CONDITION = re.compile(r"(?:Assertion failed: \((.*)\)|: '(.*)')\s*")
# Kaldi catches this one, and goes on.
_RECOVERED = "Cholesky decomposition failed"
# These only say that a read or a write went wrong, and the error before them says why.
_CONSEQUENCE = re.compile(
    r"(?i)Failed to (?:load object|read|write)|Error (?:reading|closing|writing|detected)|Table(?:Reader"
    r"|Writer)|Write fail|nonzero (?:return )?status"
)
MOST_LINES_TO_A_CAUSE = 40


def find_kaldi_errors(lines: Sequence[str]) -> Iterator[Sighting]:
    """ERROR lines and failed assertions. A failed read or write is caused by the error before it."""
    last: Sighting | None = None
    for number, line in enumerate(lines):
        error = _kaldi_error(line)
        if error is None:
            continue
        if _RECOVERED in error.message:
            if any("KaldiFatalError" in each for each in lines[number + 1 : number + 3]):
                yield Sighting((error,), number, Weight.AFTERMATH)
            continue
        causes: Chain = ()
        if last and number - last.line <= MOST_LINES_TO_A_CAUSE and _CONSEQUENCE.search(error.message):
            causes = last.chain[-10:]
        last = Sighting((error, *causes), number)
        yield last


def _kaldi_error(line: str) -> Error | None:
    if found := _LOGGED.search(line):
        severity, function, file, number, message = found.groups()
    elif found := _OLD_ASSERTION.search(line):
        severity, (function, file, number, message) = "ASSERTION", found.groups()
    else:
        return None
    frames = (Frame(file, function, int(number)),)
    if severity == "ERROR":
        return Error("KaldiError", message.strip(), frames, raised=True)
    condition = _CONDITION.fullmatch(message)
    return Error(
        "NativeAssertion",
        (condition[1] or condition[2] or "") if condition else message.strip(),
        frames,
        raised=False,
    )


_LUA_STACK = "stack traceback:"
_ORIGIN = re.compile(r"(?<![^\s:])([^\s:]{1,300}\.lua):(\d{1,9}):(?:\s|$)")
_INTERPRETER = re.compile(r"\b(?:luajit|lua[\d.]{0,4}|th): ")
_LUA_FRAME = re.compile(
    r'(?<!\S)(\[C\]|\[string "[^\n]{0,100}?"\]|[^\s<]{1,300}\.lua)(?::(\d{1,9}))?: '
    r"(?:in (?:function|upvalue|local|method|field|global)(?: ?'([^']{1,200})')?|in (main) chunk|at 0x)"
)
MOST_FRAMES = 200


def find_lua_errors(lines: Sequence[str]) -> Iterator[Sighting]:
    """As Torch7 prints them, with or without a stack."""
    for number, line in enumerate(lines):
        if line.lstrip().startswith(_LUA_STACK):
            before = lines[max(0, number - 12) : number]
            # A stack that follows another belongs to the handler that raised the error again.
            if before and not _LUA_FRAME.search(before[-1]) and "If you see a stack trace" not in before[-1]:
                frames = _lua_frames(lines[number : number + MOST_FRAMES])
                yield Sighting((_lua_error(_lua_message(before), frames),), number)
        elif ".lua:" in line and _INTERPRETER.search(line) and (message := _lua_message([line])):
            yield Sighting((Error("LuaError", before_the_reporter(message)),), number, Weight.MENTION)


def _lua_message(lines: Sequence[str]) -> str:
    """Each container and thread that an error passes through puts its own place before the message."""
    text = "\n".join(lines)
    marks = [*_INTERPRETER.finditer(text), *_ORIGIN.finditer(text)]
    message = text[max(mark.end() for mark in marks) :] if marks else lines[-1]
    return re.sub(r"In \d+ module of [\w.]+:", "", message).strip()


def _lua_frames(lines: Sequence[str]) -> tuple[Frame, ...]:
    frames: list[Frame] = []
    for number, line in enumerate(lines):
        found = _LUA_FRAME.findall(line)
        if number and (_LUA_STACK in line or not (found or line.strip().startswith(("...", "(...")))):
            break
        frames += [
            Frame(file, name or ("<main>" if main else "<anonymous>"), int(place) if place else None)
            for file, place, name, main in found
        ]
    return tuple(reversed(frames[:MOST_FRAMES]))


def _lua_error(message: str, frames: tuple[Frame, ...]) -> Error:
    raised = bool(frames) and frames[-1].file == "[C]" and frames[-1].function in ("error", "assert")
    return Error("LuaError", message, tuple(frame for frame in frames if frame.file != "[C]"), raised)


_SOURCE = r"(?<!\S)(?P<file>\S{1,300}\.(?:cc|cpp|cu|cuh|c|h|hpp)):(?P<line>\d{1,9})"
_CHECK = re.compile(rf"{_SOURCE}[:\]] (?P<message>Check failed:.*)")
_ASSERT = re.compile(
    rf"{_SOURCE}: (?P<function>.{{0,600}}?) Assertion [`'](?P<message>.{{1,600}}?)[`'] failed"
)
_TERMINATE = re.compile(r"terminate called after throwing an instance of '([\w:]{1,200})")
_WHAT = "what():"
_PEER_GONE = re.compile(r"NCCL|Watchdog|Connection (?:closed|reset)|KaldiFatalError")


def find_native_errors(lines: Sequence[str]) -> Iterator[Sighting]:
    """Failed checks and uncaught exceptions: MXNet's dmlc, glog, assert() and CUDA kernels."""
    for number, line in enumerate(lines):
        if "Check failed:" in line and (check := _CHECK.search(line)):
            yield Sighting((_failed(check, "?"),), number, Weight.NATIVE)
        elif " Assertion " in line and (assertion := _ASSERT.search(line)):
            name = re.search(r"(\w{1,200})(?:\(|:(?!:))", assertion["function"])
            yield Sighting((_failed(assertion, name[1] if name else "?"),), number, Weight.NATIVE)
        elif thrown := _TERMINATE.search(line):
            what = next((each for each in lines[number + 1 : number + 3] if _WHAT in each), "")
            error = Error(thrown[1].rpartition(":")[2], what.partition(_WHAT)[2].strip(), raised=False)
            yield Sighting(
                (error,), number, Weight.AFTERMATH if _PEER_GONE.search(line + what) else Weight.NATIVE
            )
        elif line.strip() == "std::bad_alloc":  # all that a Kaldi program prints when its main() catches one
            yield Sighting((Error("bad_alloc", "std::bad_alloc", raised=False),), number)


def _failed(found: re.Match[str], function: str) -> Error:
    frame = Frame(found["file"], function, int(found["line"]))
    return Error("NativeAssertion", before_the_reporter(found["message"]).strip(), (frame,), raised=False)


_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Floating point exception": "SIGFPE",
    "Illegal instruction": "SIGILL",
    "Killed": "SIGKILL",
}
_DEATH = "|".join(_SIGNALS)
_SHELL = re.compile(
    rf"line \d{{1,9}}: {{1,9}}\d{{1,9}} ({_DEATH})(?: {{1,30}}\(core dumped\))?(?: {{1,30}}\|? ?(\S+))?"
)
_ALONE = re.compile(rf"(?:Fatal Python error: |^\s{{0,9}})({_DEATH})(?:: \d+)?(?: \(core dumped\))?\s*$")
_IN_PROSE = re.compile(rf"({_DEATH}) \(core dumped\)")
_LAUNCHER = re.compile(r"Signal \d{1,2} \((SIG(?:SEGV|ABRT|BUS|FPE|ILL|KILL))\) received")
_OOM_KILLER = re.compile(r"Detected \d+ oom[-_]kill event|Out of memory: Kill|\bOOMKilled\b(?!\W{1,3}false)")


def find_signals(lines: Sequence[str]) -> Iterator[Sighting]:
    """Deaths by signal, as a shell, torchrun or Slurm reports them."""
    for number, line in enumerate(lines):
        program, weight = "python", Weight.SIGNAL
        if shell := _SHELL.search(line):
            signal = _SIGNALS[shell[1]]
            program = re.sub(r"^python[\d.]+$", "python", (shell[2] or program).rpartition("/")[2])
        elif death := _ALONE.search(line) or _IN_PROSE.search(line):
            signal = _SIGNALS[death[1]]
        elif launcher := _LAUNCHER.search(line):
            signal = launcher[1]
        elif _OOM_KILLER.search(line):
            signal, weight = "SIGKILL", Weight.NATIVE
        else:
            continue
        yield Sighting((Error("Signal", line.strip(), program=program, signal=signal),), number, weight)


_DUMP = re.compile(
    r"(?:Fatal Python error: .*\n\n)?(?:Thread 0x.*\n(?:  .*\n)*\n)*"
    r"(?:Current thread 0x\w+.*|Stack) \(most recent call first\):\n((?:  .*\n)*)"
    r"(?:\nExtension modules: .*\n)?"
)
_DUMP_FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')


def split_stack_dump(log: str) -> tuple[str, tuple[Frame, ...]]:
    """The log without faulthandler's dump, and the step's frames in it, outermost first."""
    start = max(0, len(log) - 50_000)
    found = _DUMP.search(log, start)
    if not found:
        return log, ()
    frames = []
    for file, line, function in _DUMP_FRAME.findall(found[1]):
        if file.endswith("runtimes/worker/child.py"):
            break
        if "runtimes/worker/" not in file:
            frames.append(Frame(file, function, int(line)))
    return log[: found.start()] + log[found.end() :], tuple(reversed(frames))
