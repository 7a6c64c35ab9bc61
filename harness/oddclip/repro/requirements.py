"""requirements.txt: the versions that the step really ran on."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from importlib.metadata import Distribution, distributions

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

HEADING = "# Every package is pinned, so install with: pip install --no-deps -r requirements.txt\n"
NEVER_NEEDED = ("oddclip", "python", "wsgiref")  # Python 2 lists the last two as packages


def installed_pins(
    search_path: list[str], imported: Collection[str] | None, locked: Collection[str]
) -> dict[str, str]:
    """A line for each package that is locked or was imported, and for what those need.

    A person's own environment holds much that a stranger neither needs nor should see. So all of it is
    listed only where nothing says what was used.
    """
    found: dict[str, Distribution] = {}
    for package in distributions(path=search_path):
        if names_given := package.metadata.get_all("Name"):
            found.setdefault(canonicalize_name(names_given[0]), package)
    for name in NEVER_NEEDED:
        found.pop(name, None)
    used = _providers(found, imported or ()) | (found.keys() & locked)
    names = _with_needs(used, found) if locked or imported is not None else set(found)
    from_pypi = (
        name for name in sorted(names) if (found[name].read_text("INSTALLER") or "").strip() != "conda"
    )
    return {name: _line(name, found[name]) for name in from_pypi}


def pins_of(versions: Mapping[str, str]) -> dict[str, str]:
    return {name: f"{name}=={version.partition('+')[0]}" for name, version in sorted(versions.items())}


def _providers(found: Mapping[str, Distribution], modules: Collection[str]) -> set[str]:
    def top_level(package: Distribution) -> set[str]:
        listed = (package.read_text("RECORD") or "").splitlines()
        declared = (package.read_text("top_level.txt") or "").split()
        return {re.split(r"[/.,]", line)[0] for line in listed} | set(declared)

    return {name for name, package in found.items() if top_level(package) & set(modules)}


def _with_needs(names: set[str], found: Mapping[str, Distribution]) -> set[str]:
    waiting = [(name, "") for name in names]
    seen = set(waiting)
    while waiting:
        name, extra = waiting.pop()
        for need in _parsed(found[name].requires or ()):
            needed = canonicalize_name(need.name)
            if needed in found and (not need.marker or need.marker.evaluate({"extra": extra})):
                new = {(str(needed), each) for each in ("", *need.extras)} - seen
                seen |= new
                waiting += new
    return {name for name, _ in seen}


def _parsed(lines: Iterable[str]) -> Iterable[Requirement]:
    for line in lines:
        try:
            yield Requirement(line)
        except InvalidRequirement:
            continue


def _line(name: str, package: Distribution) -> str:
    pin = pins_of({name: package.version})[name]
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    commit = origin.get("vcs_info", {}).get("commit_id")
    if commit and re.fullmatch(r"https://[^@]+", origin["url"]):
        return f"{name} @ git+{origin['url']}@{commit}"
    return (
        f"{pin}  # this one came from a checkout or a file, and may differ from the release"
        if origin
        else pin
    )
