"""What probes cost: a whole run with them, and without.

    python benchmarks/probes.py [STEP or TOOLKIT or all ...] [--rounds N] [--workers N]
    python benchmarks/probes.py all --inside [--results FILE]
    python benchmarks/probes.py all --healthy

The two runs take turns, so that a machine whose speed drifts treats them alike. `--inside` makes only the one
with probes, and takes the time spent in them away from it. Drift does not move that ratio, but it leaves out
the checksums that the cases' own runs take for the probes. `--healthy` times those, on a healthy batch
under five seeds, and counts its false alarms. Build the environments first.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import oddclip
from oddclip.runner.job import Job
from oddclip.runner.probes import Prober
from oddclip.runner.running import Runner

STEPS = ("transformers/wav2vec2-ctc", "nemo/ctc", "speechbrain/crdnn-ctc")
HEALTHY = "healthy-mixed-lengths"
Seconds = dict[str, float]  # by step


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


@contextmanager
def timed(run_plain_too: bool) -> Iterator[tuple[Seconds, Seconds, Seconds]]:
    """Of all jobs, of their probes, and of the same jobs without probes, summed over the workers."""
    whole: Seconds = defaultdict(float)
    probing: Seconds = defaultdict(float)
    plain: Seconds = defaultdict(float)
    probe, run_job, current = Prober.probe, Runner.run_job, threading.local()
    turns = itertools.count()

    def clocked(total: Seconds, work: Callable[..., Any], *arguments: Any) -> Any:
        start = time.perf_counter()
        answer = work(*arguments)
        total[current.step] += time.perf_counter() - start
        return answer

    def timed_job(runner: Runner, job: Job) -> Any:
        current.step = job.step.id
        if not run_plain_too:
            return clocked(whole, run_job, runner, job)
        # Neither pays for the import, the control or the synthesis, and they take turns to go first.
        without = replace(job, probes=False)
        run_job(runner, without)
        if next(turns) % 2:
            clocked(plain, run_job, runner, without)
            return clocked(whole, run_job, runner, job)
        result = clocked(whole, run_job, runner, job)
        clocked(plain, run_job, runner, without)
        return result

    with (
        patch.object(Prober, "probe", lambda *arguments: clocked(probing, probe, *arguments)),
        patch.object(Runner, "run_job", timed_job),
    ):
        yield whole, probing, plain


def inside(names: list[str], workers: int, results: str | None) -> None:
    with timed(run_plain_too=False) as (whole, probing, _), oddclip.Session(workers=workers) as session:
        run = session.run_cases(*names, results=results)
    for step in sorted(whole):
        tell(step, whole[step] - probing[step], whole[step])
    tell(f"{len(run.results)} cases", sum(whole.values()) - sum(probing.values()), sum(whole.values()))


def healthy(names: list[str], workers: int) -> None:
    with timed(run_plain_too=True) as (whole, probing, plain), oddclip.Session(workers=workers) as session:
        ids = [f"{step.id}::{HEALTHY}" for step in session.list(*names).steps if not step.reports_only]
        results = [each for each in session.run_cases(*ids, repeat=5).results if each.verdict != "skipped"]
    alarms = [each for each in results if any(probe["reached"] is False for probe in each.probes)]
    for each in alarms:
        print(f"alarm: {each.rerun}")
    print(f"{len(alarms)} alarms in {len(results)} runs of {len({each.step for each in results})} steps")
    own_runs = sum(whole.values()) - sum(probing.values())
    print(f"checksums make a case's own run {own_runs / sum(plain.values()):.3f} times as long")


def tell(name: str, plain: float, probed: float) -> None:
    print(f"{name}: {plain:.1f} s without probes, {probed:.1f} s with them: {probed / plain:.2f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", default=STEPS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--inside", action="store_true", help="time the probes within one run")
    parser.add_argument("--healthy", action="store_true", help="count false alarms, and time the checksums")
    parser.add_argument("--results", metavar="FILE", help="keep that run's results")
    arguments = parser.parse_args()
    if arguments.inside:
        inside(arguments.steps, arguments.workers, arguments.results)
    elif arguments.healthy:
        healthy(arguments.steps, arguments.workers)
    else:
        for step in arguments.steps:
            by_turns(step, arguments.workers, arguments.rounds)


if __name__ == "__main__":
    main()
