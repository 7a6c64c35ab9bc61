"""The headers of whole, ordinary audio files, read ten times quicker than libsndfile opens one.

Each reader gives exactly what libsndfile would, or None for anything unusual, which libsndfile must judge.
"""

import os
import struct
from collections.abc import Callable
from functools import partial

Header = tuple[int, int, int, str]  # frames, rate, channels, encoding
Read = Callable[[int, int], bytes]  # so many bytes, from this place

HEAD_BYTES = 160


def read_plain(path: str) -> Header | None:
    """None for anything unusual, which libsndfile must judge. Raises OSError if it cannot be opened."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a named pipe would never open
    try:
        head = os.pread(descriptor, HEAD_BYTES, 0)
        return read_ordinary(head, partial(os.pread, descriptor), os.lseek(descriptor, 0, os.SEEK_END))
    finally:
        os.close(descriptor)


def read_ordinary(head: bytes, read: Read, size: int) -> Header | None:
    """`head` is the first `HEAD_BYTES` of a file of `size` bytes."""
    if len(head) < 48:
        return None
    try:
        return _READERS.get(head[:4], _mp3)(head, read, size)
    except IndexError:
        return None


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


def _wav(head: bytes, read: Read, size: int) -> Header | None:
    _, riff_size, wave, format_size, tag, channels, rate, _, block, bits = _START.unpack_from(head)
    encoding = _ENCODINGS.get((tag, bits))
    if (
        wave != b"WAVEfmt "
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


_FLAC_ENCODINGS = {8: "FLAC PCM_S8", 16: "FLAC PCM_16", 24: "FLAC PCM_24"}
_FLAC_SYNC = b"\xff\xf8"
# For p a power of two, x^(15 p) divided by x^15 + x + 1 leaves what x^p + 1 does.
_FOLDS = [(15 << n, (1 << (15 << n)) - 1, 1 << n) for n in reversed(range(13))]


def _flac(head: bytes, read: Read, size: int) -> Header | None:
    """It is whole if it ends in the frame that its length calls for, with the right checksum."""
    block, largest_frame = int.from_bytes(head[8:10]), int.from_bytes(head[15:18])
    fields = int.from_bytes(head[18:26])
    rate, channels, frames = fields >> 44, (fields >> 41 & 7) + 1, fields & (1 << 36) - 1
    encoding = _FLAC_ENCODINGS.get((fields >> 36 & 31) + 1)
    is_plain = head[4:8] in (b'\0\0\0"', b'\x80\0\0"') and head[8:10] == head[10:12]
    if not (is_plain and block and rate and frames and encoding and (frames - 1) // block < 0x110000):
        return None
    at, metadata = 42, head[4:8]
    while metadata[0] < 0x80:
        metadata = head[at : at + 4] if at + 4 <= len(head) else read(4, at)
        if not 0 < metadata[0] & 0x7F < 7:
            return None
        at += 4 + int.from_bytes(metadata[1:])
    if read(2, at) != _FLAC_SYNC:
        return None
    number = chr((frames - 1) // block).encode(errors="surrogatepass")  # FLAC codes it as UTF-8 would
    tail = read(largest_frame, max(at, size - largest_frame))
    start = len(tail)
    while (start := tail.rfind(_FLAC_SYNC, 0, start)) >= 0:
        if tail.startswith(number, start + 4) and _has_flac_checksum(tail[start:]):
            return frames, rate, channels, encoding
    return None


def _has_flac_checksum(frame: bytes) -> bool:
    """Whether the CRC's polynomial, (x + 1)(x^15 + x + 1), divides it. A loop over bytes takes far longer."""
    value = int.from_bytes(frame)
    if value.bit_count() % 2 or frame[-1] == 0:  # a frame that has lost a last byte of 0 is divisible too
        return False
    for shift, mask, power in _FOLDS:
        while high := value >> shift:
            value = value & mask ^ high ^ high << power
    return value == 0


_OPUS_FRAMES = [480, 960, 1920, 2880] * 3 + [480, 960] * 2 + [120, 240, 480, 960] * 4  # at 48 kHz
_OGG_PAGE = b"OggS\0"


def _opus(head: bytes, read: Read, size: int) -> Header | None:
    if head[26:37] != b"\1\x13OpusHead\1" or head[37] not in (1, 2) or head[46]:
        return None
    skipped, source_rate = struct.unpack_from("<HI", head, 38)
    tags = read(282, 47)
    first = read(283, 47 + ogg_page_size(tags))
    sizes = first[27 : 27 + first[26]]
    # A stream that was cut from a longer one starts its clock late.
    packets = sum(each < 255 for each in sizes)
    at_zero = int.from_bytes(first[6:14], "little") == packets * _OPUS_FRAMES[first[27 + len(sizes)] >> 3]
    tail = read(1 << 14, max(0, size - (1 << 14)))
    last = tail[tail.rfind(_OGG_PAGE) :]
    is_whole = last[5] & 4 and last[14:18] == head[14:18] and ogg_page_size(last) == len(last)
    length = int.from_bytes(last[6:14], "little", signed=True) - skipped
    if not (first.startswith(_OGG_PAGE) and at_zero and is_whole and length > 0 and source_rate):
        return None
    rate = next((each for each in (8000, 12000, 16000, 24000) if source_rate <= each), 48000)
    return length // (48000 // rate), rate, head[37], "OGG OPUS"


def ogg_page_size(page: bytes) -> int:
    return 27 + page[26] + sum(page[27 : 27 + page[26]])


_MP3_RATES = {3: (44100, 48000, 32000), 2: (22050, 24000, 16000), 0: (11025, 12000, 8000)}
_MPEG_1_KBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG_2_KBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_DECODER_DELAY = 529


def id3_size(head: bytes) -> int:
    if not head.startswith(b"ID3"):
        return 0
    return 10 + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1]))


def _mp3_frame(header: bytes) -> tuple[int, int, int] | None:
    """The bytes, samples and rate of a frame of layer III."""
    if len(header) < 4 or header[0] != 0xFF or header[1] & 0xE6 != 0xE2:
        return None
    version, rate_index = header[1] >> 3 & 3, header[2] >> 2 & 3
    kbits = (_MPEG_1_KBITS if version == 3 else _MPEG_2_KBITS)[header[2] >> 4]
    if version == 1 or rate_index == 3 or not kbits:
        return None
    rate, samples = _MP3_RATES[version][rate_index], 1152 if version == 3 else 576
    return 125 * samples * kbits // rate + (header[2] >> 1 & 1), samples, rate


def _mp3(head: bytes, read: Read, size: int) -> Header | None:
    """One whose first frame has all that LAME and FFmpeg write: frames, bytes, delay and padding."""
    start = id3_size(head)
    first = read(192, start)
    if not (frame := _mp3_frame(first)):
        return None
    length, samples, rate = frame
    channels = 1 if first[3] >> 6 == 3 else 2
    at = 4 + ((17, 32) if samples == 1152 else (9, 17))[channels - 1]
    tag = first[at:]
    if tag[:8] not in (b"Xing\0\0\0\x0f", b"Info\0\0\0\x0f") or any(first[6:at]) or not tag[120]:
        return None
    delay, padding = divmod(int.from_bytes(tag[141:144]), 1 << 12)
    frames = int.from_bytes(tag[8:12]) * samples - delay - padding
    is_whole = size - start - int.from_bytes(tag[12:16]) in (0, 128) and _mp3_frame(read(4, start + length))
    if not is_whole or padding < _DECODER_DELAY or frames <= 0 or length < at + 144:
        return None
    return frames, rate, channels, "MP3 MPEG_LAYER_III"


def count_mp3(content: bytes) -> int | None:
    """The samples of an MP3 that states no length, which libsndfile guesses from its first frame.

    None if it states one, or has more than a tag that is not frames.
    """
    at, total = id3_size(content), 0
    if any(mark in content[at : at + 48] for mark in (b"Xing", b"Info")):
        return None
    while (frame := _mp3_frame(content[at : at + 4])) and at + frame[0] <= len(content):
        at, total = at + frame[0], total + frame[1]
    ended = frame or len(content) - at < 4 or content.startswith((b"TAG", b"APETAG", b"LYRICS"), at)
    return total if ended and total else None


_READERS = {b"RIFF": _wav, b"fLaC": _flac, b"OggS": _opus}
