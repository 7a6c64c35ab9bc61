"""What isolation costs: oddclip beside a process for each case, a container for each, and none.

    python benchmarks/isolation.py [STEP ...] [--docker] [--scaling]

Run it on a quiet machine, with the environments built. Slow methods run a sample, which is scaled up.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import oddclip

# Only the floor needs these: it must give a step the same files and variables, with oddclip out of the way.
from oddclip.clips.spec import parse_clips
from oddclip.clips.staging import stage_clips
from oddclip.environments.environment import prepare_environment
from oddclip.runner.launching import plan_for
from oddclip.runtimes.runtime import WORKER_FOLDER

STEPS = ("transformers/wav2vec2-ctc", "nemo/ctc", "kaldi/chain")
ODDCLIP = (sys.executable, "-m", "oddclip")
SAMPLE = 4
ROUNDS = 3


def command(*arguments: str, cwd: str | None = None) -> tuple[float, float]:
    """Seconds, and the peak memory of its largest process in MiB."""
    start = time.perf_counter()
    plain = ["--no-probes"] if arguments[0] == "run" else []  # the other methods have none
    process = subprocess.Popen([*ODDCLIP, *arguments, *plain], stdout=subprocess.DEVNULL, cwd=cwd)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"oddclip {' '.join(arguments)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def each_case(
    name: str, cases: list[Sequence[str]], *, fresh_worker: bool = False, **settings: Any
) -> list[float]:
    seconds = []
    with oddclip.Session(probes=False, **settings) as session:
        session.run(name, *cases[0])  # starts the worker, and runs the control
        for clips in cases:
            start = time.perf_counter()
            if fresh_worker:
                session.close()
            session.run(name, *clips)
            seconds.append(time.perf_counter() - start)
    return seconds


def without_harness(name: str, cases: list[Sequence[str]]) -> dict[str, list[float]]:
    """The same clips and the same step, staged beforehand, with nothing watched or judged."""
    session = oddclip.Session()
    step = session.step(name)
    release = step.releases[0]
    environment = prepare_environment(step.toolkit, release)
    plan = plan_for(step, release, {}, session.settings)
    variables = os.environ | environment.variables | dict(plan.variables)
    with tempfile.TemporaryDirectory() as staging:
        batches = []
        for number, clips in enumerate([(), step.control, *map(parse_clips, cases)]):
            staged = stage_clips(clips, Path(staging, str(number), "clips"), seed=0, alphabet=step.alphabet)
            batch = {"folder": str(number), "clips": [vars(clip) for clip in staged]}
            batches.append(batch | {"options": step.options, "device": "cpu", "seed": 0})
        functions = [each and [str(each.file), each.name] for each in (step.toolkit.setup, step.function)]
        Path(staging, "plan.json").write_text(json.dumps({"functions": functions, "batches": batches}))
        driver = Path(__file__).with_name("bare_step.py")
        argv = [environment.python, driver, WORKER_FOLDER.parent, Path(staging)]
        subprocess.run(argv, env=variables, check=True, capture_output=True)
        times: dict[str, list[float]] = json.loads(Path(staging, "times.json").read_text())
        return times


def compare(name: str, docker: bool) -> None:
    cases = [case.clips for case in oddclip.Session().list(name).cases if not case.step]
    sample = cases[:: len(cases) // SAMPLE][:SAMPLE]
    rounds = [without_harness(name, cases) | {"ours": each_case(name, cases)} for _ in range(ROUNDS)]
    # A machine's speed drifts by more than the difference that is sought, so each case counts at its best.
    best = {
        way: [min(times) for times in zip(*(each[way] for each in rounds), strict=True)] for way in rounds[0]
    }
    totals = {
        "oddclip run, start-up included": min(command("run", name, "-k", "edge")[0] for _ in range(ROUNDS)),
        "  its cases alone": sum(best["ours"]),
        "a bare fork for each case": sum(best["fork"]),
        "no isolation": sum(best["loop"]),
        "a process for each case": statistics.mean(each_case(name, sample, isolation="process")) * len(cases),
    }
    if docker:
        containers = each_case(name, sample, fresh_worker=True, isolation="process", runtime="docker")
        totals["a container for each case"] = statistics.mean(containers) * len(cases)
    print(f"{name}, {len(cases)} cases")
    for method, seconds in totals.items():
        print(f"  {method:32} {seconds:7.1f} s")
    extra = statistics.median(ours - theirs for ours, theirs in zip(best["ours"], best["fork"], strict=True))
    ratio = totals["a process for each case"] / totals["oddclip run, start-up included"]
    print(f"  {ratio:.1f} times a process for each case; {extra * 1000:.1f} ms over a bare fork (median)")


def two_workers(toolkits: tuple[str, ...]) -> None:
    seconds, verdicts = [], []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "results.json")
        for workers in "02":
            seconds.append(command("run", *toolkits, "-k", "edge", "-n", workers, f"--results={path}")[0])
            results = oddclip.Session().merge(path).results
            verdicts.append({each.test: (each.verdict, each.signature) for each in results})
    one, two = seconds
    differing = {test for test, _ in verdicts[0].items() ^ verdicts[1].items()}
    print(f"{', '.join(toolkits)}: {len(verdicts[0])} cases, of which {len(differing)} differ")
    print(f"  one worker {one:.0f} s, two {two:.0f} s: {one / two:.2f} times")


def many_cases() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "step.py").write_text("def step(batch):\n    return 1.0\n")
        for count in (100, 1000, 10_000):
            case = f'[[case]]\nid = "many-{{}}"\nwhy = "Many."\nclips = ["{{}}"]\neach = {list(range(count))}'
            Path(folder, "many.toml").write_text(case)
            seconds, memory = command("run", "step.py:step", "--cases=many.toml", "-k=many-", cwd=folder)
            print(f"{count:6} cases of an empty step: {seconds:5.1f} s, {memory:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", default=STEPS)
    parser.add_argument("--docker", action="store_true", help="also a container for each case")
    parser.add_argument("--scaling", action="store_true", help="also two workers, and 10,000 cases")
    arguments = parser.parse_args()
    for words in ("--help", "list"):
        print(f"oddclip {words}: {statistics.median(command(words)[0] for _ in range(5)):.2f} s")
    for name in arguments.steps:
        compare(name, arguments.docker)
    if arguments.scaling:
        two_workers(("transformers",))
        two_workers(("transformers", "nemo", "kaldi"))
        many_cases()


if __name__ == "__main__":
    main()
