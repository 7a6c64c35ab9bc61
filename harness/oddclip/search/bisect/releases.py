"""The releases that a bisection can choose from, and the environment in which each is tried."""

import json
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from oddclip.environments.environment import find_python
from oddclip.environments.installer import Installer, Progress, hide_passwords
from oddclip.environments.interpreter import inspect_python
from oddclip.environments.lock import lock_of, requirements_of
from oddclip.errors import UsageError
from oddclip.runner.settings import Settings
from oddclip.toolkits.catalogue import release_named
from oddclip.toolkits.toolkit import Release, Step


@dataclass(frozen=True)
class Candidate:
    version: Version
    base: Release | None  # the locked environment to use, if the toolkit has one
    requirement: str | None  # what to lay over it; None where the lock is this very release


def package_of(step: Step, chosen: str | None) -> Requirement:
    name = chosen or step.toolkit.package
    if not name:
        raise UsageError(f"{step.id} does not say which package it tests; name it with --package")
    try:
        package = Requirement(name)
    except InvalidRequirement:
        package = None
    if package is None or package.specifier or package.url or package.marker:
        raise UsageError(f"--package {name}: is no package's name; give the range with --from and --to")
    return package


def candidates_for(
    step: Step, package: Requirement, settings: Settings, progress: Progress
) -> list[Candidate]:
    """Oldest first. Each lies on the newest lock that is no newer than itself, whose libraries suit it."""
    toolkit, name = step.toolkit, canonicalize_name(package.name)
    bases = [release_named(step, settings.release)] if settings.release else step.releases
    locks = [] if settings.python or settings.image else [base for base in bases if base]
    locked = {base: lock_of(toolkit, base) for base in locks}
    if programs := {Version(lock.conda[name]): base for base, lock in locked.items() if name in lock.conda}:
        # It comes from conda-forge, and a package of that name on PyPI would be a stranger's.
        return [Candidate(version, programs[version], None) for version in sorted(programs)]
    if locks:
        pythons = {base.python.removesuffix(".*") for base in locks}
    else:
        python = str(find_python(settings.python)) if settings.python else sys.executable
        pythons = {inspect_python(Installer(name, progress), python).version}
    pinned = {Version(lock.pypi[name]): base for base, lock in reversed(locked.items()) if name in lock.pypi}
    fallback = pinned[min(pinned)] if pinned else release_named(step, settings.release)
    candidates = []
    for version in sorted(published_versions(name, sorted(pythons), progress) | set(pinned)):
        older = [each for each in pinned if each <= version]
        base = pinned[max(older)] if older else fallback
        listed = requirements_of(toolkit, base) if base else []
        extras = package.extras.union(
            *(each.extras for each in listed if canonicalize_name(each.name) == name)
        )
        requirement = f"{name}[{','.join(sorted(extras))}]=={version}".replace("[]", "")
        candidates.append(Candidate(version, base, None if version in pinned else requirement))
    return candidates


def published_versions(name: str, pythons: Sequence[str], progress: Progress) -> set[Version]:
    """Asks pip, since uv cannot list versions. Yanked releases and pre-releases are left out."""
    progress(f"listing the releases of {name}")
    versions: set[Version] = set()
    for python in pythons:
        command = [
            sys.executable,
            "-m",
            "pip",
            "index",
            "versions",
            "--json",
            f"--python-version={python}",
            name,
        ]
        answer = Installer(f"the releases of {name}", progress).execute(command, _uv_settings_for_pip())
        if answer.status == 0:
            versions |= _parsed(json.loads(answer.stdout)["versions"])
    if not versions:
        said = hide_passwords(answer.log).strip().rpartition("\n")[2][:200]
        raise UsageError(
            f"the index lists no release of {name} ({said}); check the name, the index and the network"
        )
    return versions


def _parsed(texts: Sequence[str]) -> set[Version]:
    versions = set()
    for text in texts:
        try:
            versions.add(Version(text))
        except InvalidVersion:
            continue
    return versions


def _uv_settings_for_pip() -> dict[str, str]:
    """uv does the installing, so its other sources count too. The default index is passed on for both."""
    links = [os.environ.get("PIP_FIND_LINKS", ""), *os.environ.get("UV_FIND_LINKS", "").split(",")]
    indexes = [os.environ.get(name, "") for name in ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX")]
    return {
        "PIP_FIND_LINKS": " ".join(links).strip(),
        "PIP_EXTRA_INDEX_URL": re.sub(r"(?<!\S)[\w-]+=", "", " ".join(indexes)).strip(),
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
    }
