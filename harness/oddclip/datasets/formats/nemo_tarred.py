"""NeMo's tarred sets: manifests whose rows name members of numbered tar files."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from oddclip.datasets.corpus import (
    Content,
    Corpus,
    Place,
    ReadShards,
    Shard,
    link_missing,
    mirror,
    shards_beside,
)
from oddclip.datasets.dataset import Entry, Hints, Reading, Skipped
from oddclip.datasets.folders import new_folder
from oddclip.datasets.formats.json_rows import JsonRows
from oddclip.datasets.lines import copy_without, first_lines
from oddclip.datasets.tars import DamagedError, Tar, copy_members, members_of

FORMAT = "NeMo tarred set"
_TAR = re.compile(r"audio.*_(\d+)\D*\.tar")
_SHARDED = re.compile(r"manifest.*_(\d+)\D*\.jsonl?(\.gz)?")
_WHOLE = re.compile(r".*manifest.*\.jsonl?(\.gz)?")
_SEGMENT = re.compile(r"-sub\d+(?=(\.\w+)?$)")  # marks the further rows of one member
_SHARDED_FOLDER = "sharded_manifests"
_AS_WRITTEN = Path("/")  # as a root, it leaves a member's name as it is, but for a slash


@dataclass(frozen=True)
class _Members(Shard):
    """A tar file's members as entries, of which a row takes the audio."""

    def contents(self) -> Iterator[tuple[Entry, Content]]:
        with closing(Tar(self.path)) as tar:
            try:
                for member in (each for each in tar if each.is_file):
                    content = tar.read(member) if tar.is_compressed else None
                    yield (
                        Entry(0, f"{tar.name}#{member.name}", member.name, packed=tar.packed(member)),
                        content,
                    )
            except DamagedError as error:
                self.tally.skip(f"the rest of {self.path}", f"cannot be read: it {error}; copy it again")


class _Index:
    """Members by shard and name. It holds one shard at a time for as long as rows ask in order."""

    def __init__(self, tars: Sequence[_Members], read: ReadShards) -> None:
        self._tars = {_number(tar.path, _TAR): tar for tar in tars}
        self._coming = zip(self._tars, read(list(self._tars.values())), strict=True)
        self._held: dict[int, dict[str, Entry]] = {}
        self._unlisted: dict[int, set[str]] = {}
        self._in_order = True

    def find(self, shard: int | None, name: str) -> Entry | None:
        if shard is None:
            self._in_order = False
            found = (self.find(each, name) for each in self._tars)
            return next(filter(None, found), None)
        if shard not in self._tars:
            return None
        if shard not in self._held and shard in self._unlisted:
            self._in_order = False
            self._held[shard] = {_plain(entry.name): entry for entry in self._tars[shard].entries()}
        while shard not in self._held:
            self._advance()
        self._unlisted[shard].discard(name)
        return self._held[shard].get(name)

    def finish(self) -> None:
        self._in_order = True
        while len(self._unlisted) < len(self._tars):
            self._advance()
        for number, tar in self._tars.items():
            if self._unlisted[number]:
                why = "is not checked; NeMo's lhotse loader stops at it without skip_missing_manifest_entries"
                tar.tally.skip("audio in the tar files that no row lists", why)

    def _advance(self) -> None:
        if self._in_order:
            for number in self._held:
                self._unlisted[number] = set(self._unlisted[number])  # a set never gives memory back
            self._held.clear()
        number, entries = next(self._coming)
        self._held[number] = {_plain(entry.name): entry for entry in entries}
        self._unlisted[number] = set(self._held[number])


@dataclass(frozen=True)
class Tarred(Corpus):
    """An entry for each row of the manifests, with the member of a tar file that it names."""

    manifests: tuple[Path, ...]  # one for the set, or one for each shard
    tars: tuple[_Members, ...]
    hints: Hints
    twins: tuple[Path, ...] = ()  # the set's other manifests, which list the same clips
    format: str = FORMAT

    @property
    def path(self) -> Path:
        return self.manifests[0] if len(self.manifests) == 1 else self.manifests[0].parent

    @property
    def inputs(self) -> tuple[Path, ...]:
        return (*self.manifests, *self.twins, *(tar.path for tar in self.tars))

    def stream(self, read: ReadShards) -> Iterator[Entry]:
        index = _Index(self.tars, read)
        for file in self.manifests:
            for shard, name, row in self._rows(file):
                if row.broken:
                    yield row._replace(path=str(file))
                elif member := index.find(shard, name):
                    measured = member.measured if row.offset is None else None
                    yield row._replace(id=row.name, path=member.path, packed=member.packed, measured=measured)
                else:  # a path that no file has
                    tar = self.tars[0].path.absolute().with_name(f"audio_{shard or 0}.tar")
                    yield row._replace(id=row.name, path=f"{tar}#{name}", packed=None)
        index.finish()

    def _manifest(self, file: Path) -> JsonRows:
        return JsonRows(FORMAT, file, replace(self.hints, root=_AS_WRITTEN), False)

    def _rows(self, file: Path) -> Iterator[tuple[int | None, str, Entry]]:
        """Each with the number of its shard, and its member's name."""
        own = _number(file, _SHARDED) if _SHARDED.fullmatch(file.name) else None
        for row in self._manifest(file).entries():
            shard = str((row.extra or {}).get("shard_id", ""))
            name = _plain(_SEGMENT.sub("", row.path) if "-sub" in row.path else row.path)
            yield own if own is not None or not shard.isdecimal() else int(shard), name, row

    def reading(self) -> Reading:
        rows = Reading(self.manifests, self._manifest(self.manifests[0]).columns())
        twins = [Skipped("each other manifest of the set", "is taken to list the same clips")]
        return Reading.of_all([rows, *(tar.reading() for tar in self.tars)], *twins[: len(self.twins)])

    def outputs(self, target: Path) -> tuple[Path, ...]:
        return target, shards_beside(target)

    def write(self, target: Path, keep: Sequence[int]) -> None:
        top = os.path.commonpath([os.path.abspath(file.parent) for file in self.inputs])
        with new_folder(shards_beside(target), replace=True) as draft:
            self.copy(place := mirror(top, draft), keep)
            link_missing(self.inputs, place)
            copy_without(place(self.manifests[0]), target, ())

    def copy(self, place: Place, keep: Sequence[int]) -> None:
        """A member goes with its last row, since NeMo's lhotse loader stops at one that no row lists."""
        members: set[int] = set()
        rows: set[int] = set()
        kept = iter(keep)
        for file in self.manifests:
            lines = set()
            for _, name, row in self._rows(file):
                if next(kept, None):
                    members.add(hash(name))
                    rows.add(hash((name, row.offset)))
                else:
                    lines.add(row.line)
            copy_without(file, place(file), lines)
        for file in self.twins:
            lines = {row.line for _, name, row in self._rows(file) if hash((name, row.offset)) not in rows}
            copy_without(file, place(file), lines)
        for tar in self.tars:
            if tar.tally.skipped or any(
                hash(_plain(each.name)) not in members for each in members_of(tar.path)
            ):
                copy_members(tar.path, place(tar.path), lambda _, each: hash(_plain(each.name)) in members)


def _plain(name: str) -> str:
    return name.removeprefix("/").removeprefix("./")


def _number(file: Path, pattern: re.Pattern[str]) -> int:
    found = pattern.fullmatch(file.name) or re.search(r"(\d+)\D*$", file.name)
    return int(found[1]) if found else 0


def tarred(
    manifests: Sequence[Path], tars: Sequence[Path], hints: Hints, twins: Sequence[Path] = ()
) -> Tarred:
    in_order = sorted(tars, key=lambda file: _number(file, _TAR))
    return Tarred(
        tuple(manifests), tuple(_Members(FORMAT, file, hints) for file in in_order), hints, tuple(twins)
    )


def _files(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    files = (
        [folder / name for name in os.listdir(folder) if pattern.fullmatch(name)] if folder.is_dir() else []
    )
    return sorted(files, key=lambda file: (_number(file, pattern) if pattern is not _WHOLE else 0, file))


def _sharded(folder: Path) -> list[Path]:
    return _files(folder / _SHARDED_FOLDER, _SHARDED) or _files(folder, _SHARDED)


def set_in(folder: Path, names: Sequence[str], hints: Hints) -> list[Tarred]:
    if not any(name.startswith("audio") and _TAR.fullmatch(name) for name in names):
        return []
    sharded = _sharded(folder)
    whole = [file for file in _files(folder, _WHOLE) if file not in sharded]
    whole.sort(key=lambda file: file.name != "tarred_audio_manifest.json")
    manifests = whole[:1] or sharded
    twins = [file for file in (*whole, *sharded) if file not in manifests]
    return [tarred(manifests, _files(folder, _TAR), hints, twins)] if manifests else []


def recognise(path: Path, hints: Hints) -> Tarred | None:
    """A manifest whose audio is no file, with the tar files beside it, above it or in --root."""
    if not any('"audio_filepath"' in line for line in first_lines(path)):
        return None
    first = [row for row in islice(JsonRows(FORMAT, path, hints, False).entries(), 20) if not row.broken]
    if not first or any(row.unchecked or os.path.exists(row.path) for row in first):
        return None
    above = [path.absolute().parent.parent] if _SHARDED.fullmatch(path.name) else []
    for folder in (*filter(None, [hints.root]), shards_beside(path), path.parent, *above):
        if tars := _files(folder, _TAR):
            if not _SHARDED.fullmatch(path.name):
                return tarred([path], tars, hints, _sharded(folder))
            own = [file for file in tars if _number(file, _TAR) == _number(path, _SHARDED)]
            return tarred([path], own or tars, hints)
    return None
