"""Finds toolkits and steps by name."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from oddclip.errors import UsageError, suggest
from oddclip.files.paths import bundled
from oddclip.toolkits.commands import command_step, is_command, is_filed_name
from oddclip.toolkits.file_steps import file_step, is_file_step
from oddclip.toolkits.load import load_toolkit
from oddclip.toolkits.toolkit import Release, Step, Toolkit


class Catalogue:
    """Reads a toolkit.toml only when it is asked for, so one broken toolkit stops no other."""

    def __init__(self, folders: dict[str, Path], base: Path, commands: Mapping[str, Step] = {}) -> None:
        self.folders = folders
        self.commands = dict(commands)  # the project's, by name
        self._base = base
        self._loaded: dict[str, tuple[Toolkit, list[Step]]] = {}

    @classmethod
    def open(
        cls, folders: Iterable[Path] = (), base: Path | None = None, commands: Mapping[str, Step] = {}
    ) -> "Catalogue":
        """The bundled toolkits, those at or directly under `folders`, and commands. The later win by name."""
        found = _toolkits_under(bundled("fixtures"))
        for folder in folders:
            own = _toolkits_under(folder.resolve())
            if not own:
                raise UsageError(f"{folder}: holds no toolkit.toml; `oddclip init` writes one")
            found |= own
        return cls(dict(sorted(found.items())), base or Path.cwd(), commands)

    @property
    def toolkits(self) -> dict[str, Toolkit]:
        return {name: self.toolkit(name) for name in self.folders}

    @property
    def steps(self) -> dict[str, Step]:
        return {step.id: step for name in self.folders for step in self._load(name)[1]} | self.commands

    def toolkit(self, name: str) -> Toolkit:
        return self._load(name)[0]

    def step(self, name: str) -> Step:
        if name in self.commands:
            return self.commands[name]
        if is_command(name, self._base):
            return command_step(name, self._base)
        if is_filed_name(name):
            raise UsageError(
                f"{name} stands for a command, which no file can supply; give the command itself"
            )
        if ":" in name or is_file_step(name):
            return file_step(name, self._base)
        toolkit = name.partition("/")[0]
        steps = {step.id: step for step in self._load(toolkit)[1]} if toolkit in self.folders else self.steps
        if name == toolkit and toolkit in self.folders:
            raise UsageError(f"{name} is a toolkit; name one of its steps: {', '.join(steps)}")
        if name not in steps:
            raise UsageError(f"there is no step {name!r}; {suggest(name, steps)}")
        return steps[name]

    def steps_named(self, names: Iterable[str]) -> list[Step]:
        """Each name is a toolkit, a step, or `all`."""
        chosen: list[Step] = []
        for name in names:
            if name == "all":
                chosen += self.steps.values()
            elif name in self.commands or re.search(r"[/:{\s]|\.py$", name.rstrip("/")):
                chosen.append(self.step(name))
            else:
                chosen += self._load(name.rstrip("/"))[1]
        return list({step.id: step for step in chosen}.values())

    def _load(self, name: str) -> tuple[Toolkit, list[Step]]:
        if name not in self.folders:
            raise UsageError(
                f"there is no toolkit {name!r}; {suggest(name, [*self.folders, *self.commands])}"
            )
        if name not in self._loaded:
            folder = self.folders[name]
            self._loaded[name] = load_toolkit(folder, bundled=folder.parent == bundled("fixtures"))
        return self._loaded[name]


def release_named(step: Step, name: str | None) -> Release | None:
    """One of the toolkit's locked releases; without a name, the step's default."""
    if name is None:
        return step.releases[0] if step.releases else None
    releases = {release.name: release for release in step.toolkit.releases}
    if name not in releases:
        raise UsageError(
            f"{step.toolkit.name} has no locked release {name!r}; {suggest(name, releases)} "
            "(--with runs any other)"
        )
    return releases[name]


def _toolkits_under(folder: Path) -> dict[str, Path]:
    if (folder / "toolkit.toml").is_file():
        return {folder.name: folder}
    return {file.parent.name: file.parent for file in folder.glob("*/toolkit.toml")}
