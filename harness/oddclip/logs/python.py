"""Python 2 and 3 tracebacks: plain, chained, and those that a worker process passed on as text.

Those that were flattened to one line, or drawn by IPython, rich or a debugger, are first made plain.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from oddclip.logs.chain import Chain, Error, Frame, Sighting, Weight
from oddclip.logs.paste import before_the_reporter, continued, starts_something_else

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
    if ignored or is_aftermath(error):
        return Weight.AFTERMATH
    return Weight.FULL if error.frames else Weight.MENTION


def is_aftermath(error: Error) -> bool:
    """Whether the error only tells that something else failed, or that the run was stopped."""
    return error.type in _AFTERMATH_TYPES or bool(_AFTERMATH.search(error.message))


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


_LINE_START = re.compile(
    r'(?:Original )?Traceback \(most recent call last\)|File "[^"]{1,600}", line \d'
    r"|The above exception was the direct|During handling of the above|Set the environment variable HYDRA"
    r"|\b(?:V?LOG(?:\[\d\])?|WARNING|ERROR|ASSERTION_?FAILED) \([^\s:]{0,100}:|KALDI_?ASSERT: at "
    r"|\[ Stack-Trace|Stack trace(?: is| returned|:)|kaldi::KaldiFatalError|stack traceback:"
    r"|WARNING: If you see a stack|terminate called after|what\(\): |Aborted(?: \(core dumped|\s?$)"
    r"|\b[IWE]\d{4} \d\d:\d\d:\d\d"
)
_FLAT_FRAME = re.compile(r'File "[^"]{1,600}", line \d{1,9}(?:, in(?: (?!\w{1,200}[(.])\S{1,200})?)?')
_RAISED = re.compile(r"\braise (?:\w{1,60}\.){0,9}([A-Z]\w{0,80})")


def unflattened(line: str) -> list[str]:
    """Puts back the line breaks that a web page or a mail archive took out."""
    starts = [found.start() for found in _LINE_START.finditer(line)]
    first = len(line) - len(line.lstrip())
    cuts = [0, *(start for start in starts if start > first), len(line)]
    pieces = [line[start:end] for start, end in pairwise(cuts)]
    lines = [each for piece in pieces for each in _split_frame(piece)]
    if len(lines) == 1:
        return lines
    head = before_the_reporter(lines[0]) if starts and starts[0] == first else lines[0]
    return [head, *(before_the_reporter(each[:8000]).rstrip() for each in lines[1:])]


def _split_frame(piece: str) -> list[str]:
    """The last frame of a flattened traceback runs on into the error's line."""
    frame = _FLAT_FRAME.match(piece, len(piece) - len(piece.lstrip()))
    if frame is None or not piece[frame.end() :].strip():
        return [piece]
    rest = piece[frame.end() : frame.end() + 8000]
    raised = _RAISED.search(rest)
    own = rf"|(?:\w{{1,60}}\.){{0,12}}{raised[1]}" if raised else r"|(?:\w{1,60}\.){1,12}[A-Z]\w{1,80}"
    error = re.search(rf"(?<=\s)(?:(?:{ERROR_NAME}{own}):|AssertionError(?=\s|$)|{ERROR_NAME}\s*$)", rest)
    if error is None:
        return [piece]
    line = rest[error.start() :] if error[0].endswith(":") else error[0]
    return [frame[0] + rest[: error.start()], line, ""]


_NOTEBOOK_HEADER = re.compile(r"\b(\w{1,80}) {1,100}Traceback \(most recent call last\)(?!:)")
_NOTEBOOK_FRAME = re.compile(
    r"\bFile (?P<file>[^\n\"]{1,400}?):(?P<line>\d{1,9})(?:, in (?P<function>[\w.<>]{1,200}))?(?=[\s(])"
    r"|\b(?:Cell|Input) In ?\[[\d ]{0,9}\]"
    r"|(?<!\S)\[?(?P<old_file>[^\s\[\]]{1,400}\.pyx?|<ipython-input[\w-]{0,60}>)(?:\]\(\S{1,200}\))?"
    r" in (?P<old_function>[\w.]{1,200}|<[^>\n]{1,30}>)"
)
_ARROW = re.compile(r"(?<!\S)-{1,9}> {0,9}(\d{1,9}) {1,200}(.{0,300})")
MOST_CHARACTERS = 200_000


def rewrite_notebooks(text: str) -> str:
    """For IPython's tracebacks, from Jupyter and Colab."""
    if HEADER not in text:
        return text
    before, *rest = _NOTEBOOK_HEADER.split(text)
    return before + "".join(
        _plain_traceback(name, body) for name, body in zip(rest[::2], rest[1::2], strict=True)
    )


def _plain_traceback(name: str, body: str) -> str:
    end = re.search(rf"(?<=\s)(?<!except )(?<!raise ){name}(?::|$)", body[:MOST_CHARACTERS], re.MULTILINE)
    stack, error = (body[: end.start()], body[end.start() :]) if end else ("", body)
    frames = list(_NOTEBOOK_FRAME.finditer(stack))
    lines = [f"\n{HEADER}:"]
    for frame, following in zip(frames, [*frames[1:], None], strict=False):
        arrow = _ARROW.search(stack, frame.end(), following.start() if following else len(stack))
        file = frame["file"] or frame["old_file"] or "<cell>"
        function = (frame["function"] or frame["old_function"] or "<module>").rpartition(".")[2]
        function = "<module>" if function.startswith("<cell") else function
        lines.append(f'  File "{file}", line {frame["line"] or (arrow[1] if arrow else 0)}, in {function}')
        if arrow:
            lines.append(f"    {arrow[2]}")
    if "\n" not in stack:
        first, newline, others = error.partition("\n")
        error = before_the_reporter(first) + newline + others
    return "\n".join([*lines, error])


_DEBUGGER = re.compile(
    r"Exception has occurred: ([\w.]{1,200}).*\n((?:(?!\s*File \").*\n){0,30})"
    r"((?:\s*File \".*\n?(?: {3,}(?!File \")\S.*\n?){0,9})+)"
)


def rewrite_debuggers(text: str) -> str:
    """For VS Code's, which gives the error first and then its frames from the innermost out."""

    def plain(found: re.Match[str]) -> str:
        frames = re.split(r'(?m)^(?=\s*File ")', found[3].rstrip() + "\n")
        return f"{HEADER}:\n{''.join(reversed(frames))}{found[1]}: {found[2].strip()}\n\n"

    return _DEBUGGER.sub(plain, text) if "Exception has occurred" in text else text


_TOP = re.compile(r"[╭┌+][─-]{1,300} Traceback \(most recent call last\) [─-]{1,300}[╮┐+]")
_BOX_HEADING = re.compile(r"(.{1,600}?):(\d{1,9}) ?in ?(<\w{1,30}>|\w{1,200})")
_CODE = re.compile(r"(?:([❱>]|\\u2771) {1,9}| {0,9})\d{1,9}(?: (?!in \S+$)(.*)|$)")


def rewrite_boxes(text: str) -> str:
    """For the boxes in which rich and typer draw a traceback."""
    tops = list(_TOP.finditer(text)) if HEADER in text else []
    parts = [text[: tops[0].start()] if tops else text]
    for top, following in zip(tops, [*tops[1:], None], strict=False):
        body = text[top.end() : following.start() if following else None]
        # As wide as the top, unlike the boxes of local variables within.
        bottom = re.search(rf"[╰└+][─-]{{{len(top[0]) - 2}}}[╯┘+]", body)
        box, after = (body[: bottom.start()], body[bottom.end() :]) if bottom else ("", body)
        if "\n" not in box:
            box, after = box.replace("│ │", "│\n│"), before_the_reporter(after)
        parts += [f"\n{HEADER}:\n", *_boxed_frames(box), _rejoined(after.lstrip(), len(top[0]))]
    return "".join(parts)


def _boxed_frames(box: str) -> Iterator[str]:
    heading = ""
    marked = False
    for row in [*box.splitlines(), ""]:
        content = row.strip()[2:-1].rstrip()
        if marked and content:  # a flattened row was split at its indent guides
            marked = False
            yield f"    {content}\n"
            continue
        code = _CODE.fullmatch(content)
        continues_heading = heading and content.isdigit()
        if content and (not code or continues_heading) and content[0] not in " │|╭╰┌└+":
            heading = (heading + content)[-2000:]  # the box wraps a heading at any character
            continue
        for file, line, function in _BOX_HEADING.findall(heading):
            yield f'  File "{file}", line {line}, in {function}\n'
        heading = ""
        if code and code[1]:
            source = (code[2] or "").lstrip("│| ")
            marked = not source
            yield f"    {source}\n"


def _rejoined(after: str, width: int) -> str:
    """The message is wrapped to the width of the box."""
    lines = after.split("\n")
    message, taken = lines[0], 1
    for previous, line in pairwise(lines[:40]):
        fitted = len(previous.rstrip()) + 1 + len(line.partition(" ")[0]) <= width
        if not line.strip() or fitted or len(previous.rstrip()) > width or starts_something_else(line):
            break
        inside_a_word = len(previous) == width and " " not in previous
        message, taken = message.rstrip() + ("" if inside_a_word else " ") + line, taken + 1
    return "\n".join([message, *lines[taken:]])
