"""Join the result files of shards into one, and sum them up.

Its exit status is the one that the whole run would have had. One file will do, to make a page of it.

  oddclip merge shard-*.json --out results.json --html results.html
"""

import argparse
import sys
from pathlib import Path
from typing import Any

from oddclip.cli.output import exit_status, print_json, progress
from oddclip.cli.shared import add_flags
from oddclip.errors import UsageError
from oddclip.known.assessment import against_earlier
from oddclip.reports.documents import read_object
from oddclip.reports.outputs import Outputs
from oddclip.reports.results_file import merge_runs, run_object
from oddclip.reports.summary import summarize
from oddclip.runner.settings import OUTPUT_FLAGS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="RESULTS", nargs="+", type=Path, help="from --results or --json")
    parser.add_argument(
        "--partial", action="store_true", help="go on although a shard is missing or cut short"
    )
    parser.add_argument("--out", dest="results", metavar="PATH", help="the same as --results")
    add_flags(parser.add_argument_group("results"), OUTPUT_FLAGS)


def run(arguments: argparse.Namespace) -> int:
    files = {path: read_object(path) for path in arguments.files}
    outputs = Outputs.from_flags(vars(arguments), Path())
    for path in filter(None, (outputs.results, outputs.html)):
        if path.resolve() in {each.resolve() for each in files}:
            raise UsageError(f"{path}: is one of the files to merge; write to another name")
    if any(values.get("kind") == "check" for values in files.values()):
        return _merge_checks(arguments, files, outputs)
    merged = merge_runs(files, partial=arguments.partial)
    results = [against_earlier(result, outputs.earlier.get(result.test_id)) for result in merged]
    annotations = outputs.write(results)
    for line in summarize(results) + annotations:
        (progress if arguments.json else print)(line)
    if arguments.json:
        print_json(run_object(results))
    return exit_status(results)


def _merge_checks(arguments: argparse.Namespace, files: dict[Path, dict[str, Any]], outputs: Outputs) -> int:
    from oddclip.check.report import listing, merge, summary, text
    from oddclip.files.writing import write_text
    from oddclip.reports.check_page import check_page

    if outputs.github or arguments.against:
        raise UsageError(
            "--github and --against are for the results of `run`, not of `check`; leave them out"
        )
    named = [(str(path), values) for path, values in files.items()]
    merged = merge.merge_checks(named, partial=arguments.partial)
    try:  # before anything is written, since only showing a result reads all of it
        page, shown = check_page(merged), text.render_check(merged)
        status = summary.exit_status(merged)
    except merge.WRONG_SHAPE as error:
        raise merge.not_as_written(named, error) from error
    if outputs.results:
        listing.save_listing(outputs.results, merged)
    if outputs.html:
        write_text(outputs.html, page)
    if arguments.json:
        sys.stdout.writelines(listing.json_pieces(merged))
    else:
        print(shown)
    return status
