"""List the steps and the cases.

oddclip list
oddclip list nemo      its steps with their options, and the cases that they face
"""

import argparse

from oddclip.api.machine import ListedStep
from oddclip.cli.output import print_json, print_table
from oddclip.cli.shared import add_shared_flags, session_from
from oddclip.runner.settings import show_scalar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", metavar="NAME", nargs="*", help="only these toolkits or steps")
    add_shared_flags(parser, only=("toolkits", "cases"))


def run(arguments: argparse.Namespace) -> int:
    listing = session_from(arguments).list(*arguments.names)
    if arguments.json:
        print_json(listing.to_json())
        return listing.exit_status
    steps = []
    for step in listing.steps:
        steps += [(step.id, step.description), *(_details(step) if arguments.names else [])]
    cases = listing.cases
    print_table(steps, "steps")
    print_table([(case.id, case.why) for case in cases if not case.step], "edge cases")
    print_table([(case.id, f"{case.step}: {case.why}") for case in cases if case.step], "cases of one step")
    return listing.exit_status


def _details(step: ListedStep) -> list[tuple[str, str]]:
    options = [f"{name}={show_scalar(value)}" for name, value in step.options.items()]
    options += [f"{name}=" for name in step.trusted_options if name not in step.options]
    rows = {"releases": ", ".join(step.releases), "options": " ".join(options), "recipe": step.recipe}
    return [("", f"{name}: {text}") for name, text in rows.items() if text]
