"""A run for GitHub Actions: a job summary, an annotation for each new defect, and no other command."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from oddclip.errors import UsageError
from oddclip.judge.verdict import Verdict
from oddclip.reports.defects import general_notes, sections_of, setting_of
from oddclip.reports.summary import details, probe_tally, record_changes, tally, tell
from oddclip.runner.explanation import printable
from oddclip.runner.result import Result

MOST_SUMMARY_BYTES = 900_000  # GitHub drops a summary of more than 1 MiB
MOST_ANNOTATIONS = 10  # and shows no more errors than this for one step
_FIRST_COLONS = re.compile(r"((?:^|[\r\n])[^!-~\r\n]*:)(?=:)")


def inert(text: str) -> str:
    """Breaks what GitHub would obey in a log: `::` as a line's first visible text, and `##[` anywhere."""
    return _FIRST_COLONS.sub(r"\1 ", text).replace("##[", "## [")


def inert_record(record: logging.LogRecord) -> bool:
    """A logging filter that does the same."""
    record.msg, record.args = inert(record.getMessage()), ()
    return True


def append_summary(results: Sequence[Result]) -> None:
    """Adds to the job's summary, if there is one."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8", errors="backslashreplace") as stream:
                stream.write(job_summary(results))
        except OSError as error:
            raise UsageError(
                f"{path}: cannot write it ({error.strerror}); check GITHUB_STEP_SUMMARY"
            ) from error


def job_summary(results: Sequence[Result]) -> str:
    """Each defect, and then the counts by step, as Markdown."""
    from oddclip.reports.pages import render

    verdicts = [verdict for verdict in Verdict if any(result.verdict == verdict for result in results)]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for result in results:
        row = counts[result.step + setting_of(result)]
        row.update([result.verdict, "new"] if result.objection else [result.verdict])
    whole = render(
        "job_summary.html",
        tally=tally(results),
        probes=probe_tally(results),
        heads=["step", *verdicts, "new"],
        rows=[[step, *(count[name] for name in [*verdicts, "new"])] for step, count in counts.items()],
        changes="\n".join(record_changes(results)),
        sections=sections_of(results),
        notes=general_notes(results),
        details=details,
        printable=printable,
    ).encode("utf-8", "backslashreplace")
    if len(whole) > MOST_SUMMARY_BYTES:
        whole = whole[:MOST_SUMMARY_BYTES].rpartition(b"\n\n")[0] + b"\n\nThe rest is in the results.\n"
    return whole.decode()


def annotations(results: Sequence[Result]) -> list[str]:
    """The commands that mark where each new defect was raised. One from an upgrade is only a warning."""
    workspace = Path(os.environ.get("GITHUB_WORKSPACE") or Path.cwd())
    lines = []
    defects = [defect for section in sections_of(results) for defect in section.defects]
    new = [each for each in defects if not each.example.known]
    graced = [each for each in defects if each.example.grace]
    for defect in new[:MOST_ANNOTATIONS] + graced[:MOST_ANNOTATIONS]:
        example = defect.example
        fields = _place(example, workspace) | {
            "title": f"{example.step}: {defect.which_cases} {example.verdict}{setting_of(example)}"
        }
        properties = ",".join(f"{name}={_encoded(value, ':,')}" for name, value in fields.items())
        level = "warning" if example.grace else "error"
        told = "\n".join(tell(defect))
        lines.append(f"::{level} {properties}::{_encoded(told)}")
    return lines


def _encoded(words: str, special: str = "") -> str:
    return re.sub(f"[%\r\n{special}]", lambda found: f"%{ord(found[0]):02X}", inert(printable(words)))


def _place(result: Result, workspace: Path) -> dict[str, str]:
    """The innermost line of toolkit code that the repository holds, where it runs there or installed."""
    frames = [frame for error in result.errors for frame in error["frames"] if frame["toolkit"]]
    for frame in reversed(frames):
        file = Path(frame["file"])
        installed = frame["file"].partition("site-packages/")[2]
        candidates = [workspace / root / installed for root in (".", "src")] if installed else [file]
        for path in candidates:
            if path.is_relative_to(workspace) and os.path.isfile(path):
                return {"file": path.relative_to(workspace).as_posix(), "line": str(frame["line"] or 1)}
    return {}
