"""Runs a training command in a child: inside this Python where it can, else as the program that it names."""

import os
import re
import runpy
import signal
import subprocess
import sys
import threading
import time

from . import project
from .batch import signal_name
from .exceptions import describe_current
from .watching import HOOK_FOLDER

MYPY = False
if MYPY:
    from typing import Any, Dict, List, Optional, Tuple

_PYTHON = re.compile(r"python[\d.]*$")
# A shell script may set PYTHONPATH afresh, and the watch must get back on it.
_SHIM = """#!/bin/sh
PYTHONPATH="$ODDCLIP_HOOK${PYTHONPATH:+:$PYTHONPATH}" exec %s "$@"
"""


class Command(object):
    """Made once for a case, before its ranks are forked: it enters the project and sets the variables."""

    def __init__(self, staging, request):
        # type: (str, Dict[str, Any]) -> None
        self.staging = staging
        self.root = request["project"]
        folder = os.path.join(staging, request["folder"])
        self.mirror = project.enter(self.root, folder, staging, request["may_mount"])
        os.environ["PWD"] = self._seen(request["cwd"])
        os.chdir(os.environ["PWD"])
        os.environ.update((name, self._seen(value)) for name, value in request["variables"].items())
        if "PYTHONPATH" in os.environ:
            os.environ["PYTHONPATH"] = self._seen(os.environ["PYTHONPATH"])
        os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
        self.preparations = [self._resolved(words) for words in request["prepare"]]
        self.prepared = os.path.join(folder, "prepared")
        self.words = self._resolved(request["words"])
        self.entry = _entry(self.words) if request["forks"] else None

    def prepare(self, rank):
        # type: (Optional[int]) -> Optional[Dict[str, Any]]
        """Runs what comes before the training in the first rank, while others wait. Returns a failure."""
        if not self.preparations:
            return None
        if rank:
            while not os.path.exists(self.prepared):
                time.sleep(0.02)
            return None
        for words in self.preparations:
            entry = _entry(words) if self.entry else None
            facts = _run_here(entry) if entry else self._call(words)
            os.chdir(os.environ["PWD"])
            if facts["ending"] != "returned":
                return facts
        os.mkdir(self.prepared)
        return None

    def become(self):
        # type: () -> Dict[str, Any]
        """Returns only if the program cannot be started."""
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        try:
            os.execvpe(self.words[0], self.words, self._variables_for(self.words))
        except OSError as error:
            return _unstartable(self.words, error)

    def run_here(self):
        # type: () -> Dict[str, Any]
        assert self.entry is not None
        facts = _run_here(self.entry)
        if facts["ending"] == "returned":
            getattr(threading, "_shutdown", dict)()  # training may go on in a thread
        return facts

    def _call(self, words):
        # type: (List[str]) -> Dict[str, Any]
        try:
            status = subprocess.call(words, env=self._variables_for(words))
        except OSError as error:
            return _unstartable(words, error)
        if status < 0:
            return {"ending": "died", "signal": signal_name(-status)}
        return {"ending": "died", "exit_status": status} if status else {"ending": "returned"}

    def _variables_for(self, words):
        # type: (List[str]) -> Dict[str, str]
        if words[0] == sys.executable:
            return dict(os.environ)
        path = os.pathsep.join([os.path.join(self.staging, "bin"), os.environ["PATH"]])
        return dict(os.environ, ODDCLIP_HOOK=HOOK_FOLDER, PATH=path)

    def _resolved(self, words):
        # type: (List[str]) -> List[str]
        words = [self._seen(word) for word in words]
        is_python = words[0] in ("python", "python3") or _is_this_python(_program(words[0]))
        return [sys.executable if is_python else words[0]] + words[1:]

    def owns(self, file):
        # type: (str) -> bool
        """Whether a module is the project's own. Such a one may read its arguments or write as it loads."""
        return (
            file.startswith(self.root + os.sep)
            and "-packages" + os.sep not in file
            and not file.startswith(sys.prefix + os.sep + "lib")
        )

    def _seen(self, text):
        # type: (str) -> str
        """With paths into the project led into its mirror."""
        if self.mirror is None:
            return text
        kept = "|".join(re.escape(each) for each in (self.staging, os.path.dirname(sys.executable)))
        pattern = r"(?<![\w./-])(?!%s)%s(?![^/:,\s\]'\"])" % (kept, re.escape(self.root))
        return re.sub(pattern, lambda _: self.mirror or "", text)


def _run_here(entry):
    # type: (Tuple[Optional[str], List[str]]) -> Dict[str, Any]
    module, sys.argv[:] = entry
    first = os.getcwd() if module else os.path.dirname(os.path.realpath(sys.argv[0]))
    # Relative entries of PYTHONPATH start from the command's folder, as they would in a new Python.
    listed = os.environ["PYTHONPATH"].split(os.pathsep)[1:]
    sys.path[:0] = [first] + [os.path.abspath(each) for each in listed]
    sys.path_importer_cache.clear()
    try:
        if module:
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(os.path.abspath(sys.argv[0]), run_name="__main__")
    except SystemExit as leaving:
        if leaving.code:
            if not isinstance(leaving.code, int):
                sys.stderr.write("%s\n" % leaving.code)
            return {
                "ending": "died",
                "exit_status": leaving.code & 255 if isinstance(leaving.code, int) else 1,
            }
    except BaseException:
        return {"ending": "raised", "chain": describe_current()}
    return {"ending": "returned"}


def _unstartable(words, error):
    # type: (List[str], OSError) -> Dict[str, Any]
    return {"ending": "unloadable", "problem": "%s: %s" % (words[0], error.strerror)}


def write_shims(staging):
    # type: (str) -> None
    """`python`, and each console script beside it, for the front of a shell script's PATH."""
    shims, programs = os.path.join(staging, "bin"), os.path.dirname(sys.executable)
    if os.path.isdir(shims):
        return
    os.mkdir(shims)
    targets = {name: os.path.join(programs, name) for name in os.listdir(programs)}
    targets = {name: path for name, path in targets.items() if _is_script_of_this_python(path)}
    targets.update(python=sys.executable, python3=sys.executable)
    for name, path in targets.items():
        with open(os.path.join(shims, name), "w") as stream:
            stream.write(_SHIM % ("'%s'" % path.replace("'", "'\\''")))
        os.chmod(os.path.join(shims, name), 0o755)


def _entry(words):
    # type: (List[str]) -> Optional[Tuple[Optional[str], List[str]]]
    """The module, if it is one, and sys.argv. None for what must be a process of its own."""
    if words[0] != sys.executable:
        script = _program(words[0])
        return (None, [script] + words[1:]) if _is_script_of_this_python(script) else None
    rest = words[1:]
    while rest[:1] == ["-u"]:
        rest = rest[1:]
    if rest[:1] == ["-m"] and rest[1:]:
        return rest[1], ["-m"] + rest[2:]
    return (None, rest) if rest and os.path.isfile(rest[0]) else None


def _program(name):
    # type: (str) -> str
    folders = [""] if os.sep in name else os.environ["PATH"].split(os.pathsep)
    found = (os.path.join(folder, name) for folder in folders)
    return next((path for path in found if os.path.isfile(path) and os.access(path, os.X_OK)), "")


def _is_this_python(path):
    # type: (str) -> bool
    # A link alone tells two virtual environments apart, so only the folders are resolved.
    folders = {os.path.realpath(os.path.dirname(each)) for each in (path, sys.executable)}
    is_same = len(folders) == 1 and os.path.realpath(path) == os.path.realpath(sys.executable)
    return bool(_PYTHON.match(os.path.basename(path))) and is_same


def _is_script_of_this_python(path):
    # type: (str) -> bool
    try:
        with open(path, "rb") as stream:
            head = str(stream.read(1024).decode("ascii", "ignore"))
    except EnvironmentError:
        return False
    # Installers write the second form where the path is long or has a space.
    found = re.match(r"""#!/bin/sh\n'''exec' ["']?(.+?)["']? "\$0"|#! ?(?:/usr/bin/env )?(\S+)\n""", head)
    return found is not None and _is_this_python(_program(found.group(1) or found.group(2)))
