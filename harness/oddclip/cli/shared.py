"""From the flags that commands share to a session."""

import argparse
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from oddclip.runner.settings import FLAGS, Flag, Settings, load_settings

if TYPE_CHECKING:
    from oddclip.api.session import Session

STEP_HELP = "toolkit/step, path/to/file.py:function, or a training command or its name"


def add_shared_flags(
    parser: argparse.ArgumentParser, *groups: str, only: Collection[str] | None = None
) -> None:
    """The flags that say how a step runs and those of `groups`, or `only` these by name.

    A command takes just those that it honours, so argparse refuses the rest.
    """
    section = parser.add_argument_group("shared flags, also read from [tool.oddclip] in pyproject.toml")
    if only is None:
        add_flags(section, (flag for flag in FLAGS if flag.group in ("step", *groups)))
    else:
        add_flags(section, (flag for flag in FLAGS if flag.name in only))


def add_flags(group: argparse._ArgumentGroup, flags: Iterable[Flag]) -> None:
    for flag in flags:
        names = [name for name in (flag.short, f"--{flag.name}") if name]
        if flag.metavar is None:
            group.add_argument(*names, dest=flag.field, action="store_true", help=flag.help)
        else:
            action = "append" if flag.repeats else "store"
            group.add_argument(*names, dest=flag.field, action=action, metavar=flag.metavar, help=flag.help)


def add_subject(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("subject", metavar="CASE|STEP", help="a report case's id or file, or a step")
    parser.add_argument("clips", metavar="CLIP", nargs="*", help="after a step: its clips, or a case's id")


def session_from(arguments: argparse.Namespace) -> "Session":
    from oddclip.api.session import Session

    return Session.with_settings(settings_from(arguments), needs_known=bool(vars(arguments).get("known")))


def settings_from(arguments: argparse.Namespace) -> Settings:
    return load_settings(vars(arguments), Path.cwd())


def given_seed(arguments: argparse.Namespace, session: "Session") -> int | None:
    """Only the flag wins over a case's own seed."""
    return None if arguments.seed is None else session.settings.seed
