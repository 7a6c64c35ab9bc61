"""Draft a regression case from a log or a report, and try it.

It picks the step from the traceback, searches for a batch that fails in the same way, shrinks it, looks for a
twin that trains, and writes a case file. It overwrites nothing, and runs nothing from the report.

  oddclip new crash.log
  oddclip new https://github.com/OWNER/NAME/issues/NUMBER
  oddclip new report.txt --step train.py:step --out cases/short-clip.toml

Exit status: 0 if the failure was reproduced, 1 if only a draft was written.
"""

import argparse
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oddclip.cases.write import save_case
from oddclip.cli.output import print_json, progress
from oddclip.cli.shared import INTERRUPTED_STATUS, add_shared_flags, session_from, settings_from, whole_number
from oddclip.clips.spec import format_clips
from oddclip.errors import UsageError
from oddclip.files.paths import bundled
from oddclip.known.failures import KnownFailures
from oddclip.runner.explanation import printable
from oddclip.runner.options import check_options, takes
from oddclip.runner.selection import all_cases
from oddclip.runner.settings import Settings
from oddclip.toolkits.catalogue import Catalogue
from oddclip.toolkits.file_steps import is_file_step
from oddclip.triaging.draft import Draft, Findings, Inquiry, investigate, write_up
from oddclip.triaging.ranking import rank_steps
from oddclip.triaging.saving import check_free, free_id
from oddclip.triaging.source import read_source
from oddclip.triaging.triage import triage

MOST_STEPS = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="LOG_OR_REPORT", help="a file, - for standard input, or an issue's URL"
    )
    parser.add_argument(
        "--step", action="append", default=[], help="a step or toolkit to search (the likeliest three)"
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="the case file to write (ID.toml among your cases)"
    )
    parser.add_argument("--url", help="the address of a report that you saved to a file")
    parser.add_argument(
        "--budget",
        type=whole_number(1, 1_000_000),
        default=60,
        metavar="SECONDS",
        help="for each step's search (60)",
    )
    add_shared_flags(parser, "workers", "strict", "known", "cases", "force")


def run(arguments: argparse.Namespace) -> int:
    if arguments.out:
        check_free(arguments.out)
    inquiry = _inquiry(arguments)
    with session_from(arguments).pool as pool:
        findings = investigate(pool, inquiry, arguments.budget, progress)
    path, name = _destination(arguments.out, inquiry, findings)
    draft = write_up(inquiry, findings, path, name)
    save_case(path, draft.case, draft.twin, draft.comments)
    if arguments.json:
        print_json(_values(inquiry, findings, draft))
    else:
        print(f"{'reproduced' if findings.refined else 'not reproduced'}: wrote {path}")
        for label, text in _rows(inquiry, findings, draft):
            print(printable(f"  {label:9} {text}"))
    return INTERRUPTED_STATUS if findings.interrupted else 0 if findings.refined else 1


def _inquiry(arguments: argparse.Namespace) -> Inquiry:
    settings = settings_from(arguments)
    catalogue = Catalogue.open(settings.toolkit_folders, settings.base)
    named = catalogue.steps_named(arguments.step)
    own = catalogue.steps_named(name for name in settings.steps if is_file_step(name))
    steps = list({step.id: step for step in (*named, *own, *catalogue.steps.values())}.values())
    cases = all_cases(settings)
    source = read_source(arguments.source, arguments.url)
    found = triage(source.log, steps, cases, KnownFailures(settings.known))
    if found is None:
        raise UsageError(
            f"{source.url or arguments.source}: no error found in it; give text that holds the traceback"
        )
    known = [match.step or "" for match in found.matches]
    ranked = rank_steps(named or steps, found.judgement.chain, source.log.text, known)
    chosen = list(dict.fromkeys(ranked + named)) if named else ranked[:MOST_STEPS]
    check_options(chosen, settings.options)
    chosen = [step for step in chosen if all(takes(step, name) for name in settings.options)]
    return Inquiry(source, found, chosen, cases, settings)


def _destination(out: Path | None, inquiry: Inquiry, findings: Findings) -> tuple[Path, str]:
    taken = {case.id for case in inquiry.cases}
    if out:
        return out, free_id(out.stem, taken)
    steps = [findings.refined.run.trial.step] if findings.refined else inquiry.steps
    toolkit = Path(steps[0].toolkit.name).stem if steps else "report"
    name = inquiry.source.name
    folder = _case_folder(inquiry.settings)
    name = free_id(name if name.startswith(toolkit) else f"{toolkit}-{name}", taken, folder)
    return Path(os.path.relpath(folder / f"{name}.toml")), name


def _case_folder(settings: Settings) -> Path:
    folders = [*settings.case_paths, Path("cases", "reports")]
    return next((folder for folder in folders if folder.is_dir()), Path())


def _values(inquiry: Inquiry, findings: Findings, draft: Draft) -> dict[str, Any]:
    return {
        "reproduced": findings.refined is not None,
        "path": str(draft.case.source),
        "case": draft.case.id,
        "step": draft.case.step,
        "clips": format_clips(draft.case.clips),
        "options": dict(draft.case.options),
        "twin": draft.twin and {"clips": format_clips(draft.twin.clips), "options": dict(draft.twin.options)},
        "signature": inquiry.triage.judgement.signature,
        "report": inquiry.source.url,
        "known": list(dict.fromkeys(match.case_id for match in inquiry.triage.matches)),
        "tried": findings.tried,
        "runs": findings.runs,
    }


def _rows(inquiry: Inquiry, findings: Findings, draft: Draft) -> Iterator[tuple[str, str]]:
    case = draft.case
    yield "signature", inquiry.triage.judgement.signature or ""
    if case.report and case.report.url:
        yield "report", case.report.url
    if inquiry.triage.matches:
        yield "known", f"{inquiry.triage.matches[0].case_id} is already on record with this failure"
    if findings.refined is None:
        yield from (("tried", line) for line in findings.tried)
        return
    yield "case", findings.refined.run.result.rerun
    stopped = f" ({findings.refined.stopped})" if findings.refined.stopped else ""
    yield "twin", draft.twin.why if draft.twin else f"none found{stopped}"
    folders = [bundled("cases"), *inquiry.settings.case_paths]
    loaded = any(case.source.resolve().is_relative_to(folder.resolve()) for folder in folders)
    flags = [] if loaded else ["--cases", str(case.source)]
    yield "next", shlex.join(["oddclip", "run", case.step or "", "-k", case.id, *flags])
