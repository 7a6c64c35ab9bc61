"""The fork server: imports once, then forks for each request. It never runs a step itself."""

import fcntl
import gc
import os
import resource
import select
import shutil
import signal
import sys

from . import child, command, copying, cuda, huge_pages, importing, loop, preloading, processes, record, wire
from .exceptions import describe_current
from .supervision import HostGone, Supervisor

MYPY = False
if MYPY:
    from typing import Any, Dict, Optional, Set

# Libraries read these as they are imported, so the folder stays, and the host empties it after each case.
CASE_CACHES = os.environ.pop("ODDCLIP_CASE_CACHES", "").split()


def serve(staging):
    # type: (str) -> None
    staging = os.path.abspath(staging)
    try:
        while True:
            _settle(staging)
            staging_of_copy = _answer_requests(staging, _connect(staging))
            if not staging_of_copy:
                break
            if os.getcwd() == staging:
                os.chdir(staging_of_copy)
            staging = staging_of_copy
    except HostGone:
        processes.end_all()
        shutil.rmtree(staging, ignore_errors=True)  # the host was killed, and cannot
    except BaseException:
        sys.excepthook(*sys.exc_info())
        processes.end_all()
        os._exit(1)
    processes.end_all()
    os._exit(0)  # a toolkit's exit handlers and threads can take seconds, or for ever


def _settle(staging):
    # type: (str) -> None
    processes.adopt_orphans()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    child.use_temporary_folder(os.path.join(staging, "tmp"))
    for name in CASE_CACHES:
        os.environ[name] = os.path.join(staging, "caches", name.lower())


def _connect(staging):
    # type: (str) -> int
    try:
        return wire.connect(staging, "socket")
    except EnvironmentError:
        raise HostGone()


def _answer_requests(staging, host):
    # type: (str, int) -> Optional[str]
    """Returns None when told to quit. In a new copy of this worker, it returns the copy's staging folder."""
    spared = set()  # type: Set[int]
    leftovers = copying.Leftovers()
    forks = 0
    ahead = None  # type: Optional[child.Child]
    while True:
        request = _receive(host)
        if ahead and not (request["do"] == "step" and processes.is_alive(ahead.pid)):
            ahead.dismiss()
            ahead = None
        if request["do"] == "quit":
            return None
        if request["do"] == "copy":
            pid = 0 if leftovers.exist() else copying.fork_worker(request["output"], request["token"])
            if pid is None:
                os.close(host)
                return str(request["staging"])
            _reply(host, request, pid=pid)
            continue
        if request["do"] == "settle":  # the last case's processes have ended by now
            _reply(host, request)
            continue
        if request["do"] == "import":
            with leftovers.noting(), huge_pages.gathering(request["gathers"]):
                facts = _import(request, host)
            _reply(host, request, processes=[facts])
            spared = set(processes.descendants())  # what an import started serves every case
            continue
        if request["do"] == "command":
            command.write_shims(staging)
        supervisor = Supervisor(staging, request, host, spared, ahead or child.Child(staging, [host]))
        forks += 1
        # Huge pages and a waiting child hold a little more memory, which must not count against a limit.
        gathers = forks == huge_pages.WORTH_IT_AFTER_FORKS and not request["memory"]
        looks_ahead = request["do"] == "step" and request["forks"] and not (gathers or request["memory"])
        ahead = supervisor.fork_ahead() if looks_ahead else None
        _reply(host, request, **supervisor.outcome())
        supervisor.clean_up()
        if gathers:
            huge_pages.gather()


def _receive(host):
    # type: (int) -> Any
    try:
        return wire.receive(host)
    except (OSError, EOFError):
        raise HostGone()


def _reply(host, request, **answer):
    # type: (int, Dict[str, Any], Any) -> None
    try:
        wire.send(host, dict(answer, number=request["number"]))
    except OSError:
        raise HostGone()


class ImportStalled(BaseException):
    pass


def _import(request, host):
    # type: (Dict[str, Any], int) -> Dict[str, Any]
    def notice_host_gone(*_):
        # type: (Any) -> None
        if select.select([host], [], [], 0)[0]:
            raise HostGone()

    def give_up(*_):
        # type: (Any) -> None
        raise ImportStalled()

    def go_on(name):
        # type: (str) -> None
        signal.setitimer(signal.ITIMER_REAL, request["import_timeout"])
        _reply(host, request, importing=name)

    # An import takes many seconds, and nothing reads the socket meanwhile.
    signal.signal(signal.SIGIO, notice_host_gone)
    signal.signal(signal.SIGALRM, give_up)
    flags = fcntl.fcntl(host, fcntl.F_GETFL)
    fcntl.fcntl(host, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(host, fcntl.F_SETFL, flags | os.O_ASYNC)
    # Imports make millions of objects that stay; looking for garbage among them is wasted time.
    gc.disable()
    try:
        notice_host_gone()
        signal.setitimer(signal.ITIMER_REAL, request["import_timeout"])
        with importing.announcing_imports(go_on), cuda.held_back(request["device"]):
            if request["file"]:
                importing.load_file(request["file"], request["folders"])
            preloading.preload(request["modules"])
        if hasattr(sys.modules.get("torch"), "nn"):
            loop.intercept_modules(sys.modules["torch"])
    except HostGone:
        raise
    except BaseException as error:
        ending = "stalled" if isinstance(error, ImportStalled) else "unloadable"
        return {"ending": ending, "chain": describe_current()}
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        if signal.getsignal(signal.SIGALRM) is give_up:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
        fcntl.fcntl(host, fcntl.F_SETFL, flags)
        signal.signal(signal.SIGIO, signal.SIG_IGN)
        # A child's collector would otherwise touch, and so copy, every page of the parent.
        getattr(gc, "freeze", gc.collect)()
        gc.enable()
        record.flush()
    return {"ending": "returned"}
