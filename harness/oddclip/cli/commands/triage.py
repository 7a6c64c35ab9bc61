"""Say what a crash log means, and whether the failure is known.

The log may be pasted from anywhere, with prose around it. Nothing in it is run.

  oddclip triage train.log
  xclip -o | oddclip triage -

Exit status: 1 for a crash, 0 for a clear validation error or for text with no error in it.
"""

import argparse
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from oddclip.cli.output import print_json
from oddclip.cli.shared import add_shared_flags, settings_from
from oddclip.judge.frames import file_name, where_raised
from oddclip.known.failures import KnownFailures
from oddclip.logs.read import read_log
from oddclip.runner.explanation import printable
from oddclip.runner.selection import all_cases
from oddclip.toolkits.catalogue import Catalogue
from oddclip.triaging.triage import Match, Triage, triage

MOST_STEPS = 4
MOST_CASES = 5
_NOTHING = ("verdict", "reason", "type", "message", "file", "function", "line", "signature", "explanation")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="LOG", help="a file, or - for standard input")
    add_shared_flags(parser, only=("toolkits", "cases", "known"))


def run(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    steps = list(Catalogue.open(settings.toolkit_folders).steps.values())
    cases = all_cases(settings)
    found = triage(read_log(arguments.log), steps, cases, KnownFailures(settings.known))
    if arguments.json:
        print_json(_values(found) if found else dict.fromkeys(_NOTHING) | {"known": [], "matches": []})
    elif found:
        print(printable("\n".join(_lines(found, arguments.log))))
    else:
        print("no error found: the text holds no traceback, error line or fatal signal")
    return 0 if found is None or found.judgement.verdict.passes else 1


def _values(found: Triage) -> dict[str, Any]:
    judgement, error = found.judgement, found.judgement.error
    frame = error.frames[-1] if error and error.frames else None
    return {
        "verdict": judgement.verdict.value,
        "reason": judgement.reason,
        "type": error and error.type,
        "message": judgement.message,
        "file": frame and file_name(frame),
        "function": frame and frame.function,
        "line": frame and frame.line,
        "signature": judgement.signature,
        "explanation": found.hint,
        "known": list(dict.fromkeys(match.case_id for match in found.matches)),
        "matches": [
            {"case": match.case_id, "step": match.step, "cause": match.cause, "report": match.upstream}
            for match in found.matches
        ],
    }


def _lines(found: Triage, log: str) -> Iterator[str]:
    yield found.judgement.verdict
    for label, text in _rows(found, log):
        if text:
            whole = label in ("signature", "report", "rerun", "next")
            first, *rest = [text] if whole else textwrap.wrap(text, 98, break_on_hyphens=False, max_lines=8)
            yield from (f"  {label:9} {first}", *(f"  {'':9} {line}" for line in rest))


def _rows(found: Triage, log: str) -> Iterator[tuple[str, str | None]]:
    judgement, error = found.judgement, found.judgement.error
    if error:
        yield "error", f"{error.type}: {judgement.message}".rstrip(": ")
        yield "raised", where_raised(error)
    yield "why", judgement.reason
    yield "signature", judgement.signature
    yield "usually", found.hint
    if not found.matches:
        yield "known", "no case fails in this way"
        steps = list(dict.fromkeys(match.step or match.case_id for match in found.elsewhere))
        yield "similar", f"the same message comes from other code on {_listed(steps)}" if steps else None
        yield "next", f"oddclip new {shlex.quote(log)}"
        return
    groups: dict[tuple[str | None, str | None], list[Match]] = {}
    for match in found.matches:
        groups.setdefault((match.step, match.upstream), []).append(match)
    said: set[str] = set()
    for (step, url), matches in list(groups.items())[:MOST_STEPS]:
        first = matches[0]
        yield "known", _listed([match.case_id for match in matches]) + (f" on {step}" if step else "")
        if first.cause not in said:
            yield "cause", first.cause or (first.case.why if first.case else None)
            yield "way out", first.case.report.way_out if first.case and first.case.report else None
        said.add(first.cause)
        yield "report", url
    if len(groups) > MOST_STEPS:
        yield "known", f"and {len(groups) - MOST_STEPS} more, which --json lists"
    if (best := found.matches[0]).step:
        yield "rerun", shlex.join(["oddclip", "run", best.step, "-k", best.case_id])


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:MOST_CASES]) + f" and {len(names) - MOST_CASES} more" * (len(names) > MOST_CASES)
