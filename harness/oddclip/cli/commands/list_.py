"""List the steps and the cases.

oddclip list
oddclip list nemo      its steps with their options, and the cases that they face
"""

import argparse
from typing import Any

from oddclip.cases.case import Case
from oddclip.cli.output import print_json
from oddclip.cli.shared import add_shared_flags, settings_from
from oddclip.clips.spec import format_clips
from oddclip.runner.explanation import printable
from oddclip.runner.selection import all_cases, applies
from oddclip.runner.settings import show_scalar
from oddclip.toolkits.catalogue import Catalogue
from oddclip.toolkits.toolkit import Step


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", metavar="NAME", nargs="*", help="only these toolkits or steps")
    add_shared_flags(parser, only=("toolkits", "cases"))


def run(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    names = arguments.names or ["all", *settings.steps]
    steps = Catalogue.open(settings.toolkit_folders).steps_named(names)
    cases = all_cases(settings)
    if arguments.names:
        cases = [case for case in cases if any(applies(case, step) for step in steps)]
    if arguments.json:
        print_json({"steps": [_step(step) for step in steps], "cases": [_case(case) for case in cases]})
        return 0
    step_rows = [(step.id, step.description) for step in steps]
    if arguments.names:
        step_rows = [row for step in steps for row in _details(step)]
    _table("steps", step_rows)
    _table("edge cases", [(case.id, case.why) for case in cases if not case.step])
    _table("cases of one step", [(case.id, f"{case.step}: {case.why}") for case in cases if case.step])
    return 0


def _details(step: Step) -> list[tuple[str, str]]:
    options = [f"{name}={show_scalar(value)}" for name, value in (step.options or {}).items()]
    options += [f"{name}=" for name in step.trusted_options if name not in (step.options or {})]
    rows = {
        "releases": ", ".join(release.name for release in step.releases),
        "options": " ".join(options),
        "recipe": step.recipe,
    }
    return [(step.id, step.description), *(("", f"{name}: {text}") for name, text in rows.items() if text)]


def _table(title: str, rows: list[tuple[str, str]]) -> None:
    if rows:
        width = min(40, max(len(name) for name, _ in rows))
        print(f"{title}:", *(f"  {name:{width}}  {printable(text)}" for name, text in rows), "", sep="\n")


def _step(step: Step) -> dict[str, Any]:
    return {
        "id": step.id,
        "toolkit": step.toolkit.name,
        "package": step.toolkit.package,
        "description": step.description,
        "recipe": step.recipe,
        "releases": [release.name for release in step.releases],
        "options": dict(step.options or {}),
        "reports_only": step.reports_only,
    }


def _case(case: Case) -> dict[str, Any]:
    return {
        "id": case.id,
        "why": case.why,
        "step": case.step,
        "clips": format_clips(case.clips),
        "report": case.report.url if case.report else None,
        "twin_of": case.twin_of,
    }
