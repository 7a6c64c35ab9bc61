"""Which lock a machine gets, and the refusal of a torch that cannot run on it."""

import json
import os
import subprocess
import sys

import pytest

from oddclip.environments.cuda import CudaBuild
from oddclip.environments.environment import prepare_environment
from oddclip.environments.lock import lock_of, read_lock
from oddclip.errors import UnavailableError, UnfitGpuError, UsageError
from oddclip.runner.launching import plan_for
from oddclip.runner.placement import place
from oddclip.runner.settings import Settings
from oddclip.runtimes.gpus import find_driver
from oddclip.toolkits.catalogue import Catalogue

CATALOGUE = Catalogue.open()
CUDA = Settings(device="cuda")
WITH_TORCH = [
    (toolkit, release)
    for toolkit in CATALOGUE.toolkits.values()
    for release in toolkit.releases
    if any(each.startswith("torch==") for each in release.pypi)
]


def chosen(name, settings=CUDA, release=0):
    toolkit = CATALOGUE.toolkit(name)
    return place(toolkit, toolkit.releases[release], settings)


@pytest.mark.parametrize(
    ("kernel", "serves", "fails"),
    [
        ("sm_70", [(7, 0), (7, 5)], [(6, 1), (8, 0)]),
        ("sm_86", [(8, 9)], [(8, 0), (9, 0)]),
        ("sm_100", [(10, 3)], [(1, 0), (12, 0)]),
        ("sm_90a", [(9, 0)], [(9, 1)]),
        ("compute_80", [(8, 0), (12, 0)], [(7, 5)]),
    ],
)
def test_which_gpus_a_kernel_serves(kernel, serves, fails):
    assert [each for each in serves + fails if CudaBuild("12.8", (kernel,)).runs_on(each)] == serves


@pytest.mark.parametrize(
    ("settings", "variant"),
    [({}, ""), ({"cuda": 12020}, "cuda12"), ({"capability": 70}, "cuda12"), ({"capability": 120}, "")],
)
def test_the_lock_that_fits_is_chosen_and_keeps_its_name(machine, settings, variant):
    machine(**settings)
    step = CATALOGUE.step("nemo/ctc")
    release = plan_for(step, step.releases[0], {}, CUDA).target.release
    assert (release.name, release.variant) == (step.releases[0].name, variant)


def test_gpus_without_kernels_are_passed_over(machine):
    machine(gpus=3, capability="61,80,75")
    assert [gpu.index for gpu in chosen("nemo").gpus] == [1, 2]


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("nemo", {"cuda": 11040}, r"CUDA 12 \(version 525 or newer\).*CUDA 11.4; update the driver from 470"),
        ("nemo", {"capability": 60}, "no kernels for the Simulated GPU.* 6.0 .*UV_TORCH_BACKEND=cu126"),
        ("nemo", {"capability": 37}, r"3.7 \(it has sm_[^;]*; use another GPU"),
        ("torchaudio", {"cuda": 12020}, "version 580 or newer.*UV_TORCH_BACKEND=cu126"),
    ],
)
def test_a_machine_that_no_lock_fits_is_refused(machine, name, settings, words):
    machine(**settings)
    with pytest.raises(UnfitGpuError, match=words):
        chosen(name)


def test_the_refusal_comes_before_anything_is_built(project, machine):
    machine(cuda=11040)
    cache = {"ODDCLIP_CACHE": str(project.folder / "cache")}
    tried = project.call("try", "nemo/ctc", "2s", "--device", "cuda", "--json", env=cache)
    assert (tried.returncode, json.loads(tried.stdout)["reason_code"]) == (3, "gpu_unfit")
    for command, status in ((["doctor", "nemo"], 1), (["env", "build", "nemo"], 3)):
        done = project.call(*command, "--device", "cuda", env=cache)
        assert (done.returncode, "NVIDIA driver" in done.stdout + done.stderr) == (status, True)
    assert not list(project.folder.glob("cache/environments/*"))


def test_an_old_release_runs_only_where_it_has_kernels(machine):
    machine(capability=75)
    assert chosen("nemo", release=1).gpus
    machine(capability=80)
    with pytest.raises(UnavailableError, match=r"nemo 1\.10\.0 has no kernels.*sm_70\)"):
        chosen("nemo", release=1)


def test_the_user_can_choose(machine, monkeypatch):
    machine(cuda=12020, capability=60)
    assert chosen("nemo", Settings(device="cuda", requirements=("torch==2.6.0",))).gpus
    monkeypatch.setenv("UV_TORCH_BACKEND", "cu126")
    assert [chosen(name).release.variant for name in ("nemo", "torchaudio")] == ["cuda12", ""]
    monkeypatch.setenv("UV_TORCH_BACKEND", "cpu")
    with pytest.raises(UnfitGpuError, match="UV_TORCH_BACKEND=cpu"):
        chosen("nemo")
    monkeypatch.setenv("ODDCLIP_CUDA", "12")
    assert chosen("nemo", Settings()).release.variant == "cuda12"
    monkeypatch.setenv("ODDCLIP_CUDA", "cu12")
    with pytest.raises(UsageError, match="write 12 or 13"):
        chosen("nemo")


@pytest.mark.parametrize(("toolkit", "release"), WITH_TORCH, ids=lambda each: each.name)
def test_bundled_locks_say_what_they_run_on(toolkit, release):
    own = lock_of(toolkit, release)
    assert own.cuda.kernels
    if own.cuda.major == 13 and toolkit.name != "torchaudio":  # whose own wheel is for CUDA 13
        (variant,) = (lock_of(toolkit, each) for each in release.variants)
        assert (variant.cuda.major, variant.cuda.runs_on((7, 0))) == (12, True)
        assert variant.pypi[toolkit.package] == own.pypi[toolkit.package]
        assert not [name for name in variant.pypi if name.endswith("-cu13")]


def test_nemos_locks_have_libnvvm():
    toolkit = CATALOGUE.toolkit("nemo")
    own, variant = (
        lock_of(toolkit, each).pypi for each in (toolkit.releases[0], *toolkit.releases[0].variants)
    )
    assert {"numba-cuda", "nvidia-nvvm"} <= set(own)
    assert {"numba-cuda", "nvidia-cuda-nvcc-cu12"} <= set(variant)  # which holds libnvvm for CUDA 12


# NeMo's own kernel, for a T4. The device is named here, as numba would otherwise ask the driver.
COMPILE = """
import types
import numba.cuda.dispatcher
from numba import cuda, float32, int64
from nemo.collections.asr.parts.numba.rnnt_loss.utils.cuda_utils.gpu_rnnt_kernel import compute_alphas_kernel

numba.cuda.dispatcher.get_current_device = lambda: types.SimpleNamespace(compute_capability=(7, 5))
arguments = (*[float32[::1]] * 4, int64[::1], int64[::1], int64[:, ::1], *[int64] * 5)
print(cuda.compile_ptx(compute_alphas_kernel.py_func, arguments, cc=(7, 5))[0])
"""


@pytest.mark.toolkit
@pytest.mark.parametrize("lock", [0, 1], ids=["default", "cuda12"])
def test_nemo_can_compile_its_rnnt_loss(lock):
    toolkit = CATALOGUE.toolkit("nemo")
    environment = prepare_environment(toolkit, [toolkit.releases[0], *toolkit.releases[0].variants][lock])
    variables = {name: value for name, value in {**os.environ, **environment.variables}.items() if value}
    assert b".target sm_75" in subprocess.check_output([environment.python, "-c", COMPILE], env=variables)


def test_a_lock_without_claims_still_tells_its_driver(project):
    lock = project.write(
        "lock.toml", 'format = 1\n[pypi]\ntorch = "2.11.0"\nnvidia-cuda-runtime = "13.0.96"\n'
    )
    assert read_lock(lock).cuda == CudaBuild("13.0")


def test_the_files_of_a_real_torch_say_what_its_lock_does(machine, torch_python):
    machine()
    toolkit, torch = CATALOGUE.toolkit("transformers"), find_driver(torch_python).torch
    if torch.cuda is None:
        pytest.skip("needs torch's CUDA build")
    assert CudaBuild(torch.cuda, torch.kernels) == lock_of(toolkit, toolkit.releases[0]).cuda


@pytest.fixture
def install_torch(project, monkeypatch):
    """Only the files that say which build it is."""

    def install(cuda):
        project.write("site/torch/__init__.py", "raise RuntimeError('it does not start')")
        project.write("site/torch/version.py", f"__version__ = '2.9.0'\ncuda: Optional[str] = {cuda!r}\n")
        project.write("site/torch/lib/libtorch_python.so", "\0sm_75 sm_80\0")
        monkeypatch.setenv("PYTHONPATH", str(project.folder / "site"))

    return install


@pytest.mark.parametrize(
    ("cuda", "settings", "words"),
    [
        ("13.0", {"cuda": 12020}, "torch 2.9.0 needs an NVIDIA driver for CUDA 13 (version 580 or newer)"),
        ("13.0", {"capability": 70}, "no kernels for the Simulated GPU, whose compute capability is 7.0"),
        (None, {}, "is a build without CUDA"),
    ],
)
def test_a_users_own_torch_must_fit_too(project, machine, install_torch, cuda, settings, words):
    machine(**settings)
    install_torch(cuda)
    step = project.step("import torch\ndef step(batch): return 1.0")
    result = project.result(step, "1s", device="cuda", python=sys.executable)
    assert (result.verdict, result.reason_code) == ("error", "gpu_unfit")
    assert words in result.reason
    done = project.call("doctor", "--device", "cuda", "--python", sys.executable)
    assert (done.returncode, "2.9.0" in done.stdout) == (1, True)


def test_a_torch_that_the_step_does_not_use_need_not_fit(project, machine, install_torch):
    machine()
    install_torch(None)
    step = project.step("import ctypes\ndef step(batch): return ctypes.CDLL('libcuda.so.1').cuInit(0) + 1.0")
    assert project.result(step, "1s", device="cuda").verdict == "trained"
