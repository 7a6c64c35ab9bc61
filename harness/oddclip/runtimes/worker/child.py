"""The life of one child, and of its copies if there are ranks: from the fork to the last word."""

import fcntl
import os
import resource
import signal
import socket
import sys
import tempfile
import time

from . import cuda, machine, processes, surroundings, watching, wire
from .batch import Batch, read_returned
from .command import Command
from .exceptions import describe_current
from .importing import announcing_imports, load_file, when_imported
from .preloading import Imports
from .record import Record, flush

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, List, Optional


class Child(object):
    """A fork that waits for its request, so it can be made while the case before it runs."""

    def __init__(self, staging, unwanted):
        # type: (str, List[int]) -> None
        """It closes the `unwanted` descriptors. What it prints can be read from `log`."""
        self.log, log_end = os.pipe()
        fcntl.fcntl(self.log, fcntl.F_SETFD, fcntl.FD_CLOEXEC)
        requests, self._requests = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                for descriptor in unwanted + [self.log, self._requests]:
                    os.close(descriptor)
                _isolate(log_end)
                request = wire.receive(requests)
                os.close(requests)
                _live(staging, request)
            finally:
                os._exit(1)
        os.close(log_end)
        os.close(requests)

    def start(self, request):
        # type: (Dict[str, Any]) -> None
        try:
            wire.send(self._requests, request)
        except OSError:
            pass  # it was killed, as its supervisor will see
        os.close(self._requests)

    def dismiss(self):
        # type: () -> None
        """In place of `start`."""
        processes.kill(self.pid)
        processes.reap(self.pid)
        os.close(self._requests)
        os.close(self.log)


def _live(staging, request):
    # type: (str, Dict[str, Any]) -> None
    """Never returns."""
    try:
        record = Record(os.path.join(staging, request["folder"]))
        use_temporary_folder(os.path.join(record.folder, "tmp"))
        command = Command(staging, request) if request["do"] == "command" else None
        rank = _fork_ranks(request.get("ranks"))
        pid = os.getpid()
        record.tell(is_copy=True, rank=rank, cuda_started_at=cuda.started_at())
        if request["do"] == "find-gpu":
            facts = dict(machine.describe_gpu(), ending="returned")
        else:
            orders = dict(request["watch"], folder=record.folder, mirror=command and command.mirror)
            watching.pass_on(orders)
            if command:
                facts = _run_command(command, request, orders, record, rank)
            else:
                facts = _call_step(Batch(staging, dict(request, rank=rank or 0)), request, orders, record)
        # A step that forks may come back twice.
        if os.getpid() == pid:
            flush()
            usage = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
            facts.update(cuda.memory_facts())
            record.tell(peak_memory=max(each.ru_maxrss for each in usage) * 1024, **facts)
            while True:  # the supervisor looks at what it holds, and then ends it
                time.sleep(60)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0 if request["do"] != "command" else 1)


def use_temporary_folder(folder):
    # type: (str) -> None
    # multiprocessing makes sockets in it, whose paths hold 107 bytes at most.
    if len(folder) < 70:
        if not os.path.isdir(folder):
            os.mkdir(folder)
        os.environ["TMPDIR"] = tempfile.tempdir = folder


def _isolate(log):
    # type: (int) -> None
    os.setpgid(0, 0)
    processes.die_with_parent()
    processes.volunteer_for_oom_kill()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)
    watching.show_stack_on_request()


def _fork_ranks(count):
    # type: (Optional[int]) -> Optional[int]
    """Returns in each copy, with its rank, and with the variables that torchrun would set."""
    if not count:
        return None
    port, rank = _free_port(), 0
    # print writes a line and its end apart, so the ranks' lines would run into each other.
    getattr(sys.stdout, "reconfigure", dict)(line_buffering=True, write_through=False)
    for other in range(1, count):
        # Through a parent that exits, so that the supervisor adopts the copy and learns how it ends.
        between = os.fork()
        if between == 0:
            if os.fork():
                os._exit(0)
            rank = other
            break
        os.waitpid(between, 0)
    values = {
        "RANK": rank, "LOCAL_RANK": rank, "ROLE_RANK": rank, "GROUP_RANK": 0, "GROUP_WORLD_SIZE": 1,
        "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count, "ROLE_WORLD_SIZE": count,
        "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "TORCHELASTIC_RUN_ID": "oddclip",
    }  # fmt: skip
    os.environ.update((name, str(value)) for name, value in values.items())
    return rank


def _free_port():
    # type: () -> int
    probe = socket.socket()
    try:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
    finally:
        probe.close()


def _call_step(batch, request, orders, record):
    # type: (Batch, Dict[str, Any], Dict[str, Any], Record) -> Dict[str, Any]
    try:
        with announcing_imports(lambda name: record.tell(importing=name)):
            function = getattr(load_file(request["file"], request["folders"]), request["function"])
    except BaseException:
        return {"ending": "unloadable", "chain": describe_current()}
    record.tell(importing=None)

    clip_ids = [clip.id for clip in batch.clips]
    if request["in_workdir"]:
        os.chdir(batch.workdir)
    describe = _describer(request, lambda file: file.startswith(os.path.dirname(record.folder)))
    if batch.device == "cuda" and batch.rank:
        when_imported("torch", lambda torch: cuda.default_to(torch, batch.rank))
    watch = watching.start(orders, record)
    try:
        value = function(batch)
        if watch.torch is not None and watch.torch.cuda.is_initialized():
            watch.torch.cuda.synchronize()  # an error in a kernel may still be on its way
        facts = read_returned(value, clip_ids) if request["do"] == "step" else {}
        facts.update(training=watch.facts(), ending="returned")
    except BaseException:
        facts = {"ending": "raised", "chain": describe_current()}
    return dict(facts, asked_phase=batch.was_phase_read, **describe())


def _run_command(command, request, orders, record, rank):
    # type: (Command, Dict[str, Any], Dict[str, Any], Record, Optional[int]) -> Dict[str, Any]
    if not request["ranks"]:
        # A launcher's default port would be the same on every worker.
        os.environ["MASTER_PORT"] = os.environ["PET_MASTER_PORT"] = str(_free_port())
    record.tell(importing=None, is_forked=command.entry is not None, is_mirrored=bool(command.mirror))
    if command.entry is None:
        return command.prepare(rank) or command.become()
    describe = _describer(request, lambda file: file.startswith(command.staging) or command.owns(file))
    watch = watching.start(orders, record)
    watch.publishes, watch.describe = True, describe
    facts = command.prepare(rank) or command.run_here()
    watch.publish()
    return dict(facts, **describe())


def _describer(request, is_private):
    # type: (Dict[str, Any], Callable[[str], bool]) -> Callable[[], Dict[str, Any]]
    """For the control: what it ran on, and the modules that it imported from now on."""
    if not request["watch"]["describe"]:
        return dict  # touching every name copies its page from the parent, which takes milliseconds
    imports = Imports(is_private)
    imports.follow_imports()
    if request["do"] == "command":
        imports.follow_script()
    return lambda: {
        "modules": imports.learnt(),
        "asked": imports.wanted(),
        "software": surroundings.describe_software(*request["watch"]["describe"]),
    }
