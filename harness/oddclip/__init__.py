"""oddclip runs odd audio through real training steps: it trains, or it gives a clear validation error.

The public names are those in `__all__`. Each is imported at its first use, so `import oddclip` is quick.
"""

import importlib

from oddclip import released

TYPE_CHECKING = False
if TYPE_CHECKING:
    from oddclip.api.crashes import triage
    from oddclip.api.session import Session
    from oddclip.errors import HarnessError, OddclipError, UnavailableError, UsageError
    from oddclip.judge.verdict import Verdict
    from oddclip.plugin import parametrize
    from oddclip.runner.result import Result
    from oddclip.runtimes.worker.batch import Batch, Clip

    __version__: str

__all__ = [
    "Batch",
    "Clip",
    "HarnessError",
    "OddclipError",
    "Result",
    "Session",
    "UnavailableError",
    "UsageError",
    "Verdict",
    "__version__",
    "parametrize",
    "triage",
]

_HOMES = {
    "Batch": "runtimes.worker.batch",
    "Clip": "runtimes.worker.batch",
    "HarnessError": "errors",
    "OddclipError": "errors",
    "Result": "runner.result",
    "Session": "api.session",
    "UnavailableError": "errors",
    "UsageError": "errors",
    "Verdict": "judge.verdict",
    "parametrize": "plugin",
    "triage": "api.crashes",
}

released.install()

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version(__name__)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
