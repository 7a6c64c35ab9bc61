"""Say what this machine lacks, and how to get it.

oddclip doctor                                      everything that can be looked at
oddclip doctor nemo --runtime docker --device cuda  exit status 1 unless such a run has what it needs
"""

import argparse

from oddclip.cli.output import print_json, print_table
from oddclip.cli.shared import add_shared_flags, session_from

_COLOURS = {"ok": "green", "optional": "yellow", "missing": "bold red"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="TOOLKIT", help="toolkits that must be able to run")
    add_shared_flags(parser, only=("runtime", "device", "python", "image", "toolkits"))


def run(arguments: argparse.Namespace) -> int:
    readiness = session_from(arguments).doctor(*arguments.names)
    if arguments.json:
        print_json(readiness.to_json())
    else:
        print_table([(check.status, check.name, check.detail) for check in readiness.checks], styles=_COLOURS)
    return readiness.exit_status
