"""A folder of audio files. Transcripts come from NAME.txt or NAME.lab, or LibriSpeech's *.trans.txt."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from oddclip.datasets.dataset import Entry, Hints
from oddclip.datasets.folders import link_rest, new_folder, walk
from oddclip.datasets.lines import copy_without, read_lines

_SUFFIXES = "wav wave flac mp3 ogg oga opus sph aif aiff aifc au caf w64 rf64 m4a aac webm wma amr"
_AUDIO = tuple(f".{suffix}" for suffix in _SUFFIXES.split())
_SIDECARS = (".normalized.txt", ".txt", ".lab")
_LISTS = ".trans.txt"


@dataclass(frozen=True)
class PlainFolder:
    path: Path
    form: str = "folder of audio"

    @property
    def inputs(self) -> tuple[Path, ...]:
        return (self.path,)

    def entries(self) -> Iterator[Entry]:
        top = len(os.path.join(os.path.abspath(self.path), ""))
        for parent, files in walk(self.path):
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

    def outputs(self, target: Path) -> tuple[Path, ...]:
        return (target,)

    def write(self, target: Path, keep: Sequence[int]) -> None:
        gone = {entry.path for entry, kept in zip(self.entries(), keep, strict=True) if not kept}
        with new_folder(target) as draft:
            for parent, files in walk(self.path):
                clips = [
                    (name.rpartition(".")[0], os.path.join(parent, name)) for name in files if is_audio(name)
                ]
                stems = {stem for stem, _ in clips} - {stem for stem, path in clips if path not in gone}
                gone.update(os.path.join(parent, stem + end) for stem in stems for end in _SIDECARS)
                for file in (Path(parent, name) for name in files if name.endswith(_LISTS)):
                    lines = {number for number, stem, _ in _listed(file) if stem in stems}
                    copy_without(file, draft / os.path.relpath(file, self.path), lines)
            link_rest(self.path, draft, gone)


def recognise(folder: Path, hints: Hints) -> PlainFolder:
    return PlainFolder(folder)


def is_audio(name: str) -> bool:
    return name.lower().endswith(_AUDIO)


def _listed(file: Path) -> Iterator[tuple[int, str, str]]:
    for number, line in read_lines(file):
        stem, text, *_ = *line.strip().split(None, 1), "", ""
        yield number, stem, text
