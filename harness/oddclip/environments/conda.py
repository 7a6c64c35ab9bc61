"""Programs, Python among them, from conda-forge."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from oddclip.environments.installer import Installer
from oddclip.environments.lock import pin_lines
from oddclip.environments.mirrors import conda_channel
from oddclip.environments.pypi import needs_pip
from oddclip.files.paths import cache_folder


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
