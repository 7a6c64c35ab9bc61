"""From samples to the bytes of a file, whole or damaged as an interrupted copy leaves it."""

import io
import struct
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from oddclip.clips.clip import NONFINITE_SIGNALS, SyntheticClip
from oddclip.errors import UsageError

_SUBTYPES = {
    "pcm16": "PCM_16",
    "pcm24": "PCM_24",
    "pcm32": "PCM_32",
    "u8": "PCM_U8",
    "float": "FLOAT",
    "ulaw": "ULAW",
}
_FLAC_BITS = {"PCM_S8": 8, "PCM_16": 16, "PCM_24": 24}
_BLOCK = 1 << 15  # libsndfile's Vorbis encoder overflows its stack on one long write


def encode(wave: NDArray[np.int16], clip: SyntheticClip) -> bytes:
    subtype = _subtype(clip)
    if clip.format == "flac" and not clip.samples:
        return _empty_flac(clip, bits=_FLAC_BITS[subtype])
    samples = wave / np.float32(32768) if subtype in ("FLOAT", "VORBIS", "MPEG_LAYER_III") else wave
    if clip.gain:
        samples = _amplified(samples, clip.gain, is_bounded=subtype != "FLOAT")
    if clip.signal in NONFINITE_SIGNALS and clip.samples:
        samples[clip.samples // 2] = float(clip.signal)
    stream = io.BytesIO()
    try:
        with soundfile.SoundFile(stream, "w", clip.rate, clip.channels, subtype, format=clip.format) as file:
            for start in range(0, max(clip.samples, 1), _BLOCK):
                file.write(samples[start : start + _BLOCK])
    except (soundfile.SoundFileError, ValueError) as error:
        raise UsageError(
            f"libsndfile {soundfile.__libsndfile_version__} cannot write {clip.format} at {clip.rate} Hz "
            f"in {clip.channels} channel(s); choose another format or rate"
        ) from error
    return stream.getvalue()


def _amplified(samples: NDArray[Any], decibels: float, *, is_bounded: bool) -> NDArray[Any]:
    """Only a float WAV can go beyond full scale, or below the last of 16 bits."""
    # Rounded, so that no maths library shows in the samples.
    scaled: NDArray[np.float64] = samples * np.float64(f"{10 ** (decibels / 20):.6g}")
    if samples.dtype == np.int16:
        return np.asarray(np.rint(scaled).clip(-32768, 32767), np.int16)
    return np.asarray(scaled.clip(-1, 1) if is_bounded else scaled, np.float32)


def _subtype(clip: SyntheticClip) -> str:
    if clip.format in ("ogg", "mp3"):
        return "VORBIS" if clip.format == "ogg" else "MPEG_LAYER_III"
    if clip.format == "flac" and clip.encoding == "u8":
        return "PCM_S8"  # FLAC's eight bits are signed
    return _SUBTYPES[clip.encoding or ("float" if clip.signal in NONFINITE_SIGNALS else "pcm16")]


def _empty_flac(clip: SyntheticClip, bits: int) -> bytes:
    """A lone STREAMINFO block, where libsndfile would write no bytes at all."""
    layout = clip.rate << 44 | (clip.channels - 1) << 41 | (bits - 1) << 36
    return struct.pack(">4sBxHHH6xQ16x", b"fLaC", 0x80, 34, 4096, 4096, layout)


_ERROR_PAGE = (
    b"<!DOCTYPE html>\n<html><head><title>404 Not Found</title></head><body>Not Found</body></html>\n"
)


def inflict(damage: str | None, content: bytes, format: str) -> bytes:
    match damage:
        case "zero-bytes":
            return b""
        case "not-audio":
            return _ERROR_PAGE
        case "header-only":
            return content[: _header_size(content, format)]
        case "truncated":
            return content[: min((_header_size(content, format) + len(content)) // 2, len(content) - 1)]
        case _:
            return content


def _header_size(content: bytes, format: str) -> int:
    """Where the audio starts, in a file as `encode` writes it."""
    size = {"wav": _wav_header, "flac": _flac_header, "ogg": _ogg_header, "mp3": _mp3_header}[format](content)
    return size if 0 < size < len(content) else len(content)


def _wav_header(content: bytes) -> int:
    chunk = 12
    while chunk < len(content) and not content.startswith(b"data", chunk):
        chunk += 8 + int.from_bytes(content[chunk + 4 : chunk + 8], "little")
    return chunk + 8


def _flac_header(content: bytes) -> int:
    block, is_last = 4, False
    while block < len(content) and not is_last:
        is_last = content[block] >= 0x80
        block += 4 + int.from_bytes(content[block + 1 : block + 4], "big")
    return block


def _ogg_header(content: bytes) -> int:
    """The pages before the first whose granule position counts a sample."""
    page = 0
    while page < len(content) and not any(content[page + 6 : page + 14]):
        segments = content[page + 26]
        page += 27 + segments + sum(content[page + 27 : page + 27 + segments])
    return page


def _mp3_header(content: bytes) -> int:
    """The first frame holds the length and no audio. The next starts with the same two bytes."""
    return content.find(content[:2], max(content.find(b"LAME"), 0) + 36)
