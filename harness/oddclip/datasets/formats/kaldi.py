"""A Kaldi data directory: wav.scp, with text, segments and utt2spk where it has them."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from oddclip.clips.clip import distinct
from oddclip.datasets.columns import read_number
from oddclip.datasets.corpus import Shard
from oddclip.datasets.dataset import Entry, Hints, Locator, OutOfReach, Reading, command, is_audio, slice_of
from oddclip.datasets.folders import new_folder
from oddclip.datasets.lines import BOM, copy_without, dropped_lines, first_lines, read_lines, rewrite
from oddclip.datasets.packed import extent
from oddclip.datasets.utterances import Utterance, one_line, one_word, writable_paths, write_lines
from oddclip.errors import UsageError
from oddclip.files.writing import replacing

_BY_UTTERANCE = re.compile(r"text([._].*)?|utt2\w+|(feats|vad)\.scp")
_BY_RECORDING = re.compile(r"wav\.scp|reco2\w+")
_BY_SPEAKER = re.compile(r"spk2\w+|cmvn\.scp")
_ROLES = {
    "audio": "wav.scp",
    "offset": "segments",
    "text": "text",
    "speaker": "utt2spk",
    "duration": "utt2dur",
}
_AUDIO_ITEM = re.compile(rb"(\S+) (?=RIFF|AUDIO)")
_ARCHIVES = (".ark", ".npy", ".npz", ".mat", ".pt")


@dataclass(frozen=True)
class Kaldi:
    """An entry for each line of segments, or else of wav.scp. A copy takes a clip out of every table."""

    folder: Path
    hints: Hints
    format: str = "Kaldi data directory"

    @property
    def path(self) -> Path:
        segments = self.folder / "segments"
        return segments if segments.is_file() else self.folder / "wav.scp"

    @property
    def inputs(self) -> tuple[Path, ...]:
        return (self.folder,)

    def entries(self) -> Iterator[Entry]:
        # Recipes write paths from their own folder, which holds data/NAME.
        locate = Locator(self.folder, self.hints, "../..", "..")
        texts, speakers, durations = (_Lookup(self._pairs(name)) for name in ("text", "utt2spk", "utt2dur"))
        recordings = self._table("wav.scp") if self.path.name == "segments" else None
        for number, name, rest in _keyed_lines(self.path):
            text, speaker, stated = texts.get(name), speakers.get(name), durations.get(name)
            try:
                if recordings is None:
                    audio, offset, duration, channel = rest, None, read_number(stated, "its utt2dur"), None
                else:
                    audio, offset, duration, channel = _segment(rest, recordings)
                if not audio:
                    raise ValueError("names no audio; write ID PATH in wav.scp")
            except ValueError as error:
                yield Entry(number, id=name, broken=str(error))
                continue
            path, packed, unchecked = audio, None, None
            if audio.endswith("|"):
                packed, unchecked = command(audio[:-1], self.hints)
            elif "://" in audio:
                unchecked = OutOfReach.URL
            else:
                path, packed = slice_of(audio, locate)
            yield Entry(
                number, path, name, text, speaker, duration, offset,
                channel=channel, packed=packed, unchecked=unchecked,
            )  # fmt: skip

    def reading(self) -> Reading:
        read = {role: name for role, name in _ROLES.items() if (self.folder / name).is_file()}
        return Reading(tuple(self.folder / name for name in read.values()), read)

    def outputs(self, target: Path) -> tuple[Path, ...]:
        return (target,)

    def write(self, target: Path, keep: Sequence[int]) -> None:
        rows = zip(_keyed_lines(self.path), keep, strict=True)
        utterances = recordings = _stays((name, kept) for (_, name, _), kept in rows)
        if self.path.name == "segments":
            pairs = self._pairs("segments")
            recordings = _stays((rest.split()[0], utterances[name]) for name, rest in pairs if rest)
        spoken_by = self._table("utt2spk")
        speakers = dict.fromkeys((speaker for _, speaker in self._pairs("utt2spk")), False)
        speakers |= _stays((speaker, utterances.get(name, True)) for name, speaker in spoken_by.items())
        tables = {_BY_UTTERANCE: utterances, _BY_RECORDING: recordings, _BY_SPEAKER: speakers}
        with new_folder(target) as draft:
            # Its folders, such as split4/, are made from these files, and would bring the clips back.
            for file in filter(Path.is_file, self.folder.iterdir()):
                if file == self.path:
                    copy_without(file, draft / file.name, dropped_lines(self.entries(), keep))
                elif file.name.endswith("2utt"):
                    owners = spoken_by if file.name == "spk2utt" else {}
                    rewrite(file, draft / file.name, partial(_without_words, utterances, owners))
                elif stays := _keys_of(file, tables):
                    lines = {number for number, key, _ in _keyed_lines(file) if not stays.get(key, True)}
                    is_keyed = any(pattern.fullmatch(file.name) for pattern in tables)  # unlike a CTM
                    copy_without(file, draft / file.name, lines | set(_repeats(file) if is_keyed else ()))
                elif file.suffix in _ARCHIVES:
                    (draft / file.name).symlink_to(file.absolute())
                else:
                    shutil.copyfile(file, draft / file.name)

    def _table(self, name: str) -> dict[str, str]:
        """A key's first line counts."""
        return dict(reversed(list(self._pairs(name))))

    def _pairs(self, name: str) -> Iterator[tuple[str, str]]:
        if (self.folder / name).is_file():
            yield from ((key, rest) for _, key, rest in _keyed_lines(self.folder / name))


def recognise(path: Path, hints: Hints) -> Kaldi | None:
    folder = path.parent if path.name in ("wav.scp", "segments", "text") and path.is_file() else path
    return Kaldi(folder, hints) if (folder / "wav.scp").is_file() else None


@dataclass(frozen=True)
class Archive(Shard):
    """An archive by itself, as wav-copy and kaldiio write one: a key, a space and audio, and so on."""

    def contents(self) -> Iterator[tuple[Entry, None]]:
        return ((entry, None) for entry, _, _ in self._items())

    def write(self, target: Path, keep: Sequence[int]) -> None:
        with self.path.open("rb") as stream, replacing(target) as copy:
            for (_, first, end), kept in zip(self._items(), keep, strict=True):
                if kept:
                    stream.seek(first)
                    copy.write(stream.read(end - first))

    def _items(self) -> Iterator[tuple[Entry, int, int]]:
        name, first = os.path.abspath(self.path), 0
        with self.path.open("rb") as stream:
            while head := os.pread(stream.fileno(), 1024, first):
                if not (key := _AUDIO_ITEM.match(head)):
                    broken = f"holds no audio from byte {first:,} on; write it again"
                    yield Entry(0, name, broken=broken), 0, 0
                    return
                at = first + key.end()
                end = sum(extent(stream.fileno(), at, 0))
                packed = "slice", name, at, 0
                yield Entry(0, f"{name}:{at}", key[1].decode(errors="replace"), packed=packed), first, end
                first = end


def recognise_archive(path: Path, hints: Hints) -> Archive | None:
    with path.open("rb") as stream:
        head = stream.read(1024)
    if re.match(rb"\S+ \0B", head):
        raise UsageError(f"{path}: holds features, and check reads audio; name a folder with a wav.scp")
    return Archive("ark file of audio", path, hints) if _AUDIO_ITEM.match(head) else None


def _keyed_lines(path: Path) -> Iterator[tuple[int, str, str]]:
    for number, line in read_lines(path):
        if words := line.split(None, 1):
            yield number, words[0], words[1].rstrip() if len(words) > 1 else ""


def _repeats(path: Path) -> Iterator[int]:
    """The lines whose key an earlier one has."""
    seen = set()
    for number, key, _ in _keyed_lines(path):
        if key in seen:
            yield number
        seen.add(key)


def _segment(rest: str, recordings: dict[str, str]) -> tuple[str, float, float | None, int | None]:
    fields = rest.split()
    if len(fields) not in (3, 4):
        raise ValueError("is no segment; write ID RECORDING START END")
    if fields[0] not in recordings:
        raise ValueError(f"names the recording {fields[0]}, which wav.scp lacks; add it there")
    start = read_number(fields[1], "its start") or 0.0
    end = None if re.fullmatch(r"-1([.,]0*)?", fields[2]) else read_number(fields[2], "its end")
    if end is not None and end < start:
        raise ValueError(f"ends at {end:g}, before its start at {start:g}; fix the times")
    if fields[3:] and not fields[3].isdecimal():
        raise ValueError(f"names the channel {fields[3]!r:.20}; write its number, from 0")
    channel = int(fields[3]) if fields[3:] else None
    return recordings[fields[0]], start, None if end is None else end - start, channel


def _stays(uses: Iterator[tuple[str, int]]) -> dict[str, bool]:
    """For each key, whether any use of it is kept."""
    stays: dict[str, bool] = {}
    for key, kept in uses:
        stays[key] = bool(kept) or stays.get(key, False)
    return stays


def _keys_of(file: Path, tables: dict[re.Pattern[str], dict[str, bool]]) -> dict[str, bool] | None:
    """The keys that a file's lines start with: by its usual name, or else by what most of the first hold."""
    for pattern, keys in tables.items():
        if pattern.fullmatch(file.name):
            return keys
    if file.suffix in _ARCHIVES or is_audio(file.name):
        return None
    starts = [line.split()[0] for line in first_lines(file) if line.strip()]
    found = [(sum(start in keys for start in starts), keys) for keys in tables.values()]
    count, keys = max(found, key=lambda each: each[0])
    return keys if 2 * count > len(starts) else None


def _without_words(stays: dict[str, bool], owners: dict[str, str], lines: IO[str]) -> Iterator[str]:
    """An utterance stays once, and in the line of its owner if it has one."""
    seen = set()

    def kept(key: str, word: re.Match[str]) -> str:
        if not stays.get(word[1], True) or owners.get(word[1], key) != key or (key, word[1]) in seen:
            return ""
        seen.add((key, word[1]))
        return word[0]

    for line in lines:
        key = "".join(line.lstrip(BOM).split(None, 1)[:1])
        shorter = re.sub(r"(?<=\S)[ \t]+(\S+)", partial(kept, key), line)
        if shorter == line or len(shorter.split()) > 1:
            yield shorter


class _Lookup:
    """Reads on until it meets the key, and remembers only what it had to pass."""

    def __init__(self, pairs: Iterator[tuple[str, str]]) -> None:
        self._pairs = pairs
        self._passed: dict[str, str] = {}

    def get(self, key: str) -> str | None:
        if key in self._passed:
            return self._passed[key]
        for name, value in self._pairs:
            if name == key:
                return value
            self._passed.setdefault(name, value)
        return None


# Kaldi takes these for a command, an offset into an archive, or a range; and it trims a line.
_NO_FILE = r"\||:\d+$|[\]\s]$"


def write_directory(target: Path, utterances: Sequence[Utterance]) -> Path:
    """A data directory that is sorted by utterance and by speaker at once, as Kaldi demands."""
    speakers = [one_word(each.clip.speaker) for each in utterances]
    names = _sortable([one_word(each.clip.id) for each in utterances], speakers)
    tables = {
        "wav.scp": writable_paths(utterances, target / "audio", _NO_FILE),
        "text": [one_line(each.clip.text) for each in utterances],
        "utt2spk": speakers,
    }
    if all(each.duration for each in utterances):  # Kaldi's validation refuses a duration of 0
        tables["utt2dur"] = [str(each.duration) for each in utterances]
    if any(each.is_segment for each in utterances):  # each has a recording of its own, under its name
        tables["segments"] = [f"{name} {_span(each)}" for name, each in zip(names, utterances, strict=True)]
    for file, values in tables.items():
        omission = {"wav.scp": "audio", "text": "text"}.get(file, "")
        rows = zip(names, values, (each.clip.omit == omission for each in utterances), strict=True)
        write_lines(target / file, (f"{name} {value}" for name, value, omits in sorted(rows) if not omits))
    spoken: dict[str, list[str]] = {}
    for speaker, name in sorted(zip(speakers, names, strict=True)):
        spoken.setdefault(speaker, []).append(name)
    write_lines(target / "spk2utt", (" ".join([speaker, *names]) for speaker, names in spoken.items()))
    return target


def _span(utterance: Utterance) -> str:
    row = utterance.clip.row
    if not row or row.offset is None:
        return f"{utterance.offset} {utterance.offset + utterance.duration}"
    # Rounded back to the end as it was stated, since a reader that rounds down could lose a sample.
    end = -1 if row.duration is None else round(row.offset + row.duration, 9)
    return f"{row.offset} {end}" + ("" if row.channel is None else f" {row.channel}")


def _sortable(ids: list[str], speakers: list[str]) -> list[str]:
    """Ids that sort as their speakers do: as they are, or after the speaker, or after its number."""
    numbers = {speaker: f"{number:04}-" for number, speaker in enumerate(sorted(set(speakers)), 1)}
    for prefixes in (dict.fromkeys(numbers, ""), {speaker: f"{speaker}-" for speaker in numbers}, numbers):
        names = distinct(prefixes[speaker] + name for name, speaker in zip(ids, speakers, strict=True))
        in_order = [speaker for _, speaker in sorted(zip(names, speakers, strict=True))]
        if in_order == sorted(speakers):
            break
    return names
