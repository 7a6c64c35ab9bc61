"""A dataset's rows as they were written, for a step that reads that very format.

Rows that differ in their keys, types or bytes, or in how they fit their audio, become kinds of their own, so
that each is run. What belongs to the whole file, such as a byte order mark, is a quirk and gets its own run.
"""

import json
import os
import re
import sys
import tempfile
import weakref
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from oddclip.clips.alteration import END_SECONDS
from oddclip.clips.clip import Recording, Saving, Slot, WrittenRow
from oddclip.datasets.audio import TOLERANCE_SECONDS
from oddclip.datasets.columns import USUAL_NAMES, find_columns, plain
from oddclip.datasets.corpus import Parts
from oddclip.datasets.dataset import Dataset, Entry
from oddclip.datasets.formats import json_rows, lhotse, table
from oddclip.datasets.formats.json_rows import JsonRows
from oddclip.datasets.formats.ljspeech import LJSpeech
from oddclip.datasets.formats.nemo_tarred import Tarred
from oddclip.datasets.formats.shar import SharShard
from oddclip.datasets.formats.table import CsvTable
from oddclip.datasets.lines import BOM, encoding_of, is_gzip, open_verbatim, without_strays
from oddclip.datasets.members import read_members
from oddclip.datasets.scan import Array, Scan
from oddclip.datasets.utterances import to_json

_AUDIO_KEYS = {"nemo": ("audiofilepath", "audiofilename"), "funasr": ("source",), "wenet": ("wav",)}
# Formats that keep a row in several files, or with its audio. The step gets the values that it states.
_SPREAD = {"kaldi": "Kaldi", "fairseq": "fairseq TSV", "nemo": "NeMo", "audiofolder": "Hugging Face"}
_CELLS = {"{path}": "audio", "{text}": "text", "{id}": "id", "{speaker}": "speaker", "{duration}": "duration"}
_REPLACED = ("audio", "text", "alias", "id", "speaker")
_MOST_SHAPES = 64
_UNLIKE = "is unlike most others"
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[{}\[\],:]|[^\s{}\[\],:"]+', re.DOTALL)
_TYPES = {str: "text", int: "a number", float: "a number", bool: "true or false", type(None): "null"}
_decode = msgspec.json.Decoder().decode
_tolerantly = json.JSONDecoder(strict=False).decode

Oddity = tuple[str, bool]  # what follows "the row ...", and whether it comes in degrees


class Quirk(NamedTuple):
    """Something in how a file is saved that oddclip reads past, and a step may not."""

    path: Path
    line: int
    words: str  # follow "the file ..."
    remedy: str
    saving: Saving


class JsonLayout:
    """Where the values stand in a row of JSON."""

    def __init__(self, dataset: JsonRows) -> None:
        self.dataset = dataset
        self._columns: dict[Hashable, Mapping[str, str]] = {}

    def shape(self, line: str, entry: Entry, rate: int) -> tuple[Hashable, list[Oddity]]:
        """What rows with the same keys and types share, and the row's oddities."""
        oddities = []
        try:
            row = _decode(line)
        except (ValueError, RecursionError, msgspec.DecodeError):
            row = _tolerantly(line.strip())
            oddities += [("is not strict JSON, as with a raw tab", False)] if _is_clean(line) else []
        return _structure(row), oddities + self._oddities(row, entry, rate)

    def describe(self, structure: Any, prefix: str = "") -> dict[str, str]:
        """The type of each key."""
        if isinstance(structure, frozenset):
            parts = [self.describe(each, prefix) for each in structure]
            keys = sorted({key for part in parts for key in part})
            found = {key: " or ".join(sorted({part.get(key, "absent") for part in parts})) for key in keys}
            return found | {prefix: "a list"}
        if not isinstance(structure, tuple):
            return {prefix: _TYPES[structure]}
        inner = (self.describe(each, f"{prefix}.{key}" if prefix else key) for key, each in structure)
        return ({prefix: "an object"} if prefix else {}) | {k: v for part in inner for k, v in part.items()}

    def locate(self, line: str, entry: Entry, row: WrittenRow) -> WrittenRow:
        scalars = list(_scalars(line))
        roles = {name: role for role, name in self._columns_of([path[0] for path, _ in scalars]).items()}
        slots = [
            slot._replace(role=role)
            for path, slot in scalars
            if (role := roles.get(path[0]) or _alias(path[0])) in _REPLACED
            and (len(path) == 1 or (role == "audio" and path[1] in (0, "file", "path")))
            and (role not in ("text", "alias") or line[slot.start] == '"')
        ]
        if row.form == "nemo" and (
            label := next((slot for path, slot in scalars if path == ("label",)), None)
        ):
            slots = [*(slot for slot in slots if slot.role != "speaker"), label._replace(role="speaker")]
            row = replace(row, speaker=label.value)  # which its speaker models learn from
        return _with_slots(row, slots, entry)

    def _oddities(self, row: Any, entry: Entry, rate: int) -> list[Oddity]:
        audio = row.get(self._columns_of(row).get("audio"))
        return [_RESPELT] if type(audio) is str and _is_respelt(audio, entry) else []

    def _columns_of(self, names: Any) -> Mapping[str, str]:
        if (key := tuple(names)) not in self._columns:
            if len(self._columns) > 1000:
                self._columns.clear()
            self._columns[key] = find_columns(key, self.dataset.hints)
        return self._columns[key]


class CutLayout(JsonLayout):
    """Where the values stand in a cut of lhotse's."""

    def __init__(self, dataset: lhotse.Lhotse) -> None:
        super().__init__(dataset)
        self._locate = dataset.locator()

    def locate(self, line: str, entry: Entry, row: WrittenRow) -> WrittenRow:
        scalars = dict(_scalars(line))
        slots, others = [], []
        for path, slot in scalars.items():
            *parent, key = path
            if key == "source" and parent[-2:-1] == ["sources"] and (kind := scalars.get((*parent, "type"))):
                if self._is_scanned(kind.value, slot.value, entry):
                    slots += [slot._replace(role="audio"), kind._replace(role="source")]
                elif kind.value == "file":
                    slots.append(slot._replace(role="other"))
                    others.append(Path(self._locate(slot.value)))
            elif parent[-2:-1] == ["supervisions"] and key in ("id", "text", "speaker"):
                slots += [slot._replace(role=key)] if line[slot.start] == '"' else []
            elif path == ("id",):
                slots.append(slot._replace(role="id"))
        has_features = any("features" in path[-2:-1] for path in scalars)
        bypass = "its cut has features, which the step may read instead" if has_features else ""
        return replace(row, slots=_in_order(slots), others=tuple(others), bypass=bypass)

    def _is_scanned(self, kind: str, source: str, entry: Entry) -> bool:
        if kind == "shar":  # a placeholder for the cut's item in the tar file
            return bool(entry.packed)
        return entry.path == (self._locate(source) if kind == "file" and source else source)

    def _oddities(self, row: Any, entry: Entry, rate: int) -> list[Oddity]:
        try:
            found = list(lhotse.oddities(row, rate))
            for source in lhotse.sources_in(row) if entry.loaded or row.get("custom") else ():
                if source["type"] == "file" and not os.path.isfile(self._locate(source["source"])):
                    found.append(("names a further file that is missing", False))
        except (LookupError, TypeError, ZeroDivisionError):
            return [("lacks a value that lhotse writes", False)]
        return list(dict.fromkeys(found))


class CellLayout:
    """Where the values stand in a row of a table."""

    def __init__(self, names: Sequence[str], roles: Sequence[str], delimiter: str) -> None:
        self._names, self._roles = names, dict(enumerate(roles))
        mark = re.escape(delimiter)
        self._cell = re.compile(rf'(?:^|{mark}) *("(?:[^"]|"")*"(?= *(?:{mark}|\r?$))|[^{mark}\r\n]*)')

    def shape(self, line: str, entry: Entry, rate: int) -> tuple[Hashable, list[Oddity]]:
        types, oddities = [], []
        for place, cell in enumerate(self._cell.findall(line)):
            role, cell = self._roles.get(place), cell.strip('" ')
            is_number = role in ("duration", "offset", "end") and _is_number(cell)
            types.append("a number" if is_number else "text" if cell or role == "text" else "empty")
            oddities += [_RESPELT] if role == "audio" and _is_respelt(cell, entry) else []
        return tuple(types), oddities

    def describe(self, structure: Any) -> dict[str, str]:
        names = [*self._names, *["a cell too many"] * len(structure)]
        return dict(zip(names, structure, strict=False))

    def locate(self, line: str, entry: Entry, row: WrittenRow) -> WrittenRow:
        slots = []
        for place, found in enumerate(self._cell.finditer(line)):
            if (role := self._roles.get(place, "")) in _REPLACED:
                is_quoted = len(found[1]) > 1 and found[1][0] == found[1][-1] == '"'
                slots.append(Slot(role, *found.span(1), found[1][1:-1] if is_quoted else found[1]))
        return _with_slots(row, slots, entry)


Layout = JsonLayout | CellLayout
_RESPELT = "spells its path otherwise than the disk does", False


def _is_respelt(written: str, entry: Entry) -> bool:
    """Whether the file was found only by fixing its name, as for backslashes. A loader fixes nothing."""
    return (
        not entry.path.endswith((written, f"{written}.wav")) and not entry.packed and written[:1] not in "{$~"
    )


def _with_slots(row: WrittenRow, slots: list[Slot], entry: Entry) -> WrittenRow:
    if any(slot.role == "audio" and _is_respelt(slot.value, entry) for slot in slots):
        slots = [slot for slot in slots if slot.role != "audio"]
        row = replace(row, bypass="its path is given as it was written")
    return replace(row, slots=_in_order(slots))


def _in_order(slots: list[Slot]) -> tuple[Slot, ...]:
    return tuple(sorted(slots, key=lambda slot: slot.start))


def _is_clean(line: str) -> bool:
    return without_strays(line) == line


def _is_number(cell: str) -> bool:
    return cell.replace(".", "", 1).isdecimal() or re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", cell) is not None


def _structure(value: Any) -> Any:
    if type(value) is dict:
        return tuple([(k, type(v) if type(v) in _TYPES else _structure(v)) for k, v in value.items()])
    return frozenset(map(_structure, value[:8])) if type(value) is list else type(value)


def _scalars(line: str) -> Iterator[tuple[tuple[Any, ...], Slot]]:
    """Each string, number and constant of some JSON, with the keys and indices that lead to it."""
    path: list[Any] = []
    for found in _TOKEN.finditer(line):
        token = found[0]
        if token in "{[":
            path.append(None if token == "{" else 0)
        elif token in "}]":
            path.pop()
        elif token == ",":
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else None
        elif token != ":" and path:
            value = _tolerantly(token) if token[0] == '"' else token
            if path[-1] is None:
                path[-1] = value
            else:
                yield tuple(path), Slot("", *found.span(), value)


@dataclass(frozen=True)
class RowFile:
    """A manifest whose rows the step can be given byte for byte."""

    dataset: Dataset
    layout: Layout
    saving: Saving
    shar: SharShard | None = None  # whose cuts these are

    def lines(self, entries: Iterator[Entry], places: slice) -> Iterator[tuple[Entry, str]]:
        """Each entry with its row, which has a line end. `places` are theirs among the file's entries."""
        customs = islice(self.shar.custom_values() if self.shar else (), places.start, None, places.step)
        for entry, row in self._own_lines(entries, places):
            if (custom := next(customs, None)) and not entry.broken:
                cut = _tolerantly(row.strip())
                if isinstance(own := cut.get("custom") or {}, dict):
                    row = to_json(cut | {"custom": own | custom}) + "\n"
            yield entry, row

    def _own_lines(self, entries: Iterator[Entry], places: slice) -> Iterator[tuple[Entry, str]]:
        dataset = self.dataset
        path = dataset.recordings if isinstance(dataset, lhotse.Lhotse) else None
        if isinstance(dataset, JsonRows) and (dataset.document or path):
            recordings = lhotse.read_recordings(path) if path else {}
            members = islice(read_members(dataset.path, dataset.document), places.start, None, places.step)
            for entry, member in zip(entries, members, strict=False):
                row = re.sub(r"\s*[\r\n]\s*", " ", member.text)
                if path and not entry.broken:
                    row = to_json(lhotse.cut_of(member.value, recordings[member.value["recording_id"]]))
                yield entry, row + "\n"
            return
        lines, done = _verbatim_lines(dataset.path), 0
        for entry in entries:
            row = "".join(islice(lines, entry.line - done - 1, entry.line - done + entry.more_lines)).lstrip(
                BOM
            )
            done = entry.line + entry.more_lines
            yield entry, row if row.endswith(("\n", "\r")) else row + "\n"

    def quirks(self, form: str) -> Iterator[Quirk]:
        """The first of each sort."""
        dataset, saving, path = self.dataset, self.saving, self.dataset.path
        if isinstance(dataset, lhotse.Lhotse) and dataset.recordings:
            return
        is_gzipped = is_gzip(path)
        is_document = isinstance(dataset, JsonRows) and dataset.document
        suffix = "".join(path.suffixes[-2:]) if path.suffix == ".gz" else path.suffix
        words = [*(["is one JSON array"] if is_document else []), *(["is gzipped"] if is_gzipped else [])]
        if words or (form == "lhotse" and suffix != saving.suffix):  # lhotse goes by the name
            whole = replace(saving, suffix=suffix, is_gzipped=is_gzipped)
            whole = replace(whole, head="[\n", between=",", tail="]\n") if is_document else whole
            remedy = f"save it as plain text with a row on each line, named *{saving.suffix}"
            yield Quirk(path, 1, " and ".join(words) or f"is named *{suffix}", remedy, whole)
        if is_wide := (codec := encoding_of(path)).startswith(("utf-16", "utf-32")):
            wide = replace(saving, codec=codec, head=BOM + saving.head)
            yield Quirk(path, 1, f"is {codec[:6].upper()}", "save it as UTF-8", wide)
        found: dict[str, Quirk] = {}
        for number, text, said, remedy, is_above in () if is_document else self._odd_lines():
            if said not in found and not (is_wide and text == BOM):
                placed = (
                    replace(saving, head=text + saving.head) if is_above else replace(saving, between=text)
                )
                found[said] = Quirk(path, number, said, remedy, placed)
        yield from found.values()

    def _odd_lines(self) -> Iterator[tuple[int, str, str, str, bool]]:
        """What stands between rows: its line, its text, what it is, the remedy, and if it is above them."""
        header, filler = self.saving.head, f" \t\r\n{self.saving.delimiter}"
        first, row_ends = next((entry.line for entry in self.dataset.entries()), 0), True
        for number, line in enumerate(_verbatim_lines(self.dataset.path), 1):
            if line[0] == BOM:
                line = line.lstrip(BOM)
                yield number, BOM, "has a byte order mark", "save it as UTF-8 without one", number == 1
            if not line.strip(filler) and row_ends:
                yield number, line, "has an empty line", "delete such lines", number < first
            elif line == header and number > first:
                yield number, line, "has its header again", "delete that line", False
            elif number < first and line != header:
                yield number, line, "has a line that is no row", "delete it", True
            if header and line.count('"') % 2:  # a cell with line breaks
                row_ends = not row_ends


@dataclass(frozen=True)
class OwnFormat:
    """A dataset in the step's own format. Without `files`, the step gets a row's values, not its bytes."""

    dataset: Dataset
    form: str
    files: tuple[RowFile, ...] = ()


def own_format(
    dataset: Dataset, form: str | None, template: str | None = None, columns: Sequence[str] = ()
) -> OwnFormat | None:
    """None unless the dataset is in `form`, with these `columns`. `template` is that of the form `rows`."""
    if not form:
        return None
    parts = list(parts_of(dataset))
    if columns and not all(_suits(part, set(columns)) for part in parts if isinstance(part, CsvTable)):
        return None
    files = tuple(takewhile(bool, (_row_file(part, form, template or "") for part in parts)))
    if parts and len(files) == len(parts):
        return OwnFormat(dataset, form, tuple(filter(None, files)))
    return OwnFormat(dataset, form) if dataset.format.startswith(_SPREAD.get(form, ())) else None


def _suits(part: CsvTable, columns: set[str]) -> bool:
    """A table of segments is meant for another recipe than one that reads whole files."""
    times = {name for role, name in part.columns().items() if role in ("offset", "end")}
    return times <= columns <= set(part.names)


def parts_of(dataset: Dataset) -> Iterator[Dataset]:
    """Datasets of one manifest or shard each. One after another, they have a row for each of its entries."""
    if isinstance(dataset, Parts):
        for part in dataset.parts:
            yield from parts_of(part)
    elif isinstance(dataset, Tarred):
        yield from (JsonRows(dataset.format, file, dataset.hints, False) for file in dataset.manifests)
    else:
        yield dataset


def _row_file(dataset: Dataset, form: str, template: str) -> RowFile | None:
    layout: Layout | None = None
    saving = Saving(".json" if form == "nemo" else ".jsonl")
    header, _, template = template.replace("\\t", "\t").replace("\\n", "\n").rpartition("\n")
    shar = dataset if isinstance(dataset, SharShard) and dataset.has_only_audio else None
    dataset = shar.manifest if shar else dataset
    if isinstance(dataset, lhotse.Lhotse):
        layout = CutLayout(dataset) if form == "lhotse" and "recordings" not in dataset.format else None
    elif isinstance(dataset, JsonRows) and dataset.format != json_rows.SPEECHBRAIN:
        named = re.search(r'"([^"]+)"\s*:\s*"\{path\}"', header + template) if form == "rows" else None
        keys = (plain(named[1]),) if named else _AUDIO_KEYS.get(form, ())
        layout = JsonLayout(dataset) if plain(dataset.columns().get("audio", "")) in keys else None
    elif isinstance(dataset, CsvTable):
        is_asked = form == "rows" and set(header.split(dataset.delimiter)) <= set(dataset.names)
        if is_asked or (form, dataset.format) == ("speechbrain", table.SPEECHBRAIN):
            columns = {name: role for role, name in dataset.columns().items()}
            roles = [columns.get(name) or _alias(name) for name in dataset.names]
            layout = CellLayout(dataset.names, roles, dataset.delimiter)
            saving = Saving(dataset.path.suffix, dataset.delimiter, _line_of(dataset, dataset.header_line))
    elif isinstance(dataset, LJSpeech) and (first := next(dataset.entries(), None)):
        delimiter = next((mark for mark in "\t|,;" if mark in template), "|")
        cells = _line_of(dataset, first.line).split(delimiter)
        roles = [_CELLS.get(cell.strip('" '), "") for cell in template.split(delimiter)]
        if form == "ljspeech" and first.id:
            roles = ["audio", "text", "alias"]
        elif form != "rows" or header or len(roles) != len(cells) or roles[0] != "audio":
            return None
        layout = CellLayout([f"cell {place}" for place in range(1, len(roles) + 1)], roles, delimiter)
        saving = Saving({"\t": ".tsv", "|": ".txt"}.get(delimiter, ".csv"), delimiter)
    if not layout:
        return None
    codec = encoding_of(dataset.path)
    return RowFile(dataset, layout, replace(saving, codec="utf-8" if "utf" in codec else codec), shar)


def _alias(name: str) -> str:
    """A step may learn from any column that is named like a transcript, so a run changes them all."""
    return "alias" if plain(name) in USUAL_NAMES["text"] else ""


def _line_of(dataset: Dataset, number: int) -> str:
    return next(islice(_verbatim_lines(dataset.path), number - 1, None)).lstrip(BOM)


def _verbatim_lines(path: Path) -> Iterator[str]:
    with open_verbatim(path) as stream:
        yield from stream


class WrittenRows:
    """The rows of a scan's clips, in a temporary file. In `scan`, rows too sort clips into kinds."""

    def __init__(self, own: OwnFormat, scan: Scan, shard: tuple[int, int] | None = None) -> None:
        self.own = own
        self.graded = {_UNLIKE}  # values of `Kind.row` within which rows still differ
        self.usual = "as it is written"  # what the commonest row is like
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = array("q", [0])
        self._firsts: list[int] = []  # each file's first clip
        self._keys: list[Mapping[str, str]] = []  # of each shape
        self._oddities: list[Sequence[Oddity]] = []
        self._is_first_shard = not shard or shard[0] == 1
        self.scan = self._sorted(scan, self._read(scan, shard or (1, 1)))

    def quirks(self) -> list[Quirk]:
        """One of each sort, however many files have it. The first shard answers for them."""
        found = [
            each for file in self.own.files if self._is_first_shard for each in file.quirks(self.own.form)
        ]
        return list({quirk.words: quirk for quirk in reversed(found)}.values())[::-1]

    def row(self, index: int, recording: Recording) -> Recording:
        """The recording with its row. It must name the whole file that the row does."""
        entry, kind, own = self.scan.entries[index], self.scan.kind(index), self.own
        scale = (kind.rate or 16000) if entry.in_samples else 1
        offset, duration = (None if each is None else each / scale for each in (entry.offset, entry.duration))
        row = WrittenRow(
            own.form, recording.id, recording.text, recording.speaker, offset=offset, duration=duration
        )
        if own.files:
            file = own.files[bisect_right(self._firsts, index) - 1]
            start, end = self._ends[index : index + 2]
            line = os.pread(self._file.fileno(), end - start, start).decode(errors="surrogatepass")
            row = file.layout.locate(line, entry, replace(row, line=line, saving=file.saving))
        elif own.form in ("kaldi", "audiofolder"):
            omit = "text" if entry.text is None else None
            row = replace(row, columns=self._columns, omit=omit, channel=entry.channel)
        return replace(recording, row=row, speaker=row.speaker)

    @cached_property
    def _columns(self) -> tuple[tuple[str, str], ...]:
        return tuple((role, name.split(", ")[0]) for role, name in self.own.dataset.reading().columns.items())

    def _read(self, scan: Scan, shard: tuple[int, int]) -> Array:
        """Keeps each row, and gives the number of its shape."""
        shapes: dict[Hashable, int] = {}
        numbers, rates = np.zeros(len(scan), np.int64), [kind.rate for kind in scan.kinds]
        kinds, size = scan.columns["kind"].data, 0
        for index, (file, entry, line) in enumerate(self._lines(scan, shard)):
            size += self._file.write(line.encode(errors="surrogatepass"))
            self._ends.append(size)
            if not (rate := rates[kinds[index]]):
                continue
            structure, oddities = file.layout.shape(line, entry, rate)
            if not line.isascii() and not (file.saving.codec == "utf-8" and _is_clean(line)):
                oddities.append(("is not UTF-8", False))
            if (shape := (structure, *oddities)) not in shapes and len(shapes) > 100 * _MOST_SHAPES:
                shape = structure, oddity = (), (_UNLIKE, True)
                oddities = [oddity]
            if shape not in shapes:
                shapes[shape] = len(shapes)
                self._keys.append(file.layout.describe(structure))
                self._oddities.append(oddities)
            numbers[index] = shapes[shape]
        self._file.flush()
        return numbers

    def _lines(self, scan: Scan, shard: tuple[int, int]) -> Iterator[tuple[RowFile, Entry, str]]:
        entries = map(scan.entries.__getitem__, range(len(scan)))
        (number, count), before, first = shard, 0, 0
        for file in self.own.files:
            self._firsts.append(first)
            size = sum(1 for _ in file.dataset.entries()) if file is not self.own.files[-1] else sys.maxsize
            places = slice((number - 1 - before) % count, size, count)
            taken = len(range(size)[places])
            yield from ((file, *each) for each in file.lines(islice(entries, taken), places))
            before, first = before + size, first + taken

    def _sorted(self, scan: Scan, numbers: Array) -> Scan:
        keys, shapes = self._keys or [{}], self._oddities or [()]
        readable = scan.where(lambda kind: kind.rate > 0)
        sizes = np.bincount(numbers[readable], minlength=len(shapes))
        usual = keys[int(sizes.argmax())]
        if self.own.form == "audiofolder":
            self.usual = f"has the columns {', '.join(name for _, name in self._columns)}"
        elif usual:
            self.usual = "has " + ", ".join(f"{key} as {usual[key]}" for key in usual if "." not in key)
        misfits, degrees = _misfits(scan, 0.02 if self.own.form == "lhotse" else TOLERANCE_SECONDS)
        code = (scan.columns["kind"] * np.int64(len(shapes)) + numbers) * len(misfits) + degrees
        codes, inverse, counts = np.unique(code, return_inverse=True, return_counts=True)
        kinds = []
        words: Counter[str] = Counter()
        for each, count in zip(codes.tolist(), counts.tolist(), strict=True):
            rest, degree = divmod(each, len(misfits))
            kind, shape = scan.kinds[rest // len(shapes)], rest % len(shapes)
            oddities = [*shapes[shape], *([(misfits[degree], True)] if degree else [])]
            row = ", and ".join([*_differences(keys[shape], usual), *(said for said, _ in oddities)])
            self.graded |= {row} if any(is_graded for _, is_graded in oddities) else set()
            kinds.append(kind._replace(row=row if kind.rate else ""))
            words[kinds[-1].row] += count
        common = {"", *(row for row, _ in words.most_common(_MOST_SHAPES))}
        places: dict[Any, int] = {}
        kinds = [kind if kind.row in common else kind._replace(row=_UNLIKE) for kind in kinds]
        renumbered = np.array([places.setdefault(kind, len(places)) for kind in kinds], np.int32)
        return replace(scan, columns=scan.columns | {"kind": renumbered[inverse]}, kinds=list(places))


def _misfits(scan: Scan, tolerance: float) -> tuple[list[str], Array]:
    """Ways in which a stated duration is off, and each clip's. Filters go by it, and so do some readers."""
    excess = scan.columns["stated"] - scan.seconds
    is_off = abs(excess) > np.clip(scan.seconds / 10, 0.005, tolerance)
    degrees = np.where(is_off, 1 + (abs(excess) >= END_SECONDS) + 2 * (excess < 0), 0)
    sizes = ("a little", f"at least {END_SECONDS} s")
    return [
        "",
        *(f"states {size} {way} than its file has" for way in ("more", "less") for size in sizes),
    ], degrees


def _differences(keys: Mapping[str, str], usual: Mapping[str, str]) -> list[str]:
    """Without the keys inside one that differs itself."""
    differing = {key for key in keys.keys() | usual.keys() if keys.get(key) != usual.get(key)}
    outermost = sorted(key for key in differing if key.rpartition(".")[0] not in differing)
    return [f"has {key} as {keys[key]}" if key in keys else f"lacks {key}" for key in outermost]
