"""What a clip's audio really is, whatever its manifest says: its header, and on request its samples."""

import io
import os
import re
from functools import lru_cache
from typing import BinaryIO, NamedTuple

import numpy as np
import soundfile

from oddclip.clips.headers import (
    HEAD_BYTES,
    Header,
    count_mp3,
    id3_size,
    ogg_page_size,
    read_ordinary,
    read_plain,
)
from oddclip.clips.recordings import UNKNOWN_LENGTH, quietly
from oddclip.datasets.dataset import Entry, OutOfReach
from oddclip.datasets.packed import Packed, extent, forget_unpacked, unpack

# Flaws that no step can get past.
UNREADABLE = ("missing", "unreadable", "outside")
# Flaws of audio that can be read. The step decides whether they matter.
ODD = ("truncated", "miscounted", "silent", "nonfinite-samples")


class Kind(NamedTuple):
    """What clips must have in common to be expected to behave alike, length and transcript aside."""

    rate: int = 0
    channels: int = 0
    encoding: str = ""
    flaw: str = ""  # one of those above, or "broken-line", "unchecked" or "foreign" (beyond libsndfile)
    detail: str = ""
    text: str = "words"  # or "absent", "empty", "wordless"
    row: str = ""  # how its row differs from the usual one, where the step gets rows as they were written

    @property
    def sound(self) -> str:
        channels = {1: "mono", 2: "stereo"}.get(self.channels, f"{self.channels} channels")
        return f"{self.rate / 1000:g} kHz {channels}"


def _read_packed(source: Packed | bytes | memoryview) -> Header | None:
    if isinstance(source, tuple) and source[0] == "slice":
        descriptor = os.open(source[1], os.O_RDONLY | os.O_NONBLOCK)
        try:
            start, size = extent(descriptor, *source[2:])

            def read(count: int, at: int) -> bytes:
                return os.pread(descriptor, max(0, min(count, size - at)), start + at)

            return read_ordinary(read(HEAD_BYTES, 0), read, size)
        finally:
            os.close(descriptor)
    held = unpack(source) if isinstance(source, tuple) else source
    return read_ordinary(bytes(held[:HEAD_BYTES]), lambda count, at: bytes(held[at : at + count]), len(held))


# Samples, then the fields of a Kind up to its detail. A plain tuple, as there is one for every clip.
Measured = tuple[int, int, int, str, str, str]
Source = str | Packed | bytes | memoryview

TOLERANCE_SECONDS = 0.06  # manifests round to a tenth, and lossy codecs pad
_BLOCK = 1 << 16
# MP4, WebM, WMA, AMR, raw AAC and Shorten: sound files, but not ones that libsndfile reads.
_FOREIGN = re.compile(rb"....ftyp|\x1aE\xdf\xa3|0&\xb2u|#!AMR|\xff[\xf1\xf9]|NIST_1A.*shorten", re.DOTALL)
_FEATURES = (b"\x93NUMPY", b"NPY", b"\0BFM", b"\0BDM", b"\0BCM")  # numpy's arrays and Kaldi's matrices


class UnreadableError(Exception):
    """Its arguments are the flaw and its detail."""


def measure(entry: Entry, deep: bool, content: bytes | memoryview | None = None) -> Measured:
    """`content` is the entry's audio file, if that has been read already."""
    if entry.broken:
        return 0, 0, 0, "", "broken-line", entry.broken
    if entry.unchecked:
        return 0, 0, 0, "", "unchecked", entry.unchecked
    source = (entry.packed or entry.path) if content is None else content
    try:
        header = _shared_header if entry.offset is not None and content is None else read_header
        (samples, rate, channels, encoding), flaw = header(source)
        start = 0
        if entry.offset is not None:
            start, samples = span(entry, samples, rate)
        if entry.channel is not None:
            if entry.channel >= channels:
                raise UnreadableError("unreadable", "it lacks the channel that its manifest names")
            channels = 1
        if deep:
            samples, flaw = _decode(source, start, samples, flaw, entry)
    except UnreadableError as error:
        return 0, 0, 0, "", error.args[0], error.args[1]
    return samples, rate, channels, encoding, flaw, ""


def span(entry: Entry, frames: int, rate: int) -> tuple[int, int]:
    """The first sample of a segment, and how many of its samples the file has."""
    scale = 1 if entry.in_samples else rate
    start = round((entry.offset or 0) * scale)
    if start and start >= frames:
        raise UnreadableError("outside", "")
    rest = frames - start
    return start, rest if entry.duration is None else min(rest, round(entry.duration * scale))


def read_header(source: Source) -> tuple[Header, str]:
    """The header as libsndfile gives it, with the true length where that only guesses; and a flaw, if any."""
    try:
        if header := read_plain(source) if isinstance(source, str) else _read_packed(source):
            return header, ""
        return _ask_libsndfile(source)
    except (OSError, ValueError) as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            raise UnreadableError("missing", "") from error
        raise UnreadableError("unreadable", getattr(error, "strerror", None) or str(error)) from error


_shared_header = lru_cache(maxsize=64)(read_header)


def forget_files() -> None:
    """Lets go of all that was read from files, which may have changed by the next scan."""
    _shared_header.cache_clear()
    forget_unpacked()


def _ask_libsndfile(source: Source) -> tuple[Header, str]:
    with _open_raw(source) as raw, quietly():
        try:
            with _open_sound(source) as file:
                frames = file.frames if file.frames < UNKNOWN_LENGTH else _count(file)
                header = frames, file.samplerate, file.channels, f"{file.format} {file.subtype}"
                if file.format == "MP3" and (true := count_mp3(raw.read())):
                    is_off = abs(true - frames) > TOLERANCE_SECONDS * file.samplerate
                    return ((true, *header[1:]), "miscounted") if is_off else (header, "")
                return header, "truncated" if is_truncated(file, raw) else ""
        except (soundfile.SoundFileError, TypeError) as error:  # TypeError: a name that ends in .raw
            raw.seek(0)
            head = raw.read(1024)
            if head.startswith(_FEATURES):
                raise UnreadableError("unchecked", OutOfReach.MIXED) from error
            if _FOREIGN.match(head):
                raise UnreadableError("foreign", "") from error
            raise UnreadableError("unreadable", _reason(error) if head else "the file is empty") from error


def _decode(source: Source, start: int, samples: int, flaw: str, entry: Entry) -> tuple[int, str]:
    decoded, finite, heard = 0, True, False
    try:
        with quietly(), _open_sound(source) as file:
            rate = file.samplerate
            if start and file.seekable():
                file.seek(start)
            elif start:
                file.read(start, "int16")
            while len(block := file.read(min(_BLOCK, samples - decoded), "float32", always_2d=True)):
                block = block if entry.channel is None else block[:, entry.channel]
                decoded += len(block)
                finite = finite and bool(np.isfinite(block).all())
                heard = heard or bool(block.any())
    except (soundfile.SoundFileError, OSError) as error:
        if flaw:
            return samples, flaw
        raise UnreadableError("unreadable", f"it cannot be decoded: {_reason(error)}") from error
    if flaw == "miscounted":  # libsndfile stops at the length that it guessed
        decoded = samples
    if not finite:
        return decoded, "nonfinite-samples"
    if decoded and not heard:
        return decoded, "silent"
    return decoded, flaw or ("miscounted" if samples - decoded > TOLERANCE_SECONDS * rate else "")


def _open_sound(source: Source) -> soundfile.SoundFile:
    return soundfile.SoundFile(os.fsencode(source) if isinstance(source, str) else _open_raw(source))


def _open_raw(source: Source) -> BinaryIO:
    if not isinstance(source, str):
        return io.BytesIO(unpack(source) if isinstance(source, tuple) else source)
    if not os.path.isfile(source):
        raise OSError("it is not a plain file")
    return open(source, "rb")


def _count(file: soundfile.SoundFile) -> int:
    """For a file that does not state its length, such as FLAC that was written to a pipe."""
    total = 0
    try:
        while read := len(file.read(4096, "int16")):
            total += read
    except soundfile.SoundFileError:
        if not total:
            raise
    return total


def _reason(error: Exception) -> str:
    return str(getattr(error, "error_string", error)).rstrip(".")


_SHORTFALL = re.compile(r"^\s*(?:data|SSND|Data Size)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
_STREAMED = 0x7F00_0000  # a program that writes to a pipe states a size near 2 or 4 GiB
_LARGEST_OGG_PAGE = 65307


def is_truncated(file: soundfile.SoundFile, raw: BinaryIO) -> bool:
    """`raw` is a second stream over the same bytes."""
    if file.format == "FLAC":
        return not _reaches_its_end(file)
    if file.format == "OGG":
        return _lacks_last_page(raw)
    if file.format == "MP3":
        return _is_under_its_stated_size(raw)
    found = _SHORTFALL.search(file.extra_info)
    return found is not None and int(found[2]) < int(found[1]) < _STREAMED


def _reaches_its_end(file: soundfile.SoundFile) -> bool:
    if not 0 < file.frames < UNKNOWN_LENGTH:
        return True
    try:
        file.seek(file.frames - 1)
        return len(file.read(1)) == 1
    except soundfile.SoundFileError:
        return False


def _lacks_last_page(raw: BinaryIO) -> bool:
    raw.seek(max(0, raw.seek(0, os.SEEK_END) - _LARGEST_OGG_PAGE))
    tail = raw.read()
    page = tail[max(0, tail.rfind(b"OggS\0")) :]
    if len(page) < 27 or not page[5] & 4:  # the flag of a stream's last page
        return True
    return len(page) < ogg_page_size(page)


def _is_under_its_stated_size(raw: BinaryIO) -> bool:
    raw.seek(0)
    skipped = id3_size(raw.read(10))
    raw.seek(skipped)
    found = re.search(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f]....(....)", raw.read(64), re.DOTALL)
    return found is not None and raw.seek(0, os.SEEK_END) - skipped < int.from_bytes(found[1], "big")
