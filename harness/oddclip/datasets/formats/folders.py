"""Folders of audio: with metadata, as Hugging Face's and LJSpeech's, or with a text file for each clip."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oddclip.datasets.corpus import Place, mirror
from oddclip.datasets.dataset import Dataset, Entry, Hints, Reading, is_audio
from oddclip.datasets.folders import link_rest, new_folder, walk
from oddclip.datasets.formats import json_rows, ljspeech, parquet, table
from oddclip.datasets.lines import copy_without, read_lines
from oddclip.datasets.utterances import Utterance, place_audio, to_json
from oddclip.errors import UsageError

METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def format_of(part: Dataset) -> str:
    """Of the folder that it is a part of."""
    is_hub = part.path.name in METADATA and not isinstance(part, ljspeech.LJSpeech)
    return "Hugging Face audio folder" if is_hub else part.format


def described_by(file: Path, hints: Hints) -> Dataset:
    for reader in (parquet, json_rows, table, ljspeech):
        part: Dataset | None = reader.recognise(file, hints)
        if part:
            return part
    table.refuse(file, hints)
    raise UsageError(f"{file}: lists no clips; give it a header with file_name, and a row for each clip")


_SIDECARS = (".normalized.txt", ".txt", ".lab")
_LISTS = ".trans.txt"


@dataclass(frozen=True)
class PlainFolder:
    """Every audio file at any depth, with the transcript that lies beside it. Its copy links the audio."""

    path: Path
    without: frozenset[str] = frozenset()  # folders that are read as something else
    format: str = "folder of audio"

    @property
    def inputs(self) -> tuple[Path, ...]:
        return (self.path,)

    def entries(self) -> Iterator[Entry]:
        top = len(os.path.join(os.path.abspath(self.path), ""))
        for parent, files in walk(self.path, self.without):
            notes = {name for name in files if name.endswith(_SIDECARS)}
            listed = {
                stem: text
                for name in sorted(notes)
                if name.endswith(_LISTS)
                for _, stem, text in _listed(Path(parent, name))
            }
            prefix = os.path.join(parent, "")
            for name in filter(is_audio, files):
                stem = name.rpartition(".")[0]
                text = listed.get(stem)
                if notes and (
                    sidecar := next((stem + end for end in _SIDECARS if stem + end in notes), None)
                ):
                    text = " ".join(line.strip() for _, line in read_lines(Path(parent, sidecar))).strip()
                yield Entry(0, prefix + name, prefix[top:] + stem, text)

    def reading(self) -> Reading:
        return Reading((self.path,))

    def outputs(self, target: Path) -> tuple[Path, ...]:
        return (target,)

    def files(self) -> Iterator[str]:
        for parent, files in walk(self.path, self.without):
            yield from (os.path.join(parent, name) for name in files if is_audio(name))

    def write(self, target: Path, keep: Sequence[int]) -> None:
        with new_folder(target) as draft:
            link_rest(self.path, draft, self.copy(mirror(self.path, draft), keep))

    def copy(self, place: Place, keep: Sequence[int]) -> set[str]:
        """Writes the lists of transcripts, and returns the files that are to be left out."""
        gone = {file for file, kept in zip(self.files(), keep, strict=True) if not kept}
        for parent, files in walk(self.path, self.without):
            clips = [
                (name.rpartition(".")[0], os.path.join(parent, name)) for name in files if is_audio(name)
            ]
            stems = {stem for stem, _ in clips} - {stem for stem, path in clips if path not in gone}
            gone.update(os.path.join(parent, stem + end) for stem in stems for end in _SIDECARS)
            for file in (Path(parent, name) for name in files if name.endswith(_LISTS)):
                copy_without(
                    file, place(file), {number for number, stem, _ in _listed(file) if stem in stems}
                )
        return gone


def notes_among(names: Sequence[str], audio: Sequence[str]) -> set[str]:
    """Those that hold transcripts of this audio."""
    sidecars = {name.rpartition(".")[0] + end for name in audio for end in _SIDECARS}
    return {name for name in names if name in sidecars or name.endswith(_LISTS)}


def _listed(file: Path) -> Iterator[tuple[int, str, str]]:
    for number, line in read_lines(file):
        stem, text, *_ = *line.strip().split(None, 1), "", ""
        yield number, stem, text


# `datasets` makes the column `audio` itself, and takes the others for more files to load.
_RESERVED = re.compile(r"audio|(.*_)?file_names?")


def write_audiofolder(
    folder: Path, train: Sequence[Utterance], valid: Sequence[Utterance]
) -> tuple[Path, Path]:
    """A root with train/ and validation/, each with its audio and metadata.jsonl; and the second of them."""
    extra = _uniform([each.extra for each in (*train, *valid)])
    for split, utterances in (("train", train), ("validation", valid)):
        rows = []
        for each, path in zip(utterances, place_audio(utterances, folder / split), strict=True):
            clip = each.clip
            text = None if clip.omit == "text" else clip.text  # a column cannot be left out
            row = {"file_name": path.name, "text": text, "id": clip.id, "speaker": clip.speaker}
            rows.append({**row, **next(extra), **row})
        if rows:  # an empty file would keep `datasets` from opening the other split too
            json_rows.write_json_lines(folder / split / "metadata", rows)
    return folder, folder / "validation"


def _uniform(rows: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The rows with the same columns and types, which `datasets` demands of all rows in all splits."""
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row if not _RESERVED.fullmatch(name)):
        values = [row.get(name) for row in rows]
        kinds = set(map(type, values)) - {type(None)}
        if kinds == {int, float}:
            values = [value if value is None else float(value) for value in values]
        elif len(kinds) > 1:
            values = [value if value is None or type(value) is str else to_json(value) for value in values]
        first = next((value for value in values if value is not None), None)
        columns[name] = [first if value is None else value for value in values]
    return ({name: values[place] for name, values in columns.items()} for place in range(len(rows)))


def write_plain(target: Path, utterances: Sequence[Utterance]) -> Path:
    """A folder with the audio alone, so that a script may load everything in it."""
    place_audio(utterances, target)
    return target
