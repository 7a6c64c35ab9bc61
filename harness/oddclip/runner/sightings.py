"""What the watch has already shown of a clip, so that a probe need not run the batch again.

Whatever is not found here is left to a probe: a sighting can only show that a part counts.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

from oddclip.clips.staging import stage_clips
from oddclip.judge.batch import Evidence
from oddclip.runner.orders import Order

# A contour of fewer could be another clip's by chance.
_LEAST_RISES = 32
_SPELLINGS: Sequence[Callable[[str], int]] = (len, lambda text: len(text.replace(" ", "")))


def has_every_label(evidence: Evidence, control: Evidence) -> bool:
    """Whether a CTC loss learnt from one label for each character of every transcript, as in the control."""
    return not evidence.training.zeroed and any(
        _has_labels(evidence, count) and _has_labels(control, count) for count in _SPELLINGS
    )


def _has_labels(evidence: Evidence, count: Callable[[str], int]) -> bool:
    expected = [count(clip.text) for clip in evidence.clues.clips]
    seen = evidence.training.ctc_labels
    copies = len(seen) // len(expected)  # for augmentation, several heads or more epochs
    return copies > 0 and Counter(seen) == Counter(expected * copies)


def has_waveform(order: Order, evidence: Evidence, position: int) -> bool:
    """Whether the model trained on a row that rises and falls as this clip does, sample for sample."""
    if not evidence.training.contours:
        return False
    with TemporaryDirectory(prefix="oddclip-") as folder:
        clip = stage_clips(order.clips, Path(folder), seed=order.seed, alphabet=order.alphabet)[position]
        try:
            wave = soundfile.read(Path(folder, clip.file), clip.samples, clip.start, dtype="float32")[0]
        except soundfile.SoundFileError:
            return False
    if wave.ndim > 1:
        return False
    rises = np.flatnonzero(wave[1:] > wave[:-1]) + 1
    contour = int((rises * rises).sum())  # as in the worker's loop.py
    with_padding = contour + len(wave) ** 2
    return len(rises) >= _LEAST_RISES and not {contour, with_padding}.isdisjoint(evidence.training.contours)
