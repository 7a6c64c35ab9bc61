"""A result in a few lines: what happened, to which clip, and what to do."""

import re
import textwrap
from collections.abc import Mapping
from typing import Any

from oddclip.clips.spec import describe_clip, parse_clips
from oddclip.errors import UsageError
from oddclip.judge.verdict import Verdict
from oddclip.logs.chain import ENDINGS
from oddclip.runner.result import Result

MOST_CLIP_LINES = 6
_CONTROL_CHARACTERS = re.compile(
    r"(?:\x1b\[|\x9b)[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"
)


def explain(result: Result, *, traceback: bool = False, rerun: bool = False) -> str:
    setting = [] if result.phase == "train" else ["in validation"]
    setting += [f"on {result.ranks} ranks"] if result.ranks > 1 else []
    lines = [printable("  ".join(filter(None, (result.step, result.case, result.verdict, *setting))))]
    rows = _rows(result, traceback)
    if rerun:
        rows.append(("rerun", result.rerun))
    for label, text in rows:
        first, *rest = printable(text).splitlines() or [""]
        lines += [f"  {label:8} {first}", *(f"  {'':8} {line}" for line in rest)]
    return "\n".join(lines)


def printable(text: str) -> str:
    """A toolkit's words must not move the cursor, or turn the text around."""
    return _CONTROL_CHARACTERS.sub("", text)


def summary_of(result: Result) -> str:
    """What happened, on one line."""
    first = result.message.strip().partition("\n")[0]
    if result.verdict == Verdict.ERROR or result.error_type in ENDINGS or not first:
        return printable(result.reason)
    return printable(f"{result.error_type}: {first}" if result.error_type else first)


def describe_batch(specs: list[str]) -> list[str]:
    lines = []
    for spec in specs[:MOST_CLIP_LINES]:
        try:
            clips = parse_clips([spec])
            count = f"{len(clips)} x " if len(clips) > 1 else ""
            lines.append(count + describe_clip(clips[0]))
        except UsageError:
            lines.append(spec)  # a real file that is not on this machine
    if len(specs) > MOST_CLIP_LINES:
        lines.append(f"and {len(specs) - MOST_CLIP_LINES} more kinds")
    return lines


def format_traceback(result: Result) -> str:
    """As Python prints it: the cause first."""
    parts = []
    for error in reversed(result.errors):
        lines = ["Traceback (most recent call last):"] if error["frames"] else []
        for frame in error["frames"]:
            lines.append(f'  File "{frame["file"]}", line {frame["line"]}, in {frame["function"]}')
            if frame["source"]:
                lines.append(f"    {frame['source']}")
        parts.append("\n".join([*lines, f"{error['type']}: {error['message']}".rstrip(": ")]))
    return "\n\nThe above exception was the direct cause of the following exception:\n\n".join(parts)


def _rows(result: Result, traceback: bool) -> list[tuple[str, str]]:
    said = f"{result.error_type}: {result.message}".rstrip(": ") if result.error_type else result.message
    if result.error_type in ENDINGS:  # a program that died without a word: its last line is no error
        said = ""
    silent = not said and result.verdict in (Verdict.CRASHED, Verdict.HUNG, Verdict.ERROR)
    log = (
        result.log.strip().splitlines()[-60 if traceback else -12 :]
        if traceback or silent or result.command
        else []
    )
    rows = [
        ("problem", result.objection or "" if result.objection != result.reason else ""),
        ("upgrade", f"{result.grace}; it fails no run until the next --record" if result.grace else ""),
        ("clips" if len(result.clips) > 1 else "clip", "\n".join(describe_batch(result.clips))),
        ("command", result.command or ""),
        ("error" if result.error_type else "log", _opening(said)),
        ("raised" if result.error_type else "where", result.raised or ""),
        ("why", _wrapped(result.reason) if result.command else result.reason),
        ("advice", result.advice or ""),
        ("numbers", _numbers(result)),
        ("probes", "\n".join(map(probe_line, result.probes))),
        ("cause", _wrapped(result.cause)),
        ("source", (result.finding or {}).get("source", "")),
        ("way out", _wrapped(result.way_out)),
        ("report", result.report or ""),
        *(("note", note) for note in result.notes),
        (
            "trace",
            format_traceback(result)
            if traceback or (result.verdict == Verdict.ERROR and not result.command)
            else "",
        ),
        ("log", "\n".join(line[:400] for line in log)),
    ]
    return [(label, text) for label, text in rows if text]


def probe_line(probe: Mapping[str, Any]) -> str:
    outcome = {True: "reached the model", False: "had no effect", None: f"not probed: {probe['why']}"}
    return f"{probe['clip']}, {probe['part'].replace('_', ' ')}: {outcome[probe['reached']]}"


def _opening(message: str) -> str:
    lines = message.strip().splitlines()
    kept = [line if len(line) <= 400 else f"{line[:400]}..." for line in lines[:4]]
    return "\n".join([*kept, "..."] if len(lines) > 4 else kept)


def _wrapped(text: str | None) -> str:
    return textwrap.fill(text or "", 98, break_long_words=False, break_on_hyphens=False)


def _numbers(result: Result) -> str:
    numbers = {"loss": result.loss, "gradient norm": result.grad_norm, "updates": result.updates}
    if result.peak_gpu_memory:
        numbers["GPU memory"] = f"{result.peak_gpu_memory / 2**20:.0f} MiB"
    return ", ".join(
        f"{name} {value:.5g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in numbers.items()
        if value is not None
    )
