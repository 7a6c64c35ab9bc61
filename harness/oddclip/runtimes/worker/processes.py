"""What Linux knows about a child's processes: who they are, what they hold, and who killed them."""

import ctypes
import errno
import os
import re
import signal
import time

MYPY = False
if MYPY:
    from typing import Any, Container, Dict, Iterable, List, Set

LIBC = ctypes.CDLL(None)
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
SHARED_MEMORY = "/dev/shm"
# These remove semaphores and shared memory once their clients are gone, if they are left to.
_JANITOR = re.compile(r"(?:resource|semaphore)_tracker|torch_shm_manager")
PAGE = os.sysconf("SC_PAGE_SIZE")


def adopt_orphans(adopts=True):
    # type: (bool) -> None
    """A process whose parent died becomes ours, so even a daemon cannot slip away."""
    LIBC.prctl(PR_SET_CHILD_SUBREAPER, int(adopts), 0, 0, 0)


def die_with_parent():
    # type: () -> None
    LIBC.prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)


def volunteer_for_oom_kill():
    # type: () -> None
    try:
        with open("/proc/self/oom_score_adj", "wb", 0) as stream:
            stream.write(b"1000")
    except EnvironmentError:
        pass


def descendants(spared=()):
    # type: (Container[int]) -> List[int]
    """Parents first, without the spared and what they started."""
    own = os.getpid()
    table = None if os.path.exists("/proc/%d/task/%d/children" % (own, own)) else _children_by_parent()
    found = [own]
    for pid in found:
        children = _children(pid) if table is None else table.get(pid, [])
        found.extend(child for child in children if child not in spared and child not in found)
    return found[1:]


def end_all(spared=()):
    # type: (Container[int]) -> None
    patience = time.time() + 1
    while True:
        found = descendants(spared)
        waiting = [pid for pid in found if time.time() < patience and _is_janitor(pid)]
        alive = [pid for pid in found if pid not in waiting and kill(pid)]
        if not alive and not waiting:
            return
        if not alive:
            time.sleep(0.005)
        for pid in alive:
            reap(pid)  # if it is not ours yet, the next round has it


def reap(pid):
    # type: (int) -> None
    try:
        os.waitpid(pid, 0)
    except OSError:
        pass


def has_loaded(pid, library):
    # type: (int, str) -> bool
    return library in _read("/proc/%d/maps" % pid)


def _is_janitor(pid):
    # type: (int) -> bool
    return bool(_JANITOR.search(_read("/proc/%d/cmdline" % pid)))


def shared_memory():
    # type: () -> Set[str]
    try:
        return set(os.listdir(SHARED_MEMORY))
    except OSError:
        return set()


def held_by(pids, names):
    # type: (Iterable[int], Iterable[str]) -> List[str]
    """Those files of shared memory that these processes have mapped, or named after themselves."""
    owners = {str(pid) for pid in pids}
    maps = (line.split() for pid in owners for line in _read("/proc/%s/maps" % pid).splitlines())
    inodes = {int(fields[4]) for fields in maps if "".join(fields[5:6]).startswith(SHARED_MEMORY)}
    held = []
    for name in names:
        path = os.path.join(SHARED_MEMORY, name)
        try:
            if owners & set(re.split("[-_.]", name)) or os.lstat(path).st_ino in inodes:
                held.append(path)
        except OSError:
            continue
    return held


def kill(pid, number=signal.SIGKILL):
    # type: (int, int) -> bool
    try:
        os.kill(pid, number)
    except OSError as error:
        return error.errno != errno.EPERM
    return True


def memory_held(child, others, limit):
    # type: (int, List[int], int) -> int
    total = _resident(child) + sum(_resident(pid) for pid in others)
    if total <= limit or not others:
        return total
    # Forked loaders share most of their pages. Counting only their own is slow, so it comes second.
    return _resident(child) + sum(_private(pid) for pid in others)


def oom_kills():
    # type: () -> int
    """How often the kernel has killed for memory: in this control group if it says, else anywhere."""
    group = _read("/proc/self/cgroup").rpartition("0::")[2].strip()
    files = ("/sys/fs/cgroup%s/memory.events" % group, "/sys/fs/cgroup/memory/memory.oom_control")
    for path in files[: 2 if os.path.exists("/.dockerenv") else 1] + ("/proc/vmstat",):
        for line in _read(path).splitlines():
            if line.startswith("oom_kill "):
                return int(line.split()[1])
    return 0


def is_alive(pid):
    # type: (int) -> bool
    return _status(pid)[:1] not in ([], ["Z"])


def is_runnable(pid):
    # type: (int) -> bool
    """On a busy machine, a process may have work to do and get no time for it."""
    return _status(pid)[:1] in (["R"], ["D"])


def seconds_worked(pid):
    # type: (int) -> float
    return sum(int(ticks) for ticks in _status(pid)[11:13]) / float(os.sysconf("SC_CLK_TCK"))


def _status(pid):
    # type: (Any) -> List[str]
    return _read("/proc/%s/stat" % pid).rpartition(")")[2].split()


def _resident(pid):
    # type: (int) -> int
    fields = _read("/proc/%d/statm" % pid).split()
    return int(fields[1]) * PAGE if fields else 0


def _private(pid):
    # type: (int) -> int
    lines = (_read("/proc/%d/smaps_rollup" % pid) or _read("/proc/%d/smaps" % pid)).splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Private_"))


def _children(pid):
    # type: (int) -> List[int]
    try:
        threads = os.listdir("/proc/%d/task" % pid)
    except OSError:
        return []
    listed = " ".join(_read("/proc/%d/task/%s/children" % (pid, thread)) for thread in threads)
    return [int(each) for each in listed.split()]


def _children_by_parent():
    # type: () -> Dict[int, List[int]]
    table = {}  # type: Dict[int, List[int]]
    for name in os.listdir("/proc"):
        fields = _status(name) if name.isdigit() else []
        if fields:
            table.setdefault(int(fields[1]), []).append(int(name))
    return table


def _read(path):
    # type: (str) -> str
    try:
        with open(path, "rb", 0) as stream:
            return str(stream.read().decode("ascii", "ignore"))
    except EnvironmentError:
        return ""
