"""A lock: the name and version of all that a release resolved to, and never where it came from."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from oddclip.errors import UsageError
from oddclip.files.tables import Table, read_table
from oddclip.toolkits.toolkit import Release, Toolkit

FORMAT = 1
_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_VERSION = re.compile(r"\w[\w.+!-]*", re.ASCII)


@dataclass(frozen=True)
class Lock:
    """The version of each package, by name, from conda-forge and from PyPI."""

    conda: Mapping[str, str] = field(default_factory=dict)
    pypi: Mapping[str, str] = field(default_factory=dict)


def pin_lines(pins: Mapping[str, str]) -> list[str]:
    return [f"{name}=={version}" for name, version in sorted(pins.items())]


def render_lock(lock: Lock) -> str:
    lines = ["# Written by `oddclip env lock`.", f"format = {FORMAT}"]
    for section, pins in (("conda", lock.conda), ("pypi", lock.pypi)):
        lines += ["", f"[{section}]", *(f'"{name}" = "{version}"' for name, version in sorted(pins.items()))]
    return "\n".join(lines) + "\n"


def read_lock(path: Path) -> Lock:
    table = read_table(path)
    table.check_format(FORMAT)
    table.allow("format", "conda", "pypi")
    pypi = _pins(table.table("pypi"))
    return Lock(_pins(table.table("conda")), {canonicalize_name(name): pypi[name] for name in pypi})


def lock_of(toolkit: Toolkit, release: Release) -> Lock:
    """The release's lock, if it still fits toolkit.toml. A release that has none pins nothing."""
    requirements = requirements_of(toolkit, release)
    if not release.lock.exists():
        return Lock()
    lock = read_lock(release.lock)
    unmet = [str(wanted) for wanted in requirements if not _meets(lock, wanted)]
    unmet += [spec for spec in release.conda if _conda_name(spec) not in lock.conda]
    if not f"{lock.conda.get('python')}.".startswith(f"{release.python.removesuffix('.*')}."):
        unmet.append(f"Python {release.python}")
    if unmet:
        raise UsageError(
            f"{release.lock}: does not give {unmet[0]}, which toolkit.toml asks for; "
            f"run `oddclip env lock {toolkit.name} --release {release.name}`"
        )
    return lock


def requirements_of(toolkit: Toolkit, release: Release) -> list[Requirement]:
    requirements = []
    for text in (*release.pypi, *release.pypi_no_deps, *release.pypi_no_isolation):
        try:
            requirements.append(Requirement(text))
        except InvalidRequirement as error:
            raise UsageError(
                f"{toolkit.folder / 'toolkit.toml'}: releases.{release.name}: {text!r} is no requirement; "
                "write NAME, NAME==VERSION or NAME @ URL"
            ) from error
    return requirements


def _pins(table: Table) -> dict[str, str]:
    pins = {name: table.require(name, str) for name in table.values}
    for name, version in pins.items():
        if not (_NAME.fullmatch(name) and _VERSION.fullmatch(version)):
            table.fail(name, f"{version!r:.60} is not a package's plain version; run `oddclip env lock`")
    return pins


def _meets(lock: Lock, wanted: Requirement) -> bool:
    version = lock.pypi.get(canonicalize_name(wanted.name))
    if version is None:
        return bool(wanted.url or wanted.marker)
    return wanted.specifier.contains(version, prereleases=True)


def _conda_name(spec: str) -> str:
    return re.split(r"[^\w.-]", spec.rpartition("::")[2].strip())[0].lower()
