"""A run for GitHub Actions: a job summary, and an annotation for each new defect."""

import html
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from oddclip.errors import UsageError
from oddclip.judge.verdict import Verdict
from oddclip.reports.groups import Group, group_failures
from oddclip.reports.summary import tally
from oddclip.runner.explanation import explain, summary_of
from oddclip.runner.result import Result

MOST_SUMMARY_BYTES = 900_000  # GitHub drops a summary of more than 1 MiB
MOST_ANNOTATIONS = 10  # and shows no more errors than this for one step


def append_summary(results: Sequence[Result]) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8", errors="backslashreplace") as stream:
                stream.write(job_summary(results))
        except OSError as error:
            raise UsageError(
                f"{path}: cannot write it ({error.strerror}); check GITHUB_STEP_SUMMARY"
            ) from error


def job_summary(results: Sequence[Result]) -> str:
    """In HTML blocks, inside which Markdown does not apply, so that a toolkit's words stay text."""
    groups = group_failures(results)
    parts = [f"## oddclip\n\n{tally(results)}\n\n"]
    size = 0
    for part in [_table(results), *map(_details, groups)]:
        size += len(part.encode("utf-8", "backslashreplace"))
        if size > MOST_SUMMARY_BYTES:
            return "".join(parts) + "The rest is in the results.\n"
        parts.append(part)
    return "".join(parts)


def annotations(results: Sequence[Result], workspace: Path) -> list[str]:
    lines = []
    for group in [group for group in group_failures(results) if not group.known][:MOST_ANNOTATIONS]:
        example = group.example
        fields = _place(example, workspace) | {"title": f"{example.step}: {_cases(group)} {example.verdict}"}
        properties = ",".join(f"{name}={_encoded(value, ':,')}" for name, value in fields.items())
        lines.append(f"::error {properties}::{_encoded(explain(example, rerun=True))}")
    return lines


def _table(results: Sequence[Result]) -> str:
    verdicts = [verdict for verdict in Verdict if any(result.verdict == verdict for result in results)]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for result in results:
        counts[result.step].update([result.verdict, *["new"] * bool(result.objection)])
    names = [*verdicts, "new"]
    rows = [
        "".join(f"<td>{cell or ''}</td>" for cell in (_text(step), *(count[name] for name in names)))
        for step, count in counts.items()
    ]
    heads = "".join(f"<th>{name}</th>" for name in ("step", *names))
    return f"<table><tr>{heads}</tr><tr>{'</tr><tr>'.join(rows)}</tr></table>\n\n"


def _details(group: Group) -> str:
    example = group.example
    title = f"{', '.join(group.steps[:3])}: {_cases(group)} {example.verdict}: {summary_of(example)[:120]}"
    body = f"{explain(example, rerun=True)}\n  cases    {', '.join(group.cases[:40])}"
    return (
        f"<details{'' if group.known else ' open'}><summary><b>{'known' if group.known else 'NEW'}</b> "
        f"<code>{_text(title)}</code></summary><pre>{_text(body)}</pre></details>\n\n"
    )


def _cases(group: Group) -> str:
    return f"{len(group.cases)} cases" if len(group.cases) > 1 else group.cases[0]


def _text(words: str) -> str:
    # A blank line would end the HTML block.
    return html.escape(words).replace("\r", "").replace("\n", "&#10;")


def _encoded(words: str, special: str = "") -> str:
    return re.sub(f"[%\r\n{special}]", lambda found: f"%{ord(found[0]):02X}", words)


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
