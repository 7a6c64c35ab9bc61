"""Finds the release at which a batch's verdict changed: which there are, and which to try next."""

import json
import os
import re
import sys
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from oddclip.environments.environment import find_python
from oddclip.environments.installer import Installer, hide_passwords
from oddclip.environments.lock import lock_of, requirements_of
from oddclip.environments.packages import inspect_python
from oddclip.errors import UsageError
from oddclip.judge.verdict import Verdict
from oddclip.progress import log
from oddclip.runner.job import Job
from oddclip.runner.pool import Pool
from oddclip.runner.result import Result
from oddclip.runner.settings import Settings
from oddclip.search.core import Behaviour, Search, Stop, probing_as_needed
from oddclip.toolkits.catalogue import release_named
from oddclip.toolkits.toolkit import Release, Step
from oddclip.units import counted

# What each release gave, by its position among the candidates. None: it could not be tested.
Seen = Mapping[int, Hashable | None]


@dataclass(frozen=True)
class Candidate:
    """A release to try, and how to get it."""

    version: Version
    base: Release | None  # the locked environment to use, if the toolkit has one
    requirement: str | None  # what to lay over it; None where the lock is this very release


@dataclass(frozen=True)
class Bisection:
    """The releases that were tried, by their positions among the candidates."""

    candidates: Sequence[Candidate]
    results: Mapping[int, Result]
    change: tuple[int, int] | None  # the two that differ, with none between them that was tested
    stopped: Stop | None


def bisect(
    job: Job, candidates: Sequence[Candidate], settings: Settings, *, by_signature: bool = False
) -> Bisection:
    """Runs the job on one release after another, until two neighbours differ or Ctrl-C comes."""
    own = job.release if isinstance(job.release, Release) else release_named(job.step, job.release)
    # The case's own release is known to work, and is built already.
    starts = (at for at, each in enumerate(candidates) if each.base == own and not each.requirement)
    start = next(starts, len(candidates) - 1)
    results: dict[int, Result] = {}
    seen: dict[int, Behaviour | None] = {}
    with Search(Pool(settings), "bisecting") as search:
        while (position := next_to_try(len(candidates), start, seen)) is not None:
            candidate, change = candidates[position], change_in(seen)
            untried = sum(each not in seen for each in (range(*change) if change else range(len(candidates))))
            log.info("trying %s (%d untried in the range)", candidate.version, untried)
            # What is installed is a setting, so each release needs a pool of its own.
            requirements = (*settings.requirements, *filter(None, [candidate.requirement]))
            used = replace(settings, requirements=requirements, workers=1)
            with Pool(replace(used, no_probes=True) if job.probes is False else used) as search.pool:
                results[position] = result = search.run(replace(job, release=candidate.base), memo=False)
                behaviour = Behaviour.of(result if by_signature else replace(result, signature=None))
                tested = result.verdict.is_conclusive  # it installed, and its healthy control trained
                seen[position] = behaviour if tested else None
            if tested:
                job = probing_as_needed(job, result)
            log.info("  %s: %s", candidate.version, result.verdict if tested else Verdict.SKIPPED)
    return Bisection(candidates, results, change_in(seen), search.stopped)


def change_in(seen: Seen) -> tuple[int, int] | None:
    """The last two neighbours, among the releases that could be tested, that differ."""
    tested = sorted(position for position, answer in seen.items() if answer is not None)
    return next(((old, new) for old, new in reversed(list(pairwise(tested))) if seen[old] != seen[new]), None)


def next_to_try(count: int, start: int, seen: Seen) -> int | None:
    """First `start`, then the newest and the oldest release that work, then between two that differ."""
    if start not in seen:
        return start
    if change := change_in(seen):
        return _middle_of_longest_gap(range(change[0] + 1, change[1]), seen)
    tested = [position for position, answer in seen.items() if answer is not None]
    if not tested:
        return _inward(range(count)[::-1], seen)
    newer = _inward(range(max(tested) + 1, count)[::-1], seen)
    return _inward(range(min(tested)), seen) if newer is None else newer


def _inward(positions: range, seen: Seen) -> int | None:
    """The far end; and where that cannot be tested, halfway, since old releases break in long runs."""
    if not positions or positions[0] not in seen:
        return next(iter(positions), None)
    return _middle_of_longest_gap(positions, seen)


def _middle_of_longest_gap(positions: range, seen: Seen) -> int | None:
    gaps = [list(run) for tried, run in groupby(positions, seen.__contains__) if not tried]
    longest = max(gaps, key=len, default=[])
    return longest[len(longest) // 2] if longest else None


def within(
    candidates: Sequence[Candidate], oldest: Version | None, newest: Version | None, name: str
) -> list[Candidate]:
    """Those from `oldest` to `newest`, at least two. 0.9.5.post2 is what people mean by 0.9.5."""
    kept = [
        each
        for each in candidates
        if (oldest is None or each.version >= oldest)
        and (newest is None or each.version <= newest or Version(each.version.base_version) == newest)
    ]
    if len(kept) < 2:
        raise UsageError(
            f"{name} has {counted(len(kept), 'release')} in that range, and a bisection needs two; "
            f"its releases run from {candidates[0].version} to {candidates[-1].version}"
        )
    return kept


def package_of(step: Step, chosen: str | None) -> Requirement:
    """The package to vary: the one chosen, or else the toolkit's own."""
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


def candidates_for(step: Step, package: Requirement, settings: Settings) -> list[Candidate]:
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
        pythons = {inspect_python(Installer(name), python).version}
    pinned = {Version(lock.pypi[name]): base for base, lock in reversed(locked.items()) if name in lock.pypi}
    fallback = pinned[min(pinned)] if pinned else release_named(step, settings.release)
    candidates = []
    for version in sorted(_published_versions(name, sorted(pythons)) | set(pinned)):
        older = [each for each in pinned if each <= version]
        base = pinned[max(older)] if older else fallback
        listed = requirements_of(toolkit, base) if base else []
        extras = package.extras.union(
            *(each.extras for each in listed if canonicalize_name(each.name) == name)
        )
        requirement = f"{name}[{','.join(sorted(extras))}]=={version}".replace("[]", "")
        candidates.append(Candidate(version, base, None if version in pinned else requirement))
    return candidates


def _published_versions(name: str, pythons: Sequence[str]) -> set[Version]:
    """Asks pip, since uv cannot list versions. Yanked releases and pre-releases are left out."""
    log.info("listing the releases of %s", name)
    versions: set[Version] = set()
    for python in pythons:
        command = [sys.executable, "-m", "pip", "index", "versions", "--json", f"--python-version={python}"]
        answer = Installer(f"the releases of {name}").execute([*command, name], _uv_settings_for_pip())
        if answer.status == 0:
            for text in json.loads(answer.stdout)["versions"]:
                with suppress(InvalidVersion):
                    versions.add(Version(text))
    if not versions:
        said = hide_passwords(answer.log).strip().rpartition("\n")[2][:200]
        raise UsageError(
            f"the index lists no release of {name} ({said}); check the name, the index and the network"
        )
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


def parse_version(flag: str, text: str | None) -> Version | None:
    """An end of the range, if it is given."""
    try:
        return None if text is None else Version(str(text))
    except InvalidVersion as error:
        raise UsageError(f"{flag} {text}: is no version; write one such as 1.10.0") from error
