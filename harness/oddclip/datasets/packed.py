"""Audio that is not a file of its own: a command's output, a part of an archive, a Parquet cell."""

import os
import re
import signal
import subprocess
from functools import lru_cache
from typing import Any

from oddclip.datasets.dataset import Hints, Locator, OutOfReach

COMMAND_SECONDS = 600
# Kaldi's "wavs.ark:1234" and fairseq's "flac.zip:1234:567".
_SLICE = re.compile(r"(.+\.(?:ark|zip)):(\d+)(?::(\d+))?")

Packed = tuple[Any, ...]


def command(line: str, hints: Hints) -> tuple[Packed | None, OutOfReach | None]:
    """An entry's `packed` and `unchecked`. Without permission, nothing that could be run is kept."""
    if not hints.allow_commands:
        return None, OutOfReach.COMMAND
    return ("command", line, str(hints.root or os.getcwd())), None


def slice_of(written: str, locate: Locator) -> tuple[str, Packed | None]:
    """An entry's `path` and `packed`."""
    if match := _SLICE.fullmatch(written):
        archive = locate(match[1])
        return archive + written[match.end(1) :], ("slice", archive, int(match[2]), int(match[3] or 0))
    return locate(written), None


@lru_cache(maxsize=1)  # the segments of a recording follow one another
def unpack(packed: Packed) -> bytes:
    """The bytes of an audio file. Raises OSError with the reason."""
    if packed[0] == "command":
        return _output(*packed[1:])
    if packed[0] == "slice":
        return _slice(*packed[1:])
    file, column, group, row = packed[1:]
    cell = _row_group(file, column, group)[row].as_py()
    return bytes((cell["bytes"] if isinstance(cell, dict) else cell) or b"")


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


def _slice(archive: str, start: int, size: int) -> bytes:
    with open(archive, "rb") as stream:
        room = max(0, os.fstat(stream.fileno()).st_size - start)
        if not room:
            return b""
        size = size or int.from_bytes(os.pread(stream.fileno(), 4, start + 4), "little") + 8
        stream.seek(start)
        return stream.read(min(size, room))


@lru_cache(maxsize=1)
def _row_group(file: str, column: str, group: int) -> Any:
    import pyarrow
    import pyarrow.parquet

    try:
        return pyarrow.parquet.ParquetFile(file).read_row_group(group, columns=[column])[column]
    except pyarrow.ArrowException as error:
        raise OSError(str(error)) from error
