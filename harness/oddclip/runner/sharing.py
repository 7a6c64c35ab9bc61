"""What the runners of one pool learn once between them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, TypeVar

from oddclip.runner.workers import Family

Value = TypeVar("Value")


class Once:
    """Values by key. The first thread to ask makes one while others wait; if that raises, the next tries."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, Lock] = {}

    def __call__(self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._locks.setdefault(key, Lock()):
            if key not in self._values:
                self._values[key] = make()
            value: Value = self._values[key]
            return value


@dataclass(frozen=True)
class Shared:
    """A runner that is alone has one of its own."""

    family: Family = field(default_factory=Family)
    gpu_faults: dict[str, str] = field(default_factory=dict)  # why a GPU is no longer used, by its UUID
    controls: Once = field(default_factory=Once)
    fits: Once = field(default_factory=Once)
