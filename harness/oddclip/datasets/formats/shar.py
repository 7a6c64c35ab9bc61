"""Lhotse Shar: for each shard a manifest of cuts, and for each field a file with an item for each cut."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from oddclip.datasets.corpus import Content, Place, Shard, shards_beside
from oddclip.datasets.dataset import Entry, Hints, OutOfReach
from oddclip.datasets.folders import new_folder
from oddclip.datasets.formats.lhotse import Lhotse
from oddclip.datasets.lines import copy_without, dropped_lines, read_lines
from oddclip.datasets.members import read_members
from oddclip.datasets.tars import DamagedError, Member, Tar, copy_members
from oddclip.errors import UsageError

FORMAT = "Lhotse Shar"
_FILE = re.compile(r"([^.]+)\.(?:(\d+)\.)?(tar|jsonl|jsonl\.gz)")


@dataclass(frozen=True)
class SharShard(Shard):
    """An entry for each cut at `path`, whose audio is the next item of the tar file `recording`."""

    recording: Path | None
    fields: tuple[Path, ...]  # the others

    @property
    def inputs(self) -> tuple[Path, ...]:
        return (self.path, *filter(None, [self.recording]), *self.fields)

    def contents(self) -> Iterator[tuple[Entry, Content]]:
        for file in self.fields:
            self.tally.skip(
                f"the field {file.name.partition('.')[0]}", "is not checked; --write keeps it in step"
            )
        if not self.recording:
            yield from ((cut, None) for cut in self._cuts())
            return
        self.tally.columns.update(audio="recording", text="supervisions")
        with closing(Tar(self.recording)) as tar:
            members, problem = iter(tar), None
            for cut in self._cuts():
                content = None
                try:
                    if problem or (member := next(members, None)) is None:
                        raise DamagedError(problem or "ends before this cut")
                    content = tar.read(member) if tar.is_compressed else None
                    next(members, None)  # the recording's manifest, which the cut has too
                except DamagedError as error:
                    problem = str(error)
                    broken = f"has no audio, as {self.recording.name} {problem}; copy it again"
                    yield Entry(cut.line, str(self.path), cut.id, broken=broken), None
                else:
                    yield self._with_audio(cut, tar, member), content

    @property
    def manifest(self) -> Lhotse:
        """The cuts alone, whose recordings are placeholders."""
        return Lhotse(FORMAT, self.path, replace(self.hints, step_form=None), False)

    @property
    def has_only_audio(self) -> bool:
        """Whether its cuts can be loaded without another tar file, such as one of features."""
        return bool(self.recording) and not any(".tar" in file.suffixes for file in self.fields)

    def custom_values(self) -> Iterator[dict[str, Any]]:
        """For each cut, what lhotse adds to it from the other fields. They must be JSON lines."""
        names = [file.name.partition(".")[0] for file in self.fields]
        for items in zip(*(read_members(file, False) for file in self.fields), strict=False):
            rows = (each.value if isinstance(each.value, dict) else {} for each in items)
            yield {
                name: row[name] for name, row in zip(names, rows, strict=True) if row.get(name) is not None
            }

    def _cuts(self) -> Iterator[Entry]:
        return self.manifest.entries()

    def _with_audio(self, cut: Entry, tar: Tar, member: Member) -> Entry:
        name, _, ending = member.name.rpartition(".")
        if cut.broken or ending == "nodata":
            return cut
        if name != cut.id:
            broken = (
                f"is out of step with {Path(tar.name).name}, which has {name} there; export the shard again"
            )
            return Entry(cut.line, str(self.path), cut.id, broken=broken)
        if cut.unchecked is OutOfReach.MIXED:
            return cut
        return cut._replace(path=f"{tar.name}#{member.name}", packed=tar.packed(member), unchecked=None)

    def outputs(self, target: Path) -> tuple[Path, ...]:
        return target, shards_beside(target)

    def write(self, target: Path, keep: Sequence[int]) -> None:
        with new_folder(shards_beside(target), replace=True) as draft:
            self.copy(lambda file: draft / file.name, keep)
        copy_without(self.path, target, dropped_lines(self._cuts(), keep))

    def copy(self, place: Place, keep: Sequence[int]) -> None:
        copy_without(self.path, place(self.path), dropped_lines(self._cuts(), keep))
        for file in self.inputs[1:]:
            if ".tar" in file.suffixes:
                copy_members(file, place(file), lambda at, _: at // 2 < len(keep) and bool(keep[at // 2]))
            else:
                lines = zip((number for number, line in read_lines(file) if line.strip()), keep, strict=False)
                copy_without(file, place(file), {number for number, kept in lines if not kept})


def shards_in(folder: Path, names: Sequence[str], hints: Hints) -> list[SharShard]:
    """Empty unless the folder has cuts and a tar file that is numbered like them."""
    if not any(name.startswith("cuts.") for name in names):
        return []
    found = [match for name in sorted(names) if (match := _FILE.fullmatch(name))]
    numbers = {match[2] for match in found if match[1] == "cuts"}
    if not any(
        match[3] == "tar" and match[2] in numbers and (match[2] or match[1] == "recording") for match in found
    ):
        return []
    fields: dict[str, list[Path]] = {}
    for match in found:
        if (match[2] is None) == (None in numbers):
            fields.setdefault(match[1], []).append(folder / match[0])
    return shards_of(fields, hints)


def shards_of(fields: Mapping[str, Sequence[Path]], hints: Hints) -> list[SharShard]:
    cuts, recordings = fields["cuts"], fields.get("recording")
    for name, files in fields.items():
        if len(files) != len(cuts):
            raise UsageError(
                f"{cuts[0].parent}: has {len(cuts)} shards of cuts and {len(files)} of {name}, "
                "which lhotse refuses; copy the missing ones"
            )
    others = [files for name, files in fields.items() if name not in ("cuts", "recording")]
    return [
        SharShard(
            FORMAT, path, hints, recordings[at] if recordings else None, tuple(each[at] for each in others)
        )
        for at, path in enumerate(cuts)
    ]


def recognise(path: Path, hints: Hints) -> SharShard | None:
    """One shard, by any of its files."""
    if not (named := _FILE.fullmatch(path.name)):
        return None
    cuts = ".".join(filter(None, ["cuts", named[2], "jsonl"]))
    if not any(path.with_name(cuts + end).exists() for end in ("", ".gz")):  # spares listing a vast folder
        return None
    shards = shards_in(path.parent, [file.name for file in path.parent.iterdir()], hints)
    return next((shard for shard in shards if path in shard.inputs), None)
