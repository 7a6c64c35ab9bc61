"""Which software a child has."""

import importlib
import sys

MYPY = False
if MYPY:
    from typing import Any, Dict, Optional


def describe_software(package, module):
    # type: (Optional[str], Optional[str]) -> Dict[str, Any]
    versions = {"python": "%d.%d.%d" % sys.version_info[:3]}
    for name in ("numpy", "torch"):
        if hasattr(sys.modules.get(name), "__version__"):
            versions[name] = str(sys.modules[name].__version__)
    imported = sys.modules.get(module or "")
    # The module's own word first: a checkout on the path can hide an installed distribution.
    version = getattr(imported, "__version__", None) or (package and _installed_version(package))
    if version:
        versions[package or module or ""] = str(version)
    torch = sys.modules.get("torch")
    on_gpu = torch.cuda.is_initialized() if torch is not None and hasattr(torch, "cuda") else None
    if torch is not None and on_gpu:
        versions["cuda"] = str(torch.version.cuda)
    return {
        "versions": versions,
        "version": str(version) if version else None,
        "imported_from": getattr(imported, "__file__", None),
        "used_gpu": on_gpu,
        "python": sys.executable,
    }


def _installed_version(package):
    # type: (str) -> Any
    try:
        return importlib.import_module("importlib.metadata").version(package)
    except ImportError:  # an old Python, or no such distribution
        return None
