"""Libraries from PyPI and programs from conda-forge: how they are installed, and which a Python has."""

import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from oddclip.environments.installer import Installer
from oddclip.environments.lock import pin_lines
from oddclip.environments.mirrors import conda_channel
from oddclip.errors import HarnessError, UsageError
from oddclip.files.paths import cache_folder
from oddclip.toolkits.toolkit import Release

_OLDEST_FOR_UV = (3, 8)
# A process loads one libstdc++, and a wheel such as torch picks the system's, which is too old for
# conda-forge's libraries. So Python loads the environment's own, and with it libgcc, as it starts.
# Unlike LD_LIBRARY_PATH or LD_PRELOAD, this does not reach the system programs that a step runs.
PRELOAD_FILE = "00-oddclip-libstdcxx.pth"
PRELOAD = (
    "import os, sys; library = os.path.join(sys.prefix, 'lib', 'libstdc++.so.6'); "
    "os.path.exists(library) and __import__('ctypes').CDLL(library)\n"
)


def needs_pip(python_version: str) -> bool:
    return tuple(int(part) for part in re.findall(r"\d+", python_version)[:2]) < _OLDEST_FOR_UV


def find_uv() -> str:
    from uv import find_uv_bin

    try:
        return find_uv_bin()
    except FileNotFoundError as error:
        raise HarnessError("uv's program is missing; run `pip install --force-reinstall uv`") from error


@dataclass(frozen=True)
class Pip:
    """`uv pip` for one Python, or that Python's own pip where `uv` is None."""

    python: str
    uv: str | None

    def command(self, verb: str, *arguments: str) -> list[str]:
        if self.uv:
            return [self.uv, "pip", verb, "--python", self.python, *arguments]
        return [self.python, "-s", "-m", "pip", verb, *arguments]

    def build_wheel(self, source: str, folder: str) -> list[str]:
        if self.uv:
            return [
                self.uv,
                "build",
                "--wheel",
                "--no-sources",
                "--python",
                self.python,
                "-o",
                folder,
                source,
            ]
        return self.command("wheel", "--no-deps", "--wheel-dir", folder, source)

    def install_release(self, release: Release, constraints: str) -> list[list[str]]:
        """`constraints` is a file URL, since uv splits a path at its spaces."""
        stages = (
            (release.pypi, ()),
            (release.pypi_no_deps, ("--no-deps",)),
            (release.pypi_no_isolation, ("--no-build-isolation",)),
        )
        return [
            self.command("install", "--constraint", constraints, *flags, *requirements)
            for requirements, flags in stages
            if requirements
        ]


def pip_for(python: str, version: str) -> Pip:
    return Pip(python, None if needs_pip(version) else find_uv())


def conda_specs(python: str, programs: Sequence[str] = ()) -> list[str]:
    return [f"python={python}", *(["pip"] if needs_pip(python) else []), *programs]


def install_conda(
    installer: Installer,
    specs: Sequence[str],
    pins: Mapping[str, str],
    prefix: Path | None,
    final_prefix: str | None = None,
) -> dict[str, str]:
    """The versions chosen; with no `prefix`, only that. `final_prefix` is where a copy will run."""
    request = {
        "channel": conda_channel(),
        "specs": list(specs),
        "constraints": pin_lines(pins),
        "cache": str(cache_folder() / "conda"),
        "prefix": prefix and str(prefix),
        "final_prefix": final_prefix,
    }
    program = Path(__file__).with_name("conda_installer.py")
    own_path = {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    chosen: dict[str, str] = json.loads(
        installer.run([sys.executable, "-P", program, json.dumps(request)], own_path).stdout
    )
    return chosen


_QUESTION = """
import json, os, sys
folders = [folder for folder in sys.path if os.path.isdir(folder) and os.access(folder, os.R_OK)]
paths = [os.path.join(folder, name) for folder in folders for name in sorted(os.listdir(folder))]
found = [path for path in paths if path.endswith((".dist-info", ".egg-info"))]
print(json.dumps(["%d.%d" % sys.version_info[:2], found]))
"""


@dataclass(frozen=True)
class Interpreter:
    path: str
    version: str
    distributions: tuple[str, ...]  # the metadata folder of each package that it can import


def inspect_python(installer: Installer, python: str) -> Interpreter:
    try:
        answer = installer.run([python, "-B", "-c", _QUESTION]).stdout
        version, distributions = json.loads(answer.splitlines()[-1])
    except (HarnessError, ValueError, IndexError, TypeError) as error:
        raise UsageError(f"{python}: does not run as a Python; name one with --python") from error
    return Interpreter(python, version, tuple(distributions))
