"""A line for each clip from the user's own template, for a format that oddclip does not know."""

import difflib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from oddclip.clips.clip import distinct
from oddclip.datasets.utterances import (
    Utterance,
    csv_cell,
    one_line,
    one_word,
    quoted,
    to_json,
    writable_paths,
    write_lines,
)
from oddclip.errors import UsageError

Values = Mapping[str, str | float]

_NAMES = ("path", "id", "text", "speaker", "duration")
_PLACEHOLDER = re.compile(rf"(?<!\$)\{{({'|'.join(_NAMES)})\}}")
_WORD_IN_BRACES = re.compile(r"(?<!\$)\{ *(\w+) *\}")
_STRING_OR_PLACEHOLDER = re.compile(rf'"(?:[^"\\]|\\.)*"|{_PLACEHOLDER.pattern}')
_HEADER = re.compile(r"\A([^{}\[\n]+?)(?:\n|\\n)")  # a first line without placeholders
_ARRAY = re.compile(r'\A\s*\[\s*(\{\s*".*\})\s*,\s*\.\.\.\s*\]\s*\Z')  # [{...}, ...]: one for the whole file
_QUOTED_CELL = re.compile(r'( *)"((?:[^"]|"")*)"')
# By delimiter, the likeliest first.
_SUFFIXES = {"\t": ".tsv", "|": ".txt", ",": ".csv", ";": ".csv", " ": ".txt"}


def check_row(row: str) -> None:
    """Raises UsageError for a template with no placeholder, a near miss, a line break or broken JSON."""
    for found in _WORD_IN_BRACES.finditer(row):
        near = difflib.get_close_matches(found[1].lower(), _NAMES, n=1, cutoff=0.75)
        if near and not _PLACEHOLDER.fullmatch(found[0]):
            raise UsageError(f"--row has no placeholder {found[0]}; did you mean {{{near[0]}}}?")
    if not _PLACEHOLDER.search(row):
        choices = ", ".join(f"{{{name}}}" for name in _NAMES)
        raise UsageError(
            f"--row holds no placeholder, so every line would be the same; use some of {choices}"
        )
    row = _HEADER.sub("", _ARRAY.sub(r"\1", row))
    if one_line(row) != row:
        raise UsageError("--row holds a line break, but each clip gets one line; write it on one line")
    if re.match(r'[\s\[{]*\{\s*"', row) and not _is_json(row):
        raise UsageError("--row starts as JSON does, but is not JSON; check its quotes, commas and braces")


def write_rows(row: str, target: Path, utterances: Sequence[Utterance]) -> Path:
    """Writes `target`, with the suffix that suits the template, and returns that file."""
    check_row(row)
    if array := _ARRAY.match(row):
        items = ",".join(_json_line(array[1], _values(utterance)) for utterance in utterances)
        return write_lines(target.with_suffix(".json"), [f"[{items}]"])
    if _is_json(row):
        lines = (_json_line(row, _values(utterance)) for utterance in utterances)
        return write_lines(target.with_suffix(".jsonl"), lines)
    row = row.replace("\\t", "\t")  # a tab is hard to type in a shell
    header, row = _HEADER.findall(row), _HEADER.sub("", row)
    delimiter = next((mark for mark in _SUFFIXES if mark in row), " ")
    cells = re.findall(rf'(?:^|[{delimiter}])( *"(?:[^"]|"")*"(?=[{delimiter}]|$)|[^{delimiter}]*)', row)
    unfit = ""
    if any(
        "{path}" in cell and _is_bare(cell, delimiter) for cell in cells[: -1 if delimiter == " " else None]
    ):
        unfit = r"\s" if delimiter == " " else re.escape(delimiter)
    paths = writable_paths(utterances, target, unfit)
    rows = [{**_values(each), "path": path} for each, path in zip(utterances, paths, strict=True)]
    if delimiter == " ":
        for values, name in zip(rows, distinct(one_word(each.clip.id) for each in utterances), strict=True):
            values.update(id=name, speaker=one_word(str(values["speaker"])))
    lines = (delimiter.join(_cell(cell, values, delimiter) for cell in cells) for values in rows)
    suffix = ".csv" if header and delimiter == "|" else _SUFFIXES[delimiter]
    return write_lines(target.with_suffix(suffix), [*header, *lines])


def _values(utterance: Utterance) -> Values:
    clip = utterance.clip
    return dict(
        zip(_NAMES, (str(utterance.path), clip.id, clip.text, clip.speaker, utterance.duration), strict=True)
    )


def _is_json(row: str) -> bool:
    try:
        return isinstance(json.loads(_json_line(row, dict.fromkeys(_NAMES, ""))), dict | list)
    except (ValueError, RecursionError):
        return False


def _json_line(row: str, values: Values) -> str:
    def fill(found: re.Match[str]) -> str:
        if found[1]:
            return to_json(values[found[1]])
        return _PLACEHOLDER.sub(lambda inner: to_json(str(values[inner[1]]))[1:-1], found[0])

    return _STRING_OR_PLACEHOLDER.sub(fill, row)


def _is_bare(cell: str, delimiter: str) -> bool:
    """Whether the cell's readers just split the line, so that quotes would protect nothing."""
    return delimiter not in ",;" and not _QUOTED_CELL.fullmatch(cell)


def _cell(cell: str, values: Values, delimiter: str) -> str:
    def fill(template: str) -> str:
        return _PLACEHOLDER.sub(lambda found: one_line(str(values[found[1]])), template)

    if not _PLACEHOLDER.search(cell):
        return cell
    if found := _QUOTED_CELL.fullmatch(cell):
        return found[1] + quoted(fill(found[2].replace('""', '"')))
    if not _is_bare(cell, delimiter):
        template = cell.lstrip(" ")
        return cell.removesuffix(template) + csv_cell(fill(template), delimiter)
    text = one_line(fill(cell), delimiter)
    # To a CSV reader, a quote that opens a cell and is never closed would swallow the rows after it.
    return quoted(text) if text.startswith('"') and delimiter != " " else text
