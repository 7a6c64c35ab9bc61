"""Cheap steps for fuzzing.py. Each checks its clips properly, and has one fault that few batches meet."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import soundfile

if TYPE_CHECKING:
    from oddclip import Batch

HOP, WINDOW = 160, 400


def _load(batch: Batch) -> list[Any]:
    waves = []
    for clip in batch.clips:
        try:
            wave, _ = soundfile.read(clip.path, dtype="float64", always_2d=True)
        except soundfile.SoundFileError:
            raise ValueError(f"{clip.id}: the audio file is corrupt") from None
        if len(wave) < WINDOW or not np.isfinite(wave).all():
            raise ValueError(f"{clip.id}: the audio is too short or not finite ({len(wave)} samples)")
        waves.append(wave.mean(axis=1))
    return waves


def _loss(waves: list[Any]) -> float:
    return float(sum(np.abs(wave).mean() for wave in waves))


def one_remainder(batch: Batch) -> float:
    """Two formulas for the number of frames disagree at one length in 1,280."""
    waves = _load(batch)
    for wave in waves:
        frames = len(wave) // 1280 + (len(wave) % 1280 == 777)
        wave[: frames * 1280].reshape(frames, 1280)
    return _loss(waves)


def last_window(batch: Batch) -> float:
    """A long file is cut into windows of 17 s, and the last may be shorter than a frame."""
    waves = _load(batch)
    for wave in waves:
        for start in range(0, len(wave), 272000):
            np.lib.stride_tricks.sliding_window_view(wave[start : start + 272000], WINDOW)
    return _loss(waves)


def gap_between_buckets(batch: Batch) -> float:
    waves = _load(batch)
    for wave in waves:
        frames = len(wave) // HOP
        if frames < 613:
            bucket = "short"
        elif frames > 613:
            bucket = "long"
        else:
            bucket = ""
        ["short", "long"].index(bucket)
    return _loss(waves)


def silent_beside_longer(batch: Batch) -> float:
    """A silent clip is trimmed to nothing, which shows only where its neighbour is far longer."""
    waves = _load(batch)
    longest = max(map(len, waves))
    for wave in waves:
        if not wave.any() and len(wave) > 4000 and longest > 3 * len(wave):
            np.trim_zeros(wave).max()
    return _loss(waves)


def very_quiet(batch: Batch) -> float:
    """Silence is looked for, but a clip of one or two bits has no frame above the threshold."""
    waves = _load(batch)
    for wave in waves:
        peak = np.abs(wave).max()
        if peak > 0:
            np.flatnonzero(np.abs(wave) > 1e-4)[0]
    return _loss(waves)


def batch_of_a_size(batch: Batch) -> float:
    """The batch's axis is told from the features' by its size."""
    waves = _load(batch)
    features = np.ones((len(waves), 23))
    if features.shape[0] == 23:
        features = features[:, 0]
    return _loss(waves) + float(features[0, 0])


def transcript_fills_the_frames(batch: Batch) -> float:
    """The check forgets the token that ends a transcript."""
    waves = _load(batch)
    for clip, wave in zip(batch.clips, waves, strict=True):
        frames = len(wave) // 481
        if len(clip.text) > frames:
            raise ValueError(f"{clip.id}: the transcript is too long for {frames} frames")
        if frames > 30:
            np.zeros(frames)[len(clip.text)]
    return _loss(waves)


def stereo_at_one_rate(batch: Batch) -> float:
    waves = _load(batch)
    for clip, wave in zip(batch.clips, waves, strict=True):
        if clip.sample_rate == 11025 and clip.channels == 2 and len(wave) % 2 == 1:
            wave.reshape(-1, 2)
    return _loss(waves)


def reserved_token(batch: Batch) -> float:
    waves = _load(batch)
    for clip in batch.clips:
        if "<|endoftext|>" in clip.text:
            int(clip.text)
    return _loss(waves)


def padding_of_one_frame(batch: Batch) -> float:
    """A mask for exactly one frame of padding is squeezed into a number."""
    waves = _load(batch)
    longest = max(map(len, waves))
    for wave in waves:
        padding = (longest - len(wave)) // 37
        if padding == 211:
            len(np.zeros(1).squeeze())
    return _loss(waves)


def rare_mask(batch: Batch) -> float:
    """A random mask of no width, under about one seed in sixty."""
    waves = _load(batch)
    width = np.random.default_rng(batch.seed).integers(0, 60)
    waves[0][:width].max()
    return _loss(waves)


def frames_like_channels(batch: Batch) -> float:
    """Time is taken for the features' axis where both have 80 entries. No line compares them."""
    waves = _load(batch)
    for wave in waves:
        features = np.ones((len(wave) // 641, 80))
        (axis,) = np.flatnonzero(np.array(features.shape) == 80)
    return _loss(waves) + float(axis)
