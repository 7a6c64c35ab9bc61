"""The commands that judge a dataset, and join the shards of any run."""

import argparse
import gc
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from oddclip.cli.shared import STEP_HELP, add_flags, add_shared_flags, session_from
from oddclip.errors import OddclipError, UsageError
from oddclip.reports.documents import read_object
from oddclip.reports.github import annotations, inert
from oddclip.reports.results_file import Run
from oddclip.reports.summary import summarize
from oddclip.runner.settings import OUTPUT_FLAGS

if TYPE_CHECKING:
    from oddclip.reports.check import CheckReport

_FLAGS = (
    "write",
    "report",
    "html",
    "deep",
    "budget",
    "shard",
    "root",
    "allow_commands",
    "jobs",
    "min_coverage",
)
_ROLES = ("audio", "text", "duration", "id", "speaker")


def check_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("step", metavar="STEP", help=STEP_HELP)
    add("dataset", metavar="DATASET", type=Path, help="a manifest or a folder")
    add("--write", metavar="PATH", type=Path, help="write the dataset without the failing clips")
    add("--report", metavar="FILE", type=Path, help="write the full list: CSV if it ends in .csv, else JSON")
    add("--html", metavar="PATH", type=Path, help="write the findings as one self-contained page")
    add("--deep", action="store_true", help="decode every clip too: finds silence, NaN and wrong lengths")
    add("--budget", metavar="TIME", default="1h", help="the most time to spend on runs, such as 10m (1h)")
    add(
        "--shard", metavar="I/N", help="check every Nth clip, from the Ith; `oddclip merge` joins the results"
    )
    _add_min_coverage(parser)
    add("--root", metavar="FOLDER", type=Path, help="where relative paths start (the manifest's folder)")
    add("--allow-commands", action="store_true", help="run the commands in wav.scp or a lhotse manifest")
    add("-j", "--jobs", metavar="N", help="processes that read audio (one for each core, up to 8)")
    for role in _ROLES:
        add(f"--{role}-column", metavar="NAME", help=f"the {role} column, if its name is not a usual one")
    add_shared_flags(parser, "strict", "workers", "force")


def _add_min_coverage(parser: argparse.ArgumentParser) -> None:
    words = "exit 4 if no clip fails, but a check vouches for less of the dataset than this (50)"
    parser.add_argument("--min-coverage", metavar="PERCENT", help=words)


def check_command(arguments: argparse.Namespace) -> int:
    """Name the clips of a real dataset that will fail, by running the real step on few of them.

      oddclip check nemo/ctc train.json
      oddclip check transformers/wav2vec2-ctc data/train -o model=my-model --write data/clean

    DATASET is a NeMo, FunASR, lhotse, SpeechBrain, DeepSpeech, Common Voice, LJSpeech or fairseq manifest, a
    Kaldi data directory, a Hugging Face audio folder, Parquet or Arrow, WebDataset tars, a WeNet shard list,
    Lhotse Shar, NeMo's tarred set or input_cfg, MLS, GigaSpeech, or a folder of any of these or of audio.
    Exit status: 1 if a clip fails or a line is broken, and 4 if too few are vouched for.
    """
    gc.set_threshold(100_000)  # rows make millions of objects and no cycles, so most collections are wasted
    flags = {name: getattr(arguments, name) for name in (*_FLAGS, *(f"{role}_column" for role in _ROLES))}
    with session_from(arguments) as session:
        return _show_check(lambda: session.check(arguments.step, arguments.dataset, **flags), arguments.json)


def _show_check(check: Callable[[], "CheckReport"], as_json: bool) -> int:
    """Prints the report that `check` gives, even if one of its files fails, and returns the exit status."""
    from oddclip.reports.check import UnwrittenError
    from oddclip.reports.check_text import check_text

    unwritten = None
    try:
        report = check()
    except UnwrittenError as error:
        report, unwritten = error.report, error
    sys.stdout.writelines(report.json_pieces() if as_json else [check_text(report), "\n"])
    if unwritten:
        sys.stdout.flush()
        print(f"oddclip: {unwritten}", file=sys.stderr)
    return (unwritten or report).exit_status


def merge_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="RESULTS", nargs="+", type=Path, help="from --results or --json")
    parser.add_argument(
        "--partial", action="store_true", help="go on although a shard is missing or cut short"
    )
    parser.add_argument("--out", dest="results", metavar="PATH", help="the same as --results")
    _add_min_coverage(parser)
    add_flags(parser.add_argument_group("results"), OUTPUT_FLAGS)
    add_shared_flags(parser, only=["force"])


def merge_command(arguments: argparse.Namespace) -> int:
    """Join the result files of shards into one, and sum them up.

    Its exit status is the one that the whole run would have had. One file will do, to make a page of it.

      oddclip merge shard-*.json --out results.json --html results.html
    """
    outputs = {flag.field: getattr(arguments, flag.field) for flag in OUTPUT_FLAGS}
    with inert_errors(arguments):
        if any(read_object(path).get("kind") == "check" for path in arguments.files):
            return _merge_checks(arguments)
        if arguments.min_coverage is not None:
            raise UsageError("--min-coverage is for the results of `check`, not of `run`; leave it out")
        merged = session_from(arguments).merge(*arguments.files, partial=arguments.partial, **outputs)
    lines = summarize(merged.results) + merged.notes
    if arguments.github:
        lines = [*map(inert, lines), *annotations(merged.results)]
    print(*lines, sep="\n", file=sys.stderr if arguments.json else sys.stdout)
    return finish(merged, arguments)


def finish(ended: Run, arguments: argparse.Namespace, *, complain: bool = True) -> int:
    """Prints what follows a run's summary, and returns its exit status."""
    for line in ended.complaints if complain else ():
        print(inert(f"oddclip: {line}"), file=sys.stderr)
    if arguments.json:
        # The same JSON, and no command to GitHub.
        print(json.dumps(ended.to_json(), indent=2, allow_nan=False).replace("##[", "#\\u0023["))
    return ended.exit_status


@contextmanager
def inert_errors(arguments: argparse.Namespace) -> Iterator[None]:
    """An error can quote a user's file, which under --github must not give commands either."""
    try:
        yield
    except OddclipError as error:
        if arguments.github:
            error.args = (inert(str(error)),)
        raise


def _merge_checks(arguments: argparse.Namespace) -> int:
    if arguments.github or arguments.against:
        raise UsageError(
            "--github and --against are for the results of `run`, not of `check`; leave them out"
        )
    flags = {name: getattr(arguments, name) for name in ("partial", "results", "html", "min_coverage")}
    return _show_check(
        lambda: session_from(arguments).merge_checks(*arguments.files, **flags), arguments.json
    )
