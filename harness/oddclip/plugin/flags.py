"""oddclip's flags as pytest takes them."""

import argparse
import json
from collections.abc import Collection
from typing import Any

import pytest

from oddclip.runner.settings import FLAGS, RUN_FLAGS


def add_flags(group: pytest.OptionGroup, prefix: str, without: Collection[str] = ()) -> None:
    """The plugin's own have a prefix, so that they clash with no project's. A conftest may add short ones."""
    for flag in (*FLAGS, *RUN_FLAGS):
        if flag.name in without or flag.group == "workers":
            continue
        name, destination = prefix + flag.name, f"oddclip_{flag.field}"
        if flag.metavar is None:
            group.addoption(name, dest=destination, action="store_true", help=flag.help)
        else:
            action = "append" if flag.repeats else "store"
            group.addoption(name, dest=destination, action=action, metavar=flag.metavar, help=flag.help)
    if "only" not in without:
        group.addoption(
            f"{prefix}only", dest="oddclip_only", action="store_true", help="collect cases and no other tests"
        )
        # How `oddclip run` hands its arguments to each worker: as JSON, which carries any name unharmed.
        group.addoption(f"{prefix}command", dest="oddclip_command", help=argparse.SUPPRESS)


def given_flags(config: pytest.Config) -> dict[str, Any]:
    """The plugin's options, by their names in Settings."""
    options = vars(config.option).items()
    given = {name.removeprefix("oddclip_"): value for name, value in options if name.startswith("oddclip_")}
    return {**given, **json.loads(given.get("command") or "{}")}
