"""Hugging Face's Parquet files, with the audio inside or beside them. Needs the `parquet` extra."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oddclip.datasets.columns import Rows, find_columns, require_columns
from oddclip.datasets.dataset import Entry, Hints, Locator
from oddclip.datasets.lines import Manifest
from oddclip.errors import UsageError
from oddclip.files.writing import replacing

FORMAT = "Hugging Face Parquet"


@dataclass(frozen=True)
class Parquet(Manifest):
    def entries(self) -> Iterator[Entry]:
        """An entry's line is its row. The audio stays in the file, for whoever reads the header."""
        rows = Rows(Locator(self.path.parent, self.hints), self.hints)
        with _opened(self.path) as file:
            audio = find_columns(file.schema_arrow.names, self.hints)["audio"]
            number = 0
            for group in range(file.num_row_groups):
                for place, (row, inside) in enumerate(_rows(file.read_row_group(group), audio)):
                    number += 1
                    name = row[audio]
                    if inside:
                        row[audio] = "/"
                    entry = rows.entry(number, row)
                    if inside and not entry.broken:
                        entry = entry._replace(
                            id=entry.id or (Path(name).stem if name else f"{self.path.stem}#{number}"),
                            path=f"{self.path.absolute()}#{name or number}",
                            packed=("parquet", str(self.path.absolute()), audio, group, place),
                        )
                    yield entry

    def columns(self) -> dict[str, str]:
        with _opened(self.path) as file:
            return find_columns(file.schema_arrow.names, self.hints)

    def write(self, target: Path, keep: Sequence[int]) -> None:
        import pyarrow
        from pyarrow.parquet import ParquetWriter

        with _opened(self.path) as file, replacing(target) as stream:
            first = 0
            with ParquetWriter(stream, file.schema_arrow) as writer:
                for group in range(file.num_row_groups):
                    table = file.read_row_group(group)
                    kept = [bool(each) for each in keep[first : first + len(table)]]
                    writer.write_table(table.filter(pyarrow.array(kept, pyarrow.bool_())))
                    first += len(table)


def is_parquet(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(4) == b"PAR1"


def raw_rows(path: Path) -> Iterator[str]:
    """Each row with all that it holds, to compare files by."""
    with _opened(path) as file:
        for batch in file.iter_batches(64):
            yield from map(repr, batch.to_pylist())


def recognise(path: Path, hints: Hints) -> Parquet | None:
    if not is_parquet(path):
        return None
    with _opened(path) as file:
        require_columns(path, file.schema_arrow.names, hints)
        # LibriSpeech and Common Voice have `file` or `path` too, naming a file on the publisher's machine.
        if "audio" in file.schema_arrow.names and "audio" not in hints.columns:
            hints = Hints(hints.root, {**hints.columns, "audio": "audio"})
    return Parquet(FORMAT, path, hints)


def _rows(table: Any, audio: str) -> Iterator[tuple[dict[str, Any], bool]]:
    """Each row in JSON's types, with the audio's name in place of its bytes, and whether it has bytes."""
    import pyarrow

    column = table[audio].combine_chunks()
    names, inside = [None] * len(table), [False] * len(table)
    if pyarrow.types.is_struct(column.type):
        fields = dict(zip((field.name for field in column.type), column.flatten(), strict=True))
        names = fields["path"].to_pylist() if "path" in fields else names
        inside = fields["bytes"].is_valid().to_pylist() if "bytes" in fields else inside
    elif "binary" in str(column.type):
        inside = column.is_valid().to_pylist()
    else:
        names = column.to_pylist()
    others = table.drop_columns([each.name for each in table.schema if "binary" in str(each.type)])
    rows = json.loads(json.dumps(others.to_pylist(), default=str)) or [{} for _ in names]
    return ((row | {audio: name}, held) for row, name, held in zip(rows, names, inside, strict=True))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ImportError as error:
        raise UsageError(f"{path}: reading Parquet needs pyarrow; pip install 'oddclip[parquet]'") from error
    try:
        with ParquetFile(path) as file:
            yield file
    except (pyarrow.ArrowException, OSError) as error:
        raise UsageError(f"{path}: is cut short or damaged ({error!s:.200}); copy it again") from error
