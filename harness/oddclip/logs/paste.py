"""Undoes what terminals, Markdown and mail do to a log's characters."""

import html
import json
import re
from collections.abc import Iterator

_COLOUR = re.compile(
    r"\x1b\[[\d;?]{0,30}[A-Za-z]|\x1b\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)"
    r"|(?:\^\[|\\033|\\x1b|\\u001b|ESC|[␛\ufffd←])?\[\d{1,2}(?:;\d{1,3}){0,8}m"
)
_PROGRESS_BAR = re.compile(r"\d%\|[^|]{0,300}\| {0,9}[\d.]{1,12}\w?/[\d.]{1,12}\w? \[[^\]]{0,300}\]")
_MARKUP = re.compile(r"</?(?:pre|code|details|summary|p)>|```\w{0,20}")
_ESCAPED = re.compile(r"(?<=[\s(.])\\(?=[_*])|(?<=_)\\(?=_)")
_ENTITY = re.compile(r"&(?:quot|lt|gt|amp|nbsp|#39|#x27);")
_QUOTE_MARKS = re.compile(r"(?: {0,3}>){1,9}")
_CHARACTERS = str.maketrans(
    {"“": '"', "”": '"', "‘": "'", "’": "'", "\xa0": " ", "\ufeff": None, "\u200b": None, "\0": None}
)


def plain_lines(text: str) -> list[str]:
    if "\\n" in text:
        text = "\n".join(map(_out_of_json, text.split("\n")))
    if text.count("` `") > 2:  # code spans, one for each line, that then lost their line breaks
        text = re.sub(r"(?<=\S)`(?= \w)|` `", "\n", text)
    text = _COLOUR.sub("", text.translate(_CHARACTERS)).replace("<br>", "\n")
    text = _MARKUP.sub("\n", _ENTITY.sub(lambda found: html.unescape(found[0]).replace("\xa0", " "), text))
    lines = re.split(r"\r{0,3}\n\r?|\r", _ESCAPED.sub("", text) if "\\_" in text else text)
    kept = [each for line in lines if (each := _without_bar(unwrapped(line))) is not None]
    double_spaced = len(kept) > 8 and not any(map(str.strip, kept[1::2]))
    return kept[::2] if double_spaced else kept


def _out_of_json(line: str) -> str:
    """A structured log, or a saved notebook, holds a traceback as one string."""
    if "\\n" not in line or not line.lstrip().startswith(("{", '"')):
        return line
    try:
        return "\n".join(_strings(json.loads(line.rstrip().removesuffix(","))))
    except (ValueError, RecursionError):
        return line


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str) and "\n" in value:
        yield value.removesuffix("\n")
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def unwrapped(line: str) -> str:
    """Without the marks of a quotation or of a code span."""
    if marks := _QUOTE_MARKS.match(line):
        line = line[marks.end() :].removeprefix(" ")
    bare = line.strip()
    if len(bare) > 1 and bare[0] == bare[-1] and bare[0] in '`"' and bare != '"""':
        return bare[1:-1]
    if bare.count("`") % 2:
        return bare[1:] if bare.startswith("`") else line.rstrip().removesuffix("`")
    return line


def _without_bar(line: str) -> str | None:
    """A bar leaves the cursor at its end, so the next output lands on its line."""
    bars = list(_PROGRESS_BAR.finditer(line)) if "%|" in line else []
    if not bars:
        return line
    before, after = line[: bars[0].start()], line[bars[-1].end() :]
    if "Error" in before or 'File "' in before:
        return f"{before.rstrip('0123456789')} {after}"
    return after if after.strip() else None
