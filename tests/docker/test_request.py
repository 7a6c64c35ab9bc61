"""What needs no engine."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from docker.types import HostConfig

from oddclip.errors import HarnessError, UsageError
from oddclip.runtimes.docker.engine import Engine
from oddclip.runtimes.docker.request import MEMORY_HEADROOM, MOST_PROCESSES, Software, worker_request
from oddclip.runtimes.runtime import Launch


def sent(folder, security="", readable=(), podman=None, **wishes):
    engine = Engine(None, podman or "28.0", 10 << 30, security, is_podman=bool(podman))
    request = worker_request(engine, Software("image", "python"), Launch(folder, folder, readable, **wishes))
    return request.container, HostConfig("1.41", **request.host)


def test_a_worker_asks_for_its_one_gpu_and_knows_it_as_the_first(tmp_path):
    container, host = sent(tmp_path, gpu="GPU-5f2c", variables={"CUDA_VISIBLE_DEVICES": "3"})
    assert [(each["DeviceIDs"], each["Capabilities"]) for each in host["DeviceRequests"]] == [
        (["GPU-5f2c"], [["gpu"]])
    ]
    assert container["environment"]["CUDA_VISIBLE_DEVICES"] == "0"


def test_ranks_get_their_gpus_in_order(tmp_path):
    container, host = sent(tmp_path, gpu="GPU-b,GPU-a")
    assert host["DeviceRequests"][0]["DeviceIDs"] == ["GPU-b", "GPU-a"]
    assert container["environment"]["CUDA_VISIBLE_DEVICES"] == "GPU-b,GPU-a"


def test_podman_is_asked_in_the_form_of_cdi(tmp_path):
    """It reads no other, and this one since 5.4.0.

    https://github.com/containers/podman/blob/v5.8.2/pkg/api/handlers/compat/containers_create.go
    """
    (request,) = sent(tmp_path, podman="5.4.0", gpu="GPU-5f2c")[1]["DeviceRequests"]
    assert (request["Driver"], request["DeviceIDs"]) == ("cdi", ["nvidia.com/gpu=GPU-5f2c"])
    with pytest.raises(HarnessError, match=r"Podman 4\.9\.3 gives no GPU.*5\.4"):
        sent(tmp_path, podman="4.9.3", gpu="GPU-5f2c")


def test_a_worker_on_the_cpu_gets_no_gpu_even_in_nvidias_images(tmp_path):
    container, host = sent(tmp_path)
    assert "DeviceRequests" not in host
    assert container["environment"]["NVIDIA_VISIBLE_DEVICES"] == "void"


@pytest.mark.parametrize(
    ("asked", "limit"), [(None, 9 << 30), (1 << 30, (1 << 30) + MEMORY_HEADROOM), (1 << 40, 9 << 30)]
)
def test_memory_and_processes_are_always_limited(tmp_path, asked, limit):
    host = sent(tmp_path, memory=asked)[1]
    assert (host["Memory"], host["MemorySwap"], host["PidsLimit"]) == (limit, limit, MOST_PROCESSES)


def test_only_staging_is_writable_and_the_network_is_opt_in(tmp_path):
    host = sent(tmp_path, readable=(tmp_path.parent, tmp_path))[1]
    assert [mount["Source"] for mount in host["Mounts"] if not mount["ReadOnly"]] == [str(tmp_path)]
    assert host["NetworkMode"] == "none"
    assert sent(tmp_path, network=True)[1]["NetworkMode"] != "none"


def test_a_rootless_engine_knows_the_caller_as_root(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 1234)
    assert sent(tmp_path)[0]["user"].startswith("1234:")
    assert sent(tmp_path, "name=rootless")[0]["user"] == "0:0"


def test_a_folder_that_would_hide_the_image_is_refused(tmp_path):
    with pytest.raises(UsageError, match="would hide"):
        sent(tmp_path, readable=(Path("/"),))


def test_no_engine(project):
    with tempfile.TemporaryDirectory() as folder:
        result = project.attempt(
            "steps.py:healthy", "--runtime", "docker", DOCKER_HOST=f"unix://{folder}/none"
        )
    assert result["status"] == 3
    assert "no Docker engine answers" in result["reason"]


def test_no_permission():
    # Root opens any socket, unless it gives that up.
    prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.getuid() == 0 else []
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/socket")
        os.chmod(f"{folder}/socket", 0)
        command = [*prefix, sys.executable, "-m", "oddclip", "env", "list", "--runtime", "docker"]
        variables = {**os.environ, "DOCKER_HOST": f"unix://{folder}/socket"}
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 3
    assert "no permission to use the Docker engine" in done.stderr
