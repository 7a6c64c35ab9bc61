"""Writes reference.md from the code, findings.md from the findings, and reports.md from their cases."""

import argparse
import html
import importlib
import inspect
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import oddclip
from oddclip.cases.case import Case
from oddclip.cli.main import COMMANDS
from oddclip.cli.shared import add_flags
from oddclip.files.writing import write_text
from oddclip.judge.verdict import Reason
from oddclip.known.failures import Failure, read_failures
from oddclip.known.findings import Finding, read_findings
from oddclip.reports.bisect import BisectReport
from oddclip.reports.check import CheckReport
from oddclip.reports.crashes import Draft, Repro, Triage
from oddclip.reports.fuzz import FuzzReport
from oddclip.reports.guard import GuardReport
from oddclip.reports.results_file import Run
from oddclip.reports.shrink import ShrinkReport
from oddclip.reports.sweep import SweepReport
from oddclip.runner.selection import all_cases
from oddclip.runner.settings import FLAGS, Settings
from oddclip.toolkits.catalogue import Catalogue

NOTICE = "<!-- Written by docs/generate.py. Change its sources, and run it. -->"
CATALOGUE = Catalogue.open()
CASES = {case.id: case for case in all_cases(Settings())}
ANSWERS = {
    "run": Run, "check": CheckReport, "sweep": SweepReport, "shrink": ShrinkReport, "fuzz": FuzzReport,
    "guard": GuardReport, "bisect": BisectReport, "triage": Triage, "new": Draft, "repro": Repro,
}  # fmt: skip


def reference() -> str:
    parsers = {name: _parser(name) for name in sorted(COMMANDS)}
    commands = "\n\n".join(_command(name, parser) for name, parser in parsers.items())
    section = argparse.ArgumentParser(add_help=False).add_argument_group()
    add_flags(section, FLAGS)
    shared = "\n".join(map(_flag, section._group_actions))
    keys = "\n".join(f"- `{name}`: {meaning}" for name, meaning in _field_comments(oddclip.Result).items())
    answers = "\n".join(
        f"- [`{name}`]({_source(kind)}): {_names(inspect.get_annotations(kind))}"
        for name, kind in ANSWERS.items()
    )
    public = "\n\n".join(_public(name) for name in oddclip.__all__ if name != "__version__")
    return f"""{NOTICE}
# Reference

[Commands](#commands), [shared flags](#shared-flags), [JSON](#json) and [Python](#python) are here.
[Verdicts](verdicts.md) and [file formats](formats.md) have their own pages.

## Commands

`oddclip COMMAND --help` gives examples, and lists the shared flags that it takes. Every command takes
`--json`.

{commands}

## Shared flags

A command takes those that it honours, and refuses the others. All but `--force` can be set under
[`[tool.oddclip]`](training.md#names-and-settings), where `-o` is the table `options`. Defaults are in
parentheses.

{shared}

## JSON

`oddclip try --json` prints a result, and `run` has a list of them under `results`. A result has these keys,
and its `reason_code` is one of [{len(Reason)} codes]({_source(Reason)}).

{keys}

The other commands have the keys below; each links to the class that describes them. `run` also has `counts`,
and `repro` all the keys of a result.

{answers}

## Python

The public names are those that `oddclip` exports: `__version__` and the ones below. Its modules can change in
any release, except that what release 0.1.0 offered keeps working. `help()` gives each method's contract.

{public}
"""


def _parser(name: str) -> argparse.ArgumentParser:
    module = importlib.import_module(f"oddclip.cli.{COMMANDS[name]}")
    parser = argparse.ArgumentParser(description=getattr(module, f"{name}_command").__doc__, add_help=False)
    getattr(module, f"{name}_arguments")(parser)
    return parser


def _command(name: str, parser: argparse.ArgumentParser) -> str:
    shared = {flag.help for flag in FLAGS}
    shapes = {"*": "[{}...]", "+": "{}...", "?": "[{}]"}
    usage, flags = ["oddclip", name], []
    for action in parser._actions:
        if not action.option_strings:
            usage.append(shapes.get(str(action.nargs), "{}").format(action.metavar))
        elif action.help not in shared:
            flags.append(_flag(action))
    summary = (parser.description or "").partition("\n")[0]
    return "\n".join([f"### `{' '.join(usage)}`\n\n{summary}\n", *flags]).rstrip()


def _flag(action: argparse.Action) -> str:
    value = "" if action.nargs == 0 else f" {action.metavar or action.dest.upper()}"
    return f"- `{', '.join(action.option_strings)}{value}`: {_prose(action.help or '')}"


def _field_comments(kind: type) -> dict[str, str]:
    """Each field's comment, from its own line or else from those just above it."""
    source, comments = inspect.getsource(kind), {}
    for name in inspect.get_annotations(kind):
        found = re.search(rf"((?:^    # .*\n)*)^    {name}: [^#\n]*(#.*)?", source, re.MULTILINE)
        assert found and any(found.groups()), f"give {kind.__name__}.{name} a comment that says what it means"
        comments[name] = " ".join(re.findall(r"# (.*)", found[2] or found[1]))
    return comments


def _public(name: str) -> str:
    thing = getattr(oddclip, name)
    described = thing.__doc__ or ""
    # Its examples are left to the guides.
    paragraphs = [each for each in inspect.cleandoc(described).split("\n\n") if not each.startswith(" ")]
    methods = [each for each, _ in inspect.getmembers(thing, inspect.isfunction) if not each.startswith("_")]
    if name == "Session":  # it has helpers for the command line too
        named = (*COMMANDS, "close", "save_case")
        methods = [each for each in methods if each in named or each.startswith(("env_", "run_", "merge_"))]
    listed = f" Methods: {_names(methods)}." if methods and name != "Verdict" else ""
    return f"**`{name}`**<br>{' '.join(' '.join(paragraphs).split())}{listed}"


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _source(kind: type) -> str:
    return f"../harness/{kind.__module__.replace('.', '/')}.py"


def findings() -> str:
    sections, totals = [], Counter[bool]()
    for name, toolkit in CATALOGUE.toolkits.items():
        failures = _current_failures(name)
        rows = [
            _finding(finding, own)
            for finding in read_findings(toolkit.folder, name).values()
            if (own := [failure for failure in failures if failure.finding == finding.name])
        ]
        totals[bool(toolkit.install)] += len(rows)
        release = "(your own build)" if toolkit.install else toolkit.releases[0].name
        sections += ["\n".join([f"## {name} {release}\n", *rows, ""])] if rows else []
    return f"""{NOTICE}
# Findings

{totals[False]} findings in the toolkits' current releases. A finding is one missing guard or wrong line by
which a toolkit breaks [the rule](verdicts.md), however many cases show it. Failures that come from a step's
own code, or are not traced to a line, are not counted. Nor are the {totals[True]} findings in toolkits that
need [your own build](contributing.md#toolkits-that-you-build-yourself), whose repro folders have not been
run.

The grouping and the causes are model-written, from each toolkit's source; its maintainers have not confirmed
them unless a link says so. `benchmarks/findings.py` checks that the line is there, that the batch fails as
recorded, and that its [repro folder](crashes.md#send-it-upstream) fails without oddclip.

""" + "\n".join(sections)


def reports() -> str:
    files: dict[Path, list[Case]] = defaultdict(list)
    for case in CASES.values():
        if case.report and case.report.url and not case.twin_of:
            files[case.source].append(case)
    reported = [cases[0].report for cases in files.values()]
    reproduced = {report.url: report for report in reported if report and report.reproduced}
    with_log = sum(bool(report.signature) for report in reproduced.values())
    rows = "\n".join(_report(path.stem, cases) for path, cases in files.items())
    return f"""{NOTICE}
# Public reports

{len(reproduced)} reports are reproduced on real releases. `oddclip run -k NAME` runs the case, which fails or
is refused as reported, and its twin, which differs in one thing and passes. Each line gives the report's
status in today's release, and its cause. Its file in [cases/reports/](../cases/reports) has the workaround,
and says what is proved and what is inferred.

{with_log} store the signature of the log as reported. For the others no whole traceback was at hand, so they
match the thread's message or only its diagnosis. Most threads were read in excerpts, and the causes are
model-written.

{rows}
"""


def _current_failures(name: str) -> list[Failure]:
    toolkit = CATALOGUE.toolkit(name)
    current = toolkit.releases[0].name if toolkit.releases else None
    failures = read_failures(toolkit.folder / "known.toml")
    return [each for each in failures if each.cases and (toolkit.install or each.scope.release == current)]


def _finding(finding: Finding, failures: list[Failure]) -> str:
    links = "".join(f" ([report]({url}))" for url in dict.fromkeys(each.upstream for each in failures) if url)
    verdicts = ", ".join(dict.fromkeys(failure.verdict for failure in failures))
    return f"- {_prose(finding.summary)}{links}<br>`{finding.source}`; {verdicts}: `{finding.command}`"


def _report(name: str, cases: list[Case]) -> str:
    report, step = cases[0].report, CATALOGUE.step(cases[0].step or "")
    assert report is not None
    current = {case for failure in _current_failures(step.toolkit.name) for case in failure.cases}
    failing = [case.id for case in cases if case.id in current]
    if report.fixed_in:
        today = f"fixed in {_prose(report.fixed_in)}"
        if failing:
            today += f"; `{', '.join(failing)}` still fails"
    elif failing:
        today = "still there in the commit tried" if step.toolkit.install else "still there"
    else:
        newest = step.toolkit.releases[0].name
        tried = [case for case in cases if newest in (case.releases or (step.releases[0].name,))]
        today = f"the case is `{tried[0].expect or 'passing'}`" if tried else "not tried"
    caveat = "" if report.reproduced else "**The reported error itself is not reproduced.** "
    return f"- [{name}]({report.url}), *{today}*. {caveat}{_prose(report.cause)}"


def _prose(text: str) -> str:
    parts = re.split(r"(`[^`]*`)", " ".join(text.split()))
    plain = (each if each.startswith("`") else html.escape(each, False).replace("*", "\\*") for each in parts)
    return "".join(plain)


PAGES = {"reference.md": reference, "findings.md": findings, "reports.md": reports}

if __name__ == "__main__":
    for file, render in PAGES.items():
        write_text(Path(__file__).with_name(file), render())
