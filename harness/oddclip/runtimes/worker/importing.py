"""Imports a step's file, and acts on libraries whenever they are imported."""

import contextlib
import importlib
import os
import sys
import types

from .wire import clock

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, Iterator, List, Sequence

_loaded = {}  # type: Dict[str, Any]


def load_file(path, folders):
    # type: (str, Sequence[str]) -> Any
    if path not in _loaded:
        root, package = _package_of(path)
        for folder in [root] + list(reversed(folders)):
            if folder in sys.path:
                sys.path.remove(folder)
            sys.path.insert(0, folder)
        sys.argv[:] = [path]
        _loaded[path] = _execute(path, package)
    return _loaded[path]


def _package_of(path):
    # type: (str) -> Any
    root = os.path.dirname(path)
    names = []  # type: Any
    while os.path.isfile(os.path.join(root, "__init__.py")) and "." not in (os.path.basename(root) or "."):
        root, name = os.path.split(root)
        names.insert(0, name)
    return root, ".".join(names)


def _execute(path, package):
    # type: (str, str) -> Any
    stem = os.path.splitext(os.path.basename(path))[0].replace(".", "_")
    name = package + "." + stem if package else stem
    if package:
        importlib.import_module(package)
    if name in sys.modules:
        if os.path.splitext(getattr(sys.modules[name], "__file__", "") or "")[0] == os.path.splitext(path)[0]:
            return sys.modules[name]
        name += "_step"
    module = types.ModuleType(name)
    module.__file__ = path
    module.__package__ = package or None
    sys.modules[name] = module
    # From source each time: cached bytecode can miss an edit made within the same second.
    with open(path, "rb") as stream:
        code = compile(stream.read(), path, "exec", 0, True)
    eval(code, module.__dict__)
    return module


@contextlib.contextmanager
def announcing_imports(announce):
    # type: (Callable[[str], Any]) -> Iterator[None]
    """Names a module now and then while imports go on, which tells a slow import from one that is stuck."""
    finders = sys.meta_path  # type: List[Any]
    announcer = Announcer(announce)
    finders.insert(0, announcer)
    try:
        yield
    finally:
        if announcer in finders:
            finders.remove(announcer)


class Announcer(object):
    def __init__(self, announce):
        # type: (Callable[[str], Any]) -> None
        self.announce = announce
        self.pid = os.getpid()
        self.due = clock() + 0.25

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> None
        if clock() > self.due and os.getpid() == self.pid:
            self.due = clock() + 0.25
            self.announce(name)

    find_module = find_spec  # Python 2's protocol


def when_imported(name, act):
    # type: (str, Callable[[Any], Any]) -> None
    if sys.modules.get(name) is not None:
        act(sys.modules[name])
    else:
        finders = sys.meta_path  # type: Any
        finders.insert(0, _Hook(name, act))


class _Hook(object):
    def __init__(self, name, act):
        # type: (str, Callable[[Any], Any]) -> None
        self.name = name
        self.act = act
        self.busy = False

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if name != self.name or self.busy:
            return None
        self.busy = True
        try:
            spec = importlib.import_module("importlib.util").find_spec(name)
        finally:
            self.busy = False
        execute = getattr(getattr(spec, "loader", None), "exec_module", None)
        if execute is not None:

            def execute_then_act(module):
                # type: (Any) -> None
                execute(module)
                if module.__name__ == name:
                    self.act(module)

            spec.loader.exec_module = execute_then_act
        return spec

    # Python 2's protocol.
    def find_module(self, name, path=None):
        # type: (str, Any) -> Any
        return self if name == self.name and not self.busy else None

    def load_module(self, name):
        # type: (str) -> Any
        self.busy = True
        module = importlib.import_module(name)
        self.act(module)
        return module
