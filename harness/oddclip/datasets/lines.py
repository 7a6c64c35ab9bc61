"""Text files of any size, as people save them, read so that they can be written back byte for byte."""

import gzip
import io
import os
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import IO, cast

from oddclip.datasets.dataset import Entry, Hints, Reading
from oddclip.datasets.tars import is_tar
from oddclip.errors import UsageError
from oddclip.files.text import guess_encoding
from oddclip.files.writing import replacing

LONGEST_LINE = 64 << 20
BOM = "\ufeff"
_SAMPLE_BYTES = 64 << 10
_BINARY = re.compile(
    rb"PAR1|ARROW1|\xff{4}|PK\x03\x04|\x28\xb5\x2f\xfd|7z\xbc|Rar!\x1a|\x89HDF"
    rb"|\S+ (RIFF....WAVE|AUDIO[\x01-\x08]|\0B[FDC]M)",  # Kaldi's
    re.DOTALL,
)
_STRAY = re.compile("[\ud800-\udfff]")


def encoding_of(path: Path) -> str:
    """A codec for the file that keeps its byte order mark in the text, and adds none."""
    status = path.stat()
    return _encoding(os.path.abspath(path), status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=64)
def _encoding(path: str, *_version: int) -> str:
    with _open_bytes(Path(path)) as stream:
        head = sample = stream.read(_SAMPLE_BYTES)
        # ASCII tells nothing, and the first other byte may be on the last line.
        while sample.isascii() and (block := stream.read(_SAMPLE_BYTES)):
            sample = block
        if first := re.search(rb"[\x80-\xff]", sample):
            # chardet weighs a sample's start. Four bytes are a whole number of code units.
            sample = sample[max(0, first.start() - 256) // 4 * 4 :] + stream.read(_SAMPLE_BYTES)
        else:
            sample = head
    codec = guess_encoding(sample).removesuffix("-sig")
    if codec in ("utf-16", "utf-32"):
        return f"{codec}-le" if head.startswith(BOM.encode(f"{codec}-le")) else f"{codec}-be"
    return codec


def is_binary(path: Path) -> bool:
    """Whether it is a shard or an archive, whose bytes are not worth a guess at their encoding."""
    with path.open("rb") as stream:
        return bool(_BINARY.match(stream.read(256))) or is_tar(path)


def encoding_note(path: Path) -> str | None:
    """What the user should know if the file's text was guessed at, or could not all be read."""
    if is_binary(path):
        return None
    if not (codec := encoding_of(path)).startswith("utf"):
        return f"{path} is not all UTF-8, and was read as {codec}; if that is wrong, save it as UTF-8."
    with open_verbatim(path) as stream:
        if all(without_strays(block) == block for block in iter(partial(stream.read, 1 << 20), "")):
            return None
        stream.seek(0)
        for number, line in enumerate(iter(partial(stream.readline, LONGEST_LINE), ""), 1):
            if without_strays(line) != line:
                return (
                    f"{path} has bytes that are not {codec.upper()}, first on line {number}, and each was "
                    "read as U+FFFD; a toolkit may stop at them, so fix those lines."
                )
    return None


@contextmanager
def open_verbatim(path: Path, *, opaque: bool = False) -> Iterator[io.TextIOWrapper]:
    """Text with its mark, line ends and stray bytes all still in it.

    `opaque` is for copying whole lines: a code page can have two spellings of one character.
    """
    try:
        codec = encoding_of(path)
        codec = "latin-1" if opaque and not codec.startswith("utf") else codec
        with _open_bytes(path) as stream:
            yield io.TextIOWrapper(stream, codec, verbatim_errors(codec), newline="")
    except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeDecodeError) as error:
        raise UsageError(f"{path}: is cut short or damaged ({error}); copy or save it again") from error
    except OSError as error:
        raise UsageError(f"{path}: cannot read it ({error.strerror}); check the path") from error


def verbatim_errors(codec: str) -> str:
    """The error handler with which what the codec cannot read is written back as it was."""
    return "surrogatepass" if codec.startswith(("utf-16", "utf-32")) else "surrogateescape"


def without_strays(text: str) -> str:
    """Verbatim text as a step may be given it: a byte that its codec lacks becomes U+FFFD."""
    return text if text.isascii() else _STRAY.sub("\ufffd", text)


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Every line with its number, without its end."""
    with open_verbatim(path) as stream:
        for number, line in enumerate(iter(partial(stream.readline, LONGEST_LINE), ""), 1):
            if len(line) == LONGEST_LINE:
                raise UsageError(
                    f"{path}: line {number} is over the limit of 64 MiB; put a clip on each line"
                )
            if not line.isascii():
                line = without_strays(line.lstrip(BOM))  # on any line, since files get joined
            yield number, line.rstrip("\r\n\x1a")


def first_lines(path: Path) -> list[str]:
    """Enough of the start of a file to tell its format."""
    with open_verbatim(path) as stream:
        lines = islice(iter(partial(stream.readline, 1 << 20), ""), 50)
        return [without_strays(line.lstrip(BOM)).rstrip("\r\n") for line in lines]


def rewrite(
    source: Path, target: Path, edit: Callable[[io.TextIOWrapper], Iterable[str]], *, opaque: bool = False
) -> None:
    """Writes what `edit` makes of the verbatim text, in the source's encoding."""
    with open_verbatim(source, opaque=opaque) as text, replacing(target) as file, ExitStack() as stack:
        stream: IO[bytes] = file
        if target.suffix == ".gz" or (is_gzip(source) and source.suffix != ".gz"):
            stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)))
        codec, errors = text.encoding, text.errors or "strict"
        if text.read(1) == BOM:
            stream.write(BOM.encode(codec))
        else:
            text.seek(0)
        for piece in edit(text):
            stream.write(piece.encode(codec, errors))


def copy_without(source: Path, target: Path, lines: Container[int]) -> None:
    """Copies a file byte for byte, but for the lines with these numbers."""
    rewrite(
        source, target, lambda text: (line for n, line in enumerate(text, 1) if n not in lines), opaque=True
    )


def dropped_lines(entries: Iterable[Entry], keep: Sequence[int]) -> set[int]:
    return {
        entry.line + further
        for entry, kept in zip(entries, keep, strict=True)
        if not kept
        for further in range(entry.more_lines + 1)
    }


def is_gzip(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(2) == b"\x1f\x8b"


def _open_bytes(path: Path) -> io.BufferedReader | gzip.GzipFile:
    return gzip.open(path) if is_gzip(path) else path.open("rb")


@dataclass(frozen=True)
class Manifest(ABC):
    """What the formats that are one file have in common."""

    format: str
    path: Path
    hints: Hints

    @property
    def inputs(self) -> tuple[Path, ...]:
        return (self.path,)

    @abstractmethod
    def entries(self) -> Iterator[Entry]: ...

    def reading(self) -> Reading:
        return Reading(self.inputs, self.columns())

    def columns(self) -> Mapping[str, str]:
        """The column that is taken for each role, in a format that leaves a choice."""
        return {}

    def outputs(self, target: Path) -> tuple[Path, ...]:
        return (target,)

    def write(self, target: Path, keep: Sequence[int]) -> None:
        copy_without(self.path, target, dropped_lines(self.entries(), keep))

    def copy(self, place: Callable[[Path], Path], keep: Sequence[int]) -> None:
        """Writes it as a part of a folder's copy, with what goes with it. `place` gives each file's place."""
        self.write(place(self.path), keep)
