"""A dataset of several parts, and the shards that hold their own audio and are read side by side."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from oddclip.datasets.dataset import Dataset, Entry, OutOfReach, Reading, Skipped
from oddclip.datasets.lines import Manifest

Place = Callable[[Path], Path]  # from a file of the input to its place in the copy
Content = bytes | memoryview | None


@dataclass
class Tally:
    """What reading a shard showed, in whichever process."""

    entries: int | None = None
    columns: dict[str, str] = field(default_factory=dict)
    skipped: dict[Skipped, None] = field(default_factory=dict)

    def skip(self, what: str, why: str) -> None:
        self.skipped[Skipped(what, why)] = None


@dataclass(frozen=True)
class Shard(Manifest):
    """A file that holds its clips' audio."""

    tally: Tally = field(default_factory=Tally, kw_only=True, compare=False)

    @abstractmethod
    def contents(self) -> Iterator[tuple[Entry, Content]]:
        """Each entry, with its audio if that had to be read on the way."""

    def entries(self) -> Iterator[Entry]:
        count = 0
        for entry, _ in self.contents():
            count += 1
            yield entry
        self.tally.entries = count

    def reading(self) -> Reading:
        return Reading(self.inputs, dict(self.tally.columns), tuple(self.tally.skipped))


ReadShards = Callable[[Sequence[Shard]], Iterator[Iterator[Entry]]]


def in_turn(shards: Sequence[Shard]) -> Iterator[Iterator[Entry]]:
    return (shard.entries() for shard in shards)


class Corpus(ABC):
    """What the formats with shards have in common."""

    @abstractmethod
    def stream(self, read: ReadShards) -> Iterator[Entry]:
        """The entries, where `read` gives those of each shard."""

    @abstractmethod
    def copy(self, place: Place, keep: Sequence[int]) -> None:
        """Writes the files that change. Whoever asks links the others."""

    def entries(self) -> Iterator[Entry]:
        return self.stream(in_turn)


@dataclass(frozen=True)
class Parts(Corpus):
    """Datasets that are read one after another."""

    format: str
    source: Path  # the folder that holds them, or the file that lists them
    parts: tuple[Dataset, ...]
    skipped: tuple[Skipped, ...] = ()

    @property
    def path(self) -> Path:
        return self.source

    def stream(self, read: ReadShards) -> Iterator[Entry]:
        for _, run in groupby(self.parts, lambda part: isinstance(part, Shard)):
            parts = list(run)
            shards = [part for part in parts if isinstance(part, Shard)]
            streams = read(shards) if shards else (stream_of(part, read) for part in parts)
            for part, entries in zip(parts, streams, strict=True):
                for entry in entries:
                    yield entry._replace(path=str(part.path)) if entry.broken and not entry.path else entry

    def reading(self) -> Reading:
        return Reading.of_all((part.reading() for part in self.parts), *self.skipped)

    def shares(self, keep: Sequence[int]) -> list[tuple[Dataset, Sequence[int]]]:
        """Each part with its own share of `keep`."""
        shares, first = [], 0
        for part in self.parts:
            shares.append((part, keep[first : (first := first + size_of(part))]))
        if first != len(keep):
            raise ValueError("the dataset has changed")
        return shares

    def copy(self, place: Place, keep: Sequence[int]) -> None:
        for part, share in self.shares(keep):
            copy_part(part, place, share)


def stream_of(dataset: Dataset, read: ReadShards) -> Iterator[Entry]:
    if isinstance(dataset, Shard):
        return (entry for entries in read([dataset]) for entry in entries)
    return dataset.stream(read) if isinstance(dataset, Corpus) else dataset.entries()


def size_of(part: Dataset) -> int:
    if isinstance(part, Shard) and part.tally.entries is not None:
        return part.tally.entries
    return sum(map(size_of, part.parts)) if isinstance(part, Parts) else sum(1 for _ in part.entries())


def copy_part(part: Dataset, place: Place, keep: Sequence[int]) -> None:
    """A shard that loses nothing is left to be linked."""
    if isinstance(part, Unread) or (isinstance(part, Shard) and all(keep)):
        return
    if isinstance(part, Corpus | Manifest):
        part.copy(place, keep)
    else:
        part.write(place(part.inputs[0]), keep)


def mirror(source: Path | str, copy: Path) -> Place:
    return lambda file: copy / os.path.relpath(file, source)


def link_missing(files: Iterable[Path], place: Place) -> None:
    for file in files:
        if file.exists() and not os.path.lexists(link := place(file)):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.absolute())


def shards_beside(target: Path) -> Path:
    """The folder for the shards that go with a copy which is one file."""
    return target.with_name(f"{target.stem}.shards")


@dataclass(frozen=True)
class Unread(Manifest):
    """Something that may hold clips and cannot be read. It counts as one clip, so that it is never missed."""

    name: str
    why: OutOfReach | None  # None for what does not exist

    def entries(self) -> Iterator[Entry]:
        yield Entry(0, self.name, os.path.basename(self.name), unchecked=self.why)

    def reading(self) -> Reading:
        return Reading((), skipped=(Skipped(self.name, self.why or "does not exist"),))
