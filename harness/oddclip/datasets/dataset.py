"""What every format of dataset must do, the entries that it gives, and where their audio is."""

import hashlib
import os
import re
import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from oddclip.datasets.packed import Packed
from oddclip.errors import UsageError

_SUFFIXES = "wav wave flac mp3 ogg oga opus sph aif aiff aifc au caf w64 rf64 m4a aac webm wma amr"
_AUDIO = tuple(f".{suffix}" for suffix in _SUFFIXES.split())


class OutOfReach(StrEnum):
    """Why a clip's audio cannot be checked. A value ends the sentence "the audio ..."."""

    COMMAND = "is a command, which is run only with --allow-commands"
    URL = "is a URL, and check reads only local files"
    MIXED = "is mixed, padded or only features, so no file holds it"
    TRANSFORMED = "is joined or changed in an unknown way as it is loaded, so no file holds it"
    NO_FILE = "has a source that is not a file"
    CONTAINER = "is in a form that check does not read"


class Loaded(NamedTuple):
    """What a loader makes of an entry's part of its file, which it perturbs, resamples or mixes."""

    seconds: float  # as stated
    rate: int = 0  # 0 here and in `channels`: the file's
    channels: int = 0
    speed: float = 1.0
    gain: float = 1.0
    is_mixed: bool = False  # with other files or with silence, so its file does not bound its length

    def samples(self, read: int, rate: int) -> int:
        """How many it has, if so many were read from a file of this rate."""
        seconds = self.seconds if self.is_mixed or read + 2 >= self.seconds * self.speed * rate else 0
        return round((seconds or read / rate / self.speed) * (self.rate or rate))


class Entry(NamedTuple):
    """One clip as its manifest states it. A tuple, since a frozen dataclass costs more than a header."""

    line: int  # 0 where there are no lines
    path: str = ""
    id: str | None = None
    text: str | None = None
    speaker: str | None = None
    duration: float | None = None  # with an offset, how much to read; without, only a claim
    offset: float | None = None
    in_samples: bool = False  # the unit of both, which is otherwise the second
    extra: Mapping[str, Any] | None = None
    channel: int | None = None  # the only one that is used
    packed: Packed | None = None
    unchecked: OutOfReach | None = None
    broken: str | None = None  # why this line is no clip at all
    more_lines: int = 0
    loaded: Loaded | None = None
    measured: tuple[Any, ...] | None = None  # by the process that read its shard

    @property
    def name(self) -> str:
        if self.id is not None:
            return self.id
        if self.broken:
            return f"line {self.line}"
        stem = os.path.splitext(os.path.basename(self.path))[0]
        return f"{stem}@{self.offset:.10g}" if self.offset else stem


@dataclass(frozen=True)
class Hints:
    """What the user said about a dataset."""

    root: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)  # role -> name
    allow_commands: bool = False
    step_form: str | None = None  # the format whose rows the step takes as they were written


class Skipped(NamedTuple):
    """Something in a dataset that no entry stands for."""

    what: str  # a file, or a kind of file with its count
    why: str  # ends the sentence that `what` starts, with the remedy if there is one


@dataclass(frozen=True)
class Reading:
    """What a dataset's entries came from, and what was passed over."""

    files: tuple[Path, ...]  # manifests and shards, and not each audio file
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)  # role -> column, file or suffix
    skipped: tuple[Skipped, ...] = ()

    @classmethod
    def of_all(cls, parts: Iterable["Reading"], *skipped: Skipped) -> "Reading":
        """Where the parts differ in a role, each of their columns is named."""
        parts = list(parts)
        names: dict[str, dict[str, None]] = {}
        for role, name in chain.from_iterable(part.columns.items() for part in parts):
            names.setdefault(role, {})[name] = None
        return cls(
            tuple(dict.fromkeys(file for part in parts for file in part.files)),
            {role: ", ".join(each) for role, each in names.items()},
            tuple(dict.fromkeys(chain(*(part.skipped for part in parts), skipped))),
        )


class Dataset(Protocol):
    """A dataset in any format: read as a stream of entries, and copied without some of them."""

    @property
    def format(self) -> str: ...

    @property
    def path(self) -> Path:
        """The file whose lines the entries count, or else the folder."""

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The files and folders that it is read from, which nothing may be written over or into."""

    def entries(self) -> Iterator[Entry]:
        """The same entries in the same order, every time."""

    def reading(self) -> Reading:
        """Ask once the entries have been read: what a shard holds shows only then."""

    def outputs(self, target: Path) -> tuple[Path, ...]:
        """What write() would make. A folder is made where the input is one."""

    def write(self, target: Path, keep: Sequence[int]) -> None:
        """Writes a copy with the entries whose place in `keep` is true, and every other byte."""


def is_audio(name: str) -> bool:
    return name.lower().endswith(_AUDIO)


# SpeechBrain's "{data_root}/a.wav" and "$data_folder/a.wav".
_PLACEHOLDER = re.compile(r"\A(\{\w+\}|\$\{?\w+\}?)[/\\]+")


class Locator:
    """Resolves against --root, or the manifest's folder. A format may name other usual folders.

    The first file that is found settles which folder it is, so that a million paths cost no look-up.
    """

    def __init__(self, folder: Path, hints: Hints, *usual: str) -> None:
        base = hints.root or folder
        inside = [base / name for name in usual if not (hints.root and name.startswith(".."))]
        folders = [base, *inside] if hints.root else [base, *inside, Path.cwd()]
        self._prefixes = [os.path.join(os.path.abspath(each), "") for each in folders]

    def __call__(self, written: str) -> str:
        if written[0] in "{$~":
            written = os.path.expanduser(_PLACEHOLDER.sub("", written, count=1)) or written
        if written[0] == "/":
            return written if written.isascii() else _as_on_disk(written)
        if len(self._prefixes) > 1:
            for prefix in self._prefixes:
                if os.path.exists(_as_on_disk(prefix + written)):
                    self._prefixes = [prefix]
                    break
        path = self._prefixes[0] + written
        return path if path.isascii() and "\\" not in path else _as_on_disk(path)


def _as_on_disk(path: str) -> str:
    """Windows writes backslashes, and macOS takes accents apart."""
    slashed = path.replace("\\", "/")
    for spelling in (path, slashed):
        if os.path.exists(spelling):
            return spelling
    spellings = (unicodedata.normalize(format, slashed) for format in ("NFC", "NFD"))
    return next(filter(os.path.exists, spellings), slashed)


# Kaldi's "wavs.ark:1234" and fairseq's "flac.zip:1234:567".
_SLICE = re.compile(r"(.+\.(?:ark|zip)(?:\.\d+)?):(\d+)(?::(\d+))?")


def command(line: str, hints: Hints) -> tuple[Packed | None, OutOfReach | None]:
    """An entry's `packed` and `unchecked`. Without permission, nothing that could be run is kept."""
    if not hints.allow_commands:
        return None, OutOfReach.COMMAND
    return ("command", line, str(hints.root or os.getcwd())), None


def slice_of(written: str, locate: Locator) -> tuple[str, Packed | None]:
    """An entry's `path` and `packed`."""
    if match := _SLICE.fullmatch(written):
        archive = locate(match[1])
        return archive + written[match.end(1) :], ("slice", archive, int(match[2]), int(match[3] or 0))
    return locate(written), None


class Share:
    """A shard's entries: every Nth, so that each shard sees every part of a sorted dataset.

    Once they are read, `seen` counts all entries, and `fingerprint` is the same for shards of one dataset,
    wherever it is mounted. `ids` has a hash of every entry's id, or 0.
    """

    def __init__(self, dataset: Dataset, shard: tuple[int, int] | None) -> None:
        self.seen = 0
        self.ids = array("q")
        self._shard = shard or (1, 1)
        self._digest = hashlib.sha256() if shard else None
        self.dataset = dataset
        self.is_whole = self._shard[1] == 1
        if next(dataset.entries(), None) is None:
            skipped = "".join(f". {what} {why}" for what, why in dataset.reading().skipped[:3])
            raise UsageError(
                f"{dataset.path}: holds no clips, as {dataset.format}; name a manifest or audio{skipped}"
            )

    @property
    def fingerprint(self) -> str | None:
        return self._digest.hexdigest()[:16] if self._digest else None

    def __iter__(self) -> Iterator[Entry]:
        return self.of(self.dataset.entries())

    def of(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """The share of the dataset's entries, however they were read."""
        number, count = self._shard
        for entry in entries:
            self.seen += 1
            self.ids.append(0 if entry.broken else hash(entry.id or 0))
            if self._digest:
                stated = entry.path.rpartition("/")[2], entry.id, entry.text, entry.duration, entry.offset
                self._digest.update(ascii(stated).encode())
            if (self.seen - number) % count == 0:
                yield entry

    def spread(self, keep: bytes) -> bytes:
        """From a byte for each of the shard's entries, one for each of the dataset's: 0 for the others."""
        number, count = self._shard
        spread = bytearray(self.seen)
        spread[number - 1 :: count] = keep
        return bytes(spread)
