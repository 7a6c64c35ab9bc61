"""JSON as a stream: one value on each line, or the members of one large object or array."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec

from oddclip.datasets.lines import BOM, LONGEST_LINE, open_verbatim, read_lines, rewrite, without_strays
from oddclip.errors import UsageError

_BLOCK = 1 << 20
_GAP = re.compile(r"[\s,]*")
_KEY = re.compile(r'("(?:[^"\\\n]|\\.)*")\s*:\s*')
_DOCUMENT = re.compile(r'\s*(\[\s*[{\]]|\{\s*\n|\{\s*"(?:[^"\\]|\\.)*"\s*:\s*\{)')
_decode = json.JSONDecoder(strict=False).raw_decode
_decode_strict = msgspec.json.Decoder().decode


class JsonMember(NamedTuple):
    """One value, or why it is `broken`. Only in a document has it a key and its verbatim text."""

    line: int
    value: Any
    broken: str | None = None
    key: str | None = None
    before: str = ""  # all that stands between the last member and this one
    text: str = ""  # empty only at the end, where `before` closes the document


def is_document(head: Sequence[str]) -> bool:
    """Whether these first lines open one large value, as opposed to being a value each."""
    lines = [line for line in head if line.strip()]
    if not _DOCUMENT.match("\n".join(lines)):
        return False
    return not (len(lines) > 1 and lines[0].startswith("{") and lines[1].startswith("{"))


def read_members(path: Path, document: bool) -> Iterator[JsonMember]:
    if not document:
        yield from _lines(path)
        return
    with open_verbatim(path) as stream:
        yield from (member for member in members_in(path, stream) if member.text)


def write_members(source: Path, target: Path, keep: Sequence[int]) -> None:
    def edit(stream: IO[str]) -> Iterable[str]:
        opening, comma = None, ""
        for place, member in enumerate(members_in(source, stream)):
            opening = member.before if place == 0 else opening
            if not member.text:
                yield (opening.rstrip() if opening and place else "") + member.before
            elif keep[place]:
                yield (opening or comma + member.before) + member.text
                opening = None
            # A broken member takes the comma after it along.
            comma = "," if member.broken else ""

    rewrite(source, target, edit)


def _lines(path: Path) -> Iterator[JsonMember]:
    started = False
    for number, line in read_lines(path):
        if not (line := line.strip()) or (not started and "{" not in line):
            continue
        started = True
        try:
            value = _value_of(line)
        except (ValueError, RecursionError) as error:
            yield JsonMember(number, None, _complaint(error))
        else:
            yield JsonMember(number, value)


def _value_of(line: str) -> Any:
    try:
        return _decode_strict(line)  # several times as fast, but takes no NaN or raw tab
    except (ValueError, msgspec.DecodeError):
        value, end = _decode(line)
    if end < len(line):
        raise json.JSONDecodeError("Extra data", line, end)
    return value


def members_in(path: Path, stream: IO[str], text: str = "", *, inner: bool = False) -> Iterator[JsonMember]:
    """Of the object or array that `text` and then the stream hold. After an `inner` array comes more."""
    text += stream.read(_BLOCK)
    start, line, ended = 0, 1, False
    at = len(text) - len(text.lstrip(BOM + " \t\r\n")) + 1
    keyed = text[at - 1 : at] == "{"
    while True:
        first = _GAP.match(text, at).end()  # type: ignore[union-attr]
        before = text[start:first]
        if inner and text.startswith("]", first):
            yield JsonMember(line, None, before=text[start:] + stream.read())
            return
        key = value = broken = None
        try:
            key, value, end = _member(text, first, keyed)
        except (ValueError, RecursionError) as error:
            broken, end = _complaint(error), _resumption(text, first, before, keyed)
        if end in (-1, len(text)) and not ended:
            if len(text) - start > LONGEST_LINE:
                raise UsageError(f"{path}: line {line}: {broken or 'is over the limit of 64 MiB'}")
            block = stream.read(max(_BLOCK, len(text) - start))
            text, at, start, ended = text[start:] + block, at - start, 0, not block
            continue
        if text[first : first + 8].strip() in ("", "}", "]") and not text[first + 1 :].strip():
            yield JsonMember(line, None, before=text[start:])
            return
        if end == -1:
            end = first + max(1, len(re.sub(r"\s*\n[}\]]\s*\Z", "", text[first:])))
        line += _breaks(before)
        raw = text[first:end]
        if not broken and (clean := without_strays(raw)) != raw:
            key, value, _ = _member(clean, 0, keyed)
        yield JsonMember(line, value, broken, key, before, raw)
        line += _breaks(raw)
        start = at = end


def _member(text: str, at: int, keyed: bool) -> tuple[str | None, Any, int]:
    if not keyed:
        return None, *_decode(text, at)
    if not (key := _KEY.match(text, at)):
        raise ValueError("Expecting a name in quotes")
    return _decode(key[1])[0], *_decode(text, key.end())


def _resumption(text: str, at: int, before: str, keyed: bool) -> int:
    """Where the next member with the same indentation starts, or -1."""
    indentation = re.split("[\r\n]", before)[-1]
    opener = '"' if keyed else r"\{"
    found = re.compile(rf"\r?\n{re.escape(indentation)}{opener}").search(text, at)
    return found.start() if found else -1


def _breaks(text: str) -> int:
    return text.count("\n") or text.count("\r")


def _complaint(error: Exception) -> str:
    return f"is not valid JSON ({getattr(error, 'msg', error)!s:.80}); fix it"
