"""What a machine has and is given: `list`, `doctor`, `init`, and the actions of `env`."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oddclip.api.base import BaseSession
from oddclip.cases.case import Case
from oddclip.clips.spec import format_clips
from oddclip.errors import BuildError, HarnessError, UnavailableError, UsageError, suggest
from oddclip.files.tables import Scalar
from oddclip.progress import log, task
from oddclip.runner.selection import applies
from oddclip.runner.settings import load_settings, project_file
from oddclip.toolkits.toolkit import Release, Step, Toolkit

if TYPE_CHECKING:
    from oddclip.proposing.proposal import Proposal
    from oddclip.runner.doctor import Prerequisite
    from oddclip.runtimes.inventory import CachedBuild


@dataclass(frozen=True)
class _Answer:
    @property
    def exit_status(self) -> int:
        return 0

    def to_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        return asdict(self)


@dataclass(frozen=True)
class ListedStep:
    """A step, with its releases (the default first) and the defaults of its options."""

    id: str
    toolkit: str
    package: str | None
    description: str
    recipe: str | None
    releases: Sequence[str]
    options: Mapping[str, Scalar]
    reports_only: bool
    trusted_options: Sequence[str]  # those that a user may set, and a case may not
    command: str | None = None


@dataclass(frozen=True)
class ListedCase:
    """A case. One without a `step` is an edge case, which every step faces."""

    id: str
    why: str
    step: str | None
    clips: Sequence[str]
    report: str | None
    twin_of: str | None


@dataclass(frozen=True)
class Listing(_Answer):
    """The answer of `list`."""

    steps: Sequence[ListedStep]
    cases: Sequence[ListedCase]


@dataclass(frozen=True)
class Readiness(_Answer):
    """The answer of `doctor`: `ready` unless one of the `checks` is missing."""

    ready: bool
    checks: Sequence["Prerequisite"]
    report: str | None = None  # after `deep`, a block of Markdown to paste into a bug report

    @property
    def exit_status(self) -> int:
        return 0 if self.ready else 1


@dataclass(frozen=True)
class NewToolkit(_Answer):
    """The answer of `init`. `files` are relative to the session's folder.

    For a training command, `toolkit` and `step` are its name, and `notes` say how it was made.
    """

    toolkit: str
    step: str
    files: Sequence[str]
    command: str | None = None
    row: str | None = None
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class ReleasePlace:
    """Where a release's Python, image or lock is."""

    toolkit: str
    release: str
    place: str


@dataclass(frozen=True)
class Built(_Answer):
    """The answer of `env build`."""

    built: Sequence[ReleasePlace]


@dataclass(frozen=True)
class Locked(_Answer):
    """The answer of `env lock`."""

    locked: Sequence[ReleasePlace]


@dataclass(frozen=True)
class Inventory(_Answer):
    """The answer of `env list`."""

    environments: Sequence["CachedBuild"]


@dataclass(frozen=True)
class Removed(_Answer):
    """The answer of `env remove`."""

    removed: Sequence["CachedBuild"]


class Machine(BaseSession):
    """The methods that run no step."""

    def list(self, *names: str) -> Listing:
        """Every step and case, or the named toolkits' and steps' with the cases that they face."""
        steps = self.catalogue.steps_named(names or ("all", *self.settings.steps))
        cases = [case for case in self.cases if not names or any(applies(case, step) for step in steps)]
        return Listing([_listed_step(step) for step in steps], [_listed_case(case) for case in cases])

    def doctor(self, *toolkits: str, deep: bool = False) -> Readiness:
        """What this machine lacks to run `toolkits` or commands. It builds, downloads and runs nothing.

        With `deep`, it then trains on the GPU, provokes errors there and recovers, which may build a lock.
        """
        from oddclip.runner.doctor import examine

        if deep and self.settings.device != "cuda":
            raise UsageError("--deep tries a GPU; add --device cuda")
        checks = [*examine(self.settings, self.catalogue, toolkits)]
        if not deep:
            return Readiness(all(check.status != "missing" for check in checks), checks)
        from oddclip.runner.acceptance import for_a_report, try_the_gpu

        lacks = any(check.status == "missing" for check in checks)
        tried = [] if lacks else [*try_the_gpu(self.settings, self.catalogue, toolkits)]
        ready = not lacks and all(check.status == "ok" for check in tried)
        return Readiness(ready, [*checks, *tried], for_a_report(checks, tried))

    def init(self, folder: str | os.PathLike[str] | None = None, *, dry_run: bool = False) -> NewToolkit:
        """Adds the project's training command to pyproject.toml and to this session. It overwrites nothing.

        The command is found by reading, and nothing is run. With `folder`, or where no training script is
        found, it writes a toolkit that runs as it is. `dry_run` only proposes the command.
        """
        from oddclip.proposing.proposal import propose
        from oddclip.toolkits.scaffolding import scaffold

        base = self.settings.base
        project = project_file(base) or base / "pyproject.toml"
        if folder is None and (proposal := propose(project.parent, base)):
            return self._name_command(proposal, project, dry_run)
        if dry_run:
            raise UsageError(
                "--dry-run proposes a command, and FOLDER starts a toolkit; leave one of them out"
                if folder
                else "no script here trains on data that a flag names; give your command to `oddclip try`"
            )
        folder = "my-toolkit" if folder is None else folder
        place = Path(os.path.abspath(base / folder))
        written = scaffold(place, project)
        if place not in self.settings.toolkit_folders:
            self.settings = replace(self.settings, toolkit_folders=(*self.settings.toolkit_folders, place))
        vars(self).pop("catalogue", None)
        return NewToolkit(
            place.name, f"{place.name}/train", [os.path.relpath(path, base) for path in written]
        )

    def env_build(self, *toolkits: str, release: str | None = None) -> Built:
        """Builds the environments of `toolkits` or "all" where they are lacking; under Docker, the images.

        `release` is a name or "all". Without one, it is the session's or else each toolkit's default.
        With the device `cuda`, it builds the locks that fit this machine's driver and GPUs.
        One that fails does not stop the others; the error at the end tells of each.
        """
        releases = self._releases("build", toolkits, release or self.settings.release)
        built, failures = [], []
        with task("building", len(releases), "releases") as building:
            for toolkit, each in releases:
                try:
                    built.append(ReleasePlace(toolkit.name, each.name, self._build(toolkit, each)))
                except UnavailableError as error:
                    if len(releases) == 1 or self.settings.device != "cuda":
                        raise
                    log.info("not built: %s", error)
                except BuildError as error:
                    failures.append(str(error))
                building.advance()
        if failures:
            raise BuildError("\n".join(failures))
        return Built(built)

    def env_lock(self, *toolkits: str, release: str | None = None) -> Locked:
        """Pins today's versions in the lock of one release, or else of every release, of `toolkits`."""
        from oddclip.environments.environment import write_lock

        releases = self._releases("lock", toolkits, release or self.settings.release or "all")
        with task("locking", len(releases), "releases") as locking:
            for toolkit, each in releases:
                write_lock(toolkit, each)
                locking.advance()
        written = [(toolkit, one) for toolkit, each in releases for one in (each, *each.variants)]
        return Locked([ReleasePlace(toolkit.name, each.name, str(each.lock)) for toolkit, each in written])

    def env_list(self, *names: str, release: str | None = None, images: bool = True) -> Inventory:
        """What is built, for all or for the named toolkits; with `images`, those too if an engine answers."""
        from oddclip.runtimes import inventory

        builds = inventory.in_cache()
        try:
            builds += inventory.in_engine() if images else []
        except HarnessError:
            if self.settings.runtime == "docker":
                raise
        chosen = self._builds_named(builds, names or ("all",), release)
        return Inventory([replace(build, bytes=inventory.size_of(build)) for build in chosen])

    def env_remove(self, *names: str, release: str | None = None) -> Removed:
        """Removes what was built for toolkits, entries of `env_list`, or "all"; under Docker, the images."""
        from oddclip.runtimes import inventory

        _require_names("remove", names)
        images = self.settings.runtime == "docker" or any(":" in name for name in names)
        chosen = self._builds_named(inventory.in_engine() if images else inventory.in_cache(), names, release)
        inventory.remove(chosen)
        if "all" in names and not (images or release or self.settings.release):
            inventory.remove_the_rest()
        if not chosen:
            log.info("nothing to remove")
        return Removed(chosen)

    def _name_command(self, proposal: "Proposal", project: Path, dry_run: bool) -> NewToolkit:
        from oddclip.toolkits.scaffolding import add_command, own_python

        base, files = self.settings.base, []
        notes, before = list(proposal.notes), load_settings({}, base)
        named = before.commands
        stem = re.sub(r"[^A-Za-z0-9]+", "-", Path(proposal.script).stem).strip("-") or "train"
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        name = next(each for each in names if each not in ("all", *named, *self.catalogue.folders))
        if not dry_run:
            start = shlex.split(proposal.command)[1 : 3 if " -m " in proposal.command else 2][-1]
            for step in (step for step in named.values() if step.command and start in step.command.words):
                raise UsageError(
                    f"{project} already has a command for {proposal.script}; next: oddclip run {step.id}"
                )
            row = {"row": proposal.row} if proposal.row else {}
            is_settled = before.python or before.image or before.steps or before.runtime != "local"
            if python := None if is_settled else own_python(project.parent):
                notes.append(f"it runs in {python}, which is now `python` in [tool.oddclip]")
            add_command(project, name, {"command": proposal.command, **row}, python)
            written = load_settings({}, base)
            self.settings = replace(self.settings, commands=written.commands, steps=written.steps)
            self.settings = replace(self.settings, python=self.settings.python or written.python)
            vars(self).pop("catalogue", None)
            files.append(os.path.relpath(project, base))
        return NewToolkit(name, name, files, proposal.command, proposal.row, notes)

    def _build(self, toolkit: Toolkit, release: Release) -> str:
        from oddclip.runner.placement import place

        requirements = self.settings.requirements
        locked = replace(self.settings, python=None, image=None)
        release = place(toolkit, release, locked).release or release
        if self.settings.runtime == "docker":
            from oddclip.runtimes.docker.runtime import open_docker
            from oddclip.runtimes.runtime import Target

            return open_docker(Target(toolkit, release, requirements=requirements)).software.image
        from oddclip.environments.environment import prepare_environment

        return str(prepare_environment(toolkit, release, requirements=requirements).python)

    def _builds_named(
        self, builds: Sequence["CachedBuild"], names: Sequence[str], release: str | None
    ) -> Sequence["CachedBuild"]:
        known = {"all", *self.catalogue.folders}
        known |= {name for build in builds for name in (build.name, build.toolkit) if name}
        wanted = {name if name in known else name.partition("/")[0] for name in names}
        for name in sorted(wanted - known):
            raise UsageError(f"nothing was built under the name {name!r}; {suggest(name, known)}")
        release = release or self.settings.release
        named = [build for build in builds if wanted & {"all", build.name, build.toolkit}]
        return [build for build in named if release in (None, "all", build.release)]

    def _releases(
        self, action: str, names: Sequence[str], release: str | None
    ) -> Sequence[tuple[Toolkit, Release]]:
        _require_names(action, names)
        if "all" in names:
            toolkits = [*self.catalogue.toolkits.values()]
        else:
            toolkits = [self.catalogue.toolkit(name.partition("/")[0]) for name in names]
        pairs = []
        for toolkit in toolkits:
            chosen = [each for each in toolkit.releases if release in (None, "all", each.name)]
            if not chosen and "all" not in names:
                if not toolkit.releases:
                    raise UsageError(
                        f"{toolkit.name} has no [releases] in toolkit.toml; it runs in your own Python"
                    )
                remedy = suggest(str(release), [each.name for each in toolkit.releases])
                raise UsageError(f"{toolkit.name} has no release {release!r}; {remedy}")
            pairs += [(toolkit, each) for each in (chosen if release else chosen[:1])]
        return pairs


def _require_names(action: str, names: Sequence[str]) -> None:
    if not names:
        raise UsageError(f"name the toolkits to {action}, or `all`")


def _listed_step(step: Step) -> ListedStep:
    return ListedStep(
        id=step.id,
        toolkit=step.toolkit.name,
        package=step.toolkit.package,
        description=step.description,
        recipe=step.recipe,
        releases=[release.name for release in step.releases],
        options=dict(step.options or {}),
        reports_only=step.reports_only,
        trusted_options=list(step.trusted_options),
        command=step.command.text if step.command else None,
    )


def _listed_case(case: Case) -> ListedCase:
    report = case.report.url if case.report else None
    return ListedCase(case.id, case.why, case.step, format_clips(case.clips), report, case.twin_of)
