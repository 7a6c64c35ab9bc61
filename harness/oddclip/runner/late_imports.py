"""Remembers between runs what a step imports late, which saves the next run the control that finds out."""

import hashlib
from contextlib import suppress
from pathlib import Path

import msgspec

from oddclip.environments.installer import SECRET_NAME
from oddclip.errors import UsageError
from oddclip.files.paths import cache_folder
from oddclip.files.writing import write_text
from oddclip.judge.batch import Evidence


class LateImports(msgspec.Struct, frozen=True):
    """For the worker to import beforehand, and what a control that ran after that was seen to do."""

    modules: tuple[str, ...]
    asked: tuple[str, ...]
    missed: frozenset[str]  # that it imported all the same
    updates: int

    @classmethod
    def of(cls, modules: tuple[str, ...], control: Evidence) -> "LateImports":
        missed = frozenset(each for each in imported_by(control) if not each.startswith("~"))
        return cls(modules, control.outcome.main.asked, missed, control.training.updates)

    @property
    def holds_a_secret(self) -> bool:
        """A script's variables are among the entries, and CI shares its cache."""
        entries = (each.partition("=") for each in (*self.modules, *self.asked))
        return any(equals and SECRET_NAME.search(name) for name, equals, _ in entries)


def imported_by(control: Evidence) -> tuple[str, ...]:
    """As worker/preloading.py lists it."""
    return max((each.modules for each in control.outcome.processes if each.is_copy), key=len, default=())


def recall(key: object) -> LateImports | None:
    """It holds only while a control is seen to do the same, since the step may have been edited."""
    try:
        return msgspec.json.decode(_file(key).read_bytes(), type=LateImports)
    except (OSError, msgspec.MsgspecError):
        return None


def remember(key: object, imports: LateImports | None) -> None:
    """None forgets. A cache that cannot be written only costs time."""
    with suppress(OSError, UsageError, UnicodeError):
        if imports and not imports.holds_a_secret:
            write_text(_file(key), msgspec.json.encode(imports).decode())
        else:
            _file(key).unlink()


def _file(key: object) -> Path:
    return cache_folder() / "imports" / f"{hashlib.sha256(ascii(key).encode()).hexdigest()[:24]}.json"
