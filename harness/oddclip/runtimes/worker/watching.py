"""Sets up the watch in one Python process: its seeds, its errors, and torch once that is imported."""

import atexit
import importlib
import os
import random
import signal
import sys
import threading

from . import cuda, project, wire
from .collectives import watch_collectives
from .exceptions import describe_chain, describe_current
from .importing import Announcer, when_imported
from .record import Record
from .surroundings import describe_software
from .tracing import Tracer
from .watch import Watch

MYPY = False
if MYPY:
    from typing import Any, Dict

# Makes a process print where it is. Harmless where nothing handles it.
SHOW_STACK = signal.SIGURG
HOOK_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "hook")
_ORDERS = "ODDCLIP_WATCH"
_faulthandler = None if wire.PYTHON_2 else importlib.import_module("faulthandler")  # type: Any


def pass_on(orders):
    # type: (Dict[str, Any]) -> None
    """From now on, every Python that this process starts is watched under these orders."""
    os.environ[_ORDERS] = str(wire.encode(orders).decode("ascii").strip())
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [HOOK_FOLDER, os.environ.get("PYTHONPATH")]))


def watch_this_interpreter():
    # type: () -> None
    """For a Python that a case started."""
    if _ORDERS not in os.environ:
        return
    orders = wire.decode(os.environ[_ORDERS].encode("ascii"))
    record = Record(orders["folder"])
    show_stack_on_request()
    watch = start(orders, record)
    watch.publishes = True
    if orders["describe"]:
        watch.describe = lambda: {"software": describe_software(*orders["describe"])}
    atexit.register(watch.publish)
    print_error = sys.excepthook

    def tell_and_print(kind, error, traceback):
        # type: (Any, Any, Any) -> None
        record.tell_if_heard(ending="raised", chain=describe_chain(error, traceback))
        print_error(kind, error, traceback)

    sys.excepthook = tell_and_print


def start(orders, record):
    # type: (Dict[str, Any], Record) -> Watch
    seed = orders["seed"]
    random.seed(seed)
    when_imported("numpy.random", lambda module: module.seed(seed))
    watch = Watch(record, orders)

    def attach(torch):
        # type: (Any) -> None
        if hasattr(torch, "optim") and hasattr(torch, "autograd"):
            # Seeding every kind of device takes milliseconds.
            generator = getattr(torch, "default_generator", torch) if orders["device"] == "cpu" else torch
            generator.manual_seed(seed)
            watch.attach(torch)
            if orders["gpu_memory"]:
                cuda.cap_memory(torch, orders["gpu_memory"])
            watch_collectives(watch, orders["device"])

    when_imported("torch", attach)
    when_imported("multiprocessing.process", lambda module: _watch_children(module, record))
    when_imported("multiprocessing.popen_fork", lambda module: _watch_deaths(module, record))
    _watch_threads(record)
    if orders["goal"]:
        _watch_exit(record)
        finders = sys.meta_path  # type: Any
        finders.insert(0, Announcer(lambda name: record.tell_if_heard(loading=name)))
        if orders["mirror"]:
            project.copy_links_before_writing(orders["mirror"])
    if orders["traced"]:
        Tracer(orders["folder"]).start()
    return watch


def show_stack_on_request():
    # type: () -> None
    if _faulthandler:
        _faulthandler.enable(2)
        _faulthandler.register(SHOW_STACK, 2)


def _watch_exit(record):
    # type: (Record) -> None
    """Trainers catch an error, print it and exit. Nothing else sees it then."""
    leave = sys.exit

    def exit(status=None):
        # type: (Any) -> Any
        if status and isinstance(threading.current_thread(), threading._MainThread):  # type: ignore[attr-defined]
            record.tell_if_heard(handled=describe_current())
        leave(status)

    sys.exit = exit


def _watch_threads(record):
    # type: (Record) -> None
    print_error = getattr(threading, "excepthook", None)

    def tell_and_print(death):
        # type: (Any) -> None
        if not issubclass(death.exc_type, SystemExit):
            record.tell_of_helper(describe_chain(death.exc_value, death.exc_traceback))
        print_error(death)  # type: ignore[misc]

    if print_error is None:  # before Python 3.8
        _watch_run(threading.Thread, "start", record)
    else:
        threading.excepthook = tell_and_print


def _watch_children(module, record):
    # type: (Any, Record) -> None
    """multiprocessing prints a child's error itself, and its parent need never look."""
    _watch_run(getattr(module, "BaseProcess", None) or module.Process, "_bootstrap", record)


def _watch_run(base, method, record):
    # type: (Any, str, Record) -> None
    """Tells of an error in `run`, which a subclass may replace, and which `method` leads to."""
    begin = getattr(base, method)

    def run_and_tell(helper, *args, **kwargs):
        # type: (Any, Any, Any) -> Any
        run = helper.run

        def watched_run():
            # type: () -> None
            try:
                run()
            except Exception:
                record.tell_of_helper(describe_current())
                raise

        helper.run = watched_run
        return begin(helper, *args, **kwargs)

    setattr(base, method, run_and_tell)


def _watch_deaths(module, record):
    # type: (Any, Record) -> None
    poll = module.Popen.poll
    fatal = {-signal.SIGSEGV: "SIGSEGV", -signal.SIGBUS: "SIGBUS", -signal.SIGABRT: "SIGABRT"}
    fatal.update({-signal.SIGFPE: "SIGFPE", -signal.SIGILL: "SIGILL"})

    def poll_and_tell(child, *args, **kwargs):
        # type: (Any, Any, Any) -> Any
        status = poll(child, *args, **kwargs)
        if status in fatal:
            death = {"type": "Signal", "message": "", "program": "python", "signal": fatal[status]}
            record.tell_of_helper([death])
        return status

    module.Popen.poll = poll_and_tell
