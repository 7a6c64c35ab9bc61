"""What a folder holds, at any depth: the parts to read, and a word on all the rest."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

from oddclip.datasets import counts
from oddclip.datasets.corpus import Corpus, Parts, Shard, Unread, copy_part, mirror
from oddclip.datasets.dataset import Dataset, Hints, OutOfReach, Skipped, is_audio
from oddclip.datasets.folders import link_rest, new_folder, walk
from oddclip.datasets.formats import (
    folders,
    kaldi,
    lhotse,
    mls,
    nemo_tarred,
    parquet,
    shar,
    table,
    webdataset,
)
from oddclip.datasets.tars import SUFFIXES as TARS
from oddclip.errors import UsageError
from oddclip.units import counted

# Each takes a folder with all that is below it.
_LAYOUTS: tuple[Callable[[Path, Sequence[str], Hints], Sequence[Dataset]], ...] = (
    shar.shards_in,
    nemo_tarred.set_in,
    mls.split_in,
    table.common_voice_in,
)
_OPAQUE = re.compile(
    r".*\.(zip|7z|rar|zst|lz4|ark|h5|hdf5|mdb|lmdb|mds|tfrecords?(-\d+-of-\d+)?|(tar|tgz)\..+)", re.IGNORECASE
)
_MANIFEST = re.compile(r".*\.(jsonl?|csv|tsv|list|lst|txt)(\.gz)?")
_PAPERS = re.compile(r"(readme|licen[sc]e|copying|citation).*|.*\.(md|pdf)|dataset_dict\.json", re.IGNORECASE)
_STALE = re.compile(r".*\.(idx|index)|shardindex\.json|cache-\w+\.arrow")  # made from the shards
_FEW = 10  # audio files beside shards, which are taken for samples
_MOST_TEXTS = 20  # in one folder; more are transcripts and not lists
_MOST_MANIFESTS = 5000


@dataclass(frozen=True)
class Folder(Parts):
    """Its copy is a folder with the files that change, and links to the others."""

    stale: frozenset[str] = frozenset()  # files and folders that would be wrong in a copy
    counting: tuple[Path, ...] = ()  # files that may state how many clips there are

    @property
    def path(self) -> Path:
        is_one = len(self.parts) == 1 and not isinstance(self.parts[0], folders.PlainFolder)
        return self.parts[0].path if is_one else self.source

    @property
    def inputs(self) -> tuple[Path, ...]:
        return (self.source,)

    def outputs(self, target: Path) -> tuple[Path, ...]:
        return (target,)

    def write(self, target: Path, keep: Sequence[int]) -> None:
        shares = self.shares(keep)
        lost: Counter[str] = Counter()
        # Hugging Face refuses a folder with audio that its metadata lacks, so the file goes with its row.
        listing = [(part, share) for part, share in shares if _lists_files(part)]
        for part, share in shares:
            if not _lists_files(part):
                lost[os.path.abspath(part.path)] += len(share) - sum(share)
        lost.update(dropped := Counter(_files(listing, kept=False)))
        gone = set(dropped)
        gone.difference_update(_files(listing, kept=True))
        with new_folder(target) as draft:
            place = mirror(self.source, draft)
            for part, share in shares:
                if isinstance(part, folders.PlainFolder):
                    gone |= part.copy(place, share)
                else:
                    copy_part(part, place, share)
            for file in self.counting:
                here = os.path.join(os.path.abspath(file.parent), "")
                if below := {name[len(here) :]: n for name, n in lost.items() if n and name.startswith(here)}:
                    counts.restate(file, place(file), below)
            link_rest(self.source, draft, gone | self.stale)


def _lists_files(part: Dataset) -> bool:
    return not isinstance(part, Shard | Corpus) or part.path.name in folders.METADATA


def _files(shares: list[tuple[Dataset, Sequence[int]]], *, kept: bool) -> Iterator[str]:
    for part, share in shares:
        entries = zip(part.entries(), share, strict=True)
        yield from (os.path.normpath(entry.path) for entry, stays in entries if bool(stays) == kept)


@dataclass
class _Inventory:
    top: Path
    hints: Hints
    parts: list[Dataset] = field(default_factory=list)
    taken: set[str] = field(default_factory=set)  # folders that need no further look
    described: list[str] = field(default_factory=list)  # those whose audio a metadata file lists
    audio: int = 0  # files elsewhere
    transcripts: int = 0  # of those
    candidates: list[Path] = field(default_factory=list)  # for manifests
    others: dict[str, tuple[Path, int]] = field(default_factory=dict)  # by suffix: the first, and how many
    refusals: list[UsageError] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    stale: set[str] = field(default_factory=set)
    counting: list[Path] = field(default_factory=list)

    def look(self, parent: str, names: list[str]) -> None:
        here = self.top / os.path.relpath(parent, self.top)
        audio = list(filter(is_audio, names))
        rest = [name for name in names if not is_audio(name)] if len(audio) < len(names) else []
        self.counting += [here / name for name in counts.NAMES if name in rest]
        if found := next(filter(None, (layout(here, rest, self.hints) for layout in _LAYOUTS)), None):
            self.parts += found
            self.taken.add(parent)
            return
        if "wav.scp" in rest:
            self.candidates.append(here / "wav.scp")
            self.taken.add(parent)
            self.stale.update(map(str, Path(parent).glob("split[0-9]*")))
            return
        is_described = (parent + os.sep).startswith(tuple(self.described))
        if not is_described and (name := next((name for name in folders.METADATA if name in rest), None)):
            rest.remove(name)
            if is_described := self._add(folders.described_by, here / name):
                self.described.append(parent + os.sep)
        self.audio += 0 if is_described else len(audio)
        if not is_described and audio and rest:
            notes = folders.notes_among(rest, audio)
            self.transcripts += len(notes)
            rest = [name for name in rest if name not in notes]
        stems = {name.rpartition(".")[0] for name in audio} if rest else set()
        has_lists = not is_described and sum(name.endswith(".txt") for name in rest) <= _MOST_TEXTS
        for name in rest:
            self._sort(here / name, has_lists and name.rpartition(".")[0] not in stems)

    def closed(self, error: OSError) -> None:
        if error.filename == os.path.abspath(self.top):
            raise error
        self.skipped.append(Skipped(error.filename, f"cannot be listed ({error.strerror})"))
        self.stale.add(error.filename)

    def _sort(self, file: Path, may_list: bool) -> None:
        name = file.name
        if _STALE.fullmatch(name):
            self.stale.add(os.path.abspath(file))
            self.skipped.append(
                Skipped("each index or cache of the shards", "is left out of a copy; make it again")
            )
        elif name.endswith(TARS + parquet.SUFFIXES):
            self._add(_shard, file)
        elif _OPAQUE.fullmatch(name):
            self.parts.append(Unread("", file, self.hints, str(file), OutOfReach.CONTAINER))
        elif name in counts.NAMES or _PAPERS.fullmatch(name):
            pass
        elif may_list and _MANIFEST.fullmatch(name) and len(self.candidates) < _MOST_MANIFESTS:
            self.candidates.append(file)
        else:
            self._pass_over(file)

    def _add(self, recognise: Callable[[Path, Hints], Dataset], file: Path) -> bool:
        try:
            self.parts.append(recognise(file, self.hints))
        except UsageError as error:
            self.refusals.append(error)
            self.skipped.append(Skipped(str(file), str(error).removeprefix(f"{file}: ")))
            if recognise is _shard:
                self.parts.append(Unread("", file, self.hints, str(file), OutOfReach.CONTAINER))
            return False
        return True

    def _pass_over(self, file: Path) -> None:
        first, count = self.others.get(file.suffix, (file, 0))
        self.others[file.suffix] = first, count + 1

    def manifests(self, recognise: Callable[[Path, Hints], Dataset]) -> list[Dataset]:
        """The candidates that list audio which is there."""
        found = []
        for file in self.candidates:
            try:
                dataset = recognise(file, self.hints)
                first = [entry for entry in islice(dataset.entries(), 20) if not entry.broken]
            except UsageError:
                first = []
            if not first or isinstance(dataset, Corpus):  # a list of shards adds nothing to them
                self._pass_over(file)
            elif any(entry.packed or entry.unchecked or os.path.isfile(entry.path) for entry in first):
                found.append(dataset)
            else:
                why = "lists audio that is not where it says; name it by itself, with --root if need be"
                self.skipped.append(Skipped(str(file), why))
        helping = {file for dataset in found for file in dataset.inputs[1:]}
        return [dataset for dataset in found if dataset.path not in helping]

    def plain_audio(self) -> folders.PlainFolder:
        return folders.PlainFolder(self.top, frozenset([*self.taken, *map(os.path.normpath, self.described)]))

    def choose(self, manifests: list[Dataset]) -> None:
        """Between the manifests and the audio itself, so that no clip is read as both."""
        unlisted = self.audio
        if manifests and unlisted:
            real = lru_cache(os.path.realpath)

            def identity(file: str) -> int:
                folder, _, name = file.rpartition("/")
                return hash((real(folder), name))

            listed = {identity(each.path) for dataset in manifests for each in dataset.entries()}
            unlisted = sum(identity(file) not in listed for file in self.plain_audio().files())
        if 2 * unlisted <= self.audio:
            self.parts += manifests
        else:
            why = "lists under half of the folder's audio; name it by itself to check its transcripts"
            self.skipped += [Skipped(str(dataset.path), why) for dataset in manifests]
            unlisted, manifests = self.audio, []
        if manifests or (self.is_readable and unlisted < _FEW and not self.transcripts):
            what = f"{counted(unlisted, 'audio file')} outside the {'manifests' if manifests else 'shards'}"
            self.skipped += [Skipped(what, "went unchecked")] if unlisted else []
        elif unlisted:
            self.parts.append(self.plain_audio())

    @property
    def is_readable(self) -> bool:
        return not all(isinstance(part, Unread) for part in self.parts)

    def leftovers(self) -> Iterator[Skipped]:
        read = {file for part in self.parts if not isinstance(part, Shard) for file in part.inputs}
        for first, count in self.others.values():
            if first not in read:
                what = (
                    str(first)
                    if count == 1
                    else f"{first}, like {counted(count - 1, 'other file')} of its kind,"
                )
                yield Skipped(what, "was not read as audio, a shard or a manifest")


def _shard(file: Path, hints: Hints) -> Dataset:
    if file.name.endswith(TARS):
        return webdataset.TarShard(webdataset.FORMAT, file, hints)
    if not file.is_file() or not (found := parquet.recognise(file, hints)):
        raise UsageError(
            f"{file}: is neither Parquet nor Arrow; if it is a pointer of Git LFS, pull the file"
        )
    return found


def open_folder(top: Path, hints: Hints, recognise: Callable[[Path, Hints], Dataset]) -> Dataset:
    """`recognise` opens a file that may be a manifest, or raises UsageError."""
    if directory := kaldi.recognise(top, hints):
        return directory
    inventory = _Inventory(top, replace(hints, step_form=None))  # its parts may be of several formats
    for parent, names in walk(top, inventory.taken, inventory.closed):
        inventory.look(parent, names)
    if not inventory.is_readable:
        if inventory.refusals:
            raise inventory.refusals[0]
        if cuts := lhotse.recognise_folder(top, hints):
            return cuts
    inventory.choose(inventory.manifests(recognise))
    formats = " and ".join(dict.fromkeys(folders.format_of(part) for part in inventory.parts if part.format))
    skipped = (*inventory.skipped, *inventory.leftovers())
    return Folder(
        formats or "folder of audio",
        top,
        tuple(inventory.parts),
        skipped,
        frozenset(inventory.stale),
        tuple(inventory.counting),
    )
