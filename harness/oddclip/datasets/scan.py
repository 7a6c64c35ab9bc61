"""A whole dataset, measured: numbers in memory, and the entries in a temporary file."""

import gc
import io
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
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, count, islice, pairwise, starmap
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from oddclip import progress
from oddclip.datasets.audio import Kind, forget_files, measure
from oddclip.datasets.corpus import Shard, Tally, stream_of
from oddclip.datasets.dataset import Entry, Share
from oddclip.errors import HarnessError, UsageError

T = TypeVar("T")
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
_PAGE = 64  # entries that are pickled together, all of which are loaded to get one
_WORTH_PROCESSES = 32 << 20  # bytes of shards
_MP3_PADDING_SECONDS = 0.25  # which cannot be told from the sound of a file that states no length
_LETTER = re.compile(r"[^\W_]").search


@dataclass(frozen=True)
class Chunk:
    """Some clips, measured. Its column "kind" counts in its own `kinds`."""

    columns: dict[str, Array]
    kinds: list[Kind]
    alphabet: set[str]


def _load(descriptor: int, start: int, end: int) -> list[Entry]:
    pages, entries = io.BytesIO(os.pread(descriptor, end - start, start)), []
    while pages.tell() < end - start:
        entries += [tuple.__new__(Entry, fields) for fields in pickle.load(pages)]
    return entries


def measure_chunk(entries: list[Entry], deep: bool) -> Chunk:
    kinds: dict[tuple[Any, ...], int] = {}
    samples, kind, stated, texts = [], [], [], []
    for entry in entries:
        length, rate, channels, encoding, flaw, detail = entry.measured or measure(entry, deep)
        text, duration = entry.text, entry.duration
        if (loaded := entry.loaded) and rate:
            length, duration = loaded.samples(length, rate), loaded.seconds
            rate, channels = loaded.rate or rate, loaded.channels or channels
        state = "words" if not rate or (text and _LETTER(text)) else _lack(text)
        samples.append(length)
        kind.append(kinds.setdefault((rate, channels, encoding, flaw, detail, state), len(kinds)))
        if duration is not None and entry.in_samples:
            duration = duration / rate if rate else None
        if flaw == "miscounted" and duration and 0 < length / rate - duration < _MP3_PADDING_SECONDS:
            duration = length / rate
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
        self.chunk_size = chunk_size  # whole pages
        self._ends = [0]
        self._loaded: tuple[int, list[tuple[Any, ...]]] = (-1, [])

    def add(self, entries: list[Entry]) -> Span:
        start = self._ends[-1]
        try:
            for first in range(0, len(entries), _PAGE):
                page = pickle.dumps(list(map(tuple, entries[first : first + _PAGE])), pickle.HIGHEST_PROTOCOL)
                self._ends.append(self._ends[-1] + self.file.write(page))
            self.file.flush()
        except OSError as error:
            raise HarnessError(f"cannot write a temporary file ({error.strerror}); set TMPDIR") from error
        return start, self._ends[-1]

    def __getitem__(self, index: int) -> Entry:
        page, place = divmod(index, _PAGE)
        if self._loaded[0] != page:
            start, end = self._ends[page : page + 2]
            self._loaded = page, pickle.loads(os.pread(self.file.fileno(), end - start, start))
        return tuple.__new__(Entry, self._loaded[1][place])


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
    forget_files()
    kinds: dict[Kind, int] = {}
    alphabet: set[str] = set()
    parts = {name: [np.zeros(0, dtype)] for name, dtype in COLUMNS.items()}
    with (
        progress.task("decoding" if deep else "reading headers", unit="clips") as task,
        closing(_Readers(spool.file.fileno(), jobs)) as readers,
    ):
        if isinstance(entries, Share):
            # Decoding a whole shard is wasted where only every Nth clip is wanted.
            read = partial(_read_shards, readers, deep if entries.is_whole or not deep else None)
            entries = entries.of(stream_of(entries.dataset, read))
        for chunk in _measure_all(readers, spool, iter(entries), deep):
            numbers = np.array([kinds.setdefault(kind, len(kinds)) for kind in chunk.kinds], np.int32)
            for name, column in chunk.columns.items():
                parts[name].append(numbers[column] if name == "kind" else column)
            alphabet |= chunk.alphabet
            task.advance(len(chunk.columns["kind"]))
    columns = {name: np.concatenate(parts.pop(name)) for name in COLUMNS}
    return Scan(spool, columns, list(kinds), alphabet, deep)


def _measure_all(readers: "_Readers", spool: Spool, entries: Iterator[Entry], deep: bool) -> Iterator[Chunk]:
    waiting: deque[tuple[Span, Callable[[], Chunk]]] = deque()
    for number, chunk in enumerate(iter(lambda: list(islice(entries, spool.chunk_size)), [])):
        span = spool.add(chunk)
        is_all = number == 0 and len(chunk) < spool.chunk_size
        if readers.jobs == 1 or is_all or (chunk[0].measured and chunk[-1].measured):
            while waiting:
                yield waiting.popleft()[1]()
            yield measure_chunk(chunk, deep)
            continue
        waiting.append((span, readers.ask(partial(_measure_span, spool.file.fileno(), span, deep))))
        if len(waiting) > 4 * readers.jobs:
            yield waiting.popleft()[1]()
    for span, answer in waiting:
        # A few thousand headers are read in less time than a process takes to start.
        yield answer() if readers.have_answered() else _measure_span(spool.file.fileno(), span, deep)


def _measure_span(spool: int, span: Span, deep: bool, _scratch: int = -1) -> Chunk:
    return measure_chunk(_load(spool, *span), deep)


def _read_shards(
    readers: "_Readers", deep: bool | None, shards: Sequence[Shard]
) -> Iterator[Iterator[Entry]]:
    """Each shard's entries, measured on the way unless `deep` is None."""
    size = sum(file.stat().st_size for shard in shards for file in shard.inputs if file.exists())
    if readers.jobs == 1 or len(shards) == 1 or size < _WORTH_PROCESSES:
        # Decoding is better shared out by the chunk.
        yield from (_measured(shard, None if deep and readers.jobs > 1 else deep) for shard in shards)
        return
    answers = (readers.ask(partial(_spool_shard, shard, deep)) for shard in shards)
    waiting = deque(islice(answers, 4 * readers.jobs))
    for shard in shards:
        scratch, spans, tally = waiting.popleft()()
        waiting.extend(islice(answers, 1))
        vars(shard.tally).update(vars(tally))
        yield chain.from_iterable(starmap(partial(_load, scratch), spans))


def _measured(shard: Shard, deep: bool | None) -> Iterator[Entry]:
    seen = 0
    for entry, content in shard.contents():
        seen += 1
        if deep is not None and entry.packed:
            entry = entry._replace(measured=measure(entry, deep, content))
        yield entry
    shard.tally.entries = seen


def _spool_shard(shard: Shard, deep: bool | None, scratch: int) -> tuple[int, list[Span], Tally]:
    """Through a file, so that a reader can run ahead at no cost in memory."""
    entries = map(tuple, _measured(shard, deep))
    with open(scratch, "ab", closefd=False) as file:
        ends = [file.tell()]
        while chunk := list(islice(entries, 1024)):
            try:
                file.write(pickle.dumps(chunk, pickle.HIGHEST_PROTOCOL))
                file.flush()
            except OSError as error:
                raise HarnessError(f"cannot write a temporary file ({error.strerror}); set TMPDIR") from error
            ends.append(file.tell())
    return scratch, list(pairwise(ends)), shard.tally


class _Readers:
    """Up to `jobs` processes, started as they are needed, that take tasks in turn."""

    def __init__(self, spool: int, jobs: int) -> None:
        self.jobs = jobs
        self._spool = spool
        self._started: list[_Reader] = []
        self._asked = 0

    def ask(self, task: Callable[[int], T]) -> Callable[[], T]:
        """The task is given a scratch file that both sides have open. Call the result for its answer."""
        if self._asked < self.jobs:
            self._started.append(_Reader(self._spool))
        reader = self._started[self._asked % self.jobs]
        self._asked += 1
        return partial(reader.answer, reader.ask(task))

    def have_answered(self) -> bool:
        return any(reader.has_answered() for reader in self._started)

    def close(self) -> None:
        for reader in self._started:
            reader.close()


class _Reader:
    """A process that does tasks in the order asked.

    multiprocessing would run the caller's script again, and its clean-up hangs on a second Ctrl-C.
    """

    def __init__(self, spool: int) -> None:
        self._pipe, theirs = Pipe()
        self._scratch = tempfile.TemporaryFile()  # noqa: SIM115
        self._asked, self._answered = count(), 0
        self._answers: dict[int, Any] = {}
        with theirs:
            call = f"serve({theirs.fileno()}, {self._scratch.fileno()}, {os.getpid()})"
            code = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; {call}"
            self._process = subprocess.Popen(
                [sys.executable, "-c", code, *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # numpy's threads spin as they start
                pass_fds=(theirs.fileno(), spool, self._scratch.fileno()),
                start_new_session=True,  # Ctrl-C is for the parent to handle
            )

    def ask(self, task: Callable[[int], Any]) -> int:
        with suppress(ConnectionError):  # the answer tells of it
            self._pipe.send(task)
        return next(self._asked)

    def has_answered(self) -> bool:
        return self._answered > 0 or self._pipe.poll()

    def answer(self, number: int) -> Any:
        try:
            while number not in self._answers:
                self._answers[self._answered] = self._pipe.recv()
                self._answered += 1
        except (EOFError, ConnectionError) as error:
            raise HarnessError("a process that read audio was killed; try again with fewer --jobs") from error
        if isinstance(answer := self._answers.pop(number), Exception):
            raise answer
        return answer

    def close(self) -> None:
        self._process.terminate()
        self._pipe.close()
        self._scratch.close()
        try:
            self._process.wait(1)
        except subprocess.TimeoutExpired:
            self._process.kill()


def serve(pipe: int, scratch: int, parent: int) -> None:
    """A reader's life. It ends with its parent, and so does a command that it runs."""

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=follow_parent, daemon=True).start()
    gc.freeze()  # what was imported stays, so no collection need look at it
    connection = Connection(pipe)
    with suppress(EOFError, OSError, KeyboardInterrupt):
        while True:
            try:
                connection.send(connection.recv()(scratch))
            except (UsageError, HarnessError) as error:
                connection.send(error)
    os._exit(0)
