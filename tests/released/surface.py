"""What a user sees of oddclip, read in the same way for the stored samples and for the tests."""

import contextlib
import hashlib
import io
import json
import re
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import soundfile

from oddclip.cli.main import main
from oddclip.clips.spec import format_clips, parse_clips
from oddclip.clips.staging import stage_clips
from oddclip.runner.selection import all_cases
from oddclip.runner.settings import Settings

STORED = Path(__file__).with_name("stored")
STEP = "train.py:step"
RUN = ["run", STEP, "--cases", "cases.toml", "-k", "net-", "--seed", "3", "-o", "gain=2"]
SWEEP = ["sweep", STEP, "--min", "398", "--max", "401", "--exhaustive", "--seeds", "1", "-n", "1"]
CHECK = ["check", STEP, "data.jsonl", "-j", "1"]
# Those whose JSON no stored sample holds. Bisecting is left out, since it installs releases.
OTHER_CALLS = {
    "try": ["try", STEP, "399"],
    "shrink": ["shrink", STEP, "0", "-n", "1"],
    "repro": ["repro", STEP, "399", "--out", "repro"],
    "new": ["new", "crash.txt", "--step", STEP, "--out", "new.toml", "-n", "1"],
    "triage": ["triage", "crash.txt", "--known", "known.toml"],
    "list": ["list", "mxnet"],
    "init": ["init", "another"],
    "env": ["env", "list"],
    "doctor": ["doctor"],
    "error": ["try", "no/step", "1s"],
}
LOSSLESS = ["399", "120ms,count=2", "50ms,channels=2,rate=8000", "50ms,signal=silence", "50ms,signal=noise"]


def own_surroundings(folder):
    """An empty cache and no Docker engine, so that the machine's own play no part."""
    return {"ODDCLIP_CACHE": f"{folder}/.cache", "DOCKER_HOST": f"unix://{folder}/none", "COLUMNS": "200"}


def call(*arguments):
    """The exit status and the output of a command in the current folder."""
    if arguments[0] == "run" and "--help" not in arguments:  # it starts a pytest of its own
        done = subprocess.run(
            [sys.executable, "-m", "oddclip", *arguments], stdout=subprocess.PIPE, text=True
        )
        return done.returncode, done.stdout
    handler = signal.getsignal(signal.SIGTERM)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            status = main(list(arguments))
        except SystemExit as ending:
            status = ending.code
        finally:
            signal.signal(signal.SIGTERM, handler)
    return status, output.getvalue()


def call_json(*arguments):
    status, output = call(*arguments, "--json")
    return status, json.loads(output)


def read(name):
    text = Path(name).read_text()
    return tomllib.loads(text) if name.endswith(".toml") else json.loads(text)


def write_dataset():
    """Six clips: two are too short, and one is stereo."""
    shapes = [(16000,), (300,), (12000,), (200,), (8000, 2), (9000,)]
    with open("data.jsonl", "w") as manifest:
        for number, shape in enumerate(shapes):
            soundfile.write(f"{number}.wav", np.random.default_rng(number).uniform(-0.3, 0.3, shape), 16000)
            row = {"audio_filepath": f"{number}.wav", "duration": shape[0] / 16000, "text": "a"}
            print(json.dumps(row), file=manifest)


def flags_in(text):
    """The flags that a help page lists, and not those that its prose names."""
    heads = re.findall(r"^ {2}(-\S.*?)(?: {2}|$)", text, re.MULTILINE)
    return {flag for head in heads for flag in re.findall(r"(?:^|, )(--?[a-z][\w-]*)", head)}


def keys_in(value, above=""):
    """Nested keys as paths, such as results[].verdict."""
    if isinstance(value, list):
        return {key for each in value for key in keys_in(each, f"{above}[]")}
    if not isinstance(value, dict) or above.endswith("versions"):  # those depend on what is installed
        return set()
    paths = {f"{above}.{name}".lstrip("."): each for name, each in value.items()}
    return set(paths).union(*(keys_in(each, path) for path, each in paths.items()))


def bundled_cases():
    return {case.id: " ".join(format_clips(case.clips)) for case in all_cases(Settings())}


def staged_digest(spec, folder):
    digest = hashlib.sha256()
    for clip in stage_clips(parse_clips([spec]), folder, seed=5, alphabet="abcdefgh"):
        digest.update((folder / clip.file).read_bytes())
        digest.update(json.dumps([clip.id, clip.text, clip.speaker]).encode())
    return digest.hexdigest()[:16]


def snapshot(part):
    return read(str(Path(__file__).with_name("snapshot.json")))[part]


def lost_keys(name, output):
    return set(snapshot("keys")[name]) - keys_in(output)
