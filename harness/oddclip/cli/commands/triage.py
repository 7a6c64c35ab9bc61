"""Say what a crash log means, and whether the failure is known.

The log may be pasted from anywhere, with prose around it. Nothing in it is run.

  oddclip triage train.log
  xclip -o | oddclip triage -

Exit status: 1 for a crash, 0 for a clear validation error or for text with no error in it.
"""

import argparse

from oddclip.cli.output import print_json
from oddclip.cli.shared import add_shared_flags, session_from
from oddclip.reports.crashes import triage_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="LOG", help="a file, or - for standard input")
    add_shared_flags(parser, only=("toolkits", "cases", "known", "no-known"))


def run(arguments: argparse.Namespace) -> int:
    found = session_from(arguments).triage(arguments.log)
    if arguments.json:
        print_json(found.to_json())
    else:
        print(triage_text(found))
    return found.exit_status
