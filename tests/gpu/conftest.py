import functools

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
        environment = prepare_environment(toolkit, toolkit.releases[0])
        return simulate(environment, gpu_libraries, tmp_path_factory.mktemp(f"gpu-{name}"))

    return prepare


@pytest.fixture(scope="session")
def gpu(gpu_of_toolkit):
    """Torch on a simulated GPU: `project.call("try", step, "1s", *gpu.flags, env=gpu.machine(gpus=2))`."""
    return gpu_of_toolkit("transformers")
