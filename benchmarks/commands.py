"""A training command in a fork of the warm worker, against a process for each case.

    python benchmarks/commands.py 'python train.py --train {nemo}' --python .venv/bin/python

Run it in the command's folder. Each way has one worker, and they take turns on an even sample of the edge
cases, so that a busy machine slows both. Starting the worker and the healthy control are timed apart.
It exits with 1 if a case ends differently in the two.
"""

import argparse
import statistics
import time
from contextlib import ExitStack

import oddclip

WAYS = ("fork", "process")


def timed(session: oddclip.Session, command: str, *clips: str) -> tuple[float, oddclip.Result]:
    start = time.perf_counter()
    result = session.run(command, *clips)
    return time.perf_counter() - start, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", help="a command with placeholders, or its name in pyproject.toml")
    parser.add_argument("--python", help="the Python that it trains with")
    parser.add_argument("--sample", type=int, default=12, help="how many cases to run (default: 12)")
    arguments = parser.parse_args()
    if arguments.sample < 1:
        parser.error("--sample must be 1 or more")
    command = arguments.command
    settings = {"probes": False, **({"python": arguments.python} if arguments.python else {})}
    seconds: dict[str, list[float]] = {way: [] for way in WAYS}
    differing = 0
    with ExitStack() as stack:
        sessions = {way: stack.enter_context(oddclip.Session(isolation=way, **settings)) for way in WAYS}
        cases = [case for case in sessions["fork"].list(command).cases if not case.step]
        count = min(arguments.sample, len(cases))
        for way, session in sessions.items():
            print(f"{way}: {timed(session, command, '2s,count=2')[0]:.1f} s to the first result", flush=True)
        for case in (cases[number * len(cases) // count] for number in range(count)):
            endings, cells = set(), []
            for way, session in sessions.items():
                taken, result = timed(session, command, *case.clips)
                seconds[way].append(taken)
                endings.add((result.verdict, result.signature))
                cells.append(f"{way} {taken:5.1f} s {result.verdict:10}")
            differing += len(endings) > 1
            print(f"{case.id:44}", *cells, "differs" if len(endings) > 1 else "", flush=True)
    fork, process = (statistics.median(seconds[way]) for way in WAYS)
    print(f"median of {count} cases: fork {fork:.2f} s, process {process:.2f} s, {process / fork:.1f} times")
    print(f"{differing} differ in verdict or signature")
    raise SystemExit(bool(differing))


if __name__ == "__main__":
    try:
        main()
    except oddclip.OddclipError as error:
        raise SystemExit(str(error)) from None
