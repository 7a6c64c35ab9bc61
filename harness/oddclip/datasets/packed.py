"""Audio that is no file of its own: a command's output, a part of an archive, a cell of a table."""

import bz2
import gzip
import io
import lzma
import os
import signal
import subprocess
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

# ("command", line, folder), ("slice", archive, start, size), ("compressed", archive, start, size)
# or ("cell", file, column, group, row). A slice of size 0 is one of Kaldi's, which states its own size.
Packed = tuple[Any, ...]

COMMAND_SECONDS = 600
DAMAGE = (EOFError, zlib.error, lzma.LZMAError, OSError)  # as the compressions report it
_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
_AHEAD_BYTES, _STRIDE_BYTES = 64 << 20, 4 << 20
_BATCH_BYTES, _MOST_BATCH_ROWS = 32 << 20, 256


def compression_of(path: Path | str) -> Any:
    """The module that opens the file, or None if it is not compressed."""
    with open(path, "rb") as stream:
        start = stream.read(8)
    return next((module for mark, module in _COMPRESSIONS.items() if start.startswith(mark)), None)


def open_inflated(path: Path | str) -> IO[bytes]:
    opener: Callable[..., IO[bytes]] = getattr(compression_of(path), "open", open)
    return opener(path, "rb")


class ReadAhead:
    """Keeps the disk streaming while headers are worked on. A small read for each clip would wait for it.

    A thread reads into the page cache. posix_fadvise would fill it page by page, at half a fast disk's speed.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor  # which must stay open until this is closed
        self._asked = 0
        self._thread = ThreadPoolExecutor(1)

    def __call__(self, at: int) -> None:
        self._asked = max(self._asked, at)
        while self._asked < at + _AHEAD_BYTES:
            self._thread.submit(self._read, self._asked)
            self._asked += _STRIDE_BYTES

    def _read(self, at: int) -> None:
        with open(os.devnull, "wb") as nowhere:
            os.sendfile(nowhere.fileno(), self._descriptor, at, _STRIDE_BYTES)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)


@lru_cache(maxsize=1)  # the segments of a recording follow one another
def unpack(packed: Packed) -> bytes:
    """The bytes of an audio file. Raises OSError with the reason."""
    return _UNPACKERS[packed[0]](*packed[1:])


def forget_unpacked() -> None:
    for cached in (unpack, _inflating, _cursor):
        cached.cache_clear()


def _output(line: str, folder: str) -> bytes:
    pipe = subprocess.PIPE
    arguments = ["bash", "-o", "pipefail", "-c", line]
    with subprocess.Popen(
        arguments, cwd=folder, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True
    ) as process:
        try:
            output, complaint = process.communicate(timeout=COMMAND_SECONDS)
        except subprocess.TimeoutExpired:
            raise OSError(f"its command gave no answer in {COMMAND_SECONDS} s") from None
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        last = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        raise OSError(f"its command ended with status {process.returncode}: {last:.200}")
    return output


def extent(descriptor: int, start: int, size: int) -> tuple[int, int]:
    """Where a slice's audio starts, and how many of its bytes the archive has."""
    room = os.lseek(descriptor, 0, os.SEEK_END) - start
    if room <= 0:
        return 0, 0
    if size:
        return start, min(size, room)
    head = os.pread(descriptor, 16, start)
    if head.startswith(b"AUDIO") and len(head) > 6:  # kaldiio's: the size of the size, the size, any format
        skipped = 6 + head[5]
        return start + skipped, max(0, min(int.from_bytes(head[6:skipped], "little"), room - skipped))
    if head.startswith(b"RIFF"):
        return start, min(int.from_bytes(head[4:8], "little") + 8, room)
    return start, room if head.startswith(b"fLaC") else len(head)


def _slice(archive: str, start: int, size: int) -> bytes:
    with open(archive, "rb") as stream:
        start, size = extent(stream.fileno(), start, size)
        return os.pread(stream.fileno(), size, start)


_inflating = lru_cache(maxsize=1)(open_inflated)  # a seek forward then goes on from where it was


def _compressed(archive: str, start: int, size: int) -> bytes:
    try:
        stream = _inflating(archive)
        stream.seek(start)
        return stream.read(size)
    except DAMAGE as error:
        _inflating.cache_clear()
        raise OSError(str(error)) from error


def batches(file: str, group: int | None = None, column: str | None = None) -> Iterator[tuple[int, Any]]:
    """A Parquet or Arrow file in small batches, each with its group's number; or one column of one group."""
    import pyarrow

    with open(file, "rb") as stream:
        start = stream.read(6)
    if start.startswith(b"PAR1"):
        yield from _parquet_batches(file, group, column)
        return
    with pyarrow.memory_map(file) as mapped:
        if start == b"ARROW1":
            reader = pyarrow.ipc.open_file(mapped)
            found = map(reader.get_batch, range(reader.num_record_batches))
        else:
            found = pyarrow.ipc.open_stream(mapped)
        yield from (each for each in enumerate(found) if group in (None, each[0]))


def _parquet_batches(file: str, group: int | None, column: str | None) -> Iterator[tuple[int, Any]]:
    from pyarrow.parquet import ParquetFile

    with (
        open(file, "rb") as stream,
        closing(ReadAhead(stream.fileno())) as ahead,
        ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as table,
    ):
        for number in range(table.num_row_groups) if group is None else [group]:
            stated = table.metadata.row_group(number)
            if group is None:
                ahead(stated.column(0).data_page_offset)
            rows = min(_MOST_BATCH_ROWS, 1 + _BATCH_BYTES * stated.num_rows // (stated.total_byte_size or 1))
            for batch in table.iter_batches(rows, [number], column and [column], False):
                yield number, batch


class Cells:
    """A batch's column of audio: files' names, files' bytes, both, or samples with their rate."""

    def __init__(self, column: Any) -> None:
        import pyarrow

        fields = {"bytes" if "binary" in str(column.type) else "path": column}
        if pyarrow.types.is_struct(column.type):
            fields = dict(zip((field.name for field in column.type), column.flatten(), strict=True))
        self._fields = fields
        self.names: list[Any] = fields["path"].to_pylist() if "path" in fields else [None] * len(column)

    def __getitem__(self, place: int) -> bytes | memoryview | None:
        """An audio file, or None if the cell has only a name."""
        fields = self._fields
        if "bytes" in fields and (cell := fields["bytes"][place]).is_valid:
            return memoryview(cell.as_buffer())
        if "array" in fields and "sampling_rate" in fields and (cell := fields["array"][place]).is_valid:
            import soundfile

            with suppress(soundfile.SoundFileError, TypeError, ValueError):
                samples, rate = (
                    cell.values.to_numpy(zero_copy_only=False),
                    fields["sampling_rate"][place].as_py(),
                )
                soundfile.write(file := io.BytesIO(), samples, rate, "FLOAT", format="WAV")
                return file.getvalue()
            return b""
        return None


class _Cursor:
    """A group's cells. It goes on from the last that was asked for, since a group can be a whole file."""

    def __init__(self, file: str, column: str, group: int) -> None:
        self._place = file, group, column
        self._batches: Iterator[tuple[int, Any]] | None = None
        self._first = self._end = 0

    def read(self, row: int) -> bytes:
        if self._batches is None or row < self._first:
            self._batches, self._first, self._end = batches(*self._place), 0, 0
        while row >= self._end:
            self._cells = Cells(next(self._batches)[1][self._place[2]])
            self._first, self._end = self._end, self._end + len(self._cells.names)
        return bytes(self._cells[row - self._first] or b"")


_cursor = lru_cache(maxsize=1)(_Cursor)


def _cell(file: str, column: str, group: int, row: int) -> bytes:
    import pyarrow

    try:
        return _cursor(file, column, group).read(row)
    except (pyarrow.ArrowException, OSError, StopIteration) as error:
        _cursor.cache_clear()
        raise OSError(str(error) or "its file has changed") from error


_UNPACKERS: dict[str, Callable[..., bytes]] = {
    "command": _output,
    "slice": _slice,
    "compressed": _compressed,
    "cell": _cell,
}
