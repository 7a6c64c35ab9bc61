"""Whether `oddclip check` names exactly the clips that fail, or are left out, when each one is really run.

    python benchmarks/check_accuracy.py transformers/wav2vec2-ctc --clips 3000

Speaks sentences with espeak-ng, plants faults in a tenth of them, checks the data set, and then runs
every clip through the step, alone and beside a healthy one. Exits 1 if the two disagree.
"""

import argparse
import io
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from oddclip import Session
from oddclip.clips.clip import Recording, WrittenRow
from oddclip.runner.job import Job

RATE = 16000
VOCABULARY = (
    "a the we you small yellow green boat river letter coffee window market summer little narrow bridge "
    "carries follows opens needs sees across under before after again tomorrow quietly zero six jump"
)
FAULTS = (
    "tiny short edge long brisk dense stutter empty foreign rate stereo flac float silent nan missing junk "
    "cut misstated overlong"
)


def sentence(chance: random.Random, words: int) -> str:
    return " ".join(chance.choices(VOCABULARY.split(), k=words))


def speak(text: str, rate: int, chance: random.Random) -> Any:
    voice = ["-s", str(chance.randint(130, 220)), "-p", str(chance.randint(25, 75))]
    spoken = subprocess.run(["espeak-ng", *voice, "--stdout", text], capture_output=True, check=True)
    wave, own_rate = soundfile.read(io.BytesIO(spoken.stdout))
    size = len(wave) * rate // own_rate
    return np.fft.irfft(np.fft.rfft(wave), size) * 0.8 * size / len(wave)


def make_clip(stem: Path, fault: str, chance: random.Random) -> dict[str, Any]:
    text = sentence(chance, chance.randint(*{"long": (35, 50), "overlong": (80, 110)}.get(fault, (2, 7))))
    rate = chance.choice([8000, 44100]) if fault == "rate" else RATE
    wave = speak(text, rate, chance)
    if cut := {"tiny": (0, 500), "short": (400, 4000), "edge": (3276, 3284)}.get(fault):
        wave, text = wave[: chance.randint(*cut)], text[0]
    if pace := {"brisk": (20, 55), "dense": (55, 150)}.get(fault):
        text = sentence(chance, 400)[: round(chance.uniform(*pace) * len(wave) / rate)].strip()
    stutter = "a" * round(chance.uniform(10, 35) * len(wave) / rate)
    text = {"empty": "", "foreign": text + chance.choice("é7?"), "stutter": stutter}.get(fault, text)
    wave = {"stereo": np.stack([wave, wave], 1), "silent": wave * 0, "nan": wave * np.nan}.get(fault, wave)
    path = stem.with_suffix(".flac" if fault == "flac" else ".wav")
    if fault != "missing":
        soundfile.write(path, wave, rate, "FLOAT" if fault in ("float", "nan") else "PCM_16")
    if fault in ("junk", "cut"):
        content = path.read_bytes()
        path.write_bytes(content[: chance.randrange(44, len(content))] if fault == "cut" else b"Not Found")
    return {"audio_filepath": str(path), "duration": len(wave) / rate + (fault == "misstated"), "text": text}


def make_dataset(folder: Path, count: int, seed: int) -> list[dict[str, Any]]:
    """The first clip is healthy, and each fault comes at least once."""
    chance, faults = random.Random(seed), FAULTS.split()
    plan = [
        "fine",
        *faults,
        *(chance.choice(faults) if chance.random() < 0.1 else "fine" for _ in range(count)),
    ]
    return [make_clip(folder / f"{fault}-{n}", fault, chance) for n, fault in enumerate(plan[:count])]


def recording(row: dict[str, Any], form: str | None) -> Recording:
    """A file that cannot be measured has its stated duration, or a loader would filter it as empty."""
    path = Path(row["audio_filepath"])
    duration = row["duration"] if path.name.startswith(("missing", "junk")) else None
    # A step that reads NeMo's manifests goes by the stated duration, right or wrong.
    stated = WrittenRow(form, None, row["text"], None, duration=row["duration"]) if form == "nemo" else None
    return Recording(path, text=row["text"], duration=duration, row=stated)


def run_each(name: str, rows: list[dict[str, Any]], size: int) -> dict[str, str]:
    """The verdict of each clip that does not train, by its path."""
    failing = {}
    with Session() as session:
        step = session.step(name)
        clips = [recording(row, step.toolkit.manifest) for row in rows]
        for done, clip in enumerate(clips, 1):
            batches = [clip] * size, [clip] + clips[:1] * max(1, size - 1)
            alone, beside = (session.pool.run(Job(step, tuple(batch))) for batch in batches)
            # Alone, a clip that is left out fails only because it leaves nothing to train on.
            if beside.verdict == "filtered" or beside.reason_code == "clips_left_out":
                failing[str(clip.path)] = beside.verdict.value
            elif bad := [
                each.verdict for each in (alone, beside) if each.verdict not in ("trained", "filtered")
            ]:
                failing[str(clip.path)] = bad[0].value
            if done % 100 == 0:
                print(f"ran {done} of {len(clips)} clips", file=sys.stderr, flush=True)
    return failing


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step")
    parser.add_argument("--clips", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="oddclip-accuracy-") as folder:
        rows = make_dataset(Path(folder), arguments.clips, arguments.seed)
        manifest = Path(folder, "manifest.json")
        manifest.write_text("".join(json.dumps(row) + "\n" for row in rows))
        command = [
            sys.executable,
            "-m",
            "oddclip",
            "check",
            arguments.step,
            str(manifest),
            "--deep",
            "--json",
        ]
        result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
        if "error" in result:
            return 3
        for group in result["groups"]:
            print(f"{group['count']:6} {group['list']}: {group['title']}: {group['remedy']}", flush=True)
        start = time.monotonic()
        truth = run_each(arguments.step, rows, result["smallest_batch"])
    left_out = [row for row in result["warnings"] if row["verdict"] == "filtered"]
    named = {row["path"]: row["verdict"] for row in [*left_out, *result["failing"]]}
    said, seen = ({(path, each[path] == "filtered") for path in each} for each in (named, truth))
    missed, wrong = (sorted(path for path, _ in each) for each in (seen - said, said - seen))
    print(f"check: {len(result['failing'])} of {len(rows)} clips fail, and {len(left_out)} are left out")
    print(f"check: {result['runs']} runs, {result['seconds']:.0f} s")
    print(f"running each: {len(truth)} clips, {time.monotonic() - start:.0f} s")
    print(f"missed: {missed}\nwrongly named: {wrong}")
    print(f"named with another verdict: {sum(named[path] != truth.get(path, named[path]) for path in named)}")
    return int(bool(missed or wrong))


if __name__ == "__main__":
    raise SystemExit(main())
