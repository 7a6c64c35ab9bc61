"""Seeded audio and transcripts, the same on every machine.

All samples lie on the 16-bit grid, so every lossless encoding holds the same audio. Speech is a
source-filter voice: glottal pulses ring a vowel's formants, between fricatives and pauses. Sines are
rounded as soon as they are made and the rest is integer arithmetic, so no maths library shows in it.
"""

import hashlib
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from oddclip.clips.clip import SyntheticClip
from oddclip.errors import UsageError


class Rng:
    """Only raw bits are drawn: numpy promises to keep those, and not its distributions."""

    def __init__(self, *names: object) -> None:
        digest = hashlib.sha256(ascii(names).encode()).digest()
        self._bits = np.random.PCG64(int.from_bytes(digest, "big"))

    def between(self, least: int, most: int) -> int:
        return least + int(self._bits.random_raw()) % (most - least + 1)

    def hiss(self, samples: int) -> NDArray[np.int16]:
        """White noise, uniform over the whole 16-bit range."""
        return self._bits.random_raw(-(-samples // 4)).astype("<u8", copy=False).view("<i2")[:samples]


def synthesize(clip: SyntheticClip, *, seed: int, position: int, speaker: str) -> NDArray[np.int16]:
    """Samples by channels. `position` in the batch makes equal clips differ.

    `nan` and `inf` are speech here: the encoder plants the value, since only it has floats.
    """
    wave = np.empty((clip.samples, clip.channels), np.int16)
    for channel in range(clip.channels):
        wave[:, channel] = _channel(clip, speaker, Rng("audio", seed, position, channel))
    return wave


def _channel(clip: SyntheticClip, speaker: str, rng: Rng) -> NDArray[np.int16] | int:
    match clip.signal:
        case "silence":
            return 0
        case "dc":
            return 1 << 14
        case "noise":
            return _noise(clip.samples, rng)
        case "tone":
            return _tone(clip.samples, clip.rate, rng)
        case "clipped":
            return _overdrive(speak(clip.samples, clip.rate, speaker, rng))
        case _:
            return speak(clip.samples, clip.rate, speaker, rng)


def _noise(samples: int, rng: Rng) -> NDArray[np.int16]:
    """White and nearly Gaussian, at -23 dB: the sum of four uniform draws."""
    draws = rng.hiss(4 * samples)
    draws >>= 4
    return draws[0::4] + draws[1::4] + draws[2::4] + draws[3::4] + np.int16(2)


def _tone(samples: int, rate: int, rng: Rng) -> NDArray[np.int16]:
    # A whole number of cycles in each second, so that one second repeats without a click.
    phase = (np.arange(min(samples, rate)) * rng.between(220, 480) % rate) / rate
    return np.resize(np.rint(10000 * np.cos(2 * np.pi * phase)).astype(np.int16), samples)


def _overdrive(wave: NDArray[np.int16]) -> NDArray[np.int16]:
    loud = wave.astype(np.int32)
    loud *= 40
    return np.clip(loud, -32768, 32767, out=loud).astype(np.int16)


Piece = NDArray[np.int32]

# The first three formants, in Hz, of the vowels in "hod", "head", "heed", "hawed" and "who'd".
_VOWELS = ((730, 1090, 2440), (530, 1840, 2480), (270, 2290, 3010), (570, 840, 2410), (300, 870, 2240))
_HIGH_FORMANTS = (3500, 4600)
_BANDWIDTHS = (80, 100, 140, 200, 280)
_AMPLITUDES = (7000, 3600, 1700, 700, 350)
_FULL = 256  # a gain of one


def speak(samples: int, rate: int, speaker: str, rng: Rng) -> NDArray[np.int16]:
    """A shorter clip is the start of a longer one, so that a search over lengths changes nothing else."""
    wave = np.empty(samples, np.int16)
    # Starting inside the first vowel keeps the shortest clips from being near silence.
    position = -_samples(40, rate)
    pieces = _utterance(rate, speaker, rng)
    while position < samples:
        piece = next(pieces)
        piece += rng.hiss(len(piece)) >> 10  # the room, at -65 dB: a pause is never digital silence
        first, last = max(position, 0), min(position + len(piece), samples)
        wave[first:last] = piece[first - position : last - position]
        position += len(piece)
    return wave


def _utterance(rate: int, speaker: str, rng: Rng) -> Iterator[Piece]:
    usual_pitch = Rng("voice", speaker).between(95, 230)
    tract = 100 if usual_pitch < 160 else 115  # higher voices have higher formants
    while True:
        syllables = rng.between(3, 7)
        for index in range(syllables):
            # Pitch falls over a phrase.
            pitch = usual_pitch * (110 - 20 * index // syllables + rng.between(-5, 5)) // 100
            yield _vowel(rate, pitch, tract, rng)
            if rng.between(0, 2):
                yield _fricative(rate, rng)
        yield np.zeros(_samples(rng.between(120, 320), rate), np.int32)


def _vowel(rate: int, pitch: int, tract: int, rng: Rng) -> Piece:
    length = _samples(rng.between(110, 230), rate)
    ring = _ring(_VOWELS[rng.between(0, len(_VOWELS) - 1)], tract, rate)
    glide = pitch * rng.between(-12, 8) // 100
    wave = np.zeros(length + len(ring), np.int32)
    pulse = 0
    while pulse < length:
        wave[pulse : pulse + len(ring)] += ring
        pulse += rate // (pitch + glide * pulse // length)
    return _shape(wave[:length], rng.between(_FULL * 6 // 10, _FULL))


def _fricative(rate: int, rng: Rng) -> Piece:
    hiss = rng.hiss(_samples(rng.between(40, 100), rate) + 1).astype(np.int32)
    return _shape(np.diff(hiss) >> 5, rng.between(_FULL // 4, _FULL))


@lru_cache(maxsize=128)
def _ring(vowel: tuple[int, ...], tract: int, rate: int) -> Piece:
    """The vocal tract's answer to one pulse."""
    time = np.arange(_samples(25, rate)) / rate
    ring = np.zeros(len(time))
    for formant, bandwidth, amplitude in zip(vowel + _HIGH_FORMANTS, _BANDWIDTHS, _AMPLITUDES, strict=True):
        if (hertz := formant * tract // 100) < rate / 2:
            ring += amplitude * np.exp(-np.pi * bandwidth * time) * np.sin(2 * np.pi * hertz * time)
    return np.rint(ring).astype(np.int32)


def _shape(wave: Piece, gain: int) -> Piece:
    """Swells over the first quarter and fades over the last."""
    edge = len(wave) // 4
    ramp = np.arange(edge, dtype=np.int32) * gain // edge
    wave[:edge] *= ramp
    wave[edge:-edge] *= gain
    wave[-edge:] *= ramp[::-1]
    wave >>= 8
    return wave


def _samples(milliseconds: int, rate: int) -> int:
    return milliseconds * rate // 1000


# Few enough for CTC after eightfold subsampling, and for a decoder with 448 positions.
_CHARS_PER_SECOND = 4
_MOST_DEFAULT_CHARS = 100


def default_chars(samples: int, rate: int) -> int:
    return max(1, min(samples * _CHARS_PER_SECOND // rate, _MOST_DEFAULT_CHARS))


@lru_cache(maxsize=32)  # every run has the same healthy clips
def make_transcript(chars: int, alphabet: str, *, seed: int, position: int) -> str:
    """No letter comes twice in a row, which would cost CTC a frame for the blank between.

    There are spaces only if the alphabet has one, and never at an end.
    """
    letters = [letter for letter in dict.fromkeys(alphabet) if not letter.isspace()]
    if not letters:
        raise UsageError(f"the alphabet {alphabet!r} has no letters; give some, such as --alphabet abc")
    rng = Rng("text", seed, position)
    # Clips of a batch start with different letters, so that even one-letter transcripts differ.
    letter = seed + position
    text: list[str] = []
    word_end = rng.between(2, 6)
    for index in range(chars):
        if " " in alphabet and index == word_end and index < chars - 1:
            text.append(" ")
            word_end += rng.between(3, 8)
        else:
            text.append(letters[letter % len(letters)])
            letter += rng.between(1, max(1, len(letters) - 1))
    return "".join(text)
