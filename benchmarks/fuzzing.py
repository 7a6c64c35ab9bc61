"""Whether steering finds planted faults sooner than random draws do.

    python benchmarks/fuzzing.py [FAULT ...] [--seconds 60] [--seeds 3] [--workers 2]

Both draw from the same changes, by turns, with as many workers, and stop at the first failure. The random
side follows nothing, so its runs are quicker. A fault that the catalogue finds is not rare, and is marked.
"""

import argparse
import ast
import math
import statistics
from collections.abc import Iterator
from pathlib import Path

from oddclip import Session
from oddclip.runner.job import Job
from oddclip.search.core import Search, Stop, Stopped
from oddclip.search.fuzz.campaign import Campaign, Memory
from oddclip.search.twin import Hit

FILE = Path(__file__).with_name("rare_faults.py")
FAULTS = [
    node.name
    for node in ast.parse(FILE.read_text()).body
    if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
]


class UntilFound(Campaign):
    def _explore(self, search: Search) -> Iterator[Hit]:
        if self.findings:
            for finding in self.findings.values():
                finding.is_pending = False
            raise Stopped(Stop.OUT_OF_RUNS)
        return super()._explore(search)


def first_failure(
    session: Session, step: str, seed: int, seconds: float, steered: bool
) -> tuple[float, float]:
    """Its second and its run; infinite if there was none."""
    fit = session.pool.fit(Job(session.step(step), ()))
    campaign = UntilFound(session.pool, fit, seed, Memory(), steered=steered)
    campaign.run(seconds)
    found = [each for each in campaign.findings.values() if each.seconds <= seconds]
    return (found[0].seconds, found[0].run) if found else (math.inf, math.inf)


def summary(times: list[tuple[float, float]]) -> str:
    found = sum(seconds < math.inf for seconds, _ in times)
    seconds, runs = map(statistics.median, zip(*times, strict=True))
    return f"{found} of {len(times)}" + (f", {seconds:.1f} s, {runs:.0f} runs" if seconds < math.inf else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", default=FAULTS)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    print("| fault | steered: found, and medians | random |\n| --- | --- | --- |")
    for name in arguments.faults:
        step = f"{FILE}:{name}"
        # These steps learn nothing, so a probe would have nothing to find.
        with Session(workers=arguments.workers, probes=False) as session:
            is_rare = all(each.passed for each in session.run_cases(step).results)
            rounds = [
                [first_failure(session, step, seed, arguments.seconds, steered) for steered in (True, False)]
                for seed in range(arguments.seeds)
            ]
        steered, drawn = (summary(list(side)) for side in zip(*rounds, strict=True))
        print(f"| `{name}`{'' if is_rare else ' (in the catalogue)'} | {steered} | {drawn} |", flush=True)


if __name__ == "__main__":
    main()
