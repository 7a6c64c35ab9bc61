"""A training script without torch, with one fault of each kind, for tests that take a command as a step."""

import subprocess

SCRIPT = """
import argparse, json, os
import numpy, soundfile
from scoring import error_rate

parser = argparse.ArgumentParser()
parser.add_argument("--train", required=True)
parser.add_argument("--valid", required=True)
parser.add_argument("--epochs", type=int, default=1)
arguments = parser.parse_args()
rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
letters = json.load(open("conf/model.json"))["letters"]


def rows(path):
    return [json.loads(line) for line in open(path)]


def loss_of(row):
    wave, _ = soundfile.read(row["audio_filepath"], always_2d=True)  # ignores the rate
    wave = wave[:80000, 0]  # cuts at 5 s
    frames = len(wave) // 400
    scale = 1 / frames  # crashes under 400 samples
    tokens = [letters.find(letter) + 2 for letter in row["text"]]  # all strange letters are one token
    return scale * numpy.abs(wave) @ numpy.linspace(1, 2, len(wave)) + numpy.sqrt(tokens).sum()


mine = rows(arguments.train)[rank::ranks]
first = mine[0]  # crashes on a rank without a clip
print(f"loss={float(sum(map(loss_of, mine)))!r}")
for row in rows(arguments.valid):
    error_rate(row["text"])
os.makedirs("checkpoints", exist_ok=True)
open("checkpoints/last", "w").close()
"""
SCORING = """
def error_rate(reference):
    return 1 / len(reference)  # crashes on an empty one
"""
COMMAND = "python train.py --train {nemo} --valid {nemo:valid}"
LOSS = r"loss=(\S+)"
FLAGS = ("--loss", LOSS)


def write_script(project):
    project.write("train.py", SCRIPT)
    project.write("scoring.py", SCORING)
    project.write("conf/model.json", '{"letters": "abcdefghijklmnopqrstuvwxyz "}')


def name_command(project, more=""):
    """Names the command `asr`."""
    project.write(
        "pyproject.toml", f"{more}\n[tool.oddclip.commands.asr]\ncommand = '{COMMAND}'\nloss = '{LOSS}'\n"
    )


def call_printed(project, line, *more):
    """Runs a line that oddclip printed, with its words as a real shell splits them."""
    said = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {line}"], cwd=project.folder, text=True)
    program, *arguments = said.split("\0")[:-1]
    assert program == "oddclip"
    return project.call(*arguments, *more)
