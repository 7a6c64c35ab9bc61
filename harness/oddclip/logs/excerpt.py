"""Finds the error in a log of any size, in one pass and a fixed amount of memory."""

import codecs
import gzip
import sys
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain as concatenated
from typing import BinaryIO

from oddclip.errors import UsageError
from oddclip.files.text import guess_encoding
from oddclip.logs.chain import Chain
from oddclip.logs.read import read_chain

BLOCK = 1 << 16
WHOLE_BLOCKS = 8  # a log of no more blocks is read whole
FIRST_KEPT, LAST_KEPT = 2, 4

# Each kind keeps its own blocks, so that a flood of one kind cannot push out the single error of another.
_MARKS = (
    ("most recent call", 'File "'),
    ("ERROR (", "ASSERT"),
    ("stack traceback", ".lua:"),
    ("Check failed", "Assertion ", "terminate called", "bad_alloc"),
    ("Segmentation fault", "core dumped", "Killed", "Aborted", "Bus error", "(SIG", "oom-kill", "oom_kill"),
    ("Error: ",),
)


@dataclass(frozen=True)
class Excerpt:
    text: str  # all of a short log; of a long one, its start and the parts around its errors
    chain: Chain


def read_log(name: str) -> Excerpt:
    """From a file, plain or gzipped, or from standard input if `name` is "-"."""
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as stream:
            return read_excerpt(gzip.open(stream) if name.endswith(".gz") else stream)
    except (OSError, EOFError, zlib.error) as error:
        problem = getattr(error, "strerror", None) or error
        raise UsageError(
            f"{name}: cannot read it ({problem}); name a log file, or - for standard input"
        ) from error


def read_excerpt(stream: BinaryIO | gzip.GzipFile) -> Excerpt:
    kept: dict[int, str] = {}
    first: list[list[int]] = [[] for _ in _MARKS]
    last: list[deque[int]] = [deque(maxlen=LAST_KEPT) for _ in _MARKS]
    for number, block in enumerate(_blocks(stream)):
        seam = kept.get(number - 1, "")[-40:] + block
        kept[number] = block
        for marks, early, late in zip(_MARKS, first, last, strict=True):
            if any(mark in seam for mark in marks):
                (early if len(early) < FIRST_KEPT else late).append(number)
        if number >= WHOLE_BLOCKS:
            wanted = {
                near for marked in concatenated(*first, *last) for near in range(marked - 1, marked + 2)
            }
            kept = {each: text for each, text in kept.items() if each in wanted or each in (0, number)}
    text = "".join(block if number - 1 in kept else f"\n\n{block}" for number, block in kept.items())
    return Excerpt(text.lstrip("\n"), read_chain(text))


def _blocks(stream: BinaryIO | gzip.GzipFile) -> Iterator[str]:
    raw = stream.read(BLOCK)
    decoder = codecs.getincrementaldecoder(guess_encoding(raw))("replace")
    while raw:
        yield decoder.decode(raw)
        raw = stream.read(BLOCK)
