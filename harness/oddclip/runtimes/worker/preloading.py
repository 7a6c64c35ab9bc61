"""Learns what the control imports, and imports that in the parent as the control would have got it.

What is learnt is a list in the control's order: `name` is a module, `NAME=value` a variable that the script
set before the modules after it, and `!name` a package that the parent would find elsewhere, or not at all.
Last come the regular expressions that it compiled, as `~FLAGS PATTERN`.
"""

import collections
import importlib
import os
import re
import sys

from .wire import PYTHON_2

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, List, Sequence, Set

# These keep the parent fit to fork, and differ between cases or ranks.
_NOT_FOR_THE_PARENT = re.compile(r"_NUM_THREADS$|PARALLELISM$|VISIBLE_DEVICES$|RANK$|WORLD_SIZE$|^MASTER_")
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


class Imports(object):
    """What is imported from now on. `is_private` tells the paths of the case and of the project."""

    def __init__(self, is_private):
        # type: (Callable[[str], bool]) -> None
        self.is_private = is_private
        self.earlier = set(sys.modules)
        self.entries = []  # type: List[str]
        self.folders = list(sys.path)
        self.withheld = set()  # type: Set[str]
        self.is_script = False
        self.earlier_patterns = _compiled_patterns()
        self.asked = []  # type: List[str]  # what the step's own code imported or set, loaded before or not

    def follow_imports(self):
        # type: () -> None
        builtins = sys.modules["__builtin__" if PYTHON_2 else "builtins"]  # type: Any
        load = builtins.__import__

        def note_and_import(*args, **kwargs):
            # type: (Any, Any) -> Any
            is_statement = len(args) > 3 and isinstance(args[1], dict) and not isinstance(args[3], list)
            if is_statement and _is_the_steps_own(args[1]):
                self.asked.append("%s %r" % (args[0], args[3:]))
            elif 0 < len(args) <= 3:
                self._note_call(args[0])
            return load(*args, **kwargs)

        builtins.__import__ = note_and_import
        # A step may hold import_module from before now. Python 2's goes through __import__.
        machinery = getattr(importlib, "_bootstrap", None)  # type: Any
        if hasattr(machinery, "_gcd_import"):
            load_by_name = machinery._gcd_import

            def note_and_import_by_name(name, *args, **kwargs):
                # type: (str, Any, Any) -> Any
                self._note_call(name)
                return load_by_name(name, *args, **kwargs)

            machinery._gcd_import = note_and_import_by_name

    def follow_script(self):
        # type: () -> None
        """A script runs in the child alone, so the parent lacks its sys.path and its variables."""
        self.is_script = True
        put = os.putenv

        def putenv(name, value):
            # type: (Any, Any) -> None
            put(name, value)
            name, value = map(getattr(os, "fsdecode", str), (name, value))
            if self._is_called_by_script() and not _NOT_FOR_THE_PARENT.search(name):
                self._note_modules()
                if not self.is_private(value + os.sep):
                    self.entries.append(name + "=" + value)
                    self.asked.append(self.entries[-1])

        os.putenv = putenv

    def learnt(self):
        # type: () -> List[str]
        self._note_modules()
        kept = [each for each in self.entries if each.partition(".")[0] not in self.withheld]
        patterns = sorted(each for each in _compiled_patterns() - self.earlier_patterns if len(each) < 2000)
        return kept and ["!" + name for name in sorted(self.withheld)] + kept + patterns

    def wanted(self):
        # type: () -> List[str]
        """While this stays the same, what an earlier control imported is what this one would have."""
        asked = list(collections.OrderedDict.fromkeys(self.asked))
        for folder in (each for each in sys.path if each not in self.folders and os.path.isdir(each)):
            for name in sorted(each.partition(".")[0] for each in os.listdir(folder)):
                file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
                if isinstance(file, str) and not file.startswith(folder):
                    asked.append("!" + name)  # it might have come from there
        return asked

    def _note_call(self, name):
        # type: (str) -> None
        """Of __import__ or import_module, which no statement shows."""
        frame = sys._getframe(1).f_back  # type: Any
        while frame and frame.f_globals.get("__name__") == "importlib":
            frame = frame.f_back
        is_watch = frame and str(frame.f_globals.get("__name__")).startswith("_oddclip_worker")
        if frame and not is_watch and _is_the_steps_own(frame.f_globals):
            self.asked.append(str(name))

    def _note_modules(self):
        # type: () -> None
        for name, module in list(sys.modules.items()):
            # Through __dict__, since lazy modules import or warn on any other access.
            file = getattr(module, "__dict__", {}).get("__file__") if name not in self.earlier else None
            self.earlier.add(name)
            if not isinstance(file, str) or name.endswith("main__"):
                continue
            if self.is_script and "." not in name and (self.is_private(file) or self._is_added(name, file)):
                self.withheld.add(name)
            elif not self.is_private(file):
                self.entries.append(name)

    def _is_added(self, name, file):
        # type: (str, str) -> bool
        """Whether it came from a folder that the command put on sys.path."""
        folder = os.path.dirname(file)
        folder = os.path.dirname(folder) if os.path.basename(folder) == name else folder
        is_added = folder in sys.path and folder not in self.folders
        # Libraries add folders of their own, for what they bundle, and do so in the parent too.
        return is_added and not any(folder.startswith(each + os.sep) for each in self.folders if each)

    def _is_called_by_script(self):
        # type: () -> bool
        frame = sys._getframe(2)  # type: Any
        while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc", "UserDict"):
            frame = frame.f_back
        return self.is_private(frame.f_code.co_filename)


def _is_the_steps_own(namespace):
    # type: (Dict[str, Any]) -> bool
    file = str(namespace.get("__file__") or _STANDARD_LIBRARY)  # libraries generate code that has none
    return not file.startswith(_STANDARD_LIBRARY) and "-packages" + os.sep not in file


def _compiled_patterns():
    # type: () -> Set[str]
    keys = [key[:3] for key in list(getattr(re, "_cache", ()))]
    return {"~%d %s" % (flags, pattern) for kind, pattern, flags in keys if kind is str}


class Withheld(BaseException):
    """Not an ImportError, which a library would take to mean that it must do without."""


class _Withholder(object):
    def __init__(self, names):
        # type: (Set[str]) -> None
        self.names = names

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> None
        if name in self.names:
            raise Withheld(name)

    find_module = find_spec  # Python 2's protocol


def preload(entries):
    # type: (Sequence[str]) -> None
    withholder = _Withholder({each[1:] for each in entries if each.startswith("!")})
    finders = sys.meta_path  # type: List[Any]
    finders.insert(0, withholder)
    before = {}  # type: Dict[str, Any]
    try:
        for entry in entries:
            name, is_variable, value = entry.partition("=")
            if entry.startswith("~"):
                _compile(*entry[1:].split(" ", 1))
            elif is_variable:
                before.setdefault(name, os.environ.get(name))
                os.environ[name] = value
            elif not name.startswith("!"):
                _import(name, withholder.names)
    finally:
        finders.remove(withholder)
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


def _compile(flags, pattern):
    # type: (str, str) -> None
    try:
        re.compile(pattern, int(flags))
    except re.error:
        pass  # it held a clip's name, which the host has changed


def _import(name, withheld):
    # type: (str, Set[str]) -> None
    package = name.partition(".")[0]
    try:
        if package not in withheld:
            importlib.import_module(name)
    except Withheld:
        withheld.add(package)  # it needs what only the child can import
    except (Exception, SystemExit):
        pass  # the child imports it itself, in whatever way made it work
