"""Locks for another CUDA, on stand-ins for torch that hold only its version and its list of kernels."""

import pytest

from oddclip.environments.cuda import CudaBuild
from oddclip.environments.lock import read_lock

TORCH = """
from types import SimpleNamespace
version = SimpleNamespace(cuda={cuda!r})
_C = SimpleNamespace(_cuda_getArchFlags=lambda: {kernels!r})
"""


@pytest.fixture
def locked(registry, kit):
    for version, cuda, kernels in (("2.0", "13.0", "sm_75 compute_80"), ("1.0", "12.8", "sm_70")):
        registry.add_wheel(
            "torch", version, f"cuda-toolkit=={cuda}", code=TORCH.format(cuda=cuda, kernels=kernels)
        )
        registry.add_wheel("cuda-toolkit", cuda)
    kit.ask_for('pypi = ["speechkit==1.0", "torch==2.0"]\n[releases."1.0".cuda12]\npypi = ["Torch==1.0"]')
    done = kit.oddclip("env", "lock", "kit")
    assert done.returncode == 0, done.stderr


def test_a_variant_gets_a_lock_and_an_environment_of_its_own(locked, kit, monkeypatch):
    own, variant = read_lock(kit.lock), read_lock(kit.lock.with_name("1.0-cuda12.toml"))
    assert (own.cuda, variant.cuda) == (
        CudaBuild("13.0", ("sm_75", "compute_80")),
        CudaBuild("12.8", ("sm_70",)),
    )
    assert variant.pypi == {**own.pypi, "torch": "1.0", "cuda-toolkit": "12.8"}
    monkeypatch.setenv("ODDCLIP_CUDA", "12")
    done = kit.oddclip("env", "build", "kit")
    assert "kit-1.0-cuda12-" in done.stdout, done.stderr


@pytest.mark.parametrize(("backend", "builds"), [("", False), ("cu126", True)])
def test_another_build_of_torch_may_bring_its_own_cuda(registry, kit, monkeypatch, backend, builds):
    # uv would take torch itself from PyTorch's index, so another package has its part here.
    registry.add_wheel("trainer", "1.0", "cuda-extras==12.6")
    registry.add_wheel("cuda-extras", "12.6")
    kit.ask_for('pypi = ["trainer"]')
    assert kit.oddclip("env", "lock", "kit").returncode == 0
    kit.lock.write_text(kit.lock.read_text().replace('"12.6"', '"13.0"'))
    monkeypatch.setenv("UV_TORCH_BACKEND", backend)
    assert (kit.oddclip("env", "build", "kit").returncode == 0) == builds
