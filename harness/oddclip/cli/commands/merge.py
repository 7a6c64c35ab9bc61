"""Join the result files of shards into one, and sum them up.

Its exit status is the one that the whole run would have had. One file will do, to make a page of it.

  oddclip merge shard-*.json --out results.json --html results.html
"""

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oddclip.cli.commands.check import show_check
from oddclip.cli.shared import add_flags, add_shared_flags, session_from
from oddclip.errors import OddclipError, UsageError
from oddclip.reports.documents import read_object
from oddclip.reports.github import annotations, inert
from oddclip.reports.results_file import Run
from oddclip.reports.summary import summarize
from oddclip.runner.settings import OUTPUT_FLAGS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="RESULTS", nargs="+", type=Path, help="from --results or --json")
    parser.add_argument(
        "--partial", action="store_true", help="go on although a shard is missing or cut short"
    )
    parser.add_argument("--out", dest="results", metavar="PATH", help="the same as --results")
    add_flags(parser.add_argument_group("results"), OUTPUT_FLAGS)
    add_shared_flags(parser, only=["force"])


def run(arguments: argparse.Namespace) -> int:
    outputs = {flag.field: getattr(arguments, flag.field) for flag in OUTPUT_FLAGS}
    with inert_errors(arguments):
        if any(read_object(path).get("kind") == "check" for path in arguments.files):
            return _merge_checks(arguments)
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
    flags = {name: getattr(arguments, name) for name in ("partial", "results", "html")}
    return show_check(lambda: session_from(arguments).merge_checks(*arguments.files, **flags), arguments.json)
