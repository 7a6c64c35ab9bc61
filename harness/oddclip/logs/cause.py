"""Of all that went wrong in a log or a thread, the first cause: what the rest followed from.

A live run knows which process failed first, and how it ended. A log has only its order and its wording.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from oddclip.logs.chain import Chain, Error, Sighting, Weight
from oddclip.logs.paste import Paste, rank_in
from oddclip.logs.python import is_aftermath

# The types of what a log shows without an exception.
STALL, NOT_FINITE, UNTYPED = "Stall", "NotFinite", ""
SYMPTOMS = (STALL, NOT_FINITE, UNTYPED)

_STALL = re.compile(
    r"Watchdog caught collective|Timed out waiting \d+ ?ms for (?:send|recv)|failed to pass monitoredBarrier"
    r"|Detected mismatch between collectives|watchdog got stuck|Timeout at NCCL work|timeout dump signal"
    r"|waiting for remainder of ranks|DataLoader timed out after|^Timeout \(\d+:\d\d:\d\d\)!"
)
_NUMBER = r"(?:loss|grad(?:ient)?s?(?:[ _]norm)?)"
_NOT_FINITE = re.compile(
    rf"(?i)\b\w{{0,30}}{_NUMBER}(?:_\w{{1,20}})?['\"]?"
    r"(?: (?:is|was|becomes?|became|goes to|turns(?: to)?) |\s{0,3}[:=]\s{0,3}| )"
    r"(?:tensor\(|['\"])?-?(?:nan|inf)\b(?!/)"
    rf"|\b(?:nan|inf|non-?finite)(?: or (?:nan|inf))?(?: values in)? {_NUMBER}\b"
    rf"|{_NUMBER} is not finite|\bnan(?: or inf)? (?:found|detected) in"
)
_LIMIT = re.compile(r"(?i)best|lowest|m(?:in|ax)_|clip|thresh|norm_type")  # which start at infinity
_SIGNAL_NUMBERS = {4: "SIGILL", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE", 9: "SIGKILL", 11: "SIGSEGV"}
# As torchrun, DeepSpeed, spawn, subprocess, MPI, Docker and Slurm say that a process was killed.
_KILLED = re.compile(
    r"(?i)(?:exit ?code|return code|exit status)\W{1,6}?(?:-(?P<number>\d{1,2})|(?P<status>13\d))\b"
    r"|exited on signal (?P<signal>\d{1,2})|(?:with signal |died with <Signals\.)(?P<name>SIG[A-Z]{3,4})"
    r"|(?:killed by signal|error: \S+: tasks? [\d,-]+): (?P<words>Killed|Segmentation|Bus|Aborted|Floating)"
)
_SIGNAL_WORDS = {"Killed": 9, "Segmentation": 11, "Bus": 7, "Aborted": 6, "Floating": 8}
_OUT_OF_MEMORY = re.compile(r"task [\d,-]+: Out Of Memory|\bOUT_OF_MEMORY\b(?<!_OUT_OF_MEMORY)")
_CANCELLED = re.compile(r"\*\*\* (?:JOB|STEP) \S+ ON \S+ CANCELLED AT")


def find_symptoms(lines: Sequence[str]) -> Iterator[Sighting]:
    """Stalls, numbers that are not finite, and kills that only a launcher tells of."""
    for number, line in enumerate(lines):
        if stall := _STALL.search(line):
            yield Sighting((Error(STALL, line[stall.start() :].strip()),), number, Weight.MENTION)
        elif signal := _signal_in(line):
            error = Error("Signal", line.strip(), program="python", signal=signal)
            yield Sighting((error,), number, Weight.SIGNAL)
        elif _OUT_OF_MEMORY.search(line):
            error = Error("Signal", "the scheduler says: out of memory", program="python", signal="SIGKILL")
            yield Sighting((error,), number, Weight.NATIVE)
        elif _CANCELLED.search(line):
            error = Error("Signal", line.strip(), program="python", signal="SIGTERM")
            yield Sighting((error,), number, Weight.AFTERMATH)
        elif not_finite_in(line) and not line.startswith("    "):
            yield Sighting((Error(NOT_FINITE, line.strip()),), number, Weight.MENTION)


def not_finite_in(line: str) -> str:
    """The words that say that a loss or a gradient is NaN or infinite, if there are any."""
    found = _NOT_FINITE.finditer(line) if re.search(r"(?i)nan|inf\b|finite", line) else ()
    return next(
        (each[0] for each in found if not _LIMIT.search(line, max(0, each.start() - 7), each.end())), ""
    )


def _signal_in(line: str) -> str | None:
    if not (found := _KILLED.search(line)):
        return None
    if found["name"]:
        return found["name"] if found["name"] in _SIGNAL_NUMBERS.values() else None
    if found["words"]:
        return _SIGNAL_NUMBERS[_SIGNAL_WORDS[found["words"].capitalize()]]
    return _SIGNAL_NUMBERS.get(int(found["number"] or found["status"] or found["signal"]) % 128)


class Standing(IntEnum):
    """How likely a sighting is to be the cause, beside the others."""

    AFTERMATH = 0
    WARNING = 1  # a number that is not finite, which stops nothing
    LINE = 2  # an error line, a signal or a stall
    SLIP = 3  # of an import or in typing: in a thread it is a reply's, and in a log an optional part's
    NATIVE = 4
    FULL = 5


@dataclass(frozen=True)
class Cause:
    """A chain of errors, and where in the text it stands."""

    chain: Chain
    standing: Standing
    line: int = 0
    rank: int | None = None
    time: str | None = None  # as digits, which sort


_SLIPS = ("ImportError", "ModuleNotFoundError", "SyntaxError", "IndentationError", "NameError")
# What code raises and catches in its ordinary work.
_DETOURS = (*_SLIPS, "StopIteration", "Empty", "Full", "KeyError", "AttributeError", "timeout")
_ROOT_CAUSE = re.compile(r"first observed failure\):.{0,400}?\brank +: (\d{1,6})", re.DOTALL)
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T _]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?")
_PROGRESS = re.compile(
    r"(?i)\b(?:epoch|step|iter(?:ation)?|batch)\W{1,3}\d|\d(?:epoch|batch)|loss\w*\W{1,4}\d+\.\d"
)
# Another post, or another file as `tail` shows it.
_BREAK = re.compile(
    r"(?:^|[\s(])(?:I(?:'m|'ve)? [a-z]{2,20} |[Mm]y [a-z]{3}|[Tt]hanks?\b)"
    r"|\b[Ss]ame (?:error|issue|problem|here)|^Reply\b|^@\w|\bwrote:$|\bcommented\b|^==> .* <==$"
)
_LINES_OF_ANOTHER_STAGE = 30


def causes_in(paste: Paste, sightings: Sequence[Sighting]) -> list[Cause]:
    """Each distinct failure, the first cause first."""
    causes = sorted((_cause(each, paste.lines) for each in sightings), key=lambda each: each.line)
    inner = {cause.chain[1:] for cause in causes}
    causes = [each for each in causes if each.chain not in inner]
    if any("device-side assert" in each.chain[0].message for each in causes):  # that error has the frames
        causes = [replace(each, standing=Standing.AFTERMATH) if _in_kernel(each) else each for each in causes]
    course = _Course(paste)
    last = {each.standing: each for each in causes}
    fatal = [each for each in causes if not any(course.went_on(each, later) for later in last.values())]
    blamed = _ROOT_CAUSE.search("\n".join(paste.lines))
    first = earliest(fatal, int(blamed[1]) if blamed else None) if fatal else None
    if first is None:
        return []
    # A thread often quotes an error's last line before it gives the traceback.
    fuller = (each for each in causes if each.chain[0].frames and same_error(each.chain, first.chain))
    if not first.chain[0].frames:
        first = next(fuller, first)
    return distinct([first, *causes])


def distinct(causes: Sequence[Cause]) -> list[Cause]:
    """The first of each failure, which every rank may repeat."""
    first: dict[tuple[str, str], Cause] = {}
    for each in causes:
        first.setdefault(_gist(root_of(each.chain)), each)
    return list(first.values())


def earliest(causes: Sequence[Cause], blamed: int | None = None) -> Cause:
    """Of those that say most, that of the `blamed` rank, else the first by the clock, else by their order."""
    highest = max(each.standing for each in causes)
    best = [each for each in causes if each.standing == highest]
    if highest == Standing.LINE:  # the launcher aborts ranks that stall, and kills those that are left
        best = [each for each in best if each.chain[0].signal != "SIGABRT"] or best
    timed = all(each.time for each in best)
    return min(best, key=lambda each: (each.rank != blamed and blamed is not None, timed and each.time))


def same_error(chain: Chain, other: Chain) -> bool:
    return not set(map(_gist, chain)).isdisjoint(map(_gist, other))


def _gist(error: Error) -> tuple[str, str]:
    opening = re.sub(r"[\W\d_]", "", error.message[:200])[:30]
    return error.type, error.signal or ("" if error.type in (STALL, NOT_FINITE) else opening)


def _in_kernel(cause: Cause) -> bool:
    error = cause.chain[0]
    return error.type == "NativeAssertion" and error.frames[-1].file.endswith((".cu", ".cuh", ".h"))


def _cause(seen: Sighting, lines: Sequence[str]) -> Cause:
    chain, weight = seen.chain, seen.weight
    ignored = weight == Weight.AFTERMATH and not is_aftermath(chain[0])
    # What follows an error says nothing of it: a worker that is missed, an exit, a clean-up on Ctrl-C.
    while chain[1:] and is_aftermath(chain[0]) and chain[1].type not in _DETOURS:
        chain = chain[1:]
        weight = Weight.AFTERMATH if is_aftermath(chain[0]) or ignored else Weight.FULL
    root = root_of(chain)
    standing = {Weight.FULL: Standing.FULL, Weight.NATIVE: Standing.NATIVE}.get(weight, Standing.LINE)
    if weight == Weight.AFTERMATH or is_aftermath(root):
        standing = Standing.AFTERMATH
    elif _STALL.search(root.message) or _signal_in(root.message):
        # Its frames only show who waited, and its line is a sighting of its own.
        standing = Standing.LINE if root.type in (STALL, "Signal") else Standing.AFTERMATH
    elif root.type == NOT_FINITE:
        standing = Standing.WARNING
    elif root.type in _SLIPS and standing == Standing.FULL:
        standing = Standing.SLIP
    line = min(seen.line, len(lines) - 1)
    extent = lines[max(0, line - 3 * len(chain[0].frames) - 2) : line + 1]
    times = _TIME.findall("\n".join(extent))
    time = re.sub(r"\D", "", times[-1]) if times else None
    return Cause(chain, standing, line, rank_in(lines[line]), time)


def root_of(chain: Chain) -> Error:
    """The innermost error, but for those that code catches in its ordinary work."""
    return next((each for each in chain[:0:-1] if each.type not in _DETOURS), chain[0])


class _Course:
    """What a run printed between its errors."""

    def __init__(self, paste: Paste) -> None:
        # Running totals, by line: signs of training, breaks, and lines at the margin.
        self._totals = [(0.0, 0, 0)]
        for number, line in enumerate(paste.lines):
            progress, breaks, margin = self._totals[-1]
            said = "" if line[:1].isspace() and "File " in line else line[:400]
            trains = bool(_PROGRESS.search(said)) and "Error" not in said
            # A bar is drawn once more as its process ends.
            progress += trains + paste.bars.get(number, 0) / 3
            is_own = bool(said) and not said.startswith((" ", "frame #", "[rank"))
            self._totals.append((progress, breaks + bool(_BREAK.search(said)), margin + is_own))

    def went_on(self, cause: Cause, later: Cause) -> bool:
        """Whether the run outlived `cause`, to end with `later`."""
        if later.line <= cause.line or later.standing <= Standing.WARNING:
            return False
        after, before = self._totals[later.line + 1], self._totals[cause.line + 1]
        progress, breaks, margin = (end - start for end, start in zip(after, before, strict=True))
        if breaks:
            return False
        if later.standing >= cause.standing and later.rank == cause.rank:
            return progress >= 1 or (margin > _LINES_OF_ANOTHER_STAGE and cause.standing > Standing.LINE)
        ends_a_run = later.standing > Standing.LINE or later.chain[0].type in (STALL, "Signal")
        return ends_a_run and progress >= 5
