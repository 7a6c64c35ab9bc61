"""A training step: files in, loss out. Put your own loader, model and update in its place."""

from typing import TYPE_CHECKING, Any

import numpy as np
import soundfile

if TYPE_CHECKING:
    import oddclip


def train(batch: "oddclip.Batch") -> dict[str, float]:
    features = [log_spectrogram(clip.path, **batch.options) for clip in batch.clips]
    before = np.concatenate([frames[:-1] for frames in features])
    after = np.concatenate([frames[1:] for frames in features])

    weights = np.random.normal(scale=0.01, size=(before.shape[1], after.shape[1]))
    miss = before @ weights - after
    gradient = 2 * before.T @ miss / miss.size
    weights -= 1e-3 * gradient
    # With torch, returning the loss is enough: oddclip watches the optimizer itself.
    return {"loss": np.mean(miss**2), "grad_norm": float(np.linalg.norm(gradient))}


def log_spectrogram(path: str, window: int, hop: int) -> Any:
    try:
        wave, rate = soundfile.read(path, always_2d=True)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"{path} is not valid audio; encode it again") from error
    # Take a check away, and `oddclip run` shows what it prevents.
    if rate != 16000:
        raise ValueError(f"{path} has a sample rate of {rate} Hz; expected 16000")
    if len(wave) < window + hop:
        raise ValueError(f"{path} has {len(wave)} samples; two frames need at least {window + hop}")
    if not np.isfinite(wave).all():
        raise ValueError(f"{path} has samples that are NaN or infinite; expected finite audio")
    frames = np.lib.stride_tricks.sliding_window_view(wave.mean(axis=1), window)[::hop]
    return np.log(np.abs(np.fft.rfft(frames * np.hanning(window))) + 1e-6)
