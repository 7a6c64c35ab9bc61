import functools
import os

import pytest

from oddclip.environments.environment import prepare_environment
from oddclip.toolkits.catalogue import Catalogue
from simulated_gpu import build_libraries, simulate


@pytest.fixture(scope="session")
def gpu_libraries(tmp_path_factory):
    """The folder of the stand-ins, for LD_LIBRARY_PATH."""
    return build_libraries(tmp_path_factory.mktemp("gpu-libraries"))


@pytest.fixture(scope="session")
def gpu_of_toolkit(gpu_libraries, tmp_path_factory):
    """From a bundled toolkit's name to its current release's Python, on a simulated GPU."""

    @functools.cache
    def prepare(name):
        toolkit = Catalogue.open().toolkit(name)
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("UV_TORCH_BACKEND", raising=False)  # `cpu` would leave nothing to simulate
            environment = prepare_environment(toolkit, toolkit.releases[0])
        return simulate(environment, gpu_libraries, tmp_path_factory.mktemp(f"gpu-{name}"))

    return prepare


@pytest.fixture(scope="session")
def gpu(gpu_of_toolkit):
    """Torch on a simulated GPU: `project.call("try", step, "1s", *gpu.flags, env=gpu.machine(gpus=2))`."""
    return gpu_of_toolkit("transformers")


@pytest.fixture
def machine(gpu_libraries, monkeypatch):
    """Gives every process from now on a simulated driver, without torch: `machine(gpus=2, cuda=12020)`."""

    def install(visible=None, **settings):
        for name in [name for name in os.environ if name.startswith("SIMULATED_")]:
            monkeypatch.delenv(name)
        for name in ("CUDA_VISIBLE_DEVICES", "UV_TORCH_BACKEND", "ODDCLIP_CUDA"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(gpu_libraries))
        for name, value in settings.items():
            monkeypatch.setenv(f"SIMULATED_{name.upper()}", str(value))
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)

    return install
