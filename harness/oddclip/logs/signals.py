"""Deaths by signal, as a shell, torchrun or Slurm reports them, and the stack that faulthandler dumps."""

import re
from collections.abc import Iterator, Sequence

from oddclip.logs.chain import Error, Frame, Sighting, Weight

_NAMES = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Floating point exception": "SIGFPE",
    "Illegal instruction": "SIGILL",
    "Killed": "SIGKILL",
}
_DEATH = "|".join(_NAMES)
_SHELL = re.compile(
    rf"line \d{{1,9}}: {{1,9}}\d{{1,9}} ({_DEATH})(?: {{1,30}}\(core dumped\))?(?: {{1,30}}\|? ?(\S+))?"
)
_ALONE = re.compile(rf"(?:Fatal Python error: |^\s{{0,9}})({_DEATH})(?:: \d+)?(?: \(core dumped\))?\s*$")
_IN_PROSE = re.compile(rf"({_DEATH}) \(core dumped\)")
_LAUNCHER = re.compile(r"Signal \d{1,2} \((SIG(?:SEGV|ABRT|BUS|FPE|ILL|KILL))\) received")
_OOM_KILLER = re.compile(r"Detected \d+ oom[-_]kill event|Out of memory: Kill|\bOOMKilled\b(?!\W{1,3}false)")


def find_signals(lines: Sequence[str]) -> Iterator[Sighting]:
    for number, line in enumerate(lines):
        program, weight = "python", Weight.SIGNAL
        if shell := _SHELL.search(line):
            signal, program = (
                _NAMES[shell[1]],
                re.sub(r"^python[\d.]+$", "python", (shell[2] or program).rpartition("/")[2]),
            )
        elif death := _ALONE.search(line) or _IN_PROSE.search(line):
            signal = _NAMES[death[1]]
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
