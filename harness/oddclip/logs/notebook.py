"""IPython's tracebacks, from Jupyter and Colab, rewritten as plain ones."""

import re

from oddclip.logs.messages import before_the_reporter
from oddclip.logs.python import HEADER

_HEADER = re.compile(r"\b(\w{1,80}) {1,100}Traceback \(most recent call last\)(?!:)")
_FRAME = re.compile(
    r"\bFile (?P<file>[^\n\"]{1,400}?):(?P<line>\d{1,9})(?:, in (?P<function>[\w.<>]{1,200}))?(?=[\s(])"
    r"|\b(?:Cell|Input) In ?\[[\d ]{0,9}\]"
    r"|(?<!\S)\[?(?P<old_file>[^\s\[\]]{1,400}\.pyx?|<ipython-input[\w-]{0,60}>)(?:\]\(\S{1,200}\))?"
    r" in (?P<old_function>[\w.]{1,200}|<[^>\n]{1,30}>)"
)
_ARROW = re.compile(r"(?<!\S)-{1,9}> {0,9}(\d{1,9}) {1,200}(.{0,300})")
MOST_CHARACTERS = 200_000


def rewrite_notebooks(text: str) -> str:
    if HEADER not in text:
        return text
    before, *rest = _HEADER.split(text)
    return before + "".join(_rewrite(name, body) for name, body in zip(rest[::2], rest[1::2], strict=True))


def _rewrite(name: str, body: str) -> str:
    end = re.search(rf"(?<=\s)(?<!except )(?<!raise ){name}(?::|$)", body[:MOST_CHARACTERS], re.MULTILINE)
    stack, error = (body[: end.start()], body[end.start() :]) if end else ("", body)
    frames = list(_FRAME.finditer(stack))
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
