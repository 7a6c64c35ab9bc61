import json
import os
import signal
import socket
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest
from docker.errors import APIError

from oddclip.clips.spec import parse_clips
from oddclip.released.adapters import Runner
from oddclip.runner.settings import Settings
from oddclip.runtimes.docker.container import Container
from oddclip.runtimes.docker.images import PYTHON
from oddclip.runtimes.docker.request import probe_request
from oddclip.toolkits.catalogue import Catalogue

pytestmark = pytest.mark.docker
ONE, TWO = parse_clips(["1s"]), parse_clips(["1s,count=2"])


def eventually(condition):
    deadline = time.monotonic() + 90
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return value


def wait_for_hang(project):
    def marks():
        return [
            Path(folder, "hanging") for folder, _, names in os.walk(project.temporary) if "hanging" in names
        ]

    assert eventually(marks)
    return marks()


def verdicts(project, image, function, batches, **settings):
    step = Catalogue.open(base=project.folder).step(f"steps.py:{function}")
    with Runner(Settings(runtime="docker", image=image, base=project.folder, **settings)) as runner:
        return [runner.run(step, clips).verdict for clips in batches]


def test_a_step_is_confined(engine, image, project, tmp_path):
    (tmp_path / "data set").mkdir()
    assert project.attempt("steps.py:look_around", "--image", image)["saw"] == {
        "writes": [True, "EROFS", "EROFS", "EROFS"],
        "sees data": False,
        "interfaces": [],
        "capabilities": 0,
        "init": True,
        "owner": int(engine.user.partition(":")[0]),
        "shared memory": True,
    }
    assert os.listdir(project.folder) == ["steps.py"]
    assert (project.containers(engine), os.listdir(project.temporary)) == ([], [])


def test_a_hang_spoils_one_case(image, project):
    assert verdicts(project, image, "hang", [ONE, TWO], timeout=2) == ["hung", "trained"]


def test_the_kernels_kill_for_memory_is_oom_and_the_next_case_gets_a_new_container(image, project):
    assert verdicts(project, image, "fill_shared_memory", [ONE, TWO], memory=64 << 20) == ["oom", "trained"]


@pytest.mark.parametrize(
    ("code", "for_memory"), [("b'x' * (2 << 30)", True), ("import os; os.kill(os.getpid(), 9)", False)]
)
def test_sigkill_of_a_whole_container_is_oom_only_on_evidence(engine, image, code, for_memory):
    request = probe_request(engine, image, [PYTHON, "-c", code], through_entrypoint=False)
    request.host.update(mem_limit=64 << 20, memswap_limit=64 << 20)
    ending = Container(engine, request).stop(patience=60)
    assert (ending.description, ending.out_of_memory) == ("SIGKILL", for_memory)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_no_container_outlives_a_killed_pytest(engine, image, project, number):
    (project.folder / "test_it.py").write_text(
        "def test_it(oddclip):\n    oddclip.run('steps.py:hang', '1s')\n"
    )
    (project.folder / "pyproject.toml").write_text(f'[tool.oddclip]\nimage = "{image}"\n')
    run = project.start("pytest", "test_it.py")
    wait_for_hang(project)
    assert project.containers(engine)
    run.send_signal(number)
    run.communicate()
    assert eventually(lambda: not project.containers(engine))


def test_a_container_ends_with_oddclip_even_if_its_worker_is_stuck(engine, image, project):
    def stopped():
        with suppress(APIError):  # it has not started yet
            tables = [
                engine.api.top(each, "-eo pid,stat")["Processes"] for each in project.containers(engine)
            ]
            return any(state.startswith("T") for table in tables for _, state in table)

    (project.folder / "stuck.py").write_text(
        "import os, signal\nos.kill(os.getpid(), signal.SIGSTOP)\ndef step(batch): pass\n"
    )
    run = project.start("oddclip", "try", "stuck.py:step", "1s", "--image", image)
    assert eventually(stopped)
    run.kill()
    run.communicate()
    assert eventually(lambda: not project.containers(engine))


def test_a_container_stopped_by_the_engine_is_an_error_and_no_crash(engine, image, project):
    run = project.start("oddclip", "try", "steps.py:hang", "1s", "--image", image, "--json")
    for _ in ("the first try", "the second"):
        [mark] = wait_for_hang(project)
        mark.unlink()
        engine.api.stop(*project.containers(engine))
    result = json.loads(run.communicate()[0])
    assert (run.returncode, result["verdict"]) == (3, "error")
    assert "Docker engine stopped the container" in result["reason"]


class Relay:
    """Stands between oddclip and the engine, so that the engine can go away for this test alone."""

    def __init__(self, path, engine_path):
        self.sockets = [socket.socket(socket.AF_UNIX)]
        self.sockets[0].bind(path)
        self.sockets[0].listen()
        threading.Thread(target=self.accept, args=(engine_path,), daemon=True).start()

    def accept(self, engine_path):
        with suppress(OSError):
            while True:
                near, far = self.sockets[0].accept()[0], socket.socket(socket.AF_UNIX)
                far.connect(engine_path)
                self.sockets += [near, far]
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self.copy, args=pair, daemon=True).start()

    def copy(self, source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def cut(self):
        for each in self.sockets:
            with suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)


def test_an_engine_that_goes_away_is_an_error_and_no_crash(engine, image, project):
    if not os.environ.get("DOCKER_HOST", "").startswith("unix://"):
        pytest.skip("needs the engine's socket in DOCKER_HOST")
    with tempfile.TemporaryDirectory() as folder:  # a short path
        relay = Relay(f"{folder}/socket", os.environ["DOCKER_HOST"].removeprefix("unix://"))
        arguments = ("oddclip", "try", "steps.py:hang", "1s", "--image", image, "--json")
        run = project.start(*arguments, DOCKER_HOST=f"unix://{folder}/socket")
        wait_for_hang(project)
        relay.cut()
        stdout, stderr = run.communicate()
    assert (run.returncode, json.loads(stdout)["verdict"], stderr) == (3, "error", "")
    assert "Docker engine went away" in stdout
    assert eventually(lambda: not project.containers(engine))
