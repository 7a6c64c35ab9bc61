"""Tables with a header: SpeechBrain's and DeepSpeech's CSV, Common Voice's TSV, and their like."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from oddclip.clips.clip import distinct
from oddclip.datasets.columns import (
    Rows,
    find_columns,
    plain,
    require_columns,
    split_line,
    split_rows,
    split_unquoted,
)
from oddclip.datasets.dataset import Entry, Hints, Locator, Reading, Skipped, is_audio
from oddclip.datasets.lines import Manifest, copy_without, first_lines, read_lines
from oddclip.datasets.utterances import Utterance, csv_cell, to_json, writable_paths, write_lines

_DELIMITERS = "\t;,|"
SPEECHBRAIN = "SpeechBrain CSV"
_COMMON_VOICE, _FAIRSEQ = _NEVER_QUOTED = "Common Voice TSV", "fairseq speech-to-text TSV"
_FORMATS = (
    ({"wavfilename"}, "DeepSpeech CSV"),
    ({"path", "sentence"}, _COMMON_VOICE),
    ({"id", "wav"}, SPEECHBRAIN),
    ({"audio", "nframes"}, _FAIRSEQ),
)


@dataclass(frozen=True)
class CsvTable(Manifest):
    """An entry for each row below the header. A quoted cell may take several lines."""

    header_line: int
    delimiter: str
    names: tuple[str, ...]
    padded: bool  # with spaces after the delimiter, which are then no part of a cell
    quotes: bool = True  # or else they are text

    def entries(self) -> Iterator[Entry]:
        rows = Rows(Locator(self.path.parent, self.hints, "clips"), self.hints)
        names, width = list(self.names), len(self.names)
        needed = 1 + max(names.index(name) for name in find_columns(names, self.hints).values())
        lines = islice(read_lines(self.path), self.header_line, None)
        split = (
            split_rows(lines, self.delimiter, width) if self.quotes else split_unquoted(lines, self.delimiter)
        )
        for line, more, cells in split:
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


def recognise(path: Path, hints: Hints) -> CsvTable | None:
    best, score = None, (0, 0)
    for number, delimiter, names in _possible_headers(path):
        found = find_columns(names, hints)
        # A title can be the word "Audio", so the first row that names the most columns is the header.
        is_data = any(is_audio(name.partition(":")[0]) or is_audio(name) for name in names)
        if "audio" in found and not is_data and (len(found), min(len(names), 2)) > score:
            best, score = (number, delimiter, names), (len(found), min(len(names), 2))
    if best is None:
        return None
    require_columns(path, best[2], hints)
    present = set(map(plain, best[2]))
    format = next((format for marks, format in _FORMATS if marks <= present), "table")
    header, *rows = first_lines(path)[best[0] - 1 :]
    # A program that quotes every cell shows it in the first.
    is_quoted = (
        format not in _NEVER_QUOTED or best[1] != "\t" or any(line[:1] == '"' for line in [header, *rows[:1]])
    )
    return CsvTable(format, path, hints, *best, padded=f"{best[1]} " in header, quotes=is_quoted)


@dataclass(frozen=True)
class CommonVoice(CsvTable):
    """A list in a language's folder, whose other lists lose the same clips."""

    others: tuple[Path, ...] = ()

    def reading(self) -> Reading:
        names = ", ".join(file.name for file in self.others)
        why = "is read only if you name it; --write takes the failing clips out of it too"
        return replace(super().reading(), skipped=(Skipped(f"each of {names}", why),) if names else ())

    def copy(self, place: Callable[[Path], Path], keep: Sequence[int]) -> None:
        super().copy(place, keep)
        pairs = zip(self.entries(), keep, strict=True)
        gone = {os.path.basename(entry.path) for entry, kept in pairs if not kept and entry.path}
        for file in self.others:
            source = place(file) if place(file).exists() else file  # as another list has left it
            cells = ((number, re.split(r'[\t;,"/]', line)) for number, line in read_lines(source))
            copy_without(source, place(file), {number for number, row in cells if not gone.isdisjoint(row)})


def common_voice_in(folder: Path, names: Sequence[str], hints: Hints) -> list[CommonVoice]:
    """validated.tsv, of which the splits are parts; or else the splits."""
    lists = ["validated.tsv"] if "validated.tsv" in names else ["train.tsv", "dev.tsv", "test.tsv"]
    if set(lists).isdisjoint(names) or not (folder / "clips").is_dir():
        return []
    others = tuple(folder / name for name in names if name.endswith(".tsv") and name not in lists)
    tables = (recognise(folder / name, hints) for name in lists if name in names)
    return [CommonVoice(**vars(table), others=others) for table in tables if table]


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
