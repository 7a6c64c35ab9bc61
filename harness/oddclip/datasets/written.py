"""A dataset's rows as they were written, for a step that reads that very format.

Rows that differ in their keys, types or bytes, or in how they fit their audio, become kinds of their own, so
that each is run. What belongs to the whole file, such as a byte order mark, is a quirk and gets its own run.
"""

import json
import os
import re
import tempfile
import weakref
from array import array
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from oddclip.clips.alteration import END_SECONDS
from oddclip.clips.clip import Recording, Saving, Slot, WrittenRow
from oddclip.datasets.audio import TOLERANCE_SECONDS
from oddclip.datasets.columns import find_columns, plain
from oddclip.datasets.dataset import Dataset, Entry
from oddclip.datasets.formats import lhotse
from oddclip.datasets.formats.json_rows import JsonRows
from oddclip.datasets.formats.table import Table
from oddclip.datasets.lines import BOM, Manifest, encoding_of, open_verbatim, without_strays
from oddclip.datasets.members import read_members
from oddclip.datasets.scan import Array, Scan
from oddclip.datasets.utterances import to_json

_AUDIO_KEYS = {"nemo": ("audiofilepath", "audiofilename"), "funasr": ("source",), "wenet": ("wav",)}
# Formats that keep a row in several files, or apart from its audio. The step gets the values that it states.
_SPREAD = ("kaldi", "fairseq", "nemo")
_MOST_SHAPES = 64
_UNLIKE = "is unlike most others"
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[{}\[\],:]|[^\s{}\[\],:"]+', re.DOTALL)
_TYPES = {str: "text", int: "a number", float: "a number", bool: "true or false", type(None): "null"}
_decode = msgspec.json.Decoder().decode
_tolerantly = json.JSONDecoder(strict=False).decode

Oddity = tuple[str, bool]  # what follows "the row ...", and whether it comes in degrees


class Quirk(NamedTuple):
    """Something in how a file is saved that oddclip reads past, and a step may not."""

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
        except (ValueError, RecursionError):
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
            if (role := roles.get(path[0], "")) in ("audio", "text", "id", "speaker")
            and (len(path) == 1 or (role == "audio" and path[1] in (0, "file", "path")))
            and (role != "text" or line[slot.start] == '"')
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

    def __init__(self, names: Sequence[str], columns: Mapping[str, str], delimiter: str) -> None:
        self._names, self._roles = names, {names.index(name): role for role, name in columns.items()}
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
            if (role := self._roles.get(place, "")) in ("audio", "text", "id", "speaker"):
                is_quoted = len(found[1]) > 1 and found[1][0] == found[1][-1] == '"'
                slots.append(Slot(role, *found.span(1), found[1][1:-1] if is_quoted else found[1]))
        return _with_slots(row, slots, entry)


Layout = JsonLayout | CellLayout
_RESPELT = "spells its path otherwise than the disk does", False


def _is_respelt(written: str, entry: Entry) -> bool:
    """Whether the file was found only by mending its name, as for backslashes. A loader mends nothing."""
    return not entry.path.endswith(written) and not entry.packed and written[:1] not in "{$~"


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
class OwnFormat:
    """A dataset in the step's own format. Without a layout, the step gets a row's values, not its bytes."""

    dataset: Dataset
    form: str
    layout: Layout | None = None
    saving: Saving = field(default_factory=Saving)


def own_format(dataset: Dataset, form: str | None, template: str | None = None) -> OwnFormat | None:
    """None unless the dataset is in `form`. `template` is that of the form `rows`."""
    if not form:
        return None
    layout: Layout | None = None
    saving = Saving(".json" if form == "nemo" else ".jsonl")
    if isinstance(dataset, lhotse.Lhotse):
        layout = CutLayout(dataset) if form == "lhotse" and "recordings" not in dataset.format else None
    elif isinstance(dataset, JsonRows) and dataset.format != "SpeechBrain JSON":
        named = re.search(r'"([^"]+)"\s*:\s*"\{path\}"', template or "") if form == "rows" else None
        keys = (plain(named[1]),) if named else _AUDIO_KEYS.get(form, ())
        layout = JsonLayout(dataset) if plain(dataset.columns().get("audio", "")) in keys else None
    elif isinstance(dataset, Table) and form == "speechbrain" and dataset.format == "SpeechBrain CSV":
        layout = CellLayout(dataset.names, dataset.columns(), dataset.delimiter)
        header = next(islice(_verbatim_lines(dataset.path), dataset.header_line - 1, None))
        saving = Saving(".csv", dataset.delimiter, header.lstrip(BOM))
    elif isinstance(dataset, Manifest) and form == "rows" and template:
        layout, saving = _like_the_template(dataset, template.replace("\\t", "\t"))
    if layout:
        codec = encoding_of(dataset.path)
        return OwnFormat(dataset, form, layout, replace(saving, codec="utf-8" if "utf" in codec else codec))
    return OwnFormat(dataset, form) if form in _SPREAD and form in dataset.format.lower() else None


def _like_the_template(dataset: Manifest, template: str) -> tuple[Layout | None, Saving]:
    """A list is in the template's format if its first row has as many cells, and its file in the same one."""
    delimiter = next((mark for mark in "\t|,;" if mark in template), "")
    names = [cell.strip('" ') for cell in template.split(delimiter)] if delimiter else []
    first = next((entry for entry in dataset.entries() if not entry.broken), None)
    if "{path}" not in names or not first or not first.line or dataset.path.suffix == ".parquet":
        return None, Saving()
    roles = {
        "{path}": "audio",
        "{text}": "text",
        "{id}": "id",
        "{speaker}": "speaker",
        "{duration}": "duration",
    }
    cells = next(islice(_verbatim_lines(dataset.path), first.line - 1, None)).split(delimiter)
    file = os.path.basename(first.path)
    if len(cells) != len(names) or not cells[names.index("{path}")].strip('" \r\n').endswith(file):
        return None, Saving()
    layout = CellLayout(names, {roles[name]: name for name in names if name in roles}, delimiter)
    return layout, Saving({"\t": ".tsv", "|": ".txt"}.get(delimiter, ".csv"), delimiter)


def _verbatim_lines(path: Path) -> Iterator[str]:
    with open_verbatim(path) as stream:
        yield from stream


class WrittenRows:
    """The rows of a scan's clips, in a temporary file. In `scan`, rows too sort clips into kinds."""

    def __init__(self, own: OwnFormat, scan: Scan, shard: tuple[int, int] | None = None) -> None:
        self.own = own
        self.quirks: dict[str, Quirk] = {}
        self.graded = {_UNLIKE}  # values of `Kind.row` within which rows still differ
        self.usual = "as it is written"  # what the commonest row is like
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = array("q", [0])
        shapes: dict[tuple[Hashable, tuple[Oddity, ...]], int] = {}
        numbers = self._read(scan, shard or (1, 1), shapes) if own.layout else np.zeros(len(scan), np.int64)
        if shard and shard[0] > 1:
            self.quirks.clear()  # the first shard answers for the whole file
        self.scan = self._sorted(scan, numbers, list(shapes) or [((), ())])

    def row(self, index: int, recording: Recording) -> Recording:
        """The recording with its row. It must name the whole file that the row does."""
        entry, kind, own = self.scan.entries[index], self.scan.kind(index), self.own
        scale = (kind.rate or 16000) if entry.in_samples else 1
        offset, duration = (None if each is None else each / scale for each in (entry.offset, entry.duration))
        omit = "text" if entry.text is None and own.form == "kaldi" else None
        row = WrittenRow(own.form, recording.id, recording.text, recording.speaker, saving=own.saving)
        row = replace(row, offset=offset, duration=duration, omit=omit)
        if own.layout:
            start, end = self._ends[index : index + 2]
            line = os.pread(self._file.fileno(), end - start, start).decode(errors="surrogatepass")
            row = own.layout.locate(line, entry, replace(row, line=line))
        return replace(recording, row=row, speaker=row.speaker)

    def _read(self, scan: Scan, shard: tuple[int, int], shapes: dict[Any, int]) -> Array:
        """Keeps each row, and gives the number of its shape."""
        layout, numbers, size = self.own.layout, array("q"), 0
        assert layout
        is_utf8 = self.own.saving.codec == "utf-8"
        rates = [kind.rate for kind in scan.kinds]
        lines = zip(self._lines(scan, shard), scan.columns["kind"].data, strict=False)
        for (entry, line), kind in lines:
            size += self._file.write(line.encode(errors="surrogatepass"))
            self._ends.append(size)
            if not rates[kind]:
                numbers.append(0)
                continue
            structure, oddities = layout.shape(line, entry, rates[kind])
            if not line.isascii() and not (is_utf8 and _is_clean(line)):
                oddities.append(("is not UTF-8", False))
            if (shape := (structure, tuple(oddities))) not in shapes and len(shapes) > 100 * _MOST_SHAPES:
                shape = (), ((_UNLIKE, True),)
            numbers.append(shapes.setdefault(shape, len(shapes)))
        self._file.flush()
        return np.array(numbers)

    def _lines(self, scan: Scan, shard: tuple[int, int]) -> Iterator[tuple[Entry, str]]:
        """Each entry with its row, which has a line end."""
        dataset, entries = self.own.dataset, map(scan.entries.__getitem__, range(len(scan)))
        is_composed = isinstance(dataset, lhotse.Lhotse) and dataset.recordings
        if not isinstance(dataset, JsonRows) or not (dataset.document or is_composed):
            yield from self._plain_lines(entries)
            return
        path = dataset.recordings if isinstance(dataset, lhotse.Lhotse) else None
        recordings = lhotse.read_recordings(path) if path else {}
        members = islice(read_members(dataset.path, dataset.document), shard[0] - 1, None, shard[1])
        for entry, member in zip(entries, members, strict=False):
            if path and not entry.broken:
                yield (
                    entry,
                    to_json(lhotse.cut_of(member.value, recordings[member.value["recording_id"]])) + "\n",
                )
            else:
                yield entry, re.sub(r"\s*[\r\n]\s*", " ", member.text) + "\n"
        if not path:
            self._note_container(is_document=True)

    def _plain_lines(self, entries: Iterator[Entry]) -> Iterator[tuple[Entry, str]]:
        saving, wanted, taken = self.own.saving, next(entries, None), ""
        first, above = wanted.line if wanted else 0, ""
        self._note_container(is_document=False)
        for number, line in enumerate(_verbatim_lines(self.own.dataset.path), 1):
            if line[0] == BOM:
                line = line.lstrip(BOM)
                marked = {"head": BOM + saving.head} if number == 1 else {"between": BOM}
                if encoding_of(self.own.dataset.path) == "utf-8":
                    self._note(number, "has a byte order mark", "save it as UTF-8 without one", **marked)
            if wanted and wanted.line <= number:
                taken += line
                if number == wanted.line + wanted.more_lines:
                    yield wanted, taken if taken.endswith(("\n", "\r")) else taken + "\n"
                    wanted, taken = next(entries, None), ""
            elif not line.strip(f" \t\r\n{saving.delimiter}"):
                empty = {"head": line + saving.head} if number < first else {"between": line}
                self._note(number, "has an empty line", "delete such lines", **empty)
            elif line == saving.head and number > first:
                self._note(number, "has its header again", "delete that line", between=line)
            elif number < first and line != saving.head and not above:
                above = line
                self._note(number, "has a line that is no row", "delete it", head=line + saving.head)

    def _note_container(self, *, is_document: bool) -> None:
        path, saving = self.own.dataset.path, self.own.saving
        with path.open("rb") as stream:
            is_gzipped = stream.read(2) == b"\x1f\x8b"
        suffix = "".join(path.suffixes[-2:]) if path.suffix == ".gz" else path.suffix
        words = ["is one JSON array"] if is_document else []
        words += ["is gzipped"] if is_gzipped else []
        if words or (self.own.form == "lhotse" and suffix != saving.suffix):  # lhotse goes by the name
            brackets = {"head": "[\n", "between": ",", "tail": "]\n"} if is_document else {}
            remedy = f"save it as plain text with a row on each line, named *{saving.suffix}"
            said = " and ".join(words) or f"is named *{suffix}"
            self._note(1, said, remedy, suffix=suffix, is_gzipped=is_gzipped, **brackets)
        if (codec := encoding_of(path)).startswith(("utf-16", "utf-32")):
            self._note(1, f"is {codec[:6].upper()}", "save it as UTF-8", codec=codec, head=BOM + saving.head)

    def _note(self, line: int, words: str, remedy: str, **changes: Any) -> None:
        self.quirks.setdefault(words, Quirk(line, words, remedy, replace(self.own.saving, **changes)))

    def _sorted(self, scan: Scan, numbers: Array, shapes: list[tuple[Hashable, tuple[Oddity, ...]]]) -> Scan:
        readable = scan.where(lambda kind: kind.rate > 0)
        sizes = np.bincount(numbers[readable], minlength=len(shapes))
        layout = self.own.layout
        keys = [layout.describe(structure) if layout else {} for structure, _ in shapes]
        usual = keys[int(sizes.argmax())]
        if usual:
            self.usual = "has " + ", ".join(f"{key} as {usual[key]}" for key in usual if "." not in key)
        misfits, degrees = _misfits(scan, 0.02 if self.own.form == "lhotse" else TOLERANCE_SECONDS)
        code = (scan.columns["kind"] * np.int64(len(shapes)) + numbers) * len(misfits) + degrees
        codes, inverse, counts = np.unique(code, return_inverse=True, return_counts=True)
        kinds = []
        words: Counter[str] = Counter()
        for each, count in zip(codes.tolist(), counts.tolist(), strict=True):
            rest, degree = divmod(each, len(misfits))
            kind, shape = scan.kinds[rest // len(shapes)], rest % len(shapes)
            oddities = [*shapes[shape][1], *([(misfits[degree], True)] if degree else [])]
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
