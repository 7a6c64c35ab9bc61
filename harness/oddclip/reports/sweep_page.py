"""The page of a sweep, drawn from its JSON."""

import math
from collections.abc import Mapping
from typing import Any

from oddclip.reports.pages import MARKS, badge, page, table, text

WIDTH = 1000
MOST_DRAWN = 4000


def sweep_page(sweep: Mapping[str, Any]) -> str:
    rows = [
        [
            f"{stretch['first']:,} to {stretch['last']:,}",
            "<br>".join(_share(share) for share in stretch["shares"]),
            text(f"{stretch['kind']}, every {stretch['period']}" if stretch["period"] else stretch["kind"]),
            f"{stretch['runs']:,} of {stretch['last'] - stretch['first'] + 1:,}",
        ]
        for stretch in sweep["stretches"]
    ]
    stopped = f"<p>Stopped early: {text(sweep['stopped'])}.</p>" if sweep["stopped"] else ""
    body = f"""\
<p><b>{text(sweep["advice"]["text"])}</b></p>{stopped}
{_chart(sweep)}
<p class="faint">The scale is logarithmic. Marks under the bar were run, and the rest is inferred.</p>
<h2>Ranges</h2>
{table([sweep["unit"], "verdict", "pattern", "run"], rows)}"""
    return page(f"oddclip sweep {sweep['step']}", f"{sweep['description']}; {sweep['runs']:,} runs", body)


def _share(share: Mapping[str, Any]) -> str:
    part = f" ({share['share']:.0%})" if share["share"] < 1 else ""
    return f"{badge(share['verdict'])}{part} <code>{text(share['message'][:300])}</code>"


def _chart(sweep: Mapping[str, Any]) -> str:
    start, end = math.log(sweep["first"] + 10), math.log(sweep["last"] + 11)

    def at(value: int) -> float:
        return round(WIDTH * (math.log(value + 10) - start) / (end - start), 1)

    def block(each: Mapping[str, Any], top: float, height: float, verdict: str) -> str:
        left, width = at(each["first"]), max(0.8, at(each["last"] + 1) - at(each["first"]))
        mark = f'<text x="{left + width / 2 - 4}" y="{top + height / 2 + 4}">{MARKS[verdict]}</text>'
        return (
            f'<rect class="{verdict}" x="{left}" y="{top}" width="{width:.1f}" height="{height}">'
            f"<title>{each['first']} to {each['last']}: {verdict}</title></rect>"
        ) + mark * (width > 14 and height > 12)

    shapes, labelled = [], -100.0
    for stretch in sweep["stretches"]:
        top = 24.0
        for share in stretch["shares"]:
            shapes.append(block(stretch, top, 48 * share["share"], share["verdict"]))
            top += 48 * share["share"]
        if (left := at(stretch["first"])) - labelled > 56:
            labelled = left
            shapes.append(f'<line x1="{left}" x2="{left}" y1="4" y2="24"/>')
            shapes.append(f'<text x="{left + 4}" y="16">{stretch["first"]:,}</text>')
    shapes += [block(each, 76, 8, each["verdict"]) for each in sweep["seen"][:MOST_DRAWN]]
    shapes.append(
        f'<text x="{WIDTH}" y="100" text-anchor="end">{sweep["last"]:,} {text(sweep["unit"])}</text>'
    )
    return (
        f'<svg class="chart" viewBox="0 0 {WIDTH} 106" role="img" aria-label="ranges">{"".join(shapes)}</svg>'
    )
