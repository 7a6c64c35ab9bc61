"""Whether a bundled step gives the verdicts of the upstream script that it follows, on every edge case.

    python benchmarks/fidelity.py transformers/whisper seq2seq --python .venv/bin/python --keep results/

SCRIPT is a training command, or the name of one in the current folder's pyproject.toml, as in
docs/upstream-commands.toml. Flags that are not named here go to the script's run alone. The exit status is 1
if fewer than 97 of 100 verdicts agree.
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from oddclip import Result, Verdict
from oddclip.reports.results_file import read_results

LEAST_AGREEMENT = 0.97


def run(name: str, flags: list[str], file: Path, *, reuse: bool) -> dict[str, Result]:
    """The results of the cases that were not skipped, by the test's name."""
    if not (reuse and file.exists()):
        unfinished = file.with_suffix(".part.json")
        unfinished.unlink(missing_ok=True)
        argv = ["run", name, "--no-known", "-q", "--results", str(unfinished), *flags]
        done = subprocess.run([sys.executable, "-m", "oddclip", *argv], capture_output=True, text=True)
        if done.returncode not in (0, 1, 3) or not unfinished.exists():
            raise SystemExit(done.stdout + done.stderr)
        unfinished.replace(file)
    ran = (each for each in read_results(file) if each.verdict != Verdict.SKIPPED)
    return {each.test_id.rpartition("::")[2]: each for each in ran}


def describe(result: Result) -> str:
    return result.signature or f"{result.verdict.value}: {result.message or result.reason}"[:200]


def compare(step: dict[str, Result], script: dict[str, Result]) -> float:
    """Prints each difference, and returns the share of the common cases whose verdicts agree."""
    common = [name for name in step if name in script]
    if not common:
        raise SystemExit("the two runs have no case in common")
    agreeing = 0
    for name in common:
        ours, theirs = step[name], script[name]
        # Two runs that could not be judged agree on nothing.
        agrees = ours.verdict == theirs.verdict != Verdict.ERROR
        agreeing += agrees
        if not agrees or ours.error_type != theirs.error_type:
            print(f"{name}: {'the same verdict, from another error' if agrees else 'DIFFERS'}")
            for side, result in (("step", ours), ("script", theirs)):
                print(f"  {side:6}  {' '.join(result.clips)}\n          {describe(result)}")
    if moved := [name for name in common if step[name].clips != script[name].clips]:
        print(f"fitted to other clips on one side: {', '.join(moved)}")
    print(f"not compared: {len(step) - len(common)} of the step, {len(script) - len(common)} of the script")
    print(f"{agreeing} of {len(common)} verdicts agree")
    return agreeing / len(common)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("step")
    parser.add_argument("script")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for step.json and script.json")
    parser.add_argument(
        "--reuse",
        nargs="*",
        choices=("step", "script"),
        default=["script"],
        help="the sides that are read from --keep where it has them (script)",
    )
    parser.add_argument("--both", default="", metavar="FLAGS", help="for both runs: --both='--phase valid'")
    parser.add_argument("--step-flags", default="", metavar="FLAGS", help="for the step's run alone")
    arguments, script_flags = parser.parse_known_args()
    both = ["-k", "edge", *shlex.split(arguments.both)]
    sides = {
        "script": (arguments.script, script_flags),
        "step": (arguments.step, shlex.split(arguments.step_flags)),
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        results = {
            side: run(name, both + flags, folder / f"{side}.json", reuse=side in arguments.reuse)
            for side, (name, flags) in sides.items()
        }
    sys.exit(compare(**results) < LEAST_AGREEMENT)


if __name__ == "__main__":
    main()
