"""LJSpeech's `id|text|normalised text`, with no header, and the `path|text` lists that follow it."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import mode

from oddclip.datasets.columns import split_line
from oddclip.datasets.dataset import Entry, Hints, Locator, is_audio
from oddclip.datasets.lines import Manifest, first_lines, read_lines
from oddclip.datasets.utterances import Utterance, file_stems, link, one_line, write_lines
from oddclip.errors import UsageError

_ROW = re.compile(r"[^|\t\0]*[^|\s][^|\t\0]*\|.*[^|\s]")
_LANGUAGE = re.compile(r"[A-Za-z]{2,3}([-_][A-Za-z_]{2,8})?")
_LABEL = re.compile(r"[\w.-]*[\d_][\w.-]*|", re.ASCII)  # a number, a speaker's id, or nothing


@dataclass(frozen=True)
class LJSpeech(Manifest):
    """An entry for each line from `first_line` on. Its cells are told apart by what they hold."""

    first_line: int
    delimiter: str = "|"

    @cached_property
    def cells(self) -> tuple[int, int]:
        """Those of the audio and the text, from 0. Lists have a speaker and a language anywhere."""
        lines = first_lines(self.path)[self.first_line - 1 :]
        rows = [row for line in lines if len(row := _cells(line, self.delimiter)) > 1 and row[0].strip()]
        width = mode([len(row) for row in rows] or [2])
        columns = [[row[at].strip() for row in rows if len(row) == width] for at in range(width)]
        files = [at for at, column in enumerate(columns) if 2 * sum(map(is_audio, column)) > len(column)]
        audio = files[0] if files else 0
        if chosen := self.hints.columns.get("text"):
            if not chosen.isdecimal() or not 0 < int(chosen) <= width:
                raise UsageError(f"{self.path}: has no header; give --text-column a number up to {width}")
            return audio, int(chosen) - 1
        has_language = not audio and width > 3 and all(map(_LANGUAGE.fullmatch, columns[2]))
        if has_language and not all(map(str.isdecimal, columns[3])):
            return audio, 3  # as GPT-SoVITS and Bert-VITS2 have it
        others = [at for at in range(width) if at != audio]
        wordy = [at for at in others if not all(map(_LABEL.fullmatch, columns[at]))] or others
        if not files:
            return audio, 2 if 2 in wordy else wordy[0]  # the normalised text

        def likeness(at: int) -> tuple[bool, int]:
            return 2 * len(set(columns[at])) > len(rows), sum(map(len, columns[at]))

        return audio, max(wordy, key=likeness)

    def columns(self) -> dict[str, str]:
        return {role: f"cell {at + 1}" for role, at in zip(("audio", "text"), self.cells, strict=True)}

    def entries(self) -> Iterator[Entry]:
        locate = Locator(self.path.parent, self.hints, "wavs")
        audio_at, text_at = self.cells
        for number, line in read_lines(self.path):
            if number < self.first_line or not line.strip(' \t|;,"'):
                continue
            cells = _cells(line, self.delimiter)
            if len(cells) <= max(1, audio_at) or not (name := cells[audio_at].strip()):
                yield Entry(number, broken=f"is no row; write ID{self.delimiter}transcript")
                continue
            text = cells[min(text_at, len(cells) - 1)].strip()
            if is_audio(name):
                yield Entry(number, locate(name), None, text)
            else:
                yield Entry(number, locate(name + ".wav"), name, text or cells[1].strip())


def recognise(path: Path, hints: Hints) -> LJSpeech | None:
    head = list(enumerate(first_lines(path), 1))
    rows = [number for number, line in head if _ROW.match(line) and not line.startswith("sep=")]
    if rows and 2 * len(rows) >= sum(bool(line.strip(" \t|")) for _, line in head[rows[0] - 1 :]):
        return LJSpeech("LJSpeech", path, hints, rows[0])
    # A spreadsheet saves it with its own delimiter. With no header to go by, the audio is the evidence.
    locate = Locator(path.parent, hints, "wavs")
    for delimiter in "\t;,":
        rows = [n for n, line in head if line.partition(delimiter)[2].strip(delimiter + " ")]
        names = (_cells(head[n - 1][1], delimiter)[0].strip() for n in rows)
        files = (locate(name if is_audio(name) else name + ".wav") for name in names)
        # A table has its audio in another cell, under a name that is not known.
        is_table = any(is_audio(cell.strip()) for n in rows for cell in _cells(head[n - 1][1], delimiter)[1:])
        if not is_table and any(map(os.path.isfile, files)):
            return LJSpeech("LJSpeech", path, hints, rows[0], delimiter)
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    """LJSpeech's own quotes are text, and need not be closed."""
    quoted = delimiter != "|" or line.startswith('"') or '""' in line
    return (split_line(line, delimiter) if quoted else None) or line.split(delimiter)


def write_corpus(target: Path, utterances: Sequence[Utterance]) -> Path:
    """A folder with metadata.csv and wavs/. Its loaders add .wav to the id, whatever the file holds."""
    (target / "wavs").mkdir(parents=True)
    lines = []
    for each, name in zip(utterances, file_stems(each.clip.id for each in utterances), strict=True):
        link(each.path, target / "wavs" / f"{name}.wav")
        text = one_line(each.clip.text, "|")
        lines.append(f"{name}|{text}|{text}")
    write_lines(target / "metadata.csv", lines)
    return target
