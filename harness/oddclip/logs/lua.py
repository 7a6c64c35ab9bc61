"""Lua's errors, as Torch7 prints them."""

import re
from collections.abc import Iterator, Sequence

from oddclip.logs.chain import Error, Frame
from oddclip.logs.finding import Finding, Weight
from oddclip.logs.messages import before_the_reporter

_STACK = "stack traceback:"
_ORIGIN = re.compile(r"(?<![^\s:])([^\s:]{1,300}\.lua):(\d{1,9}):(?:\s|$)")
_INTERPRETER = re.compile(r"\b(?:luajit|lua[\d.]{0,4}|th): ")
_FRAME = re.compile(
    r'(?<!\S)(\[C\]|\[string "[^\n]{0,100}?"\]|[^\s<]{1,300}\.lua)(?::(\d{1,9}))?: '
    r"(?:in (?:function|upvalue|local|method|field|global)(?: ?'([^']{1,200})')?|in (main) chunk|at 0x)"
)
MOST_FRAMES = 200


def find_lua_errors(lines: Sequence[str]) -> Iterator[Finding]:
    for number, line in enumerate(lines):
        if line.lstrip().startswith(_STACK):
            before = lines[max(0, number - 12) : number]
            # A stack that follows another belongs to the handler that raised the error again.
            if before and not _FRAME.search(before[-1]) and "If you see a stack trace" not in before[-1]:
                frames = _frames(lines[number : number + MOST_FRAMES])
                yield Finding((_error(_message(before), frames),), number)
        elif ".lua:" in line and _INTERPRETER.search(line) and (message := _message([line])):
            yield Finding((Error("LuaError", before_the_reporter(message)),), number, Weight.MENTION)


def _message(lines: Sequence[str]) -> str:
    """Each container and thread that an error passes through puts its own place before the message."""
    text = "\n".join(lines)
    marks = [*_INTERPRETER.finditer(text), *_ORIGIN.finditer(text)]
    message = text[max(mark.end() for mark in marks) :] if marks else lines[-1]
    return re.sub(r"In \d+ module of [\w.]+:", "", message).strip()


def _frames(lines: Sequence[str]) -> tuple[Frame, ...]:
    frames: list[Frame] = []
    for number, line in enumerate(lines):
        found = _FRAME.findall(line)
        if number and (_STACK in line or not (found or line.strip().startswith(("...", "(...")))):
            break
        frames += [
            Frame(file, name or ("<main>" if main else "<anonymous>"), int(place) if place else None)
            for file, place, name, main in found
        ]
    return tuple(reversed(frames[:MOST_FRAMES]))


def _error(message: str, frames: tuple[Frame, ...]) -> Error:
    raised = bool(frames) and frames[-1].file == "[C]" and frames[-1].function in ("error", "assert")
    return Error("LuaError", message, tuple(frame for frame in frames if frame.file != "[C]"), raised)
