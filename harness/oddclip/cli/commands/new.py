"""Draft a regression case from a log or a report, and try it.

It picks the step from the traceback, searches for a batch that fails in the same way, shrinks it, looks for a
twin that trains, and writes a case file. It runs nothing from the report.

  oddclip new crash.log
  oddclip new https://github.com/OWNER/NAME/issues/NUMBER
  oddclip new report.txt --step train.py:step --out cases/short-clip.toml

Exit status: 0 if the failure was reproduced, 1 if only a draft was written.
"""

import argparse

from oddclip.cli.output import print_json
from oddclip.cli.shared import add_shared_flags, session_from
from oddclip.reports.crashes import draft_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="LOG_OR_REPORT", help="a file, - for standard input, or an issue's URL")
    add("--step", action="append", default=[], help="a step or toolkit to search (the likeliest three)")
    add("--out", metavar="FILE", help="the case file to write (ID.toml among your cases)")
    add("--url", help="the address of a report that you saved to a file")
    add("--budget", default="60", metavar="TIME", help="for each step's search, such as 90 or 2m (60 s)")
    add_shared_flags(parser, "workers", "strict", "known", "cases", "force")


def run(arguments: argparse.Namespace) -> int:
    with session_from(arguments) as session:
        draft = session.new(
            arguments.source,
            step=arguments.step,
            out=arguments.out,
            url=arguments.url,
            budget=arguments.budget,
        )
    if arguments.json:
        print_json(draft.to_json())
    else:
        print(draft_text(draft))
    return draft.exit_status
