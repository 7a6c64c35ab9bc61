"""Puts the watch into any Python that a case starts, and then runs the sitecustomize that this one hides."""

import importlib
import os
import sys
import types

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _start_watching():
    # type: () -> None
    package = types.ModuleType("_oddclip_worker")
    package.__path__ = [os.path.dirname(_FOLDER)]
    sys.modules[package.__name__] = package
    importlib.import_module("_oddclip_worker.watching").watch_this_interpreter()


def _run_the_hidden_one():
    # type: () -> None
    own = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ImportError as error:
        sys.modules["sitecustomize"] = own
        if "sitecustomize" not in str(error):
            raise


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _FOLDER]
try:
    _run_the_hidden_one()
finally:
    _start_watching()
