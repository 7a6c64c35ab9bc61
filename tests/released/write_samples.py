"""Writes what is under stored/, apart from the steps, cases.toml, report.toml and every-key/.

Run it only with the Python of release 0.1.0 (commit f744693). To make a test pass, mend the code.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from surface import (
    CHECK,
    LOSSLESS,
    OTHER_CALLS,
    RUN,
    STEP,
    STORED,
    SWEEP,
    bundled_cases,
    call,
    call_json,
    flags_in,
    keys_in,
    own_surroundings,
    staged_digest,
    write_dataset,
)

# Accepted but without effect, so a later release may refuse them.
IGNORED = {
    **{command: {"--known", "--cases", "--strict"} for command in ("sweep", "shrink", "check")},
    **{command: {"--known", "--strict"} for command in ("bisect", "repro")},  # --cases finds a case by its id
    "try": {"--cases"},
}
CRASH = """\
Traceback (most recent call last):
  File "/project/train.py", line 10, in step
    frames = [np.lib.stride_tricks.sliding_window_view(wave, 400)[::160] for wave in waves]
  File "/project/.venv/lib/python3.12/site-packages/numpy/lib/_stride_tricks_impl.py", line 332, in \
sliding_window_view
    raise ValueError(
ValueError: window shape cannot be larger than input array shape
"""


def write_files():
    Path("crash.txt").write_text(CRASH)
    call("init", "started")
    Path("pyproject.toml").unlink()  # or the toolkit would be listed with the bundled ones
    call(
        "try", STEP, "399", "1s,rate=8000,text=two words", "--seed", "3", "-o", "gain=2", "--save=saved.toml"
    )
    call("new", "crash.txt", "--step", STEP, "--out", "drafted.toml", "--url", "https://example.org/2", "-n1")
    call(*RUN, "--known=known.toml", "--record")
    call(*RUN, "--known=known.toml", "--results=run.json", "--html=run.html", "--junitxml=junit.xml")
    Path("sweep.json").write_text(call(*SWEEP, "--json", "--html=sweep.html")[1])
    call(*CHECK, "--report=check.json", "--html=check.html")
    call(*CHECK, "--report=check.csv")
    for part in "12":
        call(*RUN, f"--shard={part}/2", f"--results=run-{part}.json")
        Path(f"check-{part}.json").write_text(call(*CHECK, f"--shard={part}/2", "--json")[1])


def take_snapshot():
    commands = re.findall(r"^  ([a-z]+)  +[A-Z]", call("--help")[1], re.MULTILINE)
    pytest_help = subprocess.check_output([sys.executable, "-m", "pytest", "--help"], text=True)
    calls = OTHER_CALLS | {
        "run": [*RUN, "--known=known.toml"],
        "run --against": [*RUN, "--known=known.toml", "--against=run.json"],
        "sweep --against": ["sweep", STEP, "--against=sweep.json", "-n", "1"],
        "check": CHECK,
        "merge runs": ["merge", "run-1.json", "run-2.json"],
        "merge checks": ["merge", "check-1.json", "check-2.json"],
    }
    flags = {name: flags_in(call(name, "--help")[1]) - IGNORED.get(name, set()) for name in commands}
    return {
        "flags": {name: sorted(each) for name, each in flags.items()},
        "pytest_flags": sorted(flag for flag in flags_in(pytest_help) if flag.startswith("--oddclip")),
        "steps": [step["id"] for step in call_json("list")[1]["steps"]],
        "cases": bundled_cases(),
        "audio": {spec: staged_digest(spec, Path(f"staged-{n}")) for n, spec in enumerate(LOSSLESS)},
        "keys": {name: sorted(keys_in(call_json(*arguments)[1])) for name, arguments in calls.items()},
    }


def store(name, folder):
    text = Path(name).read_bytes().decode()
    text = text.replace(folder, "/project").replace(sys.prefix, "/project/.venv")
    text = re.sub(r'hostname="[^"]*"', 'hostname="localhost"', text)
    if name.endswith(".html"):
        text = text.partition("--trained")[0].rstrip() + "\n"
    (STORED / name).parent.mkdir(exist_ok=True)
    (STORED / name).write_bytes(text.encode())


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(own_surroundings(folder))
        for name in ("train.py", "cases.toml"):
            shutil.copy(STORED / name, name)
        write_dataset()
        write_files()
        patterns = ["*.json", "*.html", "*.csv", "*.xml", "*.txt", "started/*.*"]
        written = [str(path) for pattern in patterns for path in Path().glob(pattern)]
        for name in [*written, "saved.toml", "drafted.toml", "known.toml"]:
            store(name, folder)
        (STORED.parent / "snapshot.json").write_text(json.dumps(take_snapshot(), indent=1) + "\n")


if __name__ == "__main__":
    main()
