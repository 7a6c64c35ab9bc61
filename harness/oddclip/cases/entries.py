"""The entries of a case file, checked and expanded."""

import re
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

from oddclip.cases.case import ASPECTS, EDITION, MOST_RANKS, PHASES, VARIANTS, Case, Report, may_be_command
from oddclip.clips.clip import MOST_CLIPS, ClipSpec, check_batch
from oddclip.clips.spec import clips_from_keys, parse_clip
from oddclip.errors import UsageError
from oddclip.files.paths import bundled
from oddclip.files.tables import Scalar, Table

# Only verdicts that pass can be demanded. A failure is recorded as a known failure instead.
EXPECTATIONS = ("trained", "rejected", "filtered")
SEEDS = range(2**32)  # numpy takes no other

# An id names tests and folders, and stands unquoted in shell commands.
_ID = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9_-]|\.(?!\.)){0,119}")
_SHARED_KEYS = ("why", "clips", "releases", "options", "seed", "expect", "match")
_MOST_PATTERN_CHARS = 1000


def read_report(table: Table) -> Report:
    table.allow(*(field.name for field in fields(Report)))
    url = table.optional("url", str)
    if url is not None and not (re.fullmatch(r"https?://[^\s<>\"]+", url) and url.isprintable()):
        table.fail("url", f"found {url!r:.60}; write the report's web address, which starts with https://")
    return Report(
        url=url,
        cause=table.get("cause", str, ""),
        way_out=table.get("way_out", str, ""),
        proved=table.get("proved", str, ""),
        inferred=table.get("inferred", str, ""),
        signature=table.optional("signature", str),
        fixed_in=table.optional("fixed_in", str),
        reproduced=table.get("reproduced", bool, True),
    )


def read_case(table: Table, report: Report | None) -> Case:
    table.allow("id", "each", "step", "about", "since", "phase", "ranks", "twin", "also", *_SHARED_KEYS)
    name = table.require("id", str)
    if not is_case_id(name):
        table.fail(
            "id", f"found {name!r:.60}; write up to 120 letters, digits and hyphens, such as tiny-clip"
        )
    step = table.optional("step", str)
    if step is not None and may_be_command(step):
        table.fail("step", "a case file cannot supply a command; name it under [tool.oddclip.commands]")
    if not 1 <= table.get("ranks", int, 1) <= MOST_RANKS:
        table.fail("ranks", f"is out of range; write 1 to {MOST_RANKS}")
    if step is None and report is not None and report.reproduced:
        table.fail("step", 'is missing; a report\'s case names its step, such as step = "nemo/ctc"')
    if step is None and "releases" in table.values:
        table.fail("releases", "belong to one step; add that step, or remove them")
    if not (why := table.require("why", str).strip()):
        table.fail("why", "is empty; say in a line why the case exists")
    expect = table.choice("expect", EXPECTATIONS)
    return Case(
        id=name,
        why=why,
        clips=_clips(table),
        source=table.path,
        step=step,
        releases=table.strings("releases"),
        options=table.scalars("options"),
        seed=_seed(table),
        about=table.strings("about", ASPECTS),
        expect=expect,
        match=_match(table, expect),
        report=report,
        since=_since(table),
        phase=table.choice("phase", PHASES),
        ranks=table.optional("ranks", int),
    )


def read_twin(table: Table, case: Case) -> Case:
    """The case, with what the table names changed. Its options are laid over the case's."""
    table.allow("probes", *_SHARED_KEYS)
    expect = table.choice("expect", EXPECTATIONS) or "trained"
    changed = replace(
        case,
        clips=_clips(table) if "clips" in table.values else case.clips,
        releases=table.strings("releases") if "releases" in table.values else case.releases,
        options={**case.options, **table.scalars("options")},
        seed=_seed(table) if "seed" in table.values else case.seed,
    )
    if changed == case:
        table.fail("", "is the same as its case; change its clips, options, releases or seed")
    return replace(
        changed,
        id=f"{case.id}-twin",
        why=table.get("why", str, "").strip() or f"The twin of {case.id}: with one thing changed, it passes.",
        expect=expect,
        match=_match(table, expect),
        twin_of=case.id,
        probes=table.get("probes", bool, True),
    )


def read_variants(table: Table, case: Case) -> Iterator[Case]:
    """Those that `also` names. They came with the second edition."""
    for name in dict.fromkeys(table.strings("also", VARIANTS)):
        since = max(case.since, 2) if case.source.is_relative_to(bundled("cases")) else case.since
        # Without hyphens, so that a -k which names the case does not select these as well.
        own = f"{case.id}-{name}".replace("-", "_")
        yield replace(case, id=own, why=f"{case.why} {VARIANTS[name]}", variant=name, since=since)


def is_case_id(name: str) -> bool:
    return _ID.fullmatch(name) is not None


def _clips(table: Table) -> tuple[ClipSpec, ...]:
    items = table.values.get("clips")
    items = [items] if isinstance(items, str | int | dict) else items
    if not isinstance(items, list) or not items:
        table.fail("clips", 'needs a list of clips, such as ["399", "2s,count=3"]')
    clips: list[ClipSpec] = []
    for number, item in enumerate(items, 1):
        try:
            clips += _clip(item, table)
            if len(clips) > MOST_CLIPS or number == len(items):
                check_batch(clips)
        except UsageError as error:
            table.fail(f"clips[{number}]", str(error))
    return tuple(clips)


def _clip(item: Any, table: Table) -> tuple[ClipSpec, ...]:
    folder = table.path.parent
    if type(item) in (str, int):
        return parse_clip(str(item), folder, confined=True)
    if not isinstance(item, dict) or not all(type(value) in (str, int) for value in item.values()):
        raise UsageError(f'found {item!r:.60}; write "3.2s,count=3" or {{ length = "3.2s", count = 3 }}')
    return clips_from_keys({key: str(value) for key, value in item.items()}, folder, confined=True)


def _seed(table: Table) -> int | None:
    seed = table.optional("seed", int)
    if seed is not None and seed not in SEEDS:
        table.fail("seed", f"is out of range; write 0 to {SEEDS[-1]}")
    return seed


def _since(table: Table) -> int:
    since = table.get("since", int, 1)
    if not 1 <= since <= EDITION:
        table.fail("since", f"found {since}; write an edition of oddclip from 1 to {EDITION}, or remove it")
    return since


def _match(table: Table, expect: str | None) -> str | None:
    pattern = table.optional("match", str)
    if pattern is None:
        return None
    if expect != "rejected":
        table.fail("match", 'is a pattern for the message of a refusal; add expect = "rejected"')
    if len(pattern) > _MOST_PATTERN_CHARS:
        table.fail("match", f"is over the limit of {_MOST_PATTERN_CHARS} characters; shorten it")
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        table.fail("match", f"is not a regular expression ({error}); fix it")
    return pattern


MOST_CASES = 20_000  # in one file, twins included
MOST_EXPANDED_CHARS = 32 << 20

_PLACEHOLDER = "{}"
_TEMPLATES = ("why", "clips", "options", "seed", "twin")


def check_expansion(file: Table, entries: list[Table]) -> None:
    """Refuses a file that would grow too large, before any of it is expanded."""
    cases = chars = 0
    for entry in entries:
        template = str({key: value for key, value in entry.values.items() if key != "each"})
        values = [value for _, value in _named_values(entry)] or [""]
        cases += len(values) * (1 + ("twin" in entry.values) + len(entry.strings("also", VARIANTS)))
        chars += len(values) * len(template)
        chars += template.count(_PLACEHOLDER) * sum(len(str(value)) for value in values)
    if cases > MOST_CASES:
        file.fail("case", f"expands to {cases:,} cases, over the limit of {MOST_CASES:,}; split the file")
    if chars > MOST_EXPANDED_CHARS:
        file.fail("case", f"expands to over the limit of {MOST_EXPANDED_CHARS >> 20} MiB; split the file")


def expand(entry: Table) -> Iterator[Table]:
    name = entry.require("id", str)
    if "each" not in entry.values:
        yield entry
        return
    if _PLACEHOLDER not in name:
        name += f"-{_PLACEHOLDER}"
    templates = {key: entry.values[key] for key in _TEMPLATES if key in entry.values}
    if _PLACEHOLDER not in str(templates):
        entry.fail("each", "its values are used nowhere; write {} for the value in clips, options or seed")
    fixed = {key: value for key, value in entry.values.items() if key != "each"}
    for label, value in _named_values(entry):
        slug = re.sub(r"[^A-Za-z0-9._]+", "-", label).strip("-")
        filled = fixed | _fill(templates, value) | {"id": name.replace(_PLACEHOLDER, slug)}
        yield replace(entry, values=filled)


def _named_values(entry: Table) -> list[tuple[str, Scalar]]:
    """A list names its values after themselves; a table gives each a name for the id."""
    if "each" not in entry.values:
        return []
    each = entry.values["each"]
    values = list(each.values()) if isinstance(each, dict) else each
    if not isinstance(values, list) or not values or not all(isinstance(value, Scalar) for value in values):
        entry.fail("each", f"found {each!r:.60}; write a list of numbers or strings, such as [399, 400]")
    return list(zip(each if isinstance(each, dict) else map(_as_text, values), values, strict=True))


def _fill(template: Any, value: Scalar, key: str = "") -> Any:
    if isinstance(template, dict):
        return {name: _fill(item, value, name) for name, item in template.items()}
    if isinstance(template, list):
        return [_fill(item, value, key) for item in template]
    if template == _PLACEHOLDER and key not in ("why", "text", "speaker"):
        return value  # a number stays a number
    return template.replace(_PLACEHOLDER, _as_text(value)) if isinstance(template, str) else template


def _as_text(value: Scalar) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
