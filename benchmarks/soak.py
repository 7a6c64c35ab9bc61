"""Many runs of every kind of ending through one session: each verdict must be right, and nothing left behind.

    python benchmarks/soak.py [RUNS] [--seed N]

It exits with 1 on a wrong verdict, or on a process, temporary file or descriptor that outlives the session.
"""

import argparse
import os
import random
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import oddclip

# What the step does, and the verdict that this deserves.
ENDINGS = {
    "healthy": ("pass", "trained"),
    "floods": ("print('x' * 2_000_000)", "trained"),
    "spoils-its-clips": ("open(clip.path, 'w').close()", "trained"),
    "leaves-a-daemon": ("subprocess.Popen(['sleep', '600'], start_new_session=True)", "trained"),
    "leaves-a-file": ("tempfile.mkstemp(dir=batch.workdir)", "trained"),
    "refuses": ("raise ValueError(f'audio {clip.id} is too short')", "rejected"),
    "filters": ("print('skipping', clip.id); return {'loss': 1, 'used': [batch.clips[1].id]}", "filtered"),
    "drops": ("return {'loss': 1, 'used': 1}", "dropped"),
    "learns-nothing": ("return {'loss': 1, 'grad_norm': 0}", "dropped"),
    "nan": ("return float('nan')", "nonfinite"),
    "raises": ("[][0]", "crashed"),
    "segfaults": ("os.kill(os.getpid(), signal.SIGSEGV)", "crashed"),
    "exits": ("os._exit(0)", "crashed"),
    "is-killed": ("os.kill(os.getpid(), signal.SIGKILL)", "crashed"),
    "kills-the-worker": ("os.kill(os.getppid(), signal.SIGKILL); time.sleep(600)", "crashed"),
    "runs-out": ("bytearray(1 << 60)", "oom"),
    "hangs": ("time.sleep(600)", "hung"),
    "returns-nothing": ("return None", "error"),
}
RARE = ("hangs", "kills-the-worker")  # they cost a time limit, or a new worker
STEP = """\
import os, signal, subprocess, tempfile, time

def step(batch):
    clip, ending = batch.clips[0], batch.clips[0].speaker
    assert os.path.getsize(clip.path) > 2 * clip.samples and not os.listdir(batch.workdir)
{branches}
    return 1.0
"""
MARK = "ODDCLIP_SOAK"


def soak(folder: Path, endings: list[str]) -> list[str]:
    branches = (f"    if ending == {name!r}: {code}" for name, (code, _) in ENDINGS.items())
    (folder / "endings.py").write_text(STEP.format(branches="\n".join(branches)))
    wrong = []
    with oddclip.Session(folder=folder, timeout=3) as session:
        for number, name in enumerate(endings):
            result = session.run("endings.py:step", f"100ms,speaker={name}", "200ms", seed=number)
            if result.verdict != ENDINGS[name][1]:
                wrong.append(f"run {number}, {name}: {result.verdict}, since {result.reason}")
    return wrong


def marked_processes(mark: str) -> list[str]:
    """Those that inherited the mark, whoever their parent has become."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"{MARK}={mark}".encode() in (process / "environ").read_bytes().split(b"\0"):
                found.append(f"process {process.name} is left: {(process / 'comm').read_text().strip()}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="?", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the order of the endings")
    arguments = parser.parse_args()
    deck = [name for name in ENDINGS for _ in range(1 if name in RARE else 6)]
    endings = [deck[number % len(deck)] for number in range(arguments.runs)]
    random.Random(arguments.seed).shuffle(endings)
    start, descriptors = time.perf_counter(), len(os.listdir("/proc/self/fd"))
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as temporary:
        os.environ[MARK] = os.environ["TMPDIR"] = tempfile.tempdir = temporary
        faults = soak(Path(folder), endings) + marked_processes(temporary)
        faults += [f"{name} is left in the temporary folder" for name in os.listdir(temporary)]
    if (leaked := len(os.listdir("/proc/self/fd")) - descriptors) > 0:
        faults.append(f"{leaked} descriptors are left open")
    counts = Counter(ENDINGS[name][1] for name in endings)
    print(
        *faults,
        "expected " + ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()),
        sep="\n",
    )
    print(f"{len(endings)} runs in {time.perf_counter() - start:.0f} s: {len(faults)} faults")
    return int(bool(faults))


if __name__ == "__main__":
    raise SystemExit(main())
