import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from oddclip.environments.lock import Lock
from oddclip.errors import HarnessError
from oddclip.runtimes.docker.engine import connect
from oddclip.runtimes.docker.images import build_image
from oddclip.toolkits.toolkit import Release
from registries import PYTHON

# Each does its deed on a batch of one, and so passes the control. They run on Python 2.7 too.
STEPS = """
import json, os, signal, sys, time

def on_one_clip(deed):
    def step(batch):
        if len(batch.clips) == 1:
            deed(batch)
        return 1.0
    return step

def tell(value):
    # Only a failure's log is kept.
    print("saw " + json.dumps(value))
    raise RuntimeError("told")

def healthy(batch):
    return 1.0

@on_one_clip
def introduce(batch):
    tell(dict({name: os.environ.get(name) for name in ("SET_UP", "KIT_HOME")}, python=sys.executable))

@on_one_clip
def hang(batch):
    open(os.path.join(batch.workdir, "hanging"), "w").close()
    time.sleep(600)

def fill_shared_memory(batch):
    assert not os.listdir("/dev/shm")
    return fill(batch)

@on_one_clip
def fill(batch):
    # No process holds it, so only the container's own limit can see it.
    with open("/dev/shm/ballast", "wb") as stream:
        for _ in range(2000):
            stream.write(b"x" * (1 << 20))

@on_one_clip
def look_around(batch):
    import errno
    def can_write(folder):
        try:
            open(os.path.join(folder, "written"), "w").close()
        except IOError as error:
            return errno.errorcode[error.errno]
        return True
    status = dict(line.split(":", 1) for line in open("/proc/self/status"))
    shm = os.statvfs("/dev/shm")
    tell({
        "writes": [can_write(folder) for folder in (batch.workdir, os.getcwd(), "/", "/oddclip")],
        "sees data": os.path.exists(os.path.join(os.getcwd(), "../data set")),
        "interfaces": [line.split(":")[0].strip() for line in open("/proc/net/route")][1:],
        "capabilities": int(status["CapBnd"], 16),
        "init": "init" in open("/proc/1/comm").read(),
        "owner": os.getuid(),
        "shared memory": shm.f_blocks * shm.f_frsize >= 1 << 30,
    })

@on_one_clip
def speechkit_version(batch):
    import speechkit
    tell(speechkit.__version__)
"""


@pytest.fixture(scope="session")
def engine():
    if not os.environ.get("ODDCLIP_BASE_IMAGE"):
        pytest.skip("needs a Docker engine and ODDCLIP_BASE_IMAGE; .ci/engine provides both")
    try:
        return connect()
    except HarnessError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def image(engine):
    return build_image(engine, "tests", Release("1", Path(os.devnull), PYTHON), Lock())


@pytest.fixture
def derive(engine):
    """Builds a user's own image from the lines of a Dockerfile."""
    built = []

    def build(base, *lines):
        name = f"users-own:{os.getpid()}-{len(built)}"
        dockerfile = io.BytesIO("\n".join([f"FROM {base}", *lines]).encode())
        events = list(
            engine.api.build(fileobj=dockerfile, tag=name, network_mode="none", rm=True, decode=True)
        )
        assert "error" not in events[-1]
        built.append(name)
        return name

    yield build
    for name in built:
        engine.api.remove_image(name)


class Project:
    """A user's folder with steps.py in it."""

    def __init__(self, folder, temporary):
        self.folder, self.temporary = folder, temporary
        self.started = []
        folder.mkdir()
        temporary.mkdir()
        (folder / "steps.py").write_text(STEPS)

    def start(self, *arguments, **variables):
        process = subprocess.Popen(
            [sys.executable, "-m", *arguments],
            cwd=self.folder,
            env={**os.environ, "TMPDIR": str(self.temporary), **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.started.append(process)
        return process

    def attempt(self, step, *flags, **variables):
        """`oddclip try` on one clip: its JSON, and what the step told under `saw`."""
        process = self.start("oddclip", "try", step, "1s", "--json", *flags, **variables)
        stdout, stderr = process.communicate(timeout=600)
        assert "Traceback" not in stderr
        result = json.loads(stdout)
        told = re.search(r"^saw (.*)", result.get("log", ""), re.MULTILINE)
        saw = json.loads(told[1]) if told else result
        return {**result, "status": process.returncode, "saw": saw, "progress": stderr}

    def containers(self, engine):
        return [
            container["Id"]
            for container in engine.api.containers(all=True)
            if any(mount["Source"] == str(self.folder) for mount in container["Mounts"])
        ]


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "my project, café", tmp_path / "temporary files")
    yield project
    for process in project.started:
        with process:
            process.kill()
