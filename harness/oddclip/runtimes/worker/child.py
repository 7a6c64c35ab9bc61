"""The life of one child: from the fork to its last word."""

import importlib
import os
import random
import resource
import signal
import sys
import tempfile
import time

from . import processes, surroundings, wire
from .batch import Batch, read_returned
from .exceptions import describe_current
from .importing import announcing_imports, load_file, when_imported
from .record import Record
from .watch import Watch

MYPY = False
if MYPY:
    from typing import Any, Dict, List

# Makes a child print where it is. Harmless where nothing handles it.
SHOW_STACK = signal.SIGURG


def live(staging, request, log):
    # type: (str, Dict[str, Any], int) -> None
    """Never returns."""
    pid = os.getpid()
    try:
        record = Record(os.path.join(staging, request["folder"]))
        _isolate(log, record.folder)
        record.tell()
        facts = _act(staging, request, record)
        # A step that forks may come back twice.
        if os.getpid() == pid:
            flush()
            usage = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
            record.tell(peak_memory=max(each.ru_maxrss for each in usage) * 1024, **facts)
            while True:  # the supervisor looks at what it holds, and then ends it
                time.sleep(60)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)


def use_temporary_folder(folder):
    # type: (str) -> None
    # multiprocessing makes sockets in it, whose paths hold 107 bytes at most.
    if len(folder) < 70:
        if not os.path.isdir(folder):
            os.mkdir(folder)
        os.environ["TMPDIR"] = tempfile.tempdir = folder


def _isolate(log, folder):
    # type: (int, str) -> None
    os.setpgid(0, 0)
    processes.die_with_parent()
    processes.volunteer_for_oom_kill()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)
    use_temporary_folder(os.path.join(folder, "tmp"))
    if not wire.PYTHON_2:
        faulthandler = importlib.import_module("faulthandler")
        faulthandler.enable(2)
        faulthandler.register(SHOW_STACK, 2)


def _act(staging, request, record):
    # type: (str, Dict[str, Any], Record) -> Dict[str, Any]
    if request["do"] == "find-gpu":
        return dict(surroundings.describe_gpu(), ending="returned")
    try:
        with announcing_imports(lambda name: record.tell(importing=name)):
            function = getattr(load_file(request["file"], request["folders"]), request["function"])
    except BaseException:
        return {"ending": "unloadable", "chain": describe_current()}
    record.tell(importing=None)

    batch = Batch(staging, request)
    clip_ids = [clip.id for clip in batch.clips]
    if request["in_workdir"]:
        os.chdir(batch.workdir)
    watch = Watch()
    _seed(batch.seed)
    when_imported("torch", watch.attach)
    # Touching every name copies its page from the parent, which takes milliseconds.
    earlier = set(sys.modules if request["describe"] else ())
    try:
        value = function(batch)
        if watch.torch is not None and watch.torch.cuda.is_initialized():
            watch.torch.cuda.synchronize()  # an error in a kernel may still be on its way
        facts = read_returned(value, clip_ids) if request["do"] == "step" else {}
        facts.update(training=watch.facts(), ending="returned")
    except BaseException:
        facts = {"ending": "raised", "chain": describe_current()}
    if request["describe"]:
        facts["modules"] = _modules_since(earlier, staging)
        facts["software"] = surroundings.describe_software(request["package"], request["module"])
    return facts


def _seed(seed):
    # type: (int) -> None
    random.seed(seed)
    when_imported("numpy.random", lambda module: module.seed(seed))
    when_imported("torch", lambda module: getattr(module, "manual_seed", id)(seed))


def _modules_since(earlier, staging):
    # type: (Any, str) -> List[str]
    names = []
    for name, module in list(sys.modules.items()):
        # Through __dict__, since lazy modules import or warn on any other access.
        file = getattr(module, "__dict__", {}).get("__file__") if name not in earlier else None
        if isinstance(file, str) and not file.startswith(staging) and not name.endswith("main__"):
            names.append(name)
    return names


def flush():
    # type: () -> None
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except Exception:
            continue  # the step closed or replaced it
    processes.LIBC.fflush(None)
