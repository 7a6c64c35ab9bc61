"""Multilingual LibriSpeech: each split has transcripts.txt and audio/SPEAKER/BOOK/ID.flac."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from oddclip.datasets.columns import split_line
from oddclip.datasets.corpus import Place
from oddclip.datasets.dataset import Entry, Hints, is_audio
from oddclip.datasets.lines import Manifest, copy_without, first_lines, read_lines

_ROW = re.compile(r'"?(([^\W_]+)_([^\W_]+)_[^\W_]+)"?(?:[\t;, ](.*))?')


@dataclass(frozen=True)
class Split(Manifest):
    """One transcripts.txt, whose ids lead to the files under the folder `audio`."""

    audio: str
    suffix: str

    def entries(self) -> Iterator[Entry]:
        started = False  # lines above the first row are a title
        for number, line in read_lines(self.path):
            if row := _ROW.fullmatch(line.strip()):
                name, speaker, book, text = row.groups("")
                text = text.strip().partition("\t")[0]
                if row[0][0] == '"' or line[len(name) : len(name) + 1] in ",;":  # saved by a spreadsheet
                    text = (split_line(text, "\t") or [text])[0]
                started = True
                yield Entry(number, f"{self.audio}/{speaker}/{book}/{name}{self.suffix}", name, text, speaker)
            elif (rest := line.strip(" \t,;")) and (started or "\t" in rest):
                yield Entry(number, broken="is no row; write SPEAKER_BOOK_NUMBER, a tab and the transcript")

    def copy(self, place: Place, keep: Sequence[int]) -> None:
        super().copy(place, keep)
        gone = {entry.id for entry, kept in zip(self.entries(), keep, strict=True) if not kept}
        folder = self.path.parent
        for file in (*folder.glob("segments.txt"), *folder.glob("limited_supervision/**/handles.txt")):
            lines = {number for number, line in read_lines(file) if gone.intersection(line.split()[:1])}
            copy_without(file, place(file), lines)


def recognise(path: Path, hints: Hints) -> Split | None:
    audio = os.path.abspath((hints.root or path.parent) / "audio")
    if path.suffix == ".txt" and os.path.isdir(audio):
        for row in filter(None, (_ROW.fullmatch(line.strip()) for line in first_lines(path))):
            if os.path.isdir(book := os.path.join(audio, row[2], row[3])):
                suffixes = (os.path.splitext(name)[1] for name in sorted(os.listdir(book)) if is_audio(name))
                return Split("MLS", path, hints, audio, next(suffixes, ".flac"))
    return None


def split_in(folder: Path, names: Sequence[str], hints: Hints) -> list[Split]:
    split = recognise(folder / "transcripts.txt", hints) if "transcripts.txt" in names else None
    return [split] if split else []
