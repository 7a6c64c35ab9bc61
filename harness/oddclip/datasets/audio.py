"""What a clip's audio really is, whatever its manifest says: its header, and on request its samples."""

import io
import os
import re
import struct
from functools import lru_cache
from typing import BinaryIO, NamedTuple

import numpy as np
import soundfile

from oddclip.datasets.dataset import Entry, Packed, unpack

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


Header = tuple[int, int, int, str]  # frames, rate, channels, encoding

_START = struct.Struct("<4sI8sIHHIIHH")
_CHUNK = struct.Struct("<4sI")
_ENCODINGS = {
    (1, 8): "WAV PCM_U8",
    (1, 16): "WAV PCM_16",
    (1, 24): "WAV PCM_24",
    (1, 32): "WAV PCM_32",
    (3, 32): "WAV FLOAT",
    (3, 64): "WAV DOUBLE",
}
_HEAD_BYTES = 160


def read_plain_wav(path: str) -> Header | None:
    """None for anything unusual, which libsndfile must judge. Raises OSError if it cannot be opened."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a named pipe would never open
    try:
        head = os.pread(descriptor, _HEAD_BYTES, 0)
        size = os.lseek(descriptor, 0, os.SEEK_END)
    finally:
        os.close(descriptor)
    if len(head) < 48:
        return None
    riff, riff_size, wave, format_size, tag, channels, rate, _, block, bits = _START.unpack_from(head)
    encoding = _ENCODINGS.get((tag, bits))
    if (
        riff != b"RIFF"
        or wave != b"WAVEfmt "
        or riff_size != size - 8
        or format_size not in (16, 18)
        or encoding is None
        or not 0 < channels <= 64
        or not 0 < rate < 1 << 24
        or block * 8 != channels * bits
    ):
        return None
    at = 20 + format_size
    while at + 12 <= len(head):
        name, length = _CHUNK.unpack_from(head, at)
        at += 8
        if name == b"data":
            # libsndfile refuses WavPack and Ogg in a WAV's clothing.
            if length != size - at or length % block or head[at : at + 4] in (b"wvpk", b"OggS"):
                return None
            return length // block, rate, channels, encoding
        if not _is_harmless(name, length, head[at : at + 12], channels):
            return None
        at += length
    return None


def _is_harmless(name: bytes, length: int, start: bytes, channels: int) -> bool:
    """The chunks that libsndfile, SoX and FFmpeg put before the samples."""
    if name == b"LIST":
        return length > 12 and length % 2 == 0 and start == b"INFOISFT" + struct.pack("<I", length - 12)
    return (name, length) in ((b"fact", 4), (b"PEAK", 8 + 8 * channels))


# Samples, then the fields of a Kind up to its detail. A plain tuple, as there is one for every clip.
Measured = tuple[int, int, int, str, str, str]
Source = str | Packed

TOLERANCE_SECONDS = 0.06  # manifests round to a tenth, and lossy codecs pad
_BLOCK = 1 << 16
# MP4, WebM, WMA, AMR, raw AAC and Shorten: sound files, but not ones that libsndfile reads.
_FOREIGN = re.compile(rb"....ftyp|\x1aE\xdf\xa3|0&\xb2u|#!AMR|\xff[\xf1\xf9]|NIST_1A.*shorten", re.DOTALL)


class UnreadableError(Exception):
    """Its arguments are the flaw and its detail."""


def measure(entry: Entry, deep: bool) -> Measured:
    if entry.broken:
        return 0, 0, 0, "", "broken-line", entry.broken
    if entry.unchecked:
        return 0, 0, 0, "", "unchecked", entry.unchecked
    source = entry.packed or entry.path
    try:
        header = _shared_header if entry.offset is not None else read_header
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
    """The header as libsndfile gives it, and "truncated" or no flaw."""
    try:
        if isinstance(source, str) and (header := read_plain_wav(source)):
            return header, ""
        return _ask_libsndfile(source)
    except (OSError, ValueError) as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            raise UnreadableError("missing", "") from error
        raise UnreadableError("unreadable", getattr(error, "strerror", None) or str(error)) from error


_shared_header = lru_cache(maxsize=64)(read_header)


def _ask_libsndfile(source: Source) -> tuple[Header, str]:
    with _open_raw(source) as raw:
        try:
            with _open_sound(source) as file:
                frames = file.frames if file.frames < 1 << 62 else _count(file)
                header = frames, file.samplerate, file.channels, f"{file.format} {file.subtype}"
                return header, "truncated" if is_truncated(file, raw) else ""
        except (soundfile.SoundFileError, TypeError) as error:  # TypeError: a name that ends in .raw
            raw.seek(0)
            head = raw.read(1024)
            if _FOREIGN.match(head):
                raise UnreadableError("foreign", "") from error
            raise UnreadableError("unreadable", _reason(error) if head else "the file is empty") from error


def _decode(source: Source, start: int, samples: int, flaw: str, entry: Entry) -> tuple[int, str]:
    decoded, finite, heard = 0, True, False
    try:
        with _open_sound(source) as file:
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
    if not finite:
        return decoded, "nonfinite-samples"
    if decoded and not heard:
        return decoded, "silent"
    return decoded, flaw or ("miscounted" if samples - decoded > TOLERANCE_SECONDS * rate else "")


def _open_sound(source: Source) -> soundfile.SoundFile:
    return soundfile.SoundFile(os.fsencode(source) if isinstance(source, str) else _open_raw(source))


def _open_raw(source: Source) -> BinaryIO:
    if not isinstance(source, str):
        return io.BytesIO(unpack(source))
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
    if not 0 < file.frames < 1 << 62:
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
    return len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _is_under_its_stated_size(raw: BinaryIO) -> bool:
    tag = raw.read(10)
    skipped = 10 + sum(byte << 7 * place for place, byte in enumerate(tag[:5:-1])) if tag[:3] == b"ID3" else 0
    raw.seek(skipped)
    found = re.search(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f]....(....)", raw.read(64), re.DOTALL)
    return found is not None and raw.seek(0, os.SEEK_END) - skipped < int.from_bytes(found[1], "big")
