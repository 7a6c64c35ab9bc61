"""Writes findings.md from the findings, and reports.md from the report cases."""

import html
import re
from collections import Counter, defaultdict
from pathlib import Path

from oddclip.cases.case import Case
from oddclip.files.writing import write_text
from oddclip.known.failures import Failure, read_failures
from oddclip.known.findings import Finding, read_findings
from oddclip.runner.selection import all_cases
from oddclip.runner.settings import Settings
from oddclip.toolkits.catalogue import Catalogue
from oddclip.units import counted

NOTICE = "<!-- Written by docs/generate.py. Change the known failures or the cases, and run it. -->"
CATALOGUE = Catalogue.open()
CASES = {case.id: case for case in all_cases(Settings())}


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
        heading = (
            f"## {name} {release}\n\n| finding | source | shown by | see it |\n| --- | --- | --- | --- |"
        )
        sections += ["\n".join([heading, *rows, ""])] if rows else []
    return f"""{NOTICE}
# Findings

{totals[False]} findings in the toolkits' current releases, all seen on a CPU. A finding is one missing guard
or wrong line by which a toolkit breaks [the rule](verdicts.md), whatever the number of steps and cases that
show it. Known failures that come from a step's own code, or that are not traced to a line, are not counted.
Nor are the {totals[True]} findings below in toolkits that need [your own build](bring-your-own.md), whose
repro folders have not been run.

The grouping and the causes are model-written, from each toolkit's source; its maintainers have not confirmed
them unless a link says so. `benchmarks/findings.py` checks that the line is there, that the batch fails as
recorded, and that the script of its [repro folder](repro-and-bisect.md) fails without oddclip. For that
folder, give `oddclip repro` the step, the clips or the case, and `--out FOLDER`.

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


def _finding(finding: Finding, failures: list[Failure]) -> str:
    verdicts = ", ".join(dict.fromkeys(failure.verdict for failure in failures))
    steps = ", ".join(dict.fromkeys(failure.step.partition("/")[2] for failure in failures))
    cases = counted(sum(len(failure.cases) for failure in failures), "case")
    links = "".join(f" ([report]({url}))" for url in dict.fromkeys(each.upstream for each in failures) if url)
    source = f"`{finding.source.rpartition('/')[2]}`<br>{_prose(finding.file.rpartition('/')[0])}"
    cells = (_prose(finding.summary) + links, source.removesuffix("<br>"), f"{steps}<br>{cases}: {verdicts}")
    command = finding.command.replace("|", "\\|")
    return f"| {' | '.join(cells)} | `{command}` |"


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
