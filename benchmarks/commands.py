"""A training command in a fork of the warm worker, against a process for each case.

    python benchmarks/commands.py 'python train.py --train {nemo}' --python .venv/bin/python

Run it in the command's folder. Each way has one worker, and they take turns on an even sample of the edge
cases, so that a busy machine slows both. Starting the worker and the healthy control are timed apart.
It exits with 1 if a case ends differently in the two.
"""

import argparse
import os
import statistics
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import oddclip
from oddclip.runtimes.worker.processes import descendants

WAYS = ("fork", "process")


class Cost(NamedTuple):
    wall: float
    cpu: float  # which other work on the machine moves far less


def cpu_seconds() -> float:
    """Of this process and all below it, those that have ended included."""
    ticks = 0
    for pid in (os.getpid(), *descendants()):
        with suppress(OSError):
            ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def timed(session: oddclip.Session, command: str, *clips: str) -> tuple[Cost, oddclip.Result]:
    wall, cpu = time.perf_counter(), cpu_seconds()
    result = session.run(command, *clips)
    wall = time.perf_counter() - wall
    time.sleep(1)  # the worker ends the case's process after it has answered, and that is work too
    return Cost(wall, cpu_seconds() - cpu), result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", help="a command with placeholders, or its name in pyproject.toml")
    parser.add_argument("--python", help="the Python that it trains with")
    parser.add_argument("--sample", type=int, default=12, help="how many cases to run (default: 12)")
    arguments = parser.parse_args()
    if arguments.sample < 1:
        parser.error("--sample must be 1 or more")
    command = arguments.command
    settings = {"no_probes": True, **({"python": arguments.python} if arguments.python else {})}
    costs: dict[str, list[Cost]] = {way: [] for way in WAYS}
    differing = 0
    with ExitStack() as stack:
        sessions = {way: stack.enter_context(oddclip.Session(isolation=way, **settings)) for way in WAYS}
        cases = [case for case in sessions["fork"].list(command).cases if not case.step]
        count = min(arguments.sample, len(cases))
        for way, session in sessions.items():
            cost, result = timed(session, command, "2s,count=2")
            if (result.verdict, result.isolation) != ("trained", way):
                raise SystemExit(
                    f"{way}: healthy clips are {result.verdict} in a {result.isolation}; see `oddclip try`"
                )
            print(f"{way}: {cost.wall:.1f} s ({cost.cpu:.1f} s of CPU) to the first result", flush=True)
        for case in (cases[number * len(cases) // count] for number in range(count)):
            endings, cells = set(), []
            for way, session in sessions.items():
                cost, result = timed(session, command, *case.clips)
                costs[way].append(cost)
                endings.add((result.verdict, result.signature))
                cells.append(f"{way} {cost.wall:5.1f} s ({cost.cpu:5.2f} CPU) {result.verdict:10}")
            differing += len(endings) > 1
            print(f"{case.id:44}", *cells, "differs" if len(endings) > 1 else "", flush=True)
    for clock in Cost._fields:
        fork, process = (statistics.median(getattr(cost, clock) for cost in costs[way]) for way in WAYS)
        print(f"median {clock}: fork {fork:.2f} s, process {process:.2f} s, {process / fork:.1f} times")
    print(f"{differing} of {count} cases differ in verdict or signature")
    raise SystemExit(bool(differing))


if __name__ == "__main__":
    try:
        main()
    except oddclip.OddclipError as error:
        raise SystemExit(str(error)) from None
