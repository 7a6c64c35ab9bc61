"""How many messages of a labelled set are judged rightly.

    python benchmarks/messages.py [FILE] [--wrong PART]

The default set is tests/judge/messages.jsonl, on which the rules were tuned: its score guards against
regressions and predicts nothing. It is model-labelled: a guard should pass, and a decoy should not.
Each row is raised on purpose, or logged while its clip is left out, in a batch with one healthy clip.
`origin` credits the file that a message is from, or is "own" for a model-written one.
Once a rule is changed to fit a row of the part "untuned", that part is "tuning", and a new one is needed.
"""

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import Any

from oddclip.clips.clip import StagedClip
from oddclip.judge.announcements import announcement
from oddclip.judge.errors import judge_errors
from oddclip.judge.evidence import Clues
from oddclip.logs.chain import Error, Frame

LABELLED = Path(__file__).parents[1] / "tests" / "judge" / "messages.jsonl"
WORDS = "the quick brown fox jumps over a lazy dog "
ODDITIES: dict[str, dict[str, Any]] = {
    "short": {"samples": 100},
    "empty": {"samples": 0},
    "long": {"samples": 640000},
    "rate": {"samples": 16000, "sample_rate": 8000},
    "stereo": {"channels": 2},
    "nan": {},
    "notext": {"text": ""},
    "wordy": {"samples": 16000, "text": (WORDS * 4)[:150]},
    "chinese": {"text": "今天天气很好"},
}


def clip(name: str, **measures: Any) -> StagedClip:
    usual: dict[str, Any] = {"text": WORDS[:25], "samples": 32000, "sample_rate": 16000, "channels": 1}
    return StagedClip(id=name, file=f"{name}.wav", speaker="one", **usual | measures)


def passes(row: dict[str, Any]) -> bool:
    """Whether the row's text makes its batch `rejected` or `filtered`."""
    odd = clip("clip001-4f9a2c", **ODDITIES[row["clip"]])
    path, seconds = f"/tmp/stage/clips/{odd.file}", odd.samples / odd.sample_rate
    text = row["text"].format(
        id=odd.id, path=path, n=odd.samples, dur=seconds, ms=1000 * seconds, sr=odd.sample_rate,
        ch=odd.channels, chars=len(odd.text), text=odd.text,
    )  # fmt: skip
    clues = Clues([odd, clip("clip002-77b01e")], [clip("clip001-c0ffee", samples=48000, text=WORDS)])
    if row["kind"] == "log":
        return announcement(f"WARNING:root:{text}", clues, [odd.id]) is not None
    error = Error("ValueError", text, (Frame("/project/data.py", "load"),), raised=True)
    return judge_errors((error,), clip_names=[odd.id, path], clues=clues).verdict.passes


def read_rows(path: Path = LABELLED) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description="Scores the judge on the labelled messages.")
    parser.add_argument("--wrong", metavar="PART", help="also list the rows of this part that it gets wrong")
    parser.add_argument("file", nargs="?", type=Path, default=LABELLED, help="another set, in the same form")
    arguments = parser.parse_args()
    right: Counter[tuple[str, str, str]] = Counter()
    total: Counter[tuple[str, str, str]] = Counter()
    for row in read_rows(arguments.file):
        label, correct = "guards" if row["passes"] else "decoys", passes(row) == row["passes"]
        key = row["part"], label, "own" if row["origin"] == "own" else "real"
        total[key] += 1
        right[key] += correct
        if not correct and row["part"] == arguments.wrong:
            print(f"wrong among {label}: {row['kind']}, {row['clip']}: {row['text']}")
    for key in sorted(total):
        print(
            "{:9} {:7} {:5}".format(*key), f"{right[key]:4} of {total[key]:3}  {right[key] / total[key]:.0%}"
        )


if __name__ == "__main__":
    main()
