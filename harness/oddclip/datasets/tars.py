"""Tar files, compressed or not: walked without being unpacked, and copied without some members.

tarfile takes longer over a header than a disk takes over a clip, so the headers are read here.
"""

import bz2
import gzip
import io
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from oddclip.datasets.packed import DAMAGE, Packed, ReadAhead, compression_of, open_inflated
from oddclip.errors import UsageError
from oddclip.files.writing import replacing

SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_BLOCK = 512
_END = bytes(_BLOCK)
_LONGEST_EXTENSION = 1 << 20
_SMALL, _WORTH_A_SEEK = 4 << 10, 2 << 20  # the sizes of a transcript, and of a long recording
_FILE, _FOLDER, _GLOBAL = (b"0", b"\0", b"7"), b"5", b"g"
_WRITERS: dict[Any, Callable[[IO[bytes]], Any]] = {
    gzip: lambda file: gzip.GzipFile("", "wb", 1, file, mtime=0),  # audio hardly shrinks at any level
    bz2: partial(bz2.BZ2File, mode="wb"),
    lzma: partial(lzma.LZMAFile, mode="wb", preset=0),
}
_BY_SUFFIX = {".tar": None, ".gz": gzip, ".tgz": gzip, ".bz2": bz2, ".xz": lzma}


class Member(NamedTuple):
    """A member of a tar file. Its places count bytes of the uncompressed file."""

    name: str
    first: int  # where its headers start
    start: int
    size: int
    is_file: bool  # or else a link or a device

    @property
    def end(self) -> int:
        return self.start + self.size + -self.size % _BLOCK


class DamagedError(Exception):
    """Its argument ends the sentence "the tar file ..."."""


def is_tar(path: Path) -> bool:
    try:
        with open_inflated(path) as stream:
            block = stream.read(_BLOCK)
    except DAMAGE:
        return False
    return _is_header(block) or (block == _END and path.name.endswith(SUFFIXES))


def _is_header(block: bytes) -> bool:
    try:
        stated = int(block[148:156].strip(b" \0"), 8) + sum(block[148:156]) - 8 * ord(" ")
    except ValueError:
        return False
    return len(block) == _BLOCK and zlib.adler32(block, 0) & 0xFFFF == stated % 65521  # a quick sum()


class Tar:
    """An open tar file. A member's bytes are to be read before the walk goes on, if it is compressed."""

    def __init__(self, path: Path) -> None:
        self.name = os.path.abspath(path)
        try:
            self.is_compressed = compression_of(path) is not None
            self._stream = open_inflated(path) if self.is_compressed else io.FileIO(path)
        except OSError as error:
            raise UsageError(f"{path}: cannot read it ({error.strerror}); check the path") from error
        self._size = 1 << 62 if self.is_compressed else path.stat().st_size
        self._read = self._inflate if self.is_compressed else partial(os.pread, self._stream.fileno())
        self._ahead = ReadAhead(self._stream.fileno())
        self.has_more = False  # after the mark of its end, as when tar files are joined with cat

    def close(self) -> None:
        self._ahead.close()
        self._stream.close()

    def packed(self, member: Member) -> Packed:
        if not member.size:
            return ("slice", self.name, 1 << 62, 0)
        return ("compressed" if self.is_compressed else "slice", self.name, member.start, member.size)

    def read(self, member: Member) -> bytes:
        content = self._read(member.size, member.start)
        if len(content) < member.size:
            raise DamagedError(f"is cut short in {member.name}")
        return content

    def _inflate(self, size: int, at: int) -> bytes:
        try:
            if self._stream.seek(at) < at:
                raise EOFError("it ends early")
            return self._stream.read(size)
        except DAMAGE as error:
            raise DamagedError(f"is cut short or damaged ({error})") from error

    def __iter__(self) -> Iterator[Member]:
        """Raises DamagedError where it cannot go on."""
        first = at = 0
        extended: dict[bytes, bytes] = {}
        while (block := self._read(_BLOCK, at)) and block != _END:
            try:
                if not _is_header(block):
                    raise ValueError
                kind, size = block[156:157], _number(block[124:136])
                at += _BLOCK
                if kind in b"xLKg":
                    content = self._read(min(size, _LONGEST_EXTENSION), at)
                    extended |= _records(content) if kind == b"x" else {kind: content.rstrip(b"\0")}
                    at += size + -size % _BLOCK
                    first = at if kind == _GLOBAL else first
                    continue
                name = block[:100].partition(b"\0")[0]
                if block[345] and block[257:263] == b"ustar\0":
                    name = block[345:500].partition(b"\0")[0] + b"/" + name
                if extended:
                    name = extended.get(b"path") or extended.get(b"L") or name
                    size, extended = int(extended.get(b"size", size)), {}
                if size < 0:
                    raise ValueError
            except ValueError:
                raise DamagedError(f"is cut short or damaged at byte {first:,}") from None
            text = name.decode(errors="surrogateescape")
            size = 0 if kind in b"123456" else size
            if at + size > self._size:
                raise DamagedError(f"is cut short in {text}")
            if _SMALL < size < _WORTH_A_SEEK and not self.is_compressed:
                self._ahead(at)
            if kind != _FOLDER:
                yield Member(text, first, at, size, kind in _FILE)
            first = at = at + size + -size % _BLOCK
        self.has_more = bool(block and self._read(1 << 16, at + _BLOCK).strip(b"\0"))


def _number(field: bytes) -> int:
    return int.from_bytes(field[1:]) if field[0] == 0x80 else int(field.strip(b" \0") or b"0", 8)


def _records(content: bytes) -> dict[bytes, bytes]:
    """Those of a POSIX extended header, each of which is "LENGTH KEY=VALUE" and a line break."""
    records, at = {}, 0
    while at < len(content) and content[at]:
        space = content.index(b" ", at)
        at = max(space + 1, at + int(content[at:space]))
        key, _, records[key] = content[space + 1 : at - 1].partition(b"=")
    return records


def members_of(path: Path) -> Iterator[Member]:
    """As many as can be read."""
    with closing(Tar(path)) as tar, suppress(DamagedError):
        for member in tar:
            if tar.is_compressed:  # only then does it show whether all of it is there
                tar.read(member)
            yield member


def _copy_without(source: Path, target: Path, dropped: list[tuple[int, int]], end: int) -> None:
    """Copies the first `end` bytes but for these ranges, which are in order, and marks the end."""
    compression = _BY_SUFFIX.get(target.suffix, compression_of(source))
    with open_inflated(source) as stream, replacing(target) as file, ExitStack() as stack:
        copy = stack.enter_context(_WRITERS[compression](file)) if compression else file
        at = 0
        for first, last in [*dropped, (end, end)]:
            if at < first:
                stream.seek(at)
            while at < first:
                size = min(first - at, 1 << 20)
                copy.write(stream.read(size).ljust(size, b"\0"))
                at += size
            at = last
        copy.write(_END * 20)


def copy_members(source: Path, target: Path, stays: Callable[[int, Member], bool]) -> None:
    """Copies the members for which `stays` is true, given each one's place."""
    dropped, end = [], 0
    for place, member in enumerate(members_of(source)):
        if stays(place, member):
            end = member.end
        else:
            dropped.append((member.first, member.end))
    _copy_without(source, target, [each for each in dropped if each[0] < end], end)
