"""The boxes in which rich and typer draw a traceback, rewritten as plain ones."""

import re
from collections.abc import Iterator
from itertools import pairwise

from oddclip.logs.messages import before_the_reporter, starts_something_else
from oddclip.logs.python import HEADER

_TOP = re.compile(r"[╭┌+][─-]{1,300} Traceback \(most recent call last\) [─-]{1,300}[╮┐+]")
_FRAME = re.compile(r"(.{1,600}?):(\d{1,9}) ?in ?(<\w{1,30}>|\w{1,200})")
_CODE = re.compile(r"(?:([❱>]|\\u2771) {1,9}| {0,9})\d{1,9}(?: (?!in \S+$)(.*)|$)")


def rewrite_boxes(text: str) -> str:
    tops = list(_TOP.finditer(text)) if HEADER in text else []
    parts = [text[: tops[0].start()] if tops else text]
    for top, following in zip(tops, [*tops[1:], None], strict=False):
        body = text[top.end() : following.start() if following else None]
        # As wide as the top, unlike the boxes of local variables within.
        bottom = re.search(rf"[╰└+][─-]{{{len(top[0]) - 2}}}[╯┘+]", body)
        box, after = (body[: bottom.start()], body[bottom.end() :]) if bottom else ("", body)
        if "\n" not in box:
            box, after = box.replace("│ │", "│\n│"), before_the_reporter(after)
        parts += [f"\n{HEADER}:\n", *_frames(box), _rejoined(after.lstrip(), len(top[0]))]
    return "".join(parts)


def _frames(box: str) -> Iterator[str]:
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
        for file, line, function in _FRAME.findall(heading):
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
