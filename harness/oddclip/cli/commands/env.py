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
import dataclasses
from typing import Any

from oddclip.cli.output import print_json, progress
from oddclip.cli.shared import add_shared_flags, settings_from
from oddclip.environments.environment import prepare_environment, write_lock
from oddclip.errors import HarnessError, UsageError, suggest
from oddclip.runner.settings import Settings
from oddclip.runtimes import inventory
from oddclip.runtimes.runtime import Target
from oddclip.toolkits.catalogue import Catalogue
from oddclip.toolkits.toolkit import Release, Toolkit

Rows = list[dict[str, Any]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", default="list", metavar="|".join(_ACTIONS))
    parser.add_argument("names", nargs="*", metavar="TOOLKIT", help="toolkits, or `all`")
    add_shared_flags(parser, only=("runtime", "release", "with", "toolkits"))


def run(arguments: argparse.Namespace) -> int:
    if arguments.action not in _ACTIONS:
        raise UsageError(f"`env` has no action {arguments.action!r}; {suggest(arguments.action, _ACTIONS)}")
    if not arguments.names and arguments.action != "list":
        raise UsageError(f"name the toolkits to {arguments.action}, or `all`")
    key, action = _ACTIONS[arguments.action]
    rows = action([name.partition("/")[0] for name in arguments.names], settings_from(arguments))
    if arguments.json:
        print_json({key: rows})
    elif arguments.action == "list":
        _print_inventory(rows)
    else:
        for row in rows:
            print(f"{key} {row['place']}")
    return 0


def _build(names: list[str], settings: Settings) -> Rows:
    rows = []
    for toolkit, release in _releases(names, settings, every=settings.release == "all"):
        if settings.runtime == "docker":
            from oddclip.runtimes.docker.runtime import open_docker

            target = Target(toolkit, release, requirements=settings.requirements)
            place = open_docker(target).software.image
        else:
            built = prepare_environment(toolkit, release, requirements=settings.requirements)
            place = str(built.python)
        rows.append({"toolkit": toolkit.name, "release": release.name, "place": place})
    return rows


def _lock(names: list[str], settings: Settings) -> Rows:
    rows = []
    for toolkit, release in _releases(names, settings, every=settings.release in (None, "all")):
        write_lock(toolkit, release)
        rows.append({"toolkit": toolkit.name, "release": release.name, "place": str(release.lock)})
    return rows


def _list(names: list[str], settings: Settings) -> Rows:
    items = inventory.in_cache()
    try:
        items += inventory.in_engine()
    except HarnessError:
        if settings.runtime == "docker":
            raise
    chosen = inventory.choose(items, names or ["all"], settings.release)
    return [{**dataclasses.asdict(item), "bytes": inventory.size_of(item)} for item in chosen]


def _remove(names: list[str], settings: Settings) -> Rows:
    images = settings.runtime == "docker" or any(":" in name for name in names)
    items = inventory.in_engine() if images else inventory.in_cache()
    known = {"all", *Catalogue.open(settings.toolkit_folders).folders}
    known |= {name for item in items for name in (item.name, item.toolkit) if name}
    for name in names:
        if name not in known:
            raise UsageError(f"nothing was built under the name {name!r}; {suggest(name, known)}")
    chosen = inventory.choose(items, names, settings.release)
    inventory.remove(chosen)
    if "all" in names and not images and settings.release is None:
        inventory.remove_downloads()
    if not chosen:
        progress("nothing to remove")
    return [dataclasses.asdict(item) for item in chosen]


def _releases(names: list[str], settings: Settings, *, every: bool) -> list[tuple[Toolkit, Release]]:
    catalogue = Catalogue.open(settings.toolkit_folders)
    pairs = []
    for toolkit in catalogue.toolkits.values() if "all" in names else map(catalogue.toolkit, names):
        releases = {release.name: release for release in toolkit.releases}
        wanted = list(releases) if every else [settings.release] if settings.release else list(releases)[:1]
        if "all" not in names:
            if not releases:
                raise UsageError(
                    f"{toolkit.name} has no [releases] in toolkit.toml; it runs in your own Python"
                )
            if wanted[0] not in releases:
                raise UsageError(
                    f"{toolkit.name} has no release {wanted[0]!r}; {suggest(wanted[0], releases)}"
                )
        pairs += [(toolkit, releases[name]) for name in wanted if name in releases]
    return pairs


def _print_inventory(rows: Rows) -> None:
    if not rows:
        print("nothing is built yet; a toolkit's first run builds it, as does `oddclip env build TOOLKIT`")
    width = max((len(row["name"]) for row in rows), default=0)
    for row in rows:
        print(
            f"{row['name']:{width}}  {row['kind']:11}  {row['bytes'] / 1e6:6.0f} MB  {row['note']}".rstrip()
        )
    if rows:
        progress("Environments share most files, and images their layers, so the sizes do not add up.")


_ACTIONS = {
    "build": ("built", _build),
    "list": ("environments", _list),
    "lock": ("locked", _lock),
    "remove": ("removed", _remove),
}
