"""Start a toolkit of your own: a folder with a step that runs as it is.

It adds the folder to [tool.oddclip] in pyproject.toml, and overwrites nothing.
"""

import argparse

from oddclip.api.session import Session
from oddclip.cli.output import print_json
from oddclip.runner.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="FOLDER", nargs="?", default="my-toolkit", help="it names the toolkit (my-toolkit)"
    )


def run(arguments: argparse.Namespace) -> int:
    # No setting bears on it, so a wrong one in pyproject.toml does not stop it.
    new = Session.with_settings(Settings()).init(arguments.folder)
    if arguments.json:
        print_json(new.to_json())
    else:
        print(f"wrote {', '.join(new.files)}\nnext: oddclip run {new.toolkit}")
    return new.exit_status
