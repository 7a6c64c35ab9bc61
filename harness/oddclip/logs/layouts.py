"""Tracebacks that were flattened to one line, or drawn by IPython or rich, rewritten as plain ones."""

import re
from collections.abc import Iterator
from itertools import pairwise

from oddclip.logs.paste import before_the_reporter, starts_something_else
from oddclip.logs.python import ERROR_NAME, HEADER

_LINE_START = re.compile(
    r'(?:Original )?Traceback \(most recent call last\)|File "[^"]{1,600}", line \d'
    r"|The above exception was the direct|During handling of the above|Set the environment variable HYDRA"
    r"|\b(?:V?LOG(?:\[\d\])?|WARNING|ERROR|ASSERTION_?FAILED) \([^\s:]{0,100}:|KALDI_?ASSERT: at "
    r"|\[ Stack-Trace|Stack trace(?: is| returned|:)|kaldi::KaldiFatalError|stack traceback:"
    r"|WARNING: If you see a stack|terminate called after|what\(\): |Aborted(?: \(core dumped|\s?$)"
    r"|\b[IWE]\d{4} \d\d:\d\d:\d\d"
)
_FRAME = re.compile(r'File "[^"]{1,600}", line \d{1,9}(?:, in(?: (?!\w{1,200}[(.])\S{1,200})?)?')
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
    frame = _FRAME.match(piece, len(piece) - len(piece.lstrip()))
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
