"""What the watch has already shown of a clip, so that a probe need not run the batch again.

Whatever is not found here is left to a probe: a sighting can only show that a part counts.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

from oddclip.clips.alteration import END_SECONDS, Part
from oddclip.clips.staging import stage_clips
from oddclip.judge.batch import Evidence
from oddclip.runner.orders import Order

# A contour of fewer could be another clip's by chance.
_LEAST_RISES = 32
_SPELLINGS: Sequence[Callable[[str], int]] = (
    len,
    lambda text: len(text.replace(" ", "")),
    lambda text: sum(len(word) + 1 for word in text.split()),  # a mark after each word, as in fairseq
)


def was_seen(order: Order, evidence: Evidence, control: Evidence, part: Part, position: int) -> bool:
    """Audio that enters the model may still be lost in it, so its row must be learnt from as well."""
    layers = evidence.training.first_layers
    is_learnt = bool(telling_inputs(evidence, part, position)) and all(each.has_own_rows for each in layers)
    if part == Part.AUDIO:
        is_learnt = is_learnt or _has_every_label(evidence, control)
    elif part == Part.AUDIO_END:
        is_learnt = is_learnt and all(each.has_model_input for each in layers)
    else:
        return part == Part.TRANSCRIPT_END and _has_every_label(evidence, control)
    return is_learnt and _has_waveform(order, evidence, position)


def telling_inputs(evidence: Evidence, part: Part, position: int) -> list[int]:
    """What entered the first layers, if any other input there must move their gradient. Otherwise nothing."""
    training, clip = evidence.training, evidence.clues.clips[position]
    share = min((each.learnt_share for each in training.first_layers), default=0.0)
    if not share or len(training.first_layers) < training.batches:
        return []
    if part == Part.AUDIO_END:
        is_telling = (1 - share) * clip.samples < END_SECONDS / 2 * clip.sample_rate
    else:
        is_telling = part in (Part.AUDIO, Part.RATE)
    return [each.input for each in training.first_layers] if is_telling else []


def _has_every_label(evidence: Evidence, control: Evidence) -> bool:
    """Whether a CTC loss learnt from one label for each character of every transcript, as in the control."""
    return not evidence.training.zeroed and any(
        _has_labels(evidence, count) and _has_labels(control, count) for count in _SPELLINGS
    )


def _has_labels(evidence: Evidence, count: Callable[[str], int]) -> bool:
    expected = [count(clip.text) for clip in evidence.clues.clips]
    seen = evidence.training.ctc_labels
    copies = len(seen) // len(expected)  # for augmentation, several heads or more epochs
    return copies > 0 and Counter(seen) == Counter(expected * copies)


def _has_waveform(order: Order, evidence: Evidence, position: int) -> bool:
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
