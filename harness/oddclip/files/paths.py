"""Where oddclip keeps what it ships and what it builds."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent


def bundled(name: str) -> Path:
    """`cases` or `fixtures`: inside the package in a wheel, at the top of a checkout."""
    installed = PACKAGE / "bundled" / name
    return installed if installed.is_dir() else PACKAGE.parent.parent / name


def is_installed(path: Path) -> bool:
    return path.resolve().is_relative_to(PACKAGE)


def at_home(name: str | Path) -> Path:
    """Expands `~`. As in a shell, and unlike in pathlib, the name of no user stays as it is."""
    return Path(os.path.expanduser(name))


def cache_folder() -> Path:
    if chosen := os.environ.get("ODDCLIP_CACHE"):
        return at_home(chosen).absolute()
    import platformdirs

    return platformdirs.user_cache_path("oddclip")
