"""A whole dataset, measured: numbers in memory, and the entries in a temporary file."""

import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from multiprocessing.connection import Connection, Pipe
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddclip import progress
from oddclip.datasets.audio import Kind, measure
from oddclip.datasets.dataset import Entry
from oddclip.errors import HarnessError

Array = NDArray[Any]
Span = tuple[int, int]  # the bytes of a spool that hold one chunk

COLUMNS = {
    "samples": np.int64,
    "kind": np.int32,
    "stated": np.float32,  # seconds; NaN where nothing is stated
    "characters": np.int32,
    "repeats": np.int32,  # characters that equal the one before, between which CTC needs a blank
    "spaces": np.int32,
    "bytes": np.int32,
}
_LETTER = re.compile(r"[^\W_]").search


@dataclass(frozen=True)
class Chunk:
    """Some clips, measured. Its column "kind" counts in its own `kinds`."""

    columns: dict[str, Array]
    kinds: list[Kind]
    alphabet: set[str]


def _load(descriptor: int, start: int, end: int) -> list[Entry]:
    return [tuple.__new__(Entry, fields) for fields in pickle.loads(os.pread(descriptor, end - start, start))]


def measure_chunk(entries: list[Entry], deep: bool) -> Chunk:
    kinds: dict[tuple[Any, ...], int] = {}
    samples, kind, stated, texts = [], [], [], []
    for entry in entries:
        length, rate, channels, encoding, flaw, detail = measure(entry, deep)
        text, duration = entry.text, entry.duration
        if (loaded := entry.loaded) and rate:
            length, duration = loaded.samples(length, rate), loaded.seconds
            rate, channels = loaded.rate or rate, loaded.channels or channels
        state = "words" if not rate or (text and _LETTER(text)) else _lack(text)
        samples.append(length)
        kind.append(kinds.setdefault((rate, channels, encoding, flaw, detail, state), len(kinds)))
        if duration is not None and entry.in_samples:
            duration = duration / rate if rate else None
        stated.append(duration)
        texts.append(text or "")
    counts, alphabet = _count(texts)
    values: dict[str, Any] = {"samples": samples, "kind": kind, "stated": stated, **counts}
    columns = {name: np.array(values[name], dtype) for name, dtype in COLUMNS.items()}
    return Chunk(columns, [Kind(*fields) for fields in kinds], alphabet)


def _lack(text: str | None) -> str:
    return "absent" if text is None else "wordless" if text.strip() else "empty"


def _count(texts: list[str]) -> tuple[dict[str, Array], set[str]]:
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
    ends = np.cumsum(lengths)
    starts = ends - lengths

    def per_text(marks: Array) -> Array:
        return np.diff(np.searchsorted(np.flatnonzero(marks), ends), prepend=0)

    repeated = np.zeros(len(points) + 1, bool)
    repeated[1:-1] = points[1:] == points[:-1]
    repeated[starts] = False
    wide = sum(per_text(points >= first) for first in (0x80, 0x800, 0x10000))
    counts = {
        "characters": lengths,
        "repeats": per_text(repeated),
        "spaces": per_text(points == ord(" ")),
        "bytes": lengths + wide,
    }
    return counts, set(map(chr, np.flatnonzero(np.bincount(points)).tolist()))


class Spool:
    """Entries by their place, at no cost in memory. Its file has no name, and goes when the spool does."""

    def __init__(self, chunk_size: int) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.chunk_size = chunk_size
        self._ends = [0]
        self._loaded: tuple[int, list[Entry]] = (-1, [])

    def add(self, entries: list[Entry]) -> Span:
        try:
            self.file.write(pickle.dumps(list(map(tuple, entries)), pickle.HIGHEST_PROTOCOL))
            self.file.flush()
        except OSError as error:
            raise HarnessError(f"cannot write a temporary file ({error.strerror}); set TMPDIR") from error
        self._ends.append(self.file.tell())
        return self._ends[-2], self._ends[-1]

    def __getitem__(self, index: int) -> Entry:
        chunk, place = divmod(index, self.chunk_size)
        if self._loaded[0] != chunk:
            self._loaded = chunk, _load(self.file.fileno(), *self._ends[chunk : chunk + 2])
        return self._loaded[1][place]


@dataclass(frozen=True)
class Scan:
    """A value in each of `COLUMNS` for every clip. `alphabet` has every character of the transcripts."""

    entries: Spool
    columns: dict[str, Array]
    kinds: list[Kind]
    alphabet: set[str]
    deep: bool

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def samples(self) -> Array:
        return self.columns["samples"]

    @cached_property
    def seconds(self) -> Array:
        rates = np.array([kind.rate or 1 for kind in self.kinds])
        return np.asarray(self.samples / rates[self.columns["kind"]])

    @cached_property
    def sizes(self) -> Array:
        """How many clips each kind has."""
        return np.bincount(self.columns["kind"], minlength=len(self.kinds))

    @cached_property
    def has_text(self) -> bool:
        """Where most clips have a transcript, to lack one is to have an empty one."""
        absent = self.where(lambda kind: kind.text == "absent").sum()
        return bool(2 * absent <= self.where(lambda kind: kind.rate > 0).sum())

    def kind(self, index: int) -> Kind:
        return self.kinds[int(self.columns["kind"][index])]

    def where(self, test: Callable[[Kind], bool]) -> Array:
        return np.array([test(kind) for kind in self.kinds], bool)[self.columns["kind"]]


def scan_entries(entries: Iterable[Entry], *, deep: bool, jobs: int) -> Scan:
    """Reads every header, and with `deep` every sample, in up to `jobs` processes."""
    spool = Spool(128 if deep else 1024)
    stream = iter(entries)
    spans = map(spool.add, iter(lambda: list(islice(stream, spool.chunk_size)), []))
    kinds: dict[Kind, int] = {}
    alphabet: set[str] = set()
    parts = {name: [np.zeros(0, dtype)] for name, dtype in COLUMNS.items()}
    with (
        progress.task("decoding" if deep else "reading headers", unit="clips") as task,
        closing(_measure_all(spool.file.fileno(), spans, deep, jobs)) as chunks,
    ):
        for chunk in chunks:
            numbers = np.array([kinds.setdefault(kind, len(kinds)) for kind in chunk.kinds], np.int32)
            for name, column in chunk.columns.items():
                parts[name].append(numbers[column] if name == "kind" else column)
            alphabet |= chunk.alphabet
            task.advance(len(chunk.columns["kind"]))
    columns = {name: np.concatenate(parts.pop(name)) for name in COLUMNS}
    return Scan(spool, columns, list(kinds), alphabet, deep)


def _measure_all(spool: int, spans: Iterator[Span], deep: bool, jobs: int) -> Generator[Chunk, None, None]:
    first = list(islice(spans, 2))
    if jobs == 1 or len(first) < 2:
        yield from (measure_chunk(_load(spool, *span), deep) for span in chain(first, spans))
        return
    readers: list[_Reader] = []
    waiting: deque[_Reader] = deque()
    try:
        for number, span in enumerate(chain(first, spans)):
            if number < jobs:
                readers.append(_Reader(spool, deep))
            waiting.append(readers[number % jobs])
            waiting[-1].ask(span)
            if len(waiting) > 4 * jobs:
                yield waiting.popleft().answer()
        yield from (reader.answer() for reader in waiting)
    except (EOFError, ConnectionError) as error:
        raise HarnessError("a process that read audio was killed; try again with fewer --jobs") from error
    finally:
        for reader in readers:
            reader.close()


class _Reader:
    """A process that measures chunks of the spool, in the order asked.

    multiprocessing would run the caller's script again, and its clean-up hangs on a second Ctrl-C.
    """

    def __init__(self, spool: int, deep: bool) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            call = f"serve({theirs.fileno()}, {spool}, {deep}, {os.getpid()})"
            code = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; {call}"
            self._process = subprocess.Popen(
                [sys.executable, "-c", code, *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), spool),
                start_new_session=True,  # Ctrl-C is for the parent to handle
            )

    def ask(self, span: Span) -> None:
        self._pipe.send(span)

    def answer(self) -> Chunk:
        chunk: Chunk = self._pipe.recv()
        return chunk

    def close(self) -> None:
        self._process.terminate()
        self._pipe.close()
        try:
            self._process.wait(1)
        except subprocess.TimeoutExpired:
            self._process.kill()


def serve(pipe: int, spool: int, deep: bool, parent: int) -> None:
    """A reader's life. It ends with its parent, and so does a command that it runs."""

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=follow_parent, daemon=True).start()
    connection = Connection(pipe)
    with suppress(EOFError, OSError, KeyboardInterrupt):
        while True:
            connection.send(measure_chunk(_load(spool, *connection.recv()), deep))
    os._exit(0)
