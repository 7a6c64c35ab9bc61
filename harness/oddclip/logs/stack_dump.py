"""The stack that a child prints when it dies of a signal, or is asked where it hangs."""

import re

from oddclip.logs.chain import Frame

_DUMP = re.compile(
    r"(?:Fatal Python error: .*\n\n)?(?:Thread 0x.*\n(?:  .*\n)*\n)*"
    r"(?:Current thread 0x\w+.*|Stack) \(most recent call first\):\n((?:  .*\n)*)"
    r"(?:\nExtension modules: .*\n)?"
)
_FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')


def split_stack_dump(log: str) -> tuple[str, tuple[Frame, ...]]:
    """The log without the dump, and the step's frames in it, outermost first."""
    start = max(0, len(log) - 50_000)
    found = _DUMP.search(log, start)
    if not found:
        return log, ()
    frames = []
    for file, line, function in _FRAME.findall(found[1]):
        if file.endswith("runtimes/worker/child.py"):
            break
        if "runtimes/worker/" not in file:
            frames.append(Frame(file, function, int(line)))
    return log[: found.start()] + log[found.end() :], tuple(reversed(frames))
