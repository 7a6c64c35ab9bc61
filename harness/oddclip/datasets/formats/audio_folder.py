"""A folder with its metadata inside: Hugging Face's, whole or in splits, and LJSpeech's."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from oddclip.datasets.dataset import Dataset, Entry, Hints
from oddclip.datasets.folders import link_rest, list_top, new_folder
from oddclip.datasets.formats import json_rows, ljspeech, parquet, table
from oddclip.errors import UsageError

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


@dataclass(frozen=True)
class AudioFolder:
    form: str
    folder: Path
    parts: tuple[Dataset, ...]

    @property
    def path(self) -> Path:
        return self.parts[0].path if len(self.parts) == 1 else self.folder

    @property
    def inputs(self) -> tuple[Path, ...]:
        return (self.folder,)

    def entries(self) -> Iterator[Entry]:
        for part in self.parts:
            for entry in part.entries():
                if entry.broken and len(self.parts) > 1:
                    entry = entry._replace(path=str(part.path))
                yield entry

    def outputs(self, target: Path) -> tuple[Path, ...]:
        return (target,)

    def write(self, target: Path, keep: Sequence[int]) -> None:
        # Hugging Face refuses a folder with audio that its metadata lacks, so the file goes with its row.
        gone: set[str] = set()
        used: set[str] = set()
        first = 0
        with new_folder(target) as draft:
            for part in self.parts:
                last = first
                for last, entry in enumerate(part.entries(), first + 1):
                    (used if keep[last - 1] else gone).add(os.path.normpath(entry.path))
                part.write(draft / part.path.relative_to(self.folder), keep[first:last])
                first = last
            link_rest(self.folder, draft, gone - used)


def recognise(folder: Path, hints: Hints) -> AudioFolder | None:
    files = list_top(folder, 2, (*_METADATA, ".parquet"))
    metadata = [file for file in files if file.name in _METADATA]
    if not metadata:
        shards = tuple(_part(file, hints) for file in files if file.suffix == ".parquet")
        return AudioFolder(parquet.FORM, folder, shards) if shards else None
    first = {file.parent: file for file in reversed(metadata)}
    outermost = [file for parent, file in first.items() if first.keys().isdisjoint(parent.parents)]
    parts = tuple(_part(file, hints) for file in sorted(outermost))
    return AudioFolder(
        "LJSpeech" if parts[0].form == "LJSpeech" else "Hugging Face audio folder", folder, parts
    )


def _part(file: Path, hints: Hints) -> Dataset:
    for form in (parquet, json_rows, table, ljspeech):
        part: Dataset | None = form.recognise(file, hints)
        if part:
            return part
    table.refuse(file, hints)
    raise UsageError(f"{file}: lists no clips; give it a header with file_name, and a row for each clip")
