"""Writes findings.md from the known failures, and reports.md from the report cases."""

import html
import re
import shlex
from collections import defaultdict
from pathlib import Path

from oddclip.cases.case import Case
from oddclip.clips.spec import format_clips
from oddclip.files.writing import write_text
from oddclip.known.failures import Failure, read_failures
from oddclip.runner.findings import try_command
from oddclip.runner.selection import all_cases
from oddclip.runner.settings import Settings, flags_to_repeat
from oddclip.toolkits.catalogue import Catalogue

NOTICE = "<!-- Written by docs/generate.py. Change the known failures or the cases, and run it. -->"
CATALOGUE = Catalogue.open()
CASES = {case.id: case for case in all_cases(Settings())}


def findings() -> str:
    sections, total = [], 0
    for name, toolkit in CATALOGUE.toolkits.items():
        # Steps that share a cause share a defect.
        defects: dict[tuple[str, str], list[Failure]] = defaultdict(list)
        for failure in _current_failures(name):
            defects[failure.verdict, failure.cause].append(failure)
        total += len(defects)
        release = f" {toolkit.releases[0].name}" if toolkit.package or not toolkit.install else ""
        rows = "\n".join(_finding(failures) for failures in defects.values())
        heading = f"## {name}{release}\n\n| verdict | steps | cause | see it |\n| --- | --- | --- | --- |"
        sections += [f"{heading}\n{rows}\n"] * bool(defects)
    return f"""{NOTICE}
# Findings

{total} ways in which the toolkits' current releases break [the rule](verdicts.md), all seen on a CPU.
A row is one cause and verdict in one toolkit, so one missing guard can fill several. The causes are
model-written, from each toolkit's source; its maintainers have not confirmed them unless a link says so.

Two recipes take only long clips: `nemo/ssl` from 8 s, and `pyannote/segmentation` from 10 s. Most
edge cases are shorter and end in one failure there;
their [fitted cases](cases.md#cases-that-fit-the-step) show the rest.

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

{len(reproduced)} reports are reproduced on real releases, on a CPU. Each command runs the case, which fails
or is refused as reported, and its twin, which differs in one thing and passes. Its file in
[cases/reports/](../cases/reports) says what is proved and what is inferred. Eesen and deepspeech.torch need
[your own build](bring-your-own.md).

{with_log} store the signature of the log as reported. For the others no whole traceback was at hand, so they
match the thread's message or only its diagnosis. Most threads were read in excerpts, and the causes are
model-written.

| report and command | cause | way out | in today's release |
| --- | --- | --- | --- |
{rows}
"""


def _current_failures(name: str) -> list[Failure]:
    toolkit = CATALOGUE.toolkit(name)
    current = toolkit.releases[0].name if toolkit.releases else None
    failures = read_failures(toolkit.folder / "known.toml")
    return [each for each in failures if each.cases and (toolkit.install or each.scope.release == current)]


def _finding(failures: list[Failure]) -> str:
    commands = [_command(failure, CASES[case]) for failure in failures for case in failure.cases]
    steps = ", ".join(dict.fromkeys(failure.step.partition("/")[2] for failure in failures))
    links = "".join(f" ([report]({url}))" for url in dict.fromkeys(each.upstream for each in failures) if url)
    command = min(commands, key=lambda each: (" try " not in each, len(each))).replace("|", "\\|")
    return f"| {failures[0].verdict} | {steps} | {_prose(failures[0].cause)}{links} | `{command}` |"


def _command(failure: Failure, case: Case) -> str:
    # `try` would give options to the control too, and a variant's clips are known only once it runs.
    if case.options or case.variant:
        return shlex.join(["oddclip", "run", failure.step, "-k", case.id])
    flags = flags_to_repeat(Settings(seed=case.seed or 0), {}, None)
    return try_command(failure.step, format_clips(case.clips), flags)


def _report(name: str, cases: list[Case]) -> str:
    report, step = cases[0].report, CATALOGUE.step(cases[0].step or "")
    assert report is not None
    current = {case for failure in _current_failures(step.toolkit.name) for case in failure.cases}
    failing = [case.id for case in cases if case.id in current]
    if report.fixed_in:
        today = f"fixed in {_prose(report.fixed_in)}" + f"; `{', '.join(failing)}` still fails" * bool(
            failing
        )
    elif failing:
        today = "still there" + " (in the commit tried)" * bool(step.toolkit.install)
    else:
        newest = step.toolkit.releases[0].name
        tried = [case for case in cases if newest in (case.releases or (step.releases[0].name,))]
        today = f"the case is `{tried[0].expect or 'passing'}`" if tried else "not tried"
    caveat = "" if report.reproduced else "**The reported error itself is not reproduced.** "
    cells = (f"[{name}]({report.url})<br>`oddclip run -k {name}`", caveat + _prose(report.cause))
    return f"| {' | '.join(cells)} | {_prose(report.way_out)} | {today} |"


def _prose(text: str) -> str:
    parts = re.split(r"(`[^`]*`)", " ".join(text.split()))
    plain = (each if each.startswith("`") else html.escape(each, False).replace("*", "\\*") for each in parts)
    return "".join(plain).replace("|", "\\|")


PAGES = {"findings.md": findings, "reports.md": reports}

if __name__ == "__main__":
    for file, render in PAGES.items():
        write_text(Path(__file__).with_name(file), render())
