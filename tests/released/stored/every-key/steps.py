import os
from pathlib import Path

import numpy as np


def setup(batch):
    Path(batch.shared, "loss").write_text("2.5")


def plain(batch):
    for clip in batch.clips:
        if clip.channels > 1:
            raise ValueError(f"{clip.id}: the audio must be mono, but has {clip.channels} channels")
    return batch.options["gain"]


def full(batch):
    assert os.environ["EVERY_KEY"] == "set"
    assert os.path.isdir(os.environ["EVERY_KEY_ROOT"])
    assert batch.options == {"model": "", "gain": 1.5, "dither": False}
    for clip in batch.clips:
        np.lib.stride_tricks.sliding_window_view(np.zeros(clip.samples), 400)
    return float(Path(batch.shared, "loss").read_text())
