"""Learns which letters are spoken in a clip, from its log spectrum. It needs only numpy and soundfile.

    python examples/train.py train.json --epochs 10

It checks no more of its data than most training scripts do.
"""

import argparse
import json
import string
from pathlib import Path

import numpy as np
import soundfile
from numpy.lib.stride_tricks import sliding_window_view

WINDOW, HOP = 400, 160  # 25 ms and 10 ms at 16 kHz
LETTERS = string.ascii_lowercase


def features(path: str) -> np.ndarray:
    wave, _ = soundfile.read(path)
    frames = sliding_window_view(wave, WINDOW)[::HOP] * np.hanning(WINDOW)
    spectrum = np.log(np.abs(np.fft.rfft(frames)) + 1e-6).mean(axis=0)
    return np.asarray((spectrum - spectrum.mean()) / spectrum.std())


def letter_shares(text: str) -> np.ndarray:
    counts = np.array([text.lower().count(letter) + 0.1 for letter in LETTERS])
    return np.asarray(counts / counts.sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help="JSON lines with audio_filepath and text")
    parser.add_argument("--epochs", type=int, default=2)
    arguments = parser.parse_args()

    rows = [json.loads(line) for line in arguments.manifest.read_text(encoding="utf-8").splitlines()]
    inputs = np.stack([features(row["audio_filepath"]) for row in rows])
    targets = np.stack([letter_shares(row["text"]) for row in rows])
    weights = np.random.default_rng(0).normal(0, 0.1, (inputs.shape[1], len(LETTERS)))
    for epoch in range(arguments.epochs):
        scores = inputs @ weights
        log_shares = scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))
        print(f"epoch {epoch} loss {-(targets * log_shares).sum(axis=1).mean()}")
        weights -= 0.01 * inputs.T @ (np.exp(log_shares) - targets) / len(rows)


if __name__ == "__main__":
    main()
