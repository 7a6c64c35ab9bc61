"""What probes cost: a whole run with them, and without.

    python benchmarks/probes.py [STEP or TOOLKIT or all ...] [--rounds N] [--workers N]
    python benchmarks/probes.py all --inside [--results FILE]

The two runs take turns, so that a machine whose speed drifts treats them alike. `--inside` makes only the one
with probes, and takes the time spent in them away from it. Drift does not move that ratio, but it leaves out
the checksums that the cases' own runs take for the probes. Build the environments first.
"""

import argparse
import statistics
import subprocess
import sys
import threading
import time
from collections import defaultdict
from typing import Any
from unittest.mock import patch

import oddclip
from oddclip.runner.job import Job
from oddclip.runner.probes import Prober
from oddclip.runner.running import Runner

STEPS = ("transformers/wav2vec2-ctc", "nemo/ctc", "speechbrain/crdnn-ctc")


def seconds(step: str, *flags: str) -> float:
    """Of `oddclip run`, with start-up and the controls."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "oddclip", "run", step, "-q", *flags], capture_output=True, text=True
    )
    if done.returncode not in (0, 1):
        raise SystemExit(done.stdout + done.stderr)
    elapsed = time.perf_counter() - start
    print(f"  {elapsed:.1f} s", *flags, *done.stdout.splitlines()[-1:], flush=True)
    return elapsed


def by_turns(step: str, workers: int, rounds: int) -> None:
    times = [
        (seconds(step, f"-n{workers}", "--no-probes"), seconds(step, f"-n{workers}")) for _ in range(rounds)
    ]
    tell(step, *map(statistics.median, zip(*times, strict=True)))


def inside(names: list[str], workers: int, results: str | None) -> None:
    """The seconds are summed over the workers."""
    probing: dict[str, float] = defaultdict(float)
    whole: dict[str, float] = defaultdict(float)
    probe, run_job, current = Prober.probe, Runner.run_job, threading.local()

    def timed_probe(*arguments: Any) -> Any:
        start = time.perf_counter()
        probes = probe(*arguments)
        probing[current.step] += time.perf_counter() - start
        return probes

    def timed_job(runner: Runner, job: Job) -> oddclip.Result:
        start, current.step = time.perf_counter(), job.step.id
        result = run_job(runner, job)
        whole[current.step] += time.perf_counter() - start
        return result

    with (
        patch.object(Prober, "probe", timed_probe),
        patch.object(Runner, "run_job", timed_job),
        oddclip.Session(workers=workers) as session,
    ):
        run = session.run_cases(*names, results=results)
    for step in sorted(whole):
        tell(step, whole[step] - probing[step], whole[step])
    tell(f"{len(run.results)} cases", sum(whole.values()) - sum(probing.values()), sum(whole.values()))


def tell(name: str, plain: float, probed: float) -> None:
    print(f"{name}: {plain:.1f} s without probes, {probed:.1f} s with them: {probed / plain:.2f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", default=STEPS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--inside", action="store_true", help="time the probes within one run")
    parser.add_argument("--results", metavar="FILE", help="keep that run's results")
    arguments = parser.parse_args()
    if arguments.inside:
        inside(arguments.steps, arguments.workers, arguments.results)
    for step in () if arguments.inside else arguments.steps:
        by_turns(step, arguments.workers, arguments.rounds)


if __name__ == "__main__":
    main()
