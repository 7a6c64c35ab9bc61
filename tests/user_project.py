"""A user's project in a temporary folder, and oddclip called there as a user would call it."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from oddclip.clips.spec import parse_clips
from oddclip.released.adapters import Runner
from oddclip.runner.settings import Settings
from oddclip.toolkits.file_steps import file_step

PRELUDE = """\
import os, sys, time

def short(batch):
    return [clip for clip in batch.clips if clip.samples < 1000]

"""


class Project:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.temporary = self.folder / ".tmp"
        self.temporary.mkdir(parents=True)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def step(self, source, name="train.py"):
        """`source` defines `step`, and may call short(batch)."""
        self.write(name, PRELUDE + textwrap.dedent(source))
        return file_step(f"{name}:step", self.folder)

    def on_short_clips(self, body):
        """A step that trains, except that it runs `body` on a batch with a short clip."""
        action = textwrap.indent(textwrap.dedent(body), " " * 8)
        return self.step(f"def step(batch):\n    if short(batch):\n{action}\n    return 1.0\n")

    def runner(self, **settings):
        return Runner(Settings(base=self.folder, **settings), lambda line: None)

    def result(self, step, *clips, **settings):
        with self.runner(**settings) as runner:
            return runner.run(step, parse_clips(clips or ["100", "2s"]))

    def start(self, *arguments, module="oddclip", env=None, **popen):
        # Under tox's variable, all projects would share one pytest cache.
        ours = ("PYTEST_", "TOX_ENV_DIR")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        return subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            cwd=self.folder,
            env=inherited | {"TMPDIR": str(self.temporary), "COLUMNS": "200"} | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **popen,
        )

    def call(self, *arguments, **keywords):
        process = self.start(*arguments, **keywords)
        stdout, stderr = process.communicate(timeout=900)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def pytest(self, *arguments):
        return self.call(*arguments, module="pytest")

    def run_json(self, *arguments, **keywords):
        """The exit status, and the results by case."""
        done = self.call("run", *arguments, "--json", **keywords)
        return done.returncode, {result["case"]: result for result in json.loads(done.stdout)["results"]}

    def leftovers(self):
        return sorted(path.name for path in self.temporary.glob("oddclip-*"))


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value
