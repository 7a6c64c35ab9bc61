"""The commands that run no step."""

import argparse
import shlex
from pathlib import Path

from oddclip.api.machine import Inventory, ListedStep, Machine, NewToolkit
from oddclip.cli.console import print_json, print_table
from oddclip.cli.shared import add_shared_flags, settings_from
from oddclip.errors import UsageError, suggest
from oddclip.progress import log
from oddclip.runner.explanation import printable
from oddclip.runner.settings import Settings, load_settings, show_scalar

_COLOURS = {"ok": "green", "optional": "yellow", "missing": "bold red"}
_ACTIONS = ("build", "list", "lock", "remove")


def list_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", metavar="NAME", nargs="*", help="only these toolkits or steps")
    add_shared_flags(parser, only=("toolkits", "cases"))


def list_command(arguments: argparse.Namespace) -> int:
    """List the steps and the cases.

    oddclip list
    oddclip list nemo      its steps with their options, and the cases that they face
    """
    listing = _machine(arguments).list(*arguments.names)
    if arguments.json:
        print_json(listing.to_json())
        return listing.exit_status
    steps = []
    for step in listing.steps:
        steps += [
            (step.id, step.description or step.command or ""),
            *(_details(step) if arguments.names else []),
        ]
    cases = listing.cases
    print_table(steps, "steps")
    print_table([(case.id, case.why) for case in cases if not case.step], "edge cases")
    print_table([(case.id, f"{case.step}: {case.why}") for case in cases if case.step], "cases of one step")
    return listing.exit_status


def _details(step: ListedStep) -> list[tuple[str, str]]:
    options = [f"{name}={show_scalar(value)}" for name, value in step.options.items()]
    options += [f"{name}=" for name in step.trusted_options if name not in step.options]
    rows = {"releases": ", ".join(step.releases), "options": " ".join(options), "recipe": step.recipe}
    rows["command"] = step.command if step.description else None
    return [("", f"{name}: {text}") for name, text in rows.items() if text]


def doctor_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="*", metavar="TOOLKIT", help="toolkits or commands that must be able to run"
    )
    parser.add_argument("--deep", action="store_true", help="also train on the GPU, break it and recover")
    add_shared_flags(parser, only=("runtime", "device", "python", "image", "toolkits"))


def doctor_command(arguments: argparse.Namespace) -> int:
    """Say what this machine lacks, and how to get it.

    oddclip doctor                                      everything that can be looked at
    oddclip doctor nemo --runtime docker --device cuda  exit status 1 unless such a run has what it needs
    oddclip doctor --device cuda --deep                 the acceptance test of a GPU runner
    """
    readiness = _machine(arguments).doctor(*arguments.names, deep=arguments.deep)
    if arguments.json:
        print_json(readiness.to_json())
    else:
        print_table([(check.status, check.name, check.detail) for check in readiness.checks], styles=_COLOURS)
        if readiness.report:
            print(f"\nFor a bug report:\n\n{readiness.report}")
    return readiness.exit_status


def init_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", nargs="?", help="start a toolkit of this name instead")
    parser.add_argument("--dry-run", action="store_true", help="print the command, and write nothing")


def init_command(arguments: argparse.Namespace) -> int:
    """Find the project's training command and name it in pyproject.toml, or start a toolkit.

    It reads the scripts and their flags, the README, shell scripts and manifests, and runs none of them.
    With FOLDER, or if it finds no script, it writes a folder with a step that runs as it is (my-toolkit).
    It overwrites nothing.
    """
    # No setting bears on a toolkit, so a wrong one in pyproject.toml does not stop it.
    new = Machine.with_settings(Settings()).init(arguments.folder, dry_run=arguments.dry_run)
    if arguments.json:
        print_json(new.to_json())
    else:
        print(printable("\n".join(_init_lines(new))))
    return new.exit_status


def _init_lines(new: NewToolkit) -> list[str]:
    from oddclip.toolkits.scaffolding import own_python

    if new.command is None:
        return [f"wrote {', '.join(new.files)}", f"next: oddclip run {new.toolkit}"]
    rows = [("command", new.command), ("row", new.row), *(("note", note) for note in new.notes)]
    lines = [f"  {label:8} {text}" for label, text in rows if text]
    python = None if load_settings({}, Path.cwd()).python else own_python(Path.cwd())
    flags = ["--python", python] if python else []
    if new.files:
        heading, step = f"wrote [tool.oddclip.commands.{new.step}] in {new.files[0]}:", new.step
    else:
        heading, step = "proposed, and not written:", new.command
        flags += ["--row", new.row] if new.row else []
    return [heading, *lines, f"next: {shlex.join(['oddclip', 'try', step, '2s', *flags])}"]


def env_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", default="list", metavar="|".join(_ACTIONS))
    parser.add_argument("names", nargs="*", metavar="TOOLKIT", help="toolkits, or `all`")
    add_shared_flags(parser, only=("runtime", "release", "with", "device", "toolkits"))


def env_command(arguments: argparse.Namespace) -> int:
    """Build, list, lock and remove toolkits' environments and images.

      oddclip env build nemo                   before its first run; --release NAME or `all` for others
      oddclip env build nemo --device cuda     the lock that fits this machine's driver and GPU
      oddclip env build all --runtime docker   an image for each toolkit
      oddclip env lock mytoolkit               pin today's versions of what toolkit.toml asks for
      oddclip env list                         what is in the cache, and the images if an engine answers
      oddclip env remove nemo                  its environments; with --runtime docker, its images
      oddclip env remove all                   the whole cache

    `remove` also takes a name that `list` shows.
    """
    action = arguments.action
    if action not in _ACTIONS:
        raise UsageError(f"`env` has no action {action!r}; {suggest(action, _ACTIONS)}")
    if arguments.requirements and action != "build":
        raise UsageError(f"--with is for `env build`; leave it out of `env {action}`")
    if arguments.device and action != "build":
        raise UsageError(f"--device is for `env build`; leave it out of `env {action}`")
    if arguments.runtime == "docker" and action == "lock":
        raise UsageError("a lock is made on this machine, and serves images too; leave out --runtime docker")
    session = _machine(arguments)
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


def _machine(arguments: argparse.Namespace) -> Machine:
    """The part of a session that these commands need, which loads in half the time of the whole."""
    return Machine.with_settings(settings_from(arguments))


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
