"""The page of a data set's check, drawn from the summary in its JSON."""

from collections.abc import Mapping
from typing import Any

from oddclip.check.pace import counted, describe_seconds
from oddclip.check.report.findings import LISTS
from oddclip.check.report.text import conclusion
from oddclip.reports.pages import badge, page, table, text

MOST_GROUPS = 200
HEIGHT = 160


def check_page(check: Mapping[str, Any]) -> str:
    parts = [f"<p><b>{text(conclusion(check))}</b></p>", *(f"<p>{text(note)}</p>" for note in check["notes"])]
    parts.append(_histogram(check))
    for name in LISTS:
        groups = [group for group in check["groups"] if group["list"] == name][:MOST_GROUPS]
        parts += [f"<h2>{name.capitalize()}</h2>"] * bool(groups) + [_group(group) for group in groups]
    subtitle = f"{check['dataset']} ({check['form']}), {describe_seconds(check['hours'] * 3600)} of audio"
    return page(f"oddclip check {check['step']}", subtitle, "\n".join(parts))


def _group(group: Mapping[str, Any]) -> str:
    examples = [
        [text(each[key] if each[key] is not None else "") for key in ("id", "line", "seconds", "path")]
        for each in group["examples"]
    ]
    basis = f"; {group['run']:,} run, {group['count'] - group['run']:,} inferred"
    facts = {
        "remedy": text(group["remedy"]),
        "verdict": group["verdict"] and str(badge(group["verdict"])) + basis,
        "message": group["message"] and f"<pre>{text(group['message'])}</pre>",
        "such as": table(["id", "line", "seconds", "path"], examples),
    }
    size = f"{counted(group['count'], 'clip')}, {describe_seconds(group['hours'] * 3600)}"
    rows = "".join(f"<dt>{name}</dt><dd>{value}</dd>" for name, value in facts.items() if value)
    return f"<details open><summary><b>{text(group['title'])}</b>: {size}</summary><dl>{rows}</dl></details>"


def _histogram(check: Mapping[str, Any]) -> str:
    filled = [place for place, each in enumerate(check["histogram"]) if each["clips"]]
    if not filled:
        return ""
    bins = check["histogram"][filled[0] : filled[-1] + 1]
    width, floor = min(90, 960 // len(bins)), HEIGHT + 70
    scale = HEIGHT / max(each["clips"] for each in bins)
    limits = [limit for limit in check["limits"] if limit["unit"] == "seconds"]
    shapes = []
    for place, each in enumerate(bins):
        left = 20 + place * width
        for verdict, count in (("trained", each["clips"]), ("crashed", each["failing"])):
            height = max(count * scale, 2 * bool(count))
            size = f'width="{width - 2}" height="{height:.1f}"'
            shapes.append(f'<rect class="{verdict}" x="{left}" y="{floor - height:.1f}" {size}/>')
        shapes.append(_label(left + 2, floor - each["clips"] * scale - 5, f"{each['clips']:,}"))
        shapes.append(_label(left, floor + 15, f"{each['from']:g} s"))
        shapes.append(_label(left, floor + 31, f"{each['failing']:,} fail" if each["failing"] else ""))
        for number, limit in enumerate(limits):
            if each["to"] and each["from"] <= limit["value"] < each["to"]:
                at = left + width * (limit["value"] - each["from"]) / (each["to"] - each["from"])
                shapes.append(f'<line x1="{at:.1f}" x2="{at:.1f}" y1="0" y2="{floor}"/>')
                words = f"{'from' if limit['cause'] == 'too-short' else 'up to'} {limit['value']:.10g} s"
                shapes.append(_label(min(at + 4, 760), 12 + number % 3 * 14, f"{words} ({limit['subject']})"))
    box = f'viewBox="0 0 1000 {floor + 36}" role="img" aria-label="clips by duration"'
    return f'<h2>Durations</h2><svg class="chart" {box}>{"".join(shapes)}</svg>'


def _label(x: float, y: float, words: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}">{text(words)}</text>'
