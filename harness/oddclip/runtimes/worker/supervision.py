"""Starts one child, gathers the records of its processes, and holds it to its limits of time and memory."""

import errno
import os
import re
import select
import time

from . import processes, record, wire
from .batch import signal_name
from .child import Child
from .ranks import Progress
from .watching import SHOW_STACK
from .wire import clock

MYPY = False
if MYPY:
    from typing import Any, Dict, List, Set

LOG_END_BYTES = 256 * 1024
FULL_BELOW_BYTES = 1 << 20


class HostGone(BaseException):
    """Nobody waits for an answer any more."""


class Log(object):
    """The start and the end of what was printed, however much that is."""

    def __init__(self):
        # type: () -> None
        self.head = bytearray()
        self.tail = bytearray()
        self.cut = False

    def add(self, data):
        # type: (bytes) -> None
        room = LOG_END_BYTES - len(self.head)
        self.head += data[:room]
        self.tail += data[room:]
        if len(self.tail) > 2 * LOG_END_BYTES:
            del self.tail[:-LOG_END_BYTES]
            self.cut = True

    def text(self):
        # type: () -> Any
        return wire.to_text(bytes(self.head + (b"\n[...]\n" if self.cut else b"") + self.tail))


class Supervisor(object):
    def __init__(self, staging, request, host, spared, child):
        # type: (str, Dict[str, Any], int, Set[int], Child) -> None
        self.staging = staging
        self.request = request
        self.folder = os.path.join(staging, request["folder"])
        self.host = host
        self.spared = spared
        self.log = Log()
        self.oom_kills = processes.oom_kills()
        self.shared_memory = processes.shared_memory()
        self.listener = record.listen(self.folder)
        self.unread = {}  # type: Dict[int, bytes]  # by connection: the start of its next line
        self.pid, self.log_pipe = child.pid, child.log
        child.start(request)
        self.poll = select.poll()
        for descriptor in (self.log_pipe, self.listener.fileno(), host):
            self.poll.register(descriptor, select.POLLIN)
        self.records = [{"pid": self.pid, "is_copy": True, "importing": "its file"}]  # type: List[Dict[str, Any]]
        self.progress = Progress(request, self.records)
        self.peak_memory = 0
        self.loaded_driver = False
        self.started = clock()
        self.deadline = self.started + request["import_timeout"]

    def fork_ahead(self):
        # type: () -> Child
        """The next case's child, which is no part of this one."""
        ahead = Child(self.staging, [self.host, self.log_pipe, self.listener.fileno()])
        self.spared = self.spared | {ahead.pid}
        return ahead

    def outcome(self):
        # type: () -> Dict[str, Any]
        ending = self._wait()
        seconds = clock() - self.started
        self._look_for_the_driver()
        failed = ending != "ended" or any(each.get("ending") in ("raised", "died") for each in self.records)
        space = os.statvfs(os.path.dirname(self.folder))
        # A lone child that has answered is ended later, while the host is already at work.
        if ending != "ended" or self._others():
            self._end_processes()
        self._drain(64)
        peak = max([self.peak_memory] + [each.pop("peak_memory", 0) for each in self.records])
        return {
            "ending": "memory" if 0 < (self.request["memory"] or 0) < peak else ending,
            "processes": self.records,
            "seconds": seconds,
            "peak_memory": peak or None,
            "oom_killed": failed and processes.oom_kills() > self.oom_kills,
            "disk_full": space.f_blocks > 0 and space.f_bavail * space.f_frsize < FULL_BELOW_BYTES,
            "loaded_driver": self.loaded_driver,
            "log": self.log.text(),
        }

    def clean_up(self):
        # type: () -> None
        self._end_processes()
        self.listener.close()
        for descriptor in [self.log_pipe] + list(self.unread):
            os.close(descriptor)

    def _wait(self):
        # type: () -> str
        limit = self.request["memory"]
        measured = clock()
        while True:
            self._read(0.02 if self.unread else 0.002)
            for facts in self.records:
                if facts.get("is_copy") and "ending" not in facts:
                    self._notice_death(facts)
            if self.progress.is_over():
                return "ended"
            if clock() > self.deadline:
                self._ask_for_a_stack()
                return "timeout"
            if clock() - measured < 0.015:
                continue
            measured = clock()
            self._look_for_the_driver()
            if self.progress.is_stuck():
                return "stuck"
            if self._has_logged_enough():
                return "ended"
            held = processes.memory_held(self.pid, self._others(), limit) if limit else 0
            if limit and held > limit:
                self.peak_memory = held
                return "memory"

    def _look_for_the_driver(self):
        # type: () -> None
        """In a control: without torch, this is all that shows a program to use the GPU."""
        if self.request.get("device") == "cuda" and self.request["watch"]["describe"]:
            pids = [self.pid] + list(self._others())
            self.loaded_driver = self.loaded_driver or any(
                processes.has_loaded(p, "libcuda.so") for p in pids
            )

    def _ask_for_a_stack(self):
        # type: () -> None
        """Of the process that trains, or failing that the step's own."""
        running = [each for each in self.records if "ending" not in each and processes.is_alive(each["pid"])]
        running.sort(key=lambda each: (bool(each.get("is_waiting")), not each.get("training")))
        for facts in running[:1]:
            processes.kill(facts["pid"], SHOW_STACK)
            time.sleep(0.1)

    def _has_logged_enough(self):
        # type: () -> bool
        """For a program that cannot be watched, each loss in its log stands for one batch."""
        pattern = self.request.get("loss_pattern")
        if not pattern or any(each.get("training") for each in self.records):
            return False
        goal = self.request["watch"]["goal"]
        lines = self.log.text().rpartition("\n")[0]
        return len(re.findall(pattern, lines, re.MULTILINE)) >= max(
            goal["most_batches"], goal["updates"] or 0
        )

    def _read(self, patience):
        # type: (float) -> bool
        try:
            ready = [descriptor for descriptor, _ in self.poll.poll(int(patience * 1000))]
        except select.error as error:
            if error.args[0] != errno.EINTR:
                raise
            return True
        if self.host in ready:
            raise HostGone()  # the host says nothing while it waits, so this is its end
        for descriptor in ready:
            if descriptor == self.listener.fileno():
                connection = wire.descriptor_of(self.listener.accept()[0])
                self.unread[connection] = b""
                self.poll.register(connection, select.POLLIN)
                continue
            data = os.read(descriptor, 1 << 16)
            if not data:
                self.poll.unregister(descriptor)
                if self.unread.pop(descriptor, None) is not None:
                    os.close(descriptor)
            elif descriptor == self.log_pipe:
                self.log.add(data)
            else:
                lines = (self.unread[descriptor] + data)[-(16 << 20) :].split(b"\n")
                self.unread[descriptor] = lines.pop()
                for line in lines:
                    self._note(line)
        return bool(ready)

    def _drain(self, most_reads):
        # type: (int) -> None
        for _ in range(most_reads):
            if not self._read(0):
                return

    def _note(self, line):
        # type: (bytes) -> None
        try:
            facts = dict(wire.decode(line))
            pid = facts["pid"]
        except (ValueError, TypeError, KeyError):
            return  # the step wrote to a descriptor that is not its own
        self.progress.stir()
        known = [each for each in self.records if each["pid"] == pid]
        if not known:
            known = [{}]
            self.records.append(known[0])
        if "helper_error" in known[0]:
            facts.pop("helper_error", None)  # the first is the cause
        if {"ending", "helper_error"} & set(facts):
            facts["ended_at"] = known[0].get("ended_at", clock() - self.started)
        known[0].update(facts)
        module = facts.get("importing") or facts.get("loading")
        if module:
            self.deadline = max(self.deadline, clock() + self.request["import_timeout"])
            self._keep_host_waiting(module)
        elif "importing" in facts:
            self.started = clock()
            self.deadline = self.started + self.request["timeout"]

    def _keep_host_waiting(self, module):
        # type: (str) -> None
        try:
            wire.send(self.host, {"number": self.request["number"], "importing": module})
        except OSError:
            raise HostGone()

    def _notice_death(self, facts):
        # type: (Dict[str, Any]) -> None
        try:
            pid, status, usage = os.wait4(facts["pid"], os.WNOHANG)
        except OSError:
            return  # a copy that is not adopted yet
        if not pid:
            return
        ended_at = clock() - self.started
        self._drain(256)
        if "ending" in facts:
            return
        facts.update(ending="died", ended_at=ended_at, peak_memory=usage.ru_maxrss * 1024)
        if os.WIFSIGNALED(status):
            facts["signal"] = signal_name(os.WTERMSIG(status))
        elif os.WEXITSTATUS(status) or self.request["do"] != "command":
            facts["exit_status"] = os.WEXITSTATUS(status)
        else:
            facts["ending"] = "returned"

    def _others(self):
        # type: () -> List[int]
        return [pid for pid in processes.descendants(self.spared) if pid != self.pid]

    def _end_processes(self):
        # type: () -> None
        new = processes.shared_memory() - self.shared_memory
        pids = [each["pid"] for each in self.records]
        left = processes.held_by(pids + self._others(), new) if new else []
        processes.end_all(self.spared)
        for path in left:
            try:
                os.unlink(path)
            except OSError:
                continue  # its janitor came first
