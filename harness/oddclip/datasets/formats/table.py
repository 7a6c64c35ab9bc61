"""Tables with a header: SpeechBrain's and DeepSpeech's CSV, Common Voice's TSV, and their like."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from oddclip.datasets.columns import Rows, find_columns, plain, require_columns, split_line, split_rows
from oddclip.datasets.dataset import Entry, Hints, Locator
from oddclip.datasets.lines import Manifest, first_lines, read_lines
from oddclip.datasets.utterances import Utterance, csv_cell, distinct, to_json, writable_paths, write_lines

_DELIMITERS = "\t;,|"
_FORMATS = (
    ({"wavfilename"}, "DeepSpeech CSV"),
    ({"path", "sentence"}, "Common Voice TSV"),
    ({"id", "wav"}, "SpeechBrain CSV"),
)


@dataclass(frozen=True)
class Table(Manifest):
    header_line: int
    delimiter: str
    names: tuple[str, ...]
    padded: bool  # with spaces after the delimiter, which are then no part of a cell

    def entries(self) -> Iterator[Entry]:
        rows = Rows(Locator(self.path.parent, self.hints, "clips"), self.hints)
        names, width = list(self.names), len(self.names)
        needed = 1 + max(names.index(name) for name in find_columns(names, self.hints).values())
        lines = islice(read_lines(self.path), self.header_line, None)
        for line, more, cells in split_rows(lines, self.delimiter, width):
            cells = [cell.strip() for cell in cells] if self.padded else cells
            if cells == names:  # the header again, where files were joined
                continue
            if len(cells) < needed or (len(cells) > width and any(map(str.strip, cells[width:]))):
                remedy = f"quote a cell that holds {self.delimiter!r}" if len(cells) > width else "fill it in"
                entry = Entry(line, broken=f"has {len(cells)} cells where the header has {width}; {remedy}")
            else:
                row = dict(zip(names, cells, strict=False))
                row.pop("", None)
                entry = rows.entry(line, row)
            yield entry._replace(more_lines=more) if more else entry

    def columns(self) -> dict[str, str]:
        return find_columns(self.names, self.hints)


def recognise(path: Path, hints: Hints) -> Table | None:
    best, score = None, (0, 0)
    for number, delimiter, names in _possible_headers(path):
        found = find_columns(names, hints)
        # A title can be the word "Audio", so the first row that names the most columns is the header.
        if "audio" in found and (len(found), min(len(names), 2)) > score:
            best, score = (number, delimiter, names), (len(found), min(len(names), 2))
    if best is None:
        return None
    require_columns(path, best[2], hints)
    present = set(map(plain, best[2]))
    format = next((format for marks, format in _FORMATS if marks <= present), "table")
    return Table(format, path, hints, *best, padded=f"{best[1]} " in first_lines(path)[best[0] - 1])


def recognise_common_voice(folder: Path, hints: Hints) -> Table | None:
    lists = [folder / name for name in ("validated.tsv", "train.tsv") if (folder / name).is_file()]
    return recognise(lists[0], hints) if lists and (folder / "clips").is_dir() else None


def refuse(path: Path, hints: Hints) -> None:
    """Says what a table lacks, once no format has taken the file."""
    headers = [names for _, _, names in _possible_headers(path) if "".join(names).isprintable()]
    if len(widest := max(headers[: 4 * len(_DELIMITERS)], key=len, default=())) > 1:
        require_columns(path, widest, hints)


def _possible_headers(path: Path) -> Iterator[tuple[int, str, tuple[str, ...]]]:
    for number, line in enumerate(first_lines(path), 1):
        for delimiter in _DELIMITERS:
            names = tuple(cell.strip() for cell in split_line(line, delimiter) or ())
            if any(names) and (len(names) > 1 or not any(other in line for other in _DELIMITERS)):
                yield number, delimiter, names


_SPEECHBRAIN_COLUMNS = ("ID", "duration", "wav", "spk_id", "wrd")
_VARIABLE = r"\$(?=[\w.])"  # SpeechBrain replaces $name in every cell, and has no escape for it


def write_speechbrain(target: Path, utterances: Sequence[Utterance]) -> Path:
    """A CSV with the columns of SpeechBrain's LibriSpeech recipes."""
    names = distinct(_literal(each.clip.id) for each in utterances)
    paths = writable_paths(utterances, target, _VARIABLE)
    rows = []
    for each, name, path in zip(utterances, names, paths, strict=True):
        cells = name, each.duration, path, each.clip.speaker, each.clip.text
        rows.append(each.row(dict(zip(_SPEECHBRAIN_COLUMNS, cells, strict=True))))
    header = dict.fromkeys([*_SPEECHBRAIN_COLUMNS, *(column for row in rows for column in row)])
    header.pop("id", None)  # SpeechBrain makes that one from ID, and refuses another
    table: list[list[object]] = [list(header), *([row.get(column) for column in header] for row in rows)]
    lines = (",".join(csv_cell(_literal(cell)) for cell in cells) for cells in table)
    return write_lines(target.with_suffix(".csv"), lines)


def _literal(value: object) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else to_json(value)
    return re.sub(_VARIABLE, "$ ", text.replace("\0", " "))
