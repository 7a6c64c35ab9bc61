"""Gives a command a view of its project in which it can write as it likes, and change nothing.

Where the kernel allows it, an overlay is mounted over the project for this case alone. Elsewhere the command
runs in a mirror: a copy of the project's small files, with links to all the rest.
"""

import collections
import os
import shutil
import sys

from .importing import when_imported
from .processes import LIBC

MYPY = False
if MYPY:
    from typing import Any, Optional

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_BIND, MS_REC, MS_SLAVE = 0x1000, 0x4000, 0x80000
# A mirror is made for every case, so it is held to these.
MOST_ENTRIES = 5000
MOST_FILE_BYTES = 4 << 20
MOST_BYTES = 128 << 20
_ENVIRONMENT_SIGNS = ("pyvenv.cfg", "conda-meta")


def enter(root, folder, staging, may_mount):
    # type: (str, str, str, bool) -> Optional[str]
    """Returns the mirror that stands in for `root`, or None if `root` itself is now safe to write in."""
    if may_mount and _overlay(root, folder, staging):
        return None
    mirror = os.path.join(folder, "project")
    _mirror(root, mirror, staging)
    return mirror


def copy_links_before_writing(mirror):
    # type: (str) -> None
    """Whatever this Python is about to change in the mirror becomes its own first."""
    writes = os.O_WRONLY | os.O_RDWR

    def audit(event, arguments):
        # type: (str, Any) -> None
        if event == "open" and arguments[2] & writes:
            _make_own(mirror, arguments[0], copy=not arguments[2] & os.O_TRUNC)
        elif event in ("os.mkdir", "os.remove", "os.rmdir", "os.rename", "shutil.rmtree"):
            for path in arguments[: 2 if event == "os.rename" else 1]:
                _make_own(mirror, path, parents_only=True)

    def guard_save(torch):
        # type: (Any) -> None
        save = getattr(torch, "save", None)

        def own_and_save(obj, f, *args, **kwargs):
            # type: (Any, Any, Any, Any) -> Any
            _make_own(mirror, f)  # torch opens the file in native code
            return save(obj, f, *args, **kwargs)  # type: ignore[misc]

        torch.save = own_and_save

    getattr(sys, "addaudithook", id)(audit)
    when_imported("torch", guard_save)


def _make_own(mirror, path, copy=False, parents_only=False):
    # type: (str, Any, bool, bool) -> None
    path = getattr(path, "__fspath__", lambda: path)()
    if not isinstance(path, str) or not os.path.abspath(path).startswith(mirror + os.sep):
        return
    names = os.path.abspath(path)[len(mirror) + 1 :].split(os.sep)
    place = mirror
    for name in names[:-1] if parents_only else names:
        place = os.path.join(place, name)
        target = os.path.realpath(place)
        if not os.path.islink(place) or target.startswith((mirror + os.sep, "/dev/")):
            continue
        os.unlink(place)
        if os.path.isdir(target):
            os.mkdir(place)
            for entry in os.listdir(target):
                os.symlink(os.path.join(target, entry), os.path.join(place, entry))
        elif copy and os.path.isfile(target):
            shutil.copy(target, place)


def _overlay(root, folder, staging):
    # type: (str, str, str) -> bool
    # An overlay would hide whatever else is mounted inside the project.
    with open("/proc/self/mounts") as mounts:
        places = [line.split()[1].replace("\\040", " ") for line in mounts]
    if any(place.startswith(root.rstrip("/") + "/") for place in places) or not _own_mounts():
        return False
    layers = [root, os.path.join(folder, "upper"), os.path.join(folder, "overlay")]
    for layer in layers[1:]:
        os.mkdir(layer)
    # By descriptor, since a comma or a colon in a path would end the option.
    descriptors = [os.open(path, os.O_RDONLY) for path in layers + [staging]]
    lower, upper, work, outside = ("/proc/self/fd/%d" % each for each in descriptors)
    options = "lowerdir=%s,upperdir=%s,workdir=%s" % (lower, upper, work)
    mounted = any(
        _mount("overlay", root, "overlay", 0, options + more) for more in (",userxattr,volatile", "")
    )
    if mounted and staging.startswith(root + os.sep):
        _mount(outside, staging, "", MS_BIND, "")
    for descriptor in descriptors:
        os.close(descriptor)
    return mounted


def _own_mounts():
    # type: () -> bool
    user, group = os.getuid(), os.getgid()
    if LIBC.unshare(CLONE_NEWNS) != 0:
        # Some systems grant the namespace and then refuse the ids, with no way back; so a child tries.
        trial = os.fork()
        if trial == 0:
            os._exit(0 if _own_user(user, group) else 1)
        if os.waitpid(trial, 0)[1] or not _own_user(user, group):
            return False
    return _mount("none", "/", "", MS_REC | MS_SLAVE, "")


def _own_user(user, group):
    # type: (int, int) -> bool
    if LIBC.unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0:
        return False
    maps = [
        ("setgroups", "deny"),
        ("uid_map", "%d %d 1" % (user, user)),
        ("gid_map", "%d %d 1" % (group, group)),
    ]
    try:
        for name, text in maps:
            with open("/proc/self/" + name, "w") as stream:
                stream.write(text)
    except EnvironmentError:
        return False
    return _mount("none", "/", "", MS_REC | MS_SLAVE, "")


def _mount(source, target, kind, flags, options):
    # type: (str, str, str, int, str) -> bool
    raw = getattr(os, "fsencode", str)  # type: Any
    return bool(LIBC.mount(raw(source), raw(target), raw(kind), flags, raw(options)) == 0)


def _mirror(root, mirror, staging):
    # type: (str, str, str) -> None
    """Breadth first, so that what is linked for want of room lies deepest."""
    entries, room = MOST_ENTRIES, MOST_BYTES
    waiting = collections.deque([(root, mirror)])
    while waiting:
        source, target = waiting.popleft()
        names = sorted(os.listdir(source)) if os.access(source, os.R_OK | os.X_OK) else None
        is_foreign = (
            source.endswith("/.git") or source == staging or set(_ENVIRONMENT_SIGNS) & set(names or ())
        )
        if names is None or (source != root and (is_foreign or len(names) > entries)):
            os.symlink(source, target)
            continue
        os.mkdir(target)
        entries -= len(names)
        for name in names:
            old, new = os.path.join(source, name), os.path.join(target, name)
            if os.path.islink(old):
                real = os.path.realpath(old)
                os.symlink(mirror + real[len(root) :] if real.startswith(root + os.sep) else real, new)
            elif os.path.isdir(old):
                waiting.append((old, new))
            elif (
                os.path.isfile(old)
                and os.access(old, os.R_OK)
                and os.path.getsize(old) <= min(room, MOST_FILE_BYTES)
            ):
                room -= os.path.getsize(old)
                shutil.copy2(old, new)
            else:
                os.symlink(old, new)
