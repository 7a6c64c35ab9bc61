"""From a release to its environment, and from a release to its lock."""

import json
import os
import platform
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from oddclip.environments import store
from oddclip.environments.bytecode import share_bytecode
from oddclip.environments.conda import conda_specs, install_conda
from oddclip.environments.installer import Installer, Progress
from oddclip.environments.lock import Lock, lock_of, pin_lines, render_lock, requirements_of
from oddclip.environments.pypi import Pip, find_uv, needs_pip, pip_for
from oddclip.errors import UnavailableError
from oddclip.files.writing import write_text
from oddclip.toolkits.toolkit import Release, Toolkit


def content_key(release: Release, lock: Lock) -> str:
    """All that decides what gets installed, and nothing that only says from where."""
    return store.digest(
        platform.machine(),
        os.environ.get("UV_TORCH_BACKEND", "") if "torch" in lock.pypi or not lock.conda else "",
        conda_specs(release.python, release.conda),
        [release.pypi, release.pypi_no_deps, release.pypi_no_isolation],
        lock.conda,
        lock.pypi,
    )


def environment_folder(toolkit: Toolkit, release: Release) -> Path:
    return store.folder_for(f"{toolkit.name}-{release.name}", content_key(release, lock_of(toolkit, release)))


def build_environment(toolkit: Toolkit, release: Release, progress: Progress) -> Path:
    folder = environment_folder(toolkit, release)
    installer = Installer(f"{toolkit.name} {release.name}", progress)

    def build() -> None:
        require_linux()
        started = time.monotonic()
        progress(f"building the environment of {installer.subject}, once, in {folder}")
        if not release.lock.exists():
            progress(
                f"  it has no lock, so it gets today's versions; `oddclip env lock {toolkit.name}` pins them"
            )
        lock = lock_of(toolkit, release)
        _install_programs(installer, release, lock.conda, folder)
        _install_libraries(installer, release, lock.pypi, folder)
        if not _has_own_python(release):
            share_bytecode(folder, shared_python(installer, release.python, lock.conda).parent.parent)
        progress(f"built {installer.subject} in {time.monotonic() - started:.0f} s")

    labels = {"kind": "environment", "toolkit": toolkit.name, "release": release.name}
    store.ensure(folder, labels, build, progress)
    return folder


def write_lock(toolkit: Toolkit, release: Release, progress: Progress) -> Lock:
    """Installs the newest versions that fit and writes down what came, so a lock has always installed."""
    require_linux()
    asked: dict[str, Requirement] = {
        canonicalize_name(wanted.name): wanted for wanted in requirements_of(toolkit, release)
    }
    installer = Installer(f"{toolkit.name} {release.name}", progress)
    progress(f"resolving {installer.subject}")
    conda = install_conda(installer, conda_specs(release.python, release.conda), {}, None)
    with store.scratch(installer.subject, progress) as folder:
        pip = pip_for(str(folder / "bin/python"), release.python)
        _install_programs(installer, release, conda, folder)
        from_conda = installed_versions(installer, pip)
        # Without CUDA, torch would leave the libraries of its usual build unpinned.
        _install_libraries(installer, release, {}, folder, {"UV_TORCH_BACKEND": ""})
        installed = installed_versions(installer, pip)
    pypi = {
        name: version
        for name, version in installed.items()
        if (not asked[name].url if name in asked else from_conda.get(name) != version)
    }
    lock = Lock(conda, pypi)
    write_text(release.lock, render_lock(lock))
    return lock


def installed_versions(installer: Installer, pip: Pip) -> dict[str, str]:
    listed = json.loads(installer.run(pip.command("list", "--format", "json")).stdout)
    return {canonicalize_name(package["name"]): package["version"] for package in listed}


def shared_python(installer: Installer, version: str, pins: Mapping[str, str]) -> Path:
    specs = conda_specs(version)
    folder = store.folder_for(f"python-{version}", store.digest(platform.machine(), specs, pins))
    labels = {"kind": "python", "release": version}
    store.ensure(folder, labels, lambda: install_conda(installer, specs, pins, folder), installer.progress)
    return folder / "bin/python"


def require_linux() -> None:
    if sys.platform != "linux":
        raise UnavailableError("locked environments are built for Linux only; name your own with --python")


def _has_own_python(release: Release) -> bool:
    return bool(release.conda) or needs_pip(release.python)


def _install_programs(installer: Installer, release: Release, pins: Mapping[str, str], folder: Path) -> None:
    if _has_own_python(release):
        install_conda(installer, conda_specs(release.python, release.conda), pins, folder)
        return
    installer.run(
        [
            find_uv(),
            "venv",
            "--no-project",
            "--python",
            shared_python(installer, release.python, pins),
            folder,
        ]
    )


def _install_libraries(
    installer: Installer,
    release: Release,
    pins: Mapping[str, str],
    folder: Path,
    variables: Mapping[str, str] | None = None,
) -> None:
    constraints = folder / "constraints.txt"
    constraints.write_text("\n".join(pin_lines(pins)) + "\n")
    # A package that is built here finds the environment's compilers and tools first.
    search_path = {"PATH": f"{folder / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"}
    pip = pip_for(str(folder / "bin/python"), release.python)
    for command in pip.install_release(release, constraints.as_uri()):
        installer.run(command, {**search_path, **(variables or {})})
