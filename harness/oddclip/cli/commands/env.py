"""Build, list, lock and remove toolkits' environments and images.

  oddclip env build nemo                   now, and not at its first run; --release NAME or `all` for others
  oddclip env build all --runtime docker   an image for each toolkit
  oddclip env lock mytoolkit               pin today's versions of what toolkit.toml asks for
  oddclip env list                         what is in the cache, and the images if an engine answers
  oddclip env remove nemo                  its environments; with --runtime docker, its images
  oddclip env remove all                   the whole cache

`remove` also takes a name that `list` shows.
"""

import argparse

from oddclip.api.machine import Inventory
from oddclip.cli.output import print_json, print_table
from oddclip.cli.shared import add_shared_flags, session_from
from oddclip.errors import UsageError, suggest
from oddclip.progress import log

_ACTIONS = ("build", "list", "lock", "remove")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", default="list", metavar="|".join(_ACTIONS))
    parser.add_argument("names", nargs="*", metavar="TOOLKIT", help="toolkits, or `all`")
    add_shared_flags(parser, only=("runtime", "release", "with", "toolkits"))


def run(arguments: argparse.Namespace) -> int:
    action = arguments.action
    if action not in _ACTIONS:
        raise UsageError(f"`env` has no action {action!r}; {suggest(action, _ACTIONS)}")
    if arguments.requirements and action != "build":
        raise UsageError(f"--with is for `env build`; leave it out of `env {action}`")
    if arguments.runtime == "docker" and action == "lock":
        raise UsageError("a lock is made on this machine, and serves images too; leave out --runtime docker")
    session = session_from(arguments)
    if action == "list":
        answer = session.env_list(*arguments.names, images=arguments.runtime != "local")
    else:
        answer = getattr(session, f"env_{action}")(*arguments.names)
    if arguments.json:
        print_json(answer.to_json())
    elif action == "list":
        _print_inventory(answer)
    else:
        for done, rows in answer.to_json().items():
            print_table([(f"{done} {row['place']}",) for row in rows])
    return answer.exit_status


def _print_inventory(inventory: Inventory) -> None:
    if not inventory.environments:
        print("nothing is built yet; a toolkit's first run builds it, as does `oddclip env build TOOLKIT`")
        return
    print_table(
        [
            (each.name, each.kind, f"{(each.bytes or 0) / 1e6:6.0f} MB", each.note)
            for each in inventory.environments
        ]
    )
    log.info("Environments share most files, and images their layers, so the sizes do not add up.")
