"""From any text, or a log of any size, to the chain of errors that matters in it."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain as concatenated
from typing import BinaryIO

from oddclip.errors import UsageError
from oddclip.files.text import guess_encoding
from oddclip.logs.chain import Chain, Sighting, Weight
from oddclip.logs.paste import Stream, plain_lines, streams
from oddclip.logs.programs import find_kaldi_errors, find_lua_errors, find_native_errors, find_signals
from oddclip.logs.python import find_python_errors, rewrite_boxes, rewrite_notebooks, unflattened

READERS = (find_python_errors, find_kaldi_errors, find_lua_errors, find_native_errors, find_signals)
LONGEST_LINE = 4000
LONGEST_MAIL = 200_000
_WRAPPED_FRAME = re.compile(r'File ?\r?\n"|", ?\r?\nline \d|", line ?\r?\n\d|", line \d{1,9}, ?\r?\nin ')


def read_chain(text: str) -> Chain:
    """Of the errors that say most, the last: a run went on after the others. Empty if there is none."""
    lines = plain_lines(text)
    seen = [each for stream in streams(lines) for each in _sightings(stream)]
    if len(text) < LONGEST_MAIL and len(_WRAPPED_FRAME.findall(text)) > 1:
        # Mail wraps lines at any space, and then only reading it all as one line finds the frames.
        joined = _sightings([(len(lines), " ".join(" ".join(lines).split()))])
        seen += [each for each in joined if each.weight == Weight.FULL]
    return max(reversed(seen), key=lambda each: (each.weight, each.line)).chain if seen else ()


def _sightings(stream: Stream) -> Iterator[Sighting]:
    """In the order of the stream, each with the line of the whole log near which it stands."""
    text = rewrite_notebooks(rewrite_boxes("\n".join(line for _, line in stream)))
    lines = [each[:LONGEST_LINE] for line in text.split("\n") for each in unflattened(line)]
    for seen in sorted((each for reader in READERS for each in reader(lines)), key=lambda each: each.line):
        yield replace(seen, line=stream[seen.line * len(stream) // len(lines)][0])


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
    """All of a short log; of a long one, its start and the parts around its errors."""

    text: str
    chain: Chain


def excerpt_of(text: str) -> Excerpt:
    """As if `text` were read from a file."""
    return read_excerpt(io.BytesIO(text.encode("utf-8-sig", "replace")))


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
    """Reads in one pass and a fixed amount of memory."""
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
