"""Python 2 and 3 tracebacks: plain, chained, and those that a worker process passed on as text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from oddclip.logs.chain import Chain, Error, Frame, Sighting, Weight
from oddclip.logs.paste import before_the_reporter, continued

HEADER = "Traceback (most recent call last)"
CAUSE_LINES = ("The above exception was the direct cause", "During handling of the above exception")
ERROR_NAME = (
    r"(?:[A-Za-z_][\w<>]{0,60}\.){0,12}(?:_?[A-Z]\w{0,60})?"
    r"(?:Error|Exception|Interrupt|SystemExit|StopIteration)"
)

_FRAME = re.compile(r"""\s*File ["“]?([^"“”]{1,600}?)["”]?, line (\d{1,9})(?:, in ?(\S*))?(.*)""")
_ANY_ERROR = re.compile(r"\s*((?:[A-Za-z_][\w<>]*\.)*[A-Za-z_]\w*)(?:: ?(.*)|\s*)")
_ERROR_NAME = re.compile(ERROR_NAME)
_QUOTED_ERROR = re.compile(r"\b([A-Z]\w{1,60}Error): (\S.*)")
_LOG_LEVELS = frozenset({"INFO", "DEBUG", "WARNING", "ERROR", "CRITICAL", "Epoch", "Training", "wandb"})
_CARETS = re.compile(r"[\s^~]*")
_RELAY = re.compile(r"Caught \w+ in |\s*-- Process \d+ terminated with|.{0,200}\bFAILED\b", re.DOTALL)
_IGNORED = ("Exception ignored", "--- Logging error ---", "Error in atexit")
_AFTERMATH_TYPES = frozenset({
    "KeyboardInterrupt", "SignalException", "ChildFailedError", "CalledProcessError", "BrokenPipeError",
    "ConnectionResetError", "DistBackendError", "DistNetworkError", "ProcessExitedException", "SystemExit",
})  # fmt: skip
_AFTERMATH = re.compile(
    r"Connection (?:closed|reset) by peer|NCCL (?:error|communicator)|Command exited with status"
    r"|There was an error while running the command|DataLoader worker .{0,40} exited unexpectedly"
)


@dataclass
class _Traceback:
    start: int
    frames: list[Frame] = field(default_factory=list)
    indent: int = 0


def find_python_errors(lines: Sequence[str]) -> Iterator[Sighting]:
    last: Sighting | None = None
    relayed: tuple[Frame, ...] = ()
    for start, end, error in _tracebacks(lines):
        if not error.frames:
            yield Sighting((error,), end, _weigh(error, lines[max(0, start - 1) : start + 1]))
            continue
        between = lines[last.line + 1 : start + 1] if last else ()
        causes: Chain = ()
        if last and any(cause in line for line in between[-8:] for cause in CAUSE_LINES):
            causes = last.chain[:50]
        elif last and _passes_on(last.chain[0], between):
            if last.chain[0].type == "MXNetError":
                error = replace(last.chain[0], message=error.message)
            else:
                relayed = last.chain[0].frames[-200:]
        else:
            relayed = ()
            if last:
                yield last
        error = replace(error, frames=relayed + error.frames)
        last = Sighting((error, *causes), end, _weigh(error, lines[max(0, start - 2) : start + 1]))
    if last:
        yield last


def _passes_on(error: Error, between: Sequence[str]) -> bool:
    if error.type == "MXNetError":
        return not error.message
    near = len(between) < (40 if error.type == "ChildFailedError" else 5)
    announced = bool(between) and ("Original Traceback" in between[-1] or "traceback :" in between[-1])
    return near and (announced or error.type == "ProcessRaisedException" or bool(_RELAY.match(error.message)))


def _weigh(error: Error, before: Sequence[str]) -> Weight:
    ignored = any(mark in line for line in before for mark in _IGNORED)
    if ignored or error.type in _AFTERMATH_TYPES or _AFTERMATH.search(error.message):
        return Weight.AFTERMATH
    return Weight.FULL if error.frames else Weight.MENTION


def _tracebacks(lines: Sequence[str]) -> Iterator[tuple[int, int, Error]]:
    """Each error with the line on which its traceback starts, and its own line."""
    current: _Traceback | None = None
    for number, line in enumerate(lines):
        if HEADER in line:
            if current and current.frames and "MXNetError" in line:
                yield current.start, number - 1, Error("MXNetError", "", tuple(current.frames))
            current = _Traceback(number)
        elif frame := _FRAME.fullmatch(line):
            current = current or _Traceback(number)
            current.indent = _indent(line)
            # Markdown takes <module> for a tag, and drops it.
            current.frames.append(Frame(frame[1], frame[3] or "<module>", int(frame[2]), frame[4].strip()))
        elif (named := _ANY_ERROR.fullmatch(line)) and _is_error_line(
            named, current, lines[number + 1 : number + 2]
        ):
            message = continued(named[2] or "", lines, number + 1)
            frames = tuple(current.frames) if current else ()
            yield (
                current.start if current else number,
                number,
                Error(named[1].rpartition(".")[2], message, frames),
            )
            current = None
        elif current and current.frames and not current.frames[-1].source and _is_source(line, current):
            current.frames[-1] = replace(current.frames[-1], source=line.strip())
        elif current is None and "Error: " in line and (quoted := _QUOTED_ERROR.search(line)):
            yield number, number, Error(quoted[1], before_the_reporter(quoted[2]).strip('`" '))


def _is_error_line(named: re.Match[str], current: _Traceback | None, following: Sequence[str]) -> bool:
    name = named[1]
    usual = bool(_ERROR_NAME.fullmatch(name))
    if current is None or not current.frames:
        return usual and bool(named[2]) and name != "Error"
    if current.indent and _indent(named.string) > current.indent:
        return False
    qualified = "." in name and name.rpartition(".")[2][0].isupper() and bool(named[2])
    if usual or qualified or f"raise {name.rpartition('.')[2]}" in current.frames[-1].source:
        return True
    # Another thread may print between two frames.
    interrupts = any(_FRAME.fullmatch(line) or _indent(line) > current.indent for line in following)
    like_a_class = "." in name or (name[0].isupper() and not name.isupper())
    return (
        _indent(named.string) < current.indent and like_a_class and name not in _LOG_LEVELS and not interrupts
    )


def _is_source(line: str, current: _Traceback) -> bool:
    return not _CARETS.fullmatch(line) and _indent(line) >= current.indent


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
