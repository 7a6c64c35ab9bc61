"""What a warm worker saves: `oddclip run` beside a fresh process for each case, with as many workers.

    python benchmarks/isolation.py [STEP ...] [--workers N] [--rounds N] [--docker] [--scaling]

Run it on a quiet machine, with the environments built. The ways take turns, and each figure is the median of
the rounds. Fresh processes run a sample, scaled up, and are not charged for oddclip's start or its controls.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import oddclip

STEPS = ("transformers/wav2vec2-ctc", "nemo/ctc")
ODDCLIP = (sys.executable, "-m", "oddclip")
SAMPLE_FOR_A_WORKER = 4


def command(*arguments: str, cwd: str | None = None, exits_with: int = 0) -> tuple[float, float]:
    """Seconds, and the peak memory of its largest process in MiB."""
    start = time.perf_counter()
    process = subprocess.Popen([*ODDCLIP, *arguments], stdout=subprocess.DEVNULL, cwd=cwd)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != exits_with:
        raise SystemExit(f"oddclip {' '.join(arguments)} did not exit with {exits_with}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def whole_run(step: str, workers: int, *flags: str) -> float:
    return command("run", step, "-k", "edge", f"-n{workers}", *flags)[0]


def first_failure_again(step: str, workers: int, rounds: int) -> float:
    """A whole rerun that stops at its first failure."""
    words = ("run", step, "-k", "edge", f"-n{workers}", "--no-known", "-x")
    command(*words, exits_with=1)
    return statistics.median(command(*words, exits_with=1)[0] for _ in range(rounds))


def fresh(
    step: str, cases: Sequence[Sequence[str]], workers: int, stack: ExitStack, **settings: Any
) -> Callable[[], float]:
    """What times one round. Each round takes other cases, from all over the catalogue."""
    sessions = [stack.enter_context(oddclip.Session(isolation="process", **settings)) for _ in range(workers)]
    size = workers * SAMPLE_FOR_A_WORKER
    stride = len(cases) // size
    samples = (cases[first::stride][:size] for first in range(stride))

    def run_share(session: oddclip.Session, share: Sequence[Sequence[str]]) -> float:
        start = time.perf_counter()
        for clips in share:
            if session.settings.runtime == "docker":
                session.close()
            session.run(step, *clips)
        return time.perf_counter() - start

    def one_round(sample: Sequence[Sequence[str]]) -> float:
        with ThreadPoolExecutor(workers) as threads:
            shares = (sample[first::workers] for first in range(workers))
            return statistics.mean(threads.map(run_share, sessions, shares)) * len(cases) / len(sample)

    one_round([["6s", "3s"]] * workers)  # runs the controls, and their probes
    return lambda: one_round(next(samples))


def compare(step: str, workers: int, rounds: int, docker: bool) -> None:
    cases = [case.clips for case in oddclip.Session().list(step).cases if not case.step]
    print(f"{step}, {len(cases)} cases, {workers} at a time")
    whole_run(step, workers, "-k", "healthy-mixed-lengths")  # warms the disk's cache and oddclip's
    for probes in (False, True):
        with ExitStack() as stack:
            ways: dict[str, Callable[[], float]] = {
                "oddclip run": partial(whole_run, step, workers, *([] if probes else ["--no-probes"])),
                "a process for each": fresh(step, cases, workers, stack, probes=probes),
            }
            if docker:
                ways["a container for each"] = fresh(
                    step, cases, workers, stack, probes=probes, runtime="docker"
                )
            times = [[way() for way in ways.values()] for _ in range(rounds)]
        medians = [statistics.median(each) for each in zip(*times, strict=True)]
        for name, seconds in zip(ways, medians, strict=True):
            label = f"{name}, {'with' if probes else 'without'} probes"
            print(f"  {label:38} {seconds:7.1f} s {seconds / medians[0]:6.1f} times", flush=True)
    rerun, one_process = first_failure_again(step, workers, rounds), medians[1] * workers / len(cases)
    print(f"  a rerun's first failure: {rerun:.1f} s; one case in a fresh process: {one_process:.1f} s")


def many_cases() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "step.py").write_text("def step(batch):\n    return 1.0\n")
        for count in (100, 1000, 10_000):
            case = f'[[case]]\nid = "many-{{}}"\nwhy = "Many."\nclips = ["{{}}"]\neach = {list(range(count))}'
            Path(folder, "many.toml").write_text(case)
            flags = ("--cases=many.toml", "-k=many-", "--no-probes")
            seconds, memory = command("run", "step.py:step", *flags, cwd=folder)
            print(f"{count:6} cases of an empty step: {seconds:5.1f} s, {memory:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", default=STEPS)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--docker", action="store_true", help="also a container for each case")
    parser.add_argument("--scaling", action="store_true", help="also up to 10,000 cases of an empty step")
    arguments = parser.parse_args()
    for words in ("--help", "list"):
        print(f"oddclip {words}: {statistics.median(command(words)[0] for _ in range(5)):.2f} s")
    for step in arguments.steps:
        compare(step, arguments.workers, arguments.rounds, arguments.docker)
    if arguments.scaling:
        many_cases()


if __name__ == "__main__":
    main()
