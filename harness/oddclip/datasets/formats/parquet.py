"""Hugging Face's Parquet and Arrow files, with the audio inside or beside them. Needs the `parquet` extra."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from oddclip.datasets.columns import USUAL_NAMES, Rows, find_columns, plain, require_columns
from oddclip.datasets.corpus import Content, Shard
from oddclip.datasets.dataset import Entry, Hints, Locator
from oddclip.datasets.packed import Cells, batches
from oddclip.errors import UsageError
from oddclip.files.writing import replacing

FORMAT, ARROW_FORMAT = "Hugging Face Parquet", "Hugging Face Arrow"
SUFFIXES = (".parquet", ".arrow", ".feather")
_PARQUET, _ARROW_FILE, _ARROW_STREAM = _MARKS = b"PAR1", b"ARRO", b"\xff\xff\xff\xff"


@dataclass(frozen=True)
class Parquet(Shard):
    """An entry for each row of a Parquet or Arrow file. Its copy has the same schema."""

    names: tuple[str, ...]
    unread: tuple[str, ...]  # the other columns of audio or bytes

    def contents(self) -> Iterator[tuple[Entry, Content]]:
        """An entry's line is its row."""
        rows = Rows(Locator(self.path.parent, self.hints), self.hints)
        self.tally.columns.update(columns := find_columns(self.names, self.hints))
        for name in self.unread:
            self.tally.skip(
                f"the column {name}", "is not checked; name it with --audio-column if it is the audio"
            )
        file, audio = str(self.path.absolute()), columns["audio"]
        others = [name for name in self.names if name != audio and name not in self.unread]
        number, first, last_group = 0, 0, -1
        with _reading(self.path):
            for group, batch in batches(file):
                first, last_group = first if group == last_group else number, group
                cells = Cells(batch[audio])
                values = (
                    json.loads(json.dumps(batch.select(others).to_pylist(), default=str)) if others else []
                )
                for place, name in enumerate(cells.names):
                    row, content = values[place] if others else {}, cells[place]
                    number += 1
                    if content is None:
                        yield rows.entry(number, row | {audio: name}), None
                        continue
                    self.tally.columns.pop("offset", None)
                    self.tally.columns.pop("end", None)
                    stem = (
                        os.path.splitext(os.path.basename(name))[0] if name else f"{self.path.stem}#{number}"
                    )
                    packed = "cell", file, audio, group, number - first - 1
                    yield rows.held(number, row, stem, f"{file}#{name or number}", packed), content

    def write(self, target: Path, keep: Sequence[int]) -> None:
        with _reading(self.path) as pyarrow, replacing(target) as stream:
            mark = _mark(self.path)
            writers = {_PARQUET: pyarrow.parquet.ParquetWriter, _ARROW_FILE: pyarrow.ipc.new_file}
            first = 0
            with writers.get(mark, pyarrow.ipc.new_stream)(stream, _schema(self.path)) as writer:
                for table in _groups(self.path):
                    kept = [bool(each) for each in keep[first : first + len(table)]]
                    first += len(table)
                    if any(kept):  # `datasets` stops at a group without rows
                        writer.write(table if all(kept) else table.filter(pyarrow.array(kept)))


def _mark(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(4)


def is_parquet(path: Path) -> bool:
    """Or Arrow."""
    return _mark(path) in _MARKS


def raw_rows(path: Path) -> Iterator[str]:
    """Each row with all that it holds, to compare files by."""
    with _reading(path):
        for _, batch in batches(str(path)):
            yield from map(repr, batch.to_pylist())


def recognise(path: Path, hints: Hints) -> Parquet | None:
    if not is_parquet(path):
        return None
    schema = _schema(path)
    holders = [each.name for each in schema if "binary" in str(each.type) or "array: " in str(each.type)]
    # LibriSpeech and Common Voice have `file` or `path` too, naming a file on the publisher's machine.
    likely = [
        *(name for name in schema.names if name == "audio"),
        *(name for name in _typed_as_audio(schema) if name in holders),
        *(name for name in holders if plain(name) in (*USUAL_NAMES["audio"], "audiobytes", "flac", "mp3")),
    ]
    if likely and "audio" not in hints.columns:
        hints = replace(hints, columns={**hints.columns, "audio": likely[0]})
    require_columns(path, schema.names, hints)
    unread = tuple(name for name in holders if name != find_columns(schema.names, hints)["audio"])
    return Parquet(
        FORMAT if _mark(path) == _PARQUET else ARROW_FORMAT, path, hints, tuple(schema.names), unread
    )


def _typed_as_audio(schema: Any) -> list[str]:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return [
            name for name, each in features.items() if isinstance(each, dict) and each.get("_type") == "Audio"
        ]
    except (TypeError, LookupError, ValueError, AttributeError):
        return []


def _schema(path: Path) -> Any:
    with _reading(path) as pyarrow:
        if (mark := _mark(path)) == _PARQUET:
            with pyarrow.parquet.ParquetFile(path) as file:
                return file.schema_arrow
        with pyarrow.memory_map(str(path)) as mapped:
            return (pyarrow.ipc.open_file if mark == _ARROW_FILE else pyarrow.ipc.open_stream)(mapped).schema


def _groups(path: Path) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    if _mark(path) != _PARQUET:
        yield from (batch for _, batch in batches(str(path)))
        return
    with ParquetFile(path) as file:
        yield from map(file.read_row_group, range(file.num_row_groups))


@contextmanager
def _reading(path: Path) -> Iterator[Any]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise UsageError(f"{path}: reading it needs pyarrow; pip install 'oddclip[parquet]'") from error
    try:
        yield pyarrow
    except (pyarrow.ArrowException, OSError) as error:
        raise UsageError(f"{path}: is cut short or damaged ({error!s:.200}); copy it again") from error
