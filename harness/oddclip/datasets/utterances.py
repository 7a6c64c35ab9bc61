"""The clips that a dataset is written from, and the escaping that keeps their words data in every format."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oddclip.clips.clip import StagedClip, distinct
from oddclip.datasets.columns import USUAL_NAMES, plain
from oddclip.errors import UsageError

LINE_BREAKS = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"  # all that str.splitlines() splits at
_RAW_IN_JSON = re.compile(f"[{LINE_BREAKS}\ud800-\udfff]")
_SPAN_COLUMNS = {*USUAL_NAMES["offset"], *USUAL_NAMES["end"]}
_LONGEST_STEM = 60  # letters of up to four bytes, in a file name of 255


@dataclass(frozen=True)
class Utterance:
    """A staged clip and its absolute audio file, which may be damaged, empty or missing."""

    clip: StagedClip
    path: Path
    # The rate before a probe changed the header. Another duration would move the clip to another batch.
    listed_rate: int | None = None

    @property
    def rate(self) -> int:
        """What a manifest's lengths are reckoned at."""
        return self.listed_rate or self.clip.sample_rate

    @property
    def duration(self) -> float:
        """In seconds, as a manifest would state it."""
        return self.clip.samples / self.rate if self.rate else 0.0

    @property
    def is_segment(self) -> bool:
        return self.clip.file_samples is not None

    @property
    def offset(self) -> float:
        """Seconds into its file."""
        return self.clip.start / self.rate if self.rate else 0.0

    @property
    def extra(self) -> dict[str, Any]:
        """A real dataset's other columns, without those that chose a part of a file: it is cut already."""
        return {name: value for name, value in self.clip.extra.items() if plain(name) not in _SPAN_COLUMNS}

    def row(self, columns: Mapping[str, Any], *, audio: str = "", text: str = "") -> dict[str, Any]:
        """These columns, and then the extra ones with other names. `audio` and `text` may be omitted."""
        row = {**columns, **{name: value for name, value in self.extra.items() if name not in columns}}
        if self.clip.omit:
            del row[audio if self.clip.omit == "audio" else text]
        return row


def to_json(value: object) -> str:
    """JSON that is one line to any reader. msgspec would leave U+2028 raw, and refuse a path's stray byte."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return _RAW_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def one_line(text: str, delimiter: str = "") -> str:
    """The text with a space for each line break, NUL and delimiter."""
    return re.sub(f"[\0{LINE_BREAKS}{re.escape(delimiter)}]", " ", text)


def one_word(text: str) -> str:
    """An id or speaker for a format that splits at spaces."""
    return re.sub(r"[\s\0-\x1f\x7f]", "_", text) or "_"


def quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


def csv_cell(cell: str, delimiter: str = ",") -> str:
    """Quoted where it must be, and where a reader that skips spaces would lose some."""
    if cell != cell.strip() or any(mark in cell for mark in f'{delimiter}"{LINE_BREAKS}'):
        return quoted(cell)
    return cell


def file_stems(names: Iterable[str]) -> list[str]:
    """Distinct names for files that are not hidden, and that no glob, shell or table takes apart."""
    return distinct(re.sub(r"[^\w.@+-]|^[._-]+", "_", name[:_LONGEST_STEM]) or "_" for name in names)


def place_audio(utterances: Iterable[Utterance], folder: Path) -> list[Path]:
    """Puts each audio file into the folder, under its own name as far as that is plain."""
    paths = [utterance.path for utterance in utterances]
    folder.mkdir(parents=True, exist_ok=True)
    placed = []
    for path, stem in zip(paths, file_stems(path.stem for path in paths), strict=True):
        placed.append(folder / (stem + re.sub(r"[^\w.]", "_", path.suffix)))
        link(path, placed[-1])
    return placed


def link(source: Path, target: Path) -> None:
    """A hard link, or else a copy: loaders resolve a symbolic link. A missing file stays missing."""
    with suppress(FileNotFoundError):
        try:
            os.link(source, target)
        except OSError:
            shutil.copyfile(source, target)


def writable_paths(utterances: Iterable[Utterance], folder: Path, unfit: str = "") -> list[str]:
    """The audio's paths, for a format that cannot hold a line break or a match of the pattern `unfit`.

    If one has either, the audio is placed in `folder`. Raises UsageError if that path is no better.
    """
    utterances = list(utterances)
    pattern = re.compile(f"[{LINE_BREAKS}]|{unfit}" if unfit else f"[{LINE_BREAKS}]")
    paths = [str(utterance.path) for utterance in utterances]
    if any(map(pattern.search, paths)):
        paths = [str(path) for path in place_audio(utterances, folder)]
    if found := next(filter(None, map(pattern.search, paths)), None):
        raise UsageError(
            f"{found.string!r}: this format cannot hold a path with {found[0]!r}; "
            "set TMPDIR to a folder without it"
        )
    return paths


def write_lines(path: Path, lines: Iterable[str]) -> Path:
    """Writes UTF-8 in which a path keeps its bytes, and returns `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))
    return path
