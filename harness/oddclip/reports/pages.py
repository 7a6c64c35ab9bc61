"""Self-contained HTML reports. They load nothing, and show what users and toolkits wrote as text."""

import base64
import hashlib
import json
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from oddclip.units import counted, describe_seconds

TEMPLATES = Path(__file__).with_name("templates")

# A letter as well as a colour. Capitals fail.
MARKS = {
    "trained": "·",
    "rejected": "r",
    "filtered": "f",
    "crashed": "C",
    "nonfinite": "N",
    "dropped": "D",
    "misread": "W",
    "hung": "H",
    "oom": "M",
    "error": "E",
    "skipped": "–",
}


def render(template: str, *, script: str | None = None, data: Any = None, **values: Any) -> str:
    """Fills a file of templates/. In one named *.html every value is escaped, and a missing one is an error.

    A report extends frame.html and fills its blocks `title`, `subtitle` and `body`. The only code that may
    run in it is the file `script` of templates/, which finds `data` as JSON in the element #data.
    Templates have `badge(verdict)`, `MARKS`, `counted`, `describe_seconds` and the filter `thousands`.
    """
    code = (TEMPLATES / script).read_text("utf-8") if script else ""
    filled = _environment().get_template(template)
    return filled.render(
        script=Markup(code),
        script_digest=base64.b64encode(hashlib.sha256(code.encode()).digest()).decode(),
        data=Markup(json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")),
        now=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        **values,
    )


def badge(verdict: str) -> Markup:
    """A verdict's mark, and its name."""
    return Markup('<span class="badge {0}">{1}</span> {0}').format(str(verdict), MARKS.get(verdict, "?"))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=jinja2.select_autoescape(["html", "xml"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(badge=badge, MARKS=MARKS, counted=counted, describe_seconds=describe_seconds)
    environment.filters["thousands"] = "{:,}".format
    return environment
