"""Tar shards in which a clip's files follow one another, as WebDataset's and WeNet's, and lists of them."""

import json
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from oddclip.datasets.columns import Rows, find_columns
from oddclip.datasets.corpus import (
    Content,
    Parts,
    Shard,
    Unread,
    copy_part,
    link_missing,
    mirror,
    shards_beside,
)
from oddclip.datasets.dataset import Dataset, Entry, Hints, Locator, OutOfReach, Reading, is_audio
from oddclip.datasets.folders import new_folder
from oddclip.datasets.lines import first_lines, read_lines
from oddclip.datasets.tars import DamagedError, Member, Tar, copy_members, is_tar
from oddclip.errors import UsageError
from oddclip.files.text import decode
from oddclip.files.writing import write_text

FORMAT = "WebDataset"
MOST_SHARDS = 1_000_000
_TEXTS = ("txt", "text", "transcript", "transcription", "normalized.txt", "wrd", "lab")
_LONGEST_NOTE = 16 << 20
_MOST_AUDIO = 16  # in one sample; more are clips whose names only start alike


@dataclass
class _Sample:
    key: str
    stem: str  # of its first member, up to the last dot
    members: list[Member] = field(default_factory=list)
    audio: list[tuple[Member, Content]] = field(default_factory=list)
    notes: dict[str, bytes] = field(default_factory=dict)  # by ending


@dataclass(frozen=True)
class TarShard(Shard):
    """An entry for each audio file of a tar file, and a broken one where the file is damaged."""

    by_last_dot: bool = False  # as WeNet takes a key. WebDataset's ends at the first

    def contents(self) -> Iterator[tuple[Entry, Content]]:
        rows = Rows(Locator(self.path.parent, self.hints), self.hints)
        for tar, sample in self._samples():
            if isinstance(sample, str):
                yield Entry(0, tar.name, self.path.name, broken=f"{sample}; copy it again"), None
                continue
            for member, content in sample.audio:
                name = sample.key if len(sample.audio) == 1 else member.name.rpartition(".")[0]
                place = name.removeprefix("./"), f"{tar.name}#{member.name}", tar.packed(member)
                try:
                    yield rows.held(0, self._row(sample), *place), content
                except ValueError as error:
                    yield Entry(0, place[1], place[0], broken=f"has bad JSON ({error!s:.80}); fix it"), None

    def write(self, target: Path, keep: Sequence[int]) -> None:
        gone: set[int] = set()
        kept, read, end = iter(keep), 0, math.inf
        for _, sample in self._samples():
            if isinstance(sample, str):
                end = read
                continue
            read = sample.members[-1].end
            lost = [member for member, _ in sample.audio if not next(kept)]
            # A loader would miss one of a sample's fields, so it goes whole.
            is_one = len(sample.members) > len(sample.audio)
            gone.update(member.first for member in (sample.members if lost and is_one else lost))
        copy_members(self.path, target, lambda _, member: member.first not in gone and member.end <= end)

    def _samples(self) -> Iterator[tuple[Tar, _Sample | str]]:
        """Those with audio, and then what is wrong with the file, if anything."""
        sample, damage = _Sample("", ""), None
        with closing(Tar(self.path)) as tar:
            try:
                for member in tar:
                    folder, slash, name = member.name.rpartition("/")
                    if name.startswith("."):
                        continue
                    stem = folder + slash + (name.rpartition(".")[0] or name)
                    key = stem if self.by_last_dot else folder + slash + name.partition(".")[0]
                    if key != sample.key or (stem != sample.stem and _is_complete(sample)):
                        yield from self._finished(tar, sample)
                        sample = _Sample(key, stem)
                    self._add(tar, sample, member)
            except DamagedError as error:
                damage = str(error)
            if not damage or sample.notes or "text" not in self.tally.columns:  # or its text is lost
                yield from self._finished(tar, sample)
            if damage:
                yield tar, damage
            elif "audio" not in self.tally.columns:
                self.tally.skip(str(self.path), "holds no audio")
            if tar.has_more:
                self.tally.skip(str(self.path), "goes on after the mark of its end, where loaders stop")

    def _add(self, tar: Tar, sample: _Sample, member: Member) -> None:
        ending = member.name[len(sample.key) + 1 :].lower()
        last = ending.rpartition(".")[2]
        chosen = self.hints.columns
        if not member.is_file:
            self.tally.skip("each link in a shard", "is passed over, as loaders do")
        elif ending == chosen["audio"].lower() if "audio" in chosen else is_audio(member.name):
            sample.audio.append((member, tar.read(member) if tar.is_compressed else None))
            self.tally.columns["audio"] = f".{last}"
        elif (
            last in _TEXTS or last == "json" or ending == chosen.get("text")
        ) and member.size < _LONGEST_NOTE:
            sample.notes[last if member.name == f"{sample.stem}.{last}" else ending] = tar.read(member)
        else:
            kind = f".{last} file" if last else "file without an ending"
            self.tally.skip(f"each {kind} in a shard", "is taken for neither audio nor a transcript")
        sample.members.append(member)

    def _finished(self, tar: Tar, sample: _Sample) -> Iterator[tuple[Tar, _Sample]]:
        if len(sample.audio) == 1 and sample.audio[0][0].name.startswith(f"{sample.stem}."):
            sample.key = sample.stem if _is_complete(sample) else sample.key
        if sample.audio:
            yield tar, sample
        elif sample.notes:
            self.tally.skip("some text in a shard", "has no audio of its name next to it")

    def _row(self, sample: _Sample) -> dict[str, Any]:
        notes, chosen = sample.notes, self.hints.columns.get("text")
        row: dict[str, Any] = {}
        for ending, content in notes.items():
            if ending.endswith("json") and isinstance(
                value := json.loads(decode(content), strict=False), dict
            ):
                row |= value
        wanted = [chosen] if chosen else (*_TEXTS, *(each for each in notes if not each.endswith("json")))
        if ending := next((each for each in wanted if each in notes), ""):
            self.tally.columns["text"] = f".{ending}"
            row[chosen or "text"] = decode(notes[ending]).strip()
        elif row and "text" not in self.tally.columns:
            if name := find_columns(row, self.hints).get("text"):
                self.tally.columns["text"] = f"{name} in .json"
        elif notes and not row:
            self.tally.skip(f"each .{min(notes)} file in a shard", "holds no transcript that is known")
        return row


def _is_complete(sample: _Sample) -> bool:
    """Whether a sample has all its files though more start alike, as with "sp0.9-a.wav" and its text."""
    if sample.stem == sample.key or not sample.audio:
        return False
    own = sum(member.name.startswith(f"{sample.stem}.") for member in sample.members)
    return own > 1 or len(sample.audio) >= _MOST_AUDIO


def recognise(path: Path, hints: Hints) -> TarShard | None:
    return TarShard(FORMAT, path, hints) if is_tar(path) else None


@dataclass(frozen=True)
class ShardList(Parts):
    """Its copy is a list of the shards in a folder beside it."""

    @property
    def inputs(self) -> tuple[Path, ...]:
        return tuple(filter(Path.exists, (self.source, *(part.path for part in self.parts))))

    def reading(self) -> Reading:
        return Reading.of_all([Reading(self.inputs[:1]), super().reading()])

    def outputs(self, target: Path) -> tuple[Path, ...]:
        return target, shards_beside(target)

    def write(self, target: Path, keep: Sequence[int]) -> None:
        folder, lines = shards_beside(target).absolute(), []
        top = os.path.commonpath([os.path.abspath(part.path.parent) for part in self.parts])
        with new_folder(folder, replace=True) as draft:
            for part, share in self.shares(keep):
                if isinstance(part, Unread):
                    lines += [part.name] if all(share) else []
                elif any(share) or not share:
                    copy_part(part, place := mirror(top, draft), share)
                    link_missing(part.inputs, place)
                    lines.append(str(folder / os.path.relpath(part.path, top)))
        write_text(target, "".join(f"{line}\n" for line in lines))


_SHARD = re.compile(r"pipe:.+|[^|\t]+\.(tar(\.\w+)?|tgz)(\?\S*)?")


def recognise_list(path: Path, hints: Hints) -> ShardList | None:
    head = [line for line in map(_named, first_lines(path)) if line]
    if 2 * sum(bool(_SHARD.fullmatch(line)) for line in head) <= len(head):
        return None
    locate = Locator(path.parent, hints, "../..", "..")
    names = (name for _, line in read_lines(path) if _named(line) for name in expand(_named(line)))
    return ShardList("WeNet shard list", path, tuple(_listed(name, locate, path, hints) for name in names))


def recognise_pattern(path: Path, hints: Hints) -> ShardList | None:
    """Such as "shard-{000..127}.tar", which is how WebDataset names its shards."""
    if not _SHARD.fullmatch(str(path)) or not any(map(os.path.exists, names := expand(str(path)))):
        return None
    parts = (_listed(name, Locator(Path.cwd(), hints), path, hints, by_last_dot=False) for name in names)
    return ShardList(FORMAT, path, tuple(parts))


def _named(line: str) -> str:
    return "" if line.lstrip().startswith("#") else line.strip(' \t,;"')


def _listed(name: str, locate: Locator, source: Path, hints: Hints, *, by_last_dot: bool = True) -> Dataset:
    if is_remote(name):
        return Unread(FORMAT, source, hints, name, OutOfReach.URL)
    path = Path(locate(name))
    if not os.path.isfile(path):
        return Unread(FORMAT, source, hints, str(path), None)
    if not path.name.endswith(".tar") and not is_tar(path):
        return Unread(FORMAT, source, hints, str(path), OutOfReach.CONTAINER)
    return TarShard(FORMAT, path, hints, by_last_dot)


def is_remote(name: str) -> bool:
    return "://" in name or name.startswith("pipe:")


def expand(pattern: str) -> list[str]:
    """The names that "{000..127}" and "{a,b}" stand for."""
    if "{" not in pattern or is_remote(pattern):
        return [pattern]
    from braceexpand import braceexpand

    try:
        names = list(islice(braceexpand(pattern, escape=False), MOST_SHARDS + 1))
    except ValueError:  # a brace without its partner
        return [pattern]
    if len(names) > MOST_SHARDS:
        raise UsageError(f"{pattern}: stands for more than {MOST_SHARDS:,} shards; check a part at a time")
    return names
