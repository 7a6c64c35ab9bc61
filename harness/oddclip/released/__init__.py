"""Import paths that an earlier release offered, and where each leads today. Nothing in oddclip uses them."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# A released module, and the modules that now hold its names. The first that has a name gives it.
MOVED = {
    "oddclip.environments.prepare": ("released.adapters", "environments.environment"),
    "oddclip.files.atomic": ("files.writing",),
    "oddclip.judge.result": ("runner.result",),
    "oddclip.known.failure": ("known.failures",),
    "oddclip.known.file": ("known.failures",),
    "oddclip.runner.results": ("runner.settings", "runner.findings", "runner.running"),
    "oddclip.runner.runner": ("released.adapters", "runner.running"),
    "oddclip.toolkits.loose": ("released.adapters", "toolkits.file_steps"),
}


class _Finder:
    """Makes a released module on demand, so that none needs a file."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for home in reversed(MOVED[module.__name__]):
            names = vars(importlib.import_module(f"oddclip.{home}"))
            vars(module).update({name: value for name, value in names.items() if not name.startswith("_")})


def install() -> None:
    sys.meta_path.append(_Finder())
