"""What probes cost: a step's whole run with them, and without.

    python benchmarks/probes.py [STEP or TOOLKIT or all ...] [--rounds N] [--workers N]

The two take turns, so that a machine whose speed drifts treats them alike. Build the environments first.
"""

import argparse
import statistics
import subprocess
import sys
import time

STEPS = ("transformers/wav2vec2-ctc", "nemo/ctc", "speechbrain/crdnn-ctc")


def seconds(step: str, *flags: str) -> float:
    """Of `oddclip run` on the edge cases, with start-up and the controls."""
    start = time.perf_counter()
    argv = [sys.executable, "-m", "oddclip", "run", step, "-k", "edge", "-q", *flags]
    done = subprocess.run(argv, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        raise SystemExit(done.stdout + done.stderr)
    elapsed = time.perf_counter() - start
    print(f"  {elapsed:.1f} s", *flags, *done.stdout.splitlines()[-1:], flush=True)
    return elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", default=STEPS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workers", default="0", help="as -n takes it")
    arguments = parser.parse_args()
    workers = ("-n", arguments.workers)
    for step in arguments.steps:
        rounds = [
            (seconds(step, *workers, "--no-probes"), seconds(step, *workers)) for _ in range(arguments.rounds)
        ]
        plain, probed = map(statistics.median, zip(*rounds, strict=True))
        print(f"{step}: {plain:.1f} s without probes, {probed:.1f} s with them: {probed / plain:.2f} times")


if __name__ == "__main__":
    main()
