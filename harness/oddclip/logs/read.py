"""From any text, or a log of any size, to the chain of errors that matters in it."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain as concatenated
from typing import BinaryIO

from oddclip.errors import UsageError
from oddclip.files.text import guess_encoding
from oddclip.logs.cause import Cause, causes_in, distinct, earliest, find_symptoms
from oddclip.logs.chain import Chain, Sighting, Weight
from oddclip.logs.paste import Stream, read_paste, streams
from oddclip.logs.programs import find_kaldi_errors, find_lua_errors, find_native_errors, find_signals
from oddclip.logs.python import (
    find_python_errors,
    rewrite_boxes,
    rewrite_debuggers,
    rewrite_notebooks,
    unflattened,
)

Reader = Callable[[Sequence[str]], Iterator[Sighting]]
READERS = (find_python_errors, find_kaldi_errors, find_lua_errors, find_native_errors, find_signals)
LONGEST_LINE = 4000
LONGEST_MAIL = 200_000
_WRAPPED_FRAME = re.compile(r'File ?\r?\n"|", ?\r?\nline \d|", line ?\r?\n\d|", line \d{1,9}, ?\r?\nin ')


def read_chain(text: str) -> Chain:
    """For the output of one process: of the errors that say most, the last. Empty if there is none."""
    seen = _all_sightings(text, read_paste(text).lines, READERS)
    return max(reversed(seen), key=lambda each: (each.weight, each.line)).chain if seen else ()


def _all_sightings(text: str, lines: Sequence[str], readers: Sequence[Reader]) -> list[Sighting]:
    seen = [each for stream in streams(lines) for each in _sightings(stream, readers)]
    if len(text) < LONGEST_MAIL and len(_WRAPPED_FRAME.findall(text)) > 1:
        # Mail wraps lines at any space, and then only reading it all as one line finds the frames.
        joined = _sightings([(len(lines), " ".join(" ".join(lines).split()))], readers)
        if whole := [each for each in joined if each.weight == Weight.FULL]:
            return [*(each for each in seen if each.weight != Weight.FULL), *whole]
    return seen


def _sightings(stream: Stream, readers: Sequence[Reader]) -> Iterator[Sighting]:
    """In the order of the stream, each with the line of the whole log near which it stands."""
    text = rewrite_notebooks(rewrite_boxes(rewrite_debuggers("\n".join(line for _, line in stream))))
    lines = [each[:LONGEST_LINE] for line in text.split("\n") for each in unflattened(line)]
    for seen in sorted((each for reader in readers for each in reader(lines)), key=lambda each: each.line):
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
    ("Watchdog", "imed out", "monitoredBarrier", "exitcode", "return code", "Out Of Memory", "CANCELLED"),
    (" nan", "=nan", "NaN", "finite"),
)


@dataclass(frozen=True)
class Excerpt:
    """All of a short log; of a long one, its start and the parts around its errors."""

    text: str
    causes: Sequence[Cause]  # each distinct failure, the first cause first

    @property
    def chain(self) -> Chain:
        return self.causes[0].chain if self.causes else ()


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


def read_logs(names: Sequence[str]) -> tuple[str, Excerpt]:
    """Of the logs of one run, the one that holds the first cause, with the others' failures after its own."""
    best: tuple[str, Excerpt] | None = None
    causes: list[Cause] = []
    for name in names:
        log = read_log(name)
        causes += log.causes
        if best is None or (log.causes and earliest([*best[1].causes[:1], log.causes[0]]) is log.causes[0]):
            best = name, log
    assert best
    return best[0], replace(best[1], causes=distinct([*best[1].causes, *causes]))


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
    paste = read_paste(text)
    seen = _all_sightings(text, paste.lines, (*READERS, find_symptoms))
    return Excerpt(text.lstrip("\n"), causes_in(paste, seen))


def _blocks(stream: BinaryIO | gzip.GzipFile) -> Iterator[str]:
    raw = stream.read(BLOCK)
    decoder = codecs.getincrementaldecoder(guess_encoding(raw))("replace")
    while raw:
        yield decoder.decode(raw)
        raw = stream.read(BLOCK)
