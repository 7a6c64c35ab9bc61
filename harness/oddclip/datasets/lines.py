"""Text files of any size, as people save them, read so that they can be written back byte for byte."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, cast

from oddclip.datasets.dataset import Entry
from oddclip.errors import UsageError
from oddclip.files.text import guess_encoding
from oddclip.files.writing import replacing

LONGEST_LINE = 64 << 20
BOM = "\ufeff"
_MARKED = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


@contextmanager
def open_verbatim(path: Path) -> Iterator[io.TextIOWrapper]:
    """Text that encodes back to the same bytes: mark, line ends and stray bytes are all still in it."""
    try:
        with gzip.open(path) if _is_gzip(path) else path.open("rb") as stream:
            codec = _codec(stream.read(4096))
            stream.seek(0)
            errors = "surrogateescape" if codec == "utf-8" else "surrogatepass"
            yield io.TextIOWrapper(stream, codec, errors, newline="")
    except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeDecodeError) as error:
        raise UsageError(f"{path}: is cut short or damaged ({error}); copy or save it again") from error
    except OSError as error:
        raise UsageError(f"{path}: cannot read it ({error.strerror}); check the path") from error


def mended(text: str) -> str:
    """Reads as cp1252 what is not UTF-8. Done by the line, as the first such byte may be on the last."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            try:
                return text.encode("utf-8", "surrogateescape").decode("cp1252", "replace")
            except UnicodeEncodeError:
                return text.encode("utf-8", "replace").decode()
    return text


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Every line with its number, without its end."""
    with open_verbatim(path) as stream:
        for number, line in enumerate(iter(partial(stream.readline, LONGEST_LINE), ""), 1):
            if len(line) == LONGEST_LINE:
                raise UsageError(
                    f"{path}: line {number} is over the limit of 64 MiB; put a clip on each line"
                )
            if not line.isascii():
                line = mended(line.lstrip(BOM))  # on any line, since files get joined
            yield number, line.rstrip("\r\n\x1a")


def first_lines(path: Path) -> list[str]:
    """Enough of the start of a file to tell its form."""
    with open_verbatim(path) as stream:
        lines = islice(iter(partial(stream.readline, 1 << 20), ""), 50)
        return [mended(line.lstrip(BOM)).rstrip("\r\n") for line in lines]


def rewrite(source: Path, target: Path, edit: Callable[[io.TextIOWrapper], Iterable[str]]) -> None:
    """Writes what `edit` makes of the verbatim text, in the source's encoding."""
    with open_verbatim(source) as text, replacing(target) as file, ExitStack() as stack:
        stream: IO[bytes] = file
        if target.suffix == ".gz" or (_is_gzip(source) and source.suffix != ".gz"):
            stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)))
        codec, errors = text.encoding, text.errors or "strict"
        if text.read(1) == BOM:
            stream.write(BOM.encode(codec))
        else:
            text.seek(0)
        for piece in edit(text):
            stream.write(piece.encode(codec, errors))


def copy_without(source: Path, target: Path, lines: Container[int]) -> None:
    rewrite(source, target, lambda text: (line for n, line in enumerate(text, 1) if n not in lines))


def dropped_lines(entries: Iterable[Entry], keep: Sequence[int]) -> set[int]:
    return {
        entry.line + further
        for entry, kept in zip(entries, keep, strict=True)
        if not kept
        for further in range(entry.more_lines + 1)
    }


def _is_gzip(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(2) == b"\x1f\x8b"


def _codec(head: bytes) -> str:
    for mark, codec in _MARKED:
        if head.startswith(mark):
            return codec
    guess = guess_encoding(head)
    return guess if guess.startswith("utf-16-") else "utf-8"
