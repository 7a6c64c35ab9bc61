"""The Python that a toolkit's steps run on: built from a release's lock if need be, and that lock."""

import json
import math
import os
import platform
import shutil
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from oddclip.environments import store
from oddclip.environments.additions import as_requirement, parse_addition
from oddclip.environments.cuda import CudaBuild, torch_backend
from oddclip.environments.installer import Installer
from oddclip.environments.lock import (
    OF_CUDA,
    Lock,
    constraints_of,
    describe_size,
    lock_of,
    render_lock,
    requirements_of,
)
from oddclip.environments.overlay import Base, build_overlay
from oddclip.environments.packages import (
    PRELOAD,
    PRELOAD_FILE,
    Pip,
    conda_specs,
    find_uv,
    inspect_python,
    install_conda,
    needs_pip,
    pip_for,
)
from oddclip.errors import OddclipError, UnavailableError, UsageError
from oddclip.files.writing import write_text
from oddclip.progress import log
from oddclip.toolkits.toolkit import Release, Toolkit


@dataclass(frozen=True)
class Environment:
    """A Python, and the environment variables with which to start it."""

    python: Path
    variables: Mapping[str, str] = field(default_factory=dict)  # over os.environ; empty means unset


def prepare_environment(
    toolkit: Toolkit,
    release: Release | None,
    *,
    python: str | None = None,
    requirements: tuple[str, ...] = (),
) -> Environment:
    """`python`, else the release's lock, else oddclip's own Python; with `requirements` laid over it."""
    additions = [parse_addition(text) for text in requirements]
    if python:
        chosen = find_python(python)
        environment = Environment(chosen, {"PATH": _ahead(chosen.parent, os.environ.get("PATH"))})
    elif release:
        environment = _locked(toolkit, release, build_environment(toolkit, release))
    else:
        environment = Environment(Path(sys.executable))
    if not additions:
        return environment
    installer = Installer(f"--with for {toolkit.name}")
    interpreter = inspect_python(installer, str(environment.python))
    pip = pip_for(interpreter.path, interpreter.version)
    wanted = [as_requirement(addition, installer, lambda: pip, toolkit.name) for addition in additions]
    overlay = build_overlay(Base(toolkit.name, interpreter, None if python else release), wanted, installer)
    return Environment(environment.python, overlaid(environment.variables, os.environ, overlay))


def overlaid(variables: Mapping[str, str], inherited: Mapping[str, str], overlay: Path) -> dict[str, str]:
    if os.pathsep in str(overlay):
        raise UsageError(f"{overlay}: cannot go on PYTHONPATH; set ODDCLIP_CACHE to a path without a colon")
    current = {**inherited, **variables}
    return {
        **variables,
        "PATH": _ahead(overlay / "bin", current.get("PATH")),
        "PYTHONPATH": _ahead(overlay, current.get("PYTHONPATH")),
    }


def _add_preload(folder: Path) -> None:
    """Also mends an environment that was built without this, so it is done at each use."""
    for packages in folder.glob("lib/python*/site-packages"):
        if not (packages / PRELOAD_FILE).exists():
            try:
                write_text(packages / PRELOAD_FILE, PRELOAD)
            except (OSError, OddclipError):
                log.warning(
                    "%s: cannot be written, so libraries from conda-forge may fail to load; "
                    "run `oddclip env build` on it once as its owner",
                    folder,
                )
                return


def find_python(name: str) -> Path:
    """A program, a name on PATH, or the folder of an environment."""
    path = os.path.expanduser(name)
    found = shutil.which(path) or shutil.which(os.path.join(path, "bin", "python"))
    if not found:
        raise UsageError(
            f"--python {name}: there is no such program; name a Python, such as .venv/bin/python"
        )
    return Path(os.path.abspath(found))  # not resolved: the link is what makes it a virtual environment


def _locked(toolkit: Toolkit, release: Release, folder: Path) -> Environment:
    if release.conda:
        _add_preload(folder)
    variables = {
        "PATH": _ahead(folder / "bin", os.environ.get("PATH")),
        "PYTHONHOME": "",
        "PYTHONNOUSERSITE": "1",
        # pip has compiled all that it installed, and an old Python would write beside the steps.
        "PYTHONDONTWRITEBYTECODE": "1" if needs_pip(release.python) else "",
        "PYTHONPYCACHEPREFIX": str(bytecode_folder(folder)),
    }
    if toolkit.bundled:  # a user's own steps may need it to find their code
        variables["PYTHONPATH"] = ""
    return Environment(folder / "bin/python", variables)


def _ahead(folder: Path, search_path: str | None) -> str:
    return os.pathsep.join(filter(None, [str(folder), search_path]))


def content_key(release: Release, lock: Lock) -> str:
    """All that decides what gets installed, and nothing that only says from where."""
    return store.digest(
        platform.machine(),
        torch_backend() if "torch" in lock.pypi or not lock.conda else "",
        conda_specs(release.python, release.conda),
        [release.pypi, release.pypi_no_deps, release.pypi_no_isolation],
        lock.conda,
        lock.pypi,
    )


def environment_folder(toolkit: Toolkit, release: Release) -> Path:
    return store.folder_for(
        f"{toolkit.name}-{release.label}", content_key(release, lock_of(toolkit, release))
    )


def build_environment(toolkit: Toolkit, release: Release) -> Path:
    folder = environment_folder(toolkit, release)
    installer = Installer(f"{toolkit.name} {release.label}")

    def build() -> None:
        require_linux()
        started = time.monotonic()
        log.info("building the environment of %s, once, in %s", installer.subject, folder)
        lock = lock_of(toolkit, release)
        log.info("  %s", describe_size(release, lock))
        if not release.lock.exists():
            log.info(
                "  it has no lock, so it gets today's versions; `oddclip env lock %s` pins them", toolkit.name
            )
        _install_programs(installer, release, lock.conda, folder)
        _install_libraries(installer, release, lock.pypi, folder)
        if not _has_own_python(release):
            share_bytecode(folder, shared_python(installer, release.python, lock.conda).parent.parent)
        log.info(f"built {installer.subject} in {time.monotonic() - started:.0f} s")

    labels = {"kind": "environment", "toolkit": toolkit.name, "release": release.name}
    store.ensure(folder, labels, build)
    return folder


def write_lock(toolkit: Toolkit, release: Release) -> Lock:
    """Installs the newest versions that fit and writes down what came, so a lock has always installed.

    Then it locks each variant, which keeps all of those versions that it can.
    """
    lock = _write_lock(toolkit, release, Lock())
    for variant in release.variants:
        write_variant_lock(toolkit, release, variant)
    return lock


def write_variant_lock(toolkit: Toolkit, release: Release, variant: Release) -> Lock:
    lock = lock_of(toolkit, release)
    own = set(requirements_of(toolkit, variant)) - set(requirements_of(toolkit, release))
    freed = {canonicalize_name(wanted.name) for wanted in own}
    kept = {name: pin for name, pin in lock.pypi.items() if name not in freed and not OF_CUDA.fullmatch(name)}
    return _write_lock(toolkit, variant, Lock(lock.conda, kept))


def _write_lock(toolkit: Toolkit, release: Release, kept: Lock) -> Lock:
    require_linux()
    asked: dict[str, Requirement] = {
        canonicalize_name(wanted.name): wanted for wanted in requirements_of(toolkit, release)
    }
    installer = Installer(f"{toolkit.name} {release.label}")
    log.info(f"resolving {installer.subject}")
    conda = install_conda(installer, conda_specs(release.python, release.conda), kept.conda, None)
    with store.scratch(installer.subject) as folder:
        pip = pip_for(str(folder / "bin/python"), release.python)
        _install_programs(installer, release, conda, folder)
        from_conda = installed_versions(installer, pip)
        # Without CUDA, torch would leave the libraries of its usual build unpinned.
        _install_libraries(installer, release, kept.pypi, folder, {"UV_TORCH_BACKEND": ""})
        installed = installed_versions(installer, pip)
        cuda = cuda_build_of(installer, pip.python) if "torch" in installed else None
        megabytes = math.ceil(store.size_of(folder) / 1e6)
    pypi = {
        name: version
        for name, version in installed.items()
        if (not asked[name].url if name in asked else from_conda.get(name) != version)
    }
    lock = Lock(conda, pypi, cuda, megabytes)
    write_text(release.lock, render_lock(lock))
    return lock


def cuda_build_of(installer: Installer, python: str) -> CudaBuild | None:
    """None for a torch without CUDA, or one that does not say."""
    # torch.cuda.get_arch_list() is this, but gives nothing on a machine without a GPU.
    question = "import torch; print('\\n%s %s' % (torch.version.cuda, torch._C._cuda_getArchFlags()))"
    answer = installer.execute([python, "-B", "-c", question], {})
    words = answer.stdout.strip().rpartition("\n")[2].split()
    return CudaBuild(words[0], tuple(words[1:])) if words[1:] and words[0] != "None" else None


def installed_versions(installer: Installer, pip: Pip) -> dict[str, str]:
    listed = json.loads(installer.run(pip.command("list", "--format", "json")).stdout)
    return {canonicalize_name(package["name"]): package["version"] for package in listed}


def shared_python(installer: Installer, version: str, pins: Mapping[str, str]) -> Path:
    specs = conda_specs(version)
    folder = store.folder_for(f"python-{version}", store.digest(platform.machine(), specs, pins))
    labels = {"kind": "python", "release": version}
    store.ensure(folder, labels, lambda: install_conda(installer, specs, pins, folder))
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
    constraints.write_text(constraints_of(pins))
    # A package that is built here finds the environment's compilers and tools first.
    search_path = {"PATH": f"{folder / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"}
    pip = pip_for(str(folder / "bin/python"), release.python)
    for command in pip.install_release(release, constraints.as_uri()):
        installer.run(command, {**search_path, **(variables or {})})


def bytecode_folder(environment: Path) -> Path:
    """For PYTHONPYCACHEPREFIX: Python mirrors each source's whole path under it."""
    return environment / "bytecode"


def share_bytecode(environment: Path, python: Path) -> None:
    """Environments on one Python whose packages are links to the same files compile them once for all.

    Python checks bytecode against its source's size and time, so a wrong share would only cost time.
    """
    for package in (file.parent for file in environment.glob("lib/*/site-packages/*/__init__.py")):
        source = (package / "__init__.py").stat()
        if source.st_nlink > 1:
            shared = bytecode_folder(python) / f"{package.name}-{source.st_ino}"
            mirror = bytecode_folder(environment) / package.relative_to("/")
            shared.mkdir(parents=True, exist_ok=True)
            mirror.parent.mkdir(parents=True, exist_ok=True)
            mirror.symlink_to(shared)
