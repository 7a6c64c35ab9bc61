"""--with: a folder that goes ahead of a Python's own packages, so that Python itself is never changed.

It holds what was asked for, and only those other packages that must change to suit it.
"""

import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from oddclip.environments import store
from oddclip.environments.additions import is_exact
from oddclip.environments.installer import Installer, hide_passwords
from oddclip.environments.packages import Interpreter, Pip, pip_for
from oddclip.progress import log
from oddclip.toolkits.toolkit import Release


@dataclass(frozen=True)
class Base:
    """What an overlay lies on."""

    toolkit: str
    interpreter: Interpreter
    release: Release | None  # if it was built from a lock
    image: str = ""


@dataclass(frozen=True)
class Changes:
    added: tuple[str, ...]
    unneeded: tuple[str, ...] = ()  # locked packages that nothing asks for any more


def build_overlay(base: Base, wanted: Sequence[Requirement], installer: Installer) -> Path:
    """A folder for PYTHONPATH; programs are in its `bin`."""
    pip = pip_for(base.interpreter.path, base.interpreter.version)
    asked = [str(requirement) for requirement in wanted]
    identity = [base.image, base.interpreter.path, base.interpreter.distributions, asked, bool(base.release)]
    # What may mean something newer today is resolved on every run. The rest needs no network twice.
    resolved = None if all(map(is_exact, wanted)) else _resolve(base, wanted, pip, installer)
    folder = store.folder_for(f"{base.toolkit}-with", store.digest(identity, resolved and astuple(resolved)))
    labels = {"kind": "overlay", "toolkit": base.toolkit, "with": " ".join(map(_short, asked))}
    packages = folder / "packages"

    def build() -> None:
        changes = resolved or _resolve(base, wanted, pip, installer)
        shown = ", ".join(map(_short, changes.added)) or "nothing, as it has all that --with names"
        log.info(f"laying over {base.toolkit}: {shown}")
        packages.mkdir()
        if changes.added:
            flags = _install_flags(base, wanted, pip)
            installer.run(pip.command("install", "--target", str(packages), *flags, *changes.added))
        if changes.unneeded:
            log.info(f"  and hiding what is no longer needed: {', '.join(changes.unneeded)}")
            (packages / "unneeded.txt").write_text("\n".join(changes.unneeded))
            shutil.copyfile(Path(__file__).with_name("hide_unneeded.py"), packages / "sitecustomize.py")
        if any(requirement.url for requirement in wanted):
            store.remove_outdated(labels)

    store.ensure(folder, labels, build)
    return packages


def _resolve(base: Base, wanted: Sequence[Requirement], pip: Pip, installer: Installer) -> Changes:
    if not pip.uv:  # an old pip cannot say what it would do, so it brings all that `wanted` needs
        return Changes(tuple(map(str, wanted)))
    release = base.release
    bare = _names((*release.pypi_no_deps, *release.pypi_no_isolation)) if release else set()
    # The rest of the release, unpinned: its extras still count, and what it has installed is preferred.
    rest = [_unpinned(text) for text in (*release.pypi, *release.pypi_no_isolation)] if release else []
    if release and not release.conda:  # then all that is installed came from these
        rest.append("--exact")
    groups = (
        ([one for one in wanted if canonicalize_name(one.name) not in bare], rest),
        ([one for one in wanted if canonicalize_name(one.name) in bare], ["--no-deps"]),
    )
    plan = ""
    with store.scratch(f"{base.toolkit}-with") as folder:
        shadow = _shadow(base.interpreter, pip.uv, folder, installer)
        for group, others in groups:
            if group:
                newest = [f"--upgrade-package={one.name}" for one in group if not is_exact(one)]
                arguments = ["--dry-run", *newest, *map(str, group), *others]
                plan += installer.run(shadow.command("install", *arguments)).log
    added = {name: name + pin for name, pin in re.findall(r"^ [+~] ([\w.-]+)(.*)$", plan, re.MULTILINE)}
    removed = set(re.findall(r"^ - ([\w.-]+)", plan, re.MULTILINE))
    # uv shows a URL without its password.
    urls = {str(canonicalize_name(one.name)): f"{one.name} @ {one.url}" for one in wanted if one.url}
    return Changes(
        tuple(urls.get(name, line) for name, line in added.items()),
        tuple(sorted(removed - set(added) - bare)),
    )


def _shadow(interpreter: Interpreter, uv: str, folder: Path, installer: Installer) -> Pip:
    """An environment that seems to hold the same packages. Even a dry run leaves a file in a real one."""
    installer.run([uv, "venv", "--no-project", "--python", interpreter.path, folder])
    packages = next(folder.glob("lib/*/site-packages"))
    first_of_name = {
        canonicalize_name(path.stem.partition("-")[0]): path
        for path in map(Path, reversed(interpreter.distributions))
    }
    if first_of_name:  # uv takes no links here
        installer.run(["cp", "-rL", "--no-preserve=mode", *first_of_name.values(), packages])
    return Pip(str(folder / "bin/python"), uv)


def _install_flags(base: Base, wanted: Sequence[Requirement], pip: Pip) -> list[str]:
    unisolated = _names(base.release.pypi_no_isolation) if base.release else set()
    if pip.uv:
        flags = [f"--no-build-isolation-package={name}" for name in sorted(unisolated)]
        return ["--no-deps", "--compile-bytecode", *flags] if base.image else ["--no-deps", *flags]
    bare = _names(base.release.pypi_no_deps) if base.release else set()
    return ["--no-deps"] if _names(map(str, wanted)) <= bare else []


def _names(requirements: Iterable[str]) -> set[str]:
    return {canonicalize_name(Requirement(text).name) for text in requirements}


def _unpinned(text: str) -> str:
    requirement = Requirement(text)
    requirement.specifier = SpecifierSet()
    requirement.url = None
    return str(requirement)


def _short(requirement: str) -> str:
    return hide_passwords(re.sub(r".* @ file:.*/", "", requirement))
