"""Start a toolkit of your own: a folder with a step that runs as it is.

It adds the folder to [tool.oddclip] in pyproject.toml, and overwrites nothing.
"""

import argparse
import os
from pathlib import Path

from oddclip.cli.output import print_json
from oddclip.runner.settings import project_file
from oddclip.toolkits.scaffolding import scaffold


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="FOLDER", nargs="?", default="my-toolkit", help="it names the toolkit (my-toolkit)"
    )


def run(arguments: argparse.Namespace) -> int:
    folder = Path(os.path.abspath(arguments.folder))
    written = scaffold(folder, project_file(Path.cwd()) or Path.cwd() / "pyproject.toml")
    files = [os.path.relpath(path) for path in written]
    if arguments.json:
        print_json({"toolkit": folder.name, "step": f"{folder.name}/train", "files": files})
    else:
        print(f"wrote {', '.join(files)}\nnext: oddclip run {folder.name}")
    return 0
