"""The CUDA path on a simulated GPU: proof of the device, forks, faults, memory, and the acceptance test."""

import json

import pytest

import oddclip
from oddclip.runner.explanation import explain
from user_project import Project

STEP = """
import torch

BF16 = torch.cuda.is_available() and torch.cuda.is_bf16_supported()
GIGABYTES = torch.cuda.get_device_properties(0).total_memory >> 30

def step(batch):
    do = batch.options.get("do") if short(batch) else None
    print("asked at import:", BF16, GIGABYTES, torch.cuda.get_device_name())
    torch.zeros(1, device=batch.device)
    model = torch.nn.Linear(4, 1).to("cpu" if do == "train on the cpu" else batch.device)
    inputs = torch.ones(2, 4, device="cpu" if do == "leave a tensor" else model.weight.device)
    if do == "assert":
        torch.nn.Embedding(3, 4).cuda()(torch.tensor([7]).cuda())
    if do == "allocate":
        torch.empty(300 << 20, dtype=torch.uint8, device="cuda")
    if do == "lose the gpu":
        open("lost", "w").close()
    loss = model(inputs).sum()
    (loss.cpu() if do == "move the loss" else loss).backward()
    return loss.item()
"""
COMMAND = """
import sys, torch
model = torch.nn.Linear(4, 1).to(sys.argv[2])
torch.zeros(1).cuda()
model(torch.ones(4, 4, device=sys.argv[2])).sum().backward()
"""


@pytest.fixture(scope="module")
def on_gpu(gpu):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in gpu.variables.items():
            patch.setenv(name, value)
        yield lambda project, python=gpu.python, **settings: oddclip.Session(
            folder=project.folder, python=python, device="cuda", no_probes=True, **settings
        )


@pytest.fixture(scope="module")
def session(on_gpu, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("cuda"))
    project.step(STEP)
    project.write("script.py", COMMAND)
    with on_gpu(project, gpu_memory="200M") as session:
        yield session


def run(session, do):
    return session.run("train.py:step", "100", options={"do": do})


def test_questions_at_import_get_true_answers_and_keep_the_fork(session):
    result = run(session, "nothing")
    assert (result.verdict, result.isolation) == ("trained", "fork"), explain(result)
    assert "asked at import: True 16 Simulated GPU" in result.log


def test_a_simulation_says_that_it_is_one(session):
    assert any("simulated" in note for note in run(session, "nothing").notes)


@pytest.mark.parametrize(
    ("do", "words"), [("train on the cpu", "Linear.bias"), ("move the loss", "the loss")]
)
def test_having_started_cuda_is_not_training_on_the_gpu(session, do, words):
    result = run(session, do)
    assert (result.verdict, result.reason_code) == ("error", "gpu_unused")
    assert words in result.reason


def test_a_tensor_left_on_the_cpu_crashes(session):
    result = run(session, "leave a tensor")
    assert (result.verdict, "same device" in result.message) == ("crashed", True)


def test_a_device_side_assert_is_the_clips_and_spoils_no_other_case(session):
    result = run(session, "assert")
    assert (result.verdict, "device-side assert" in result.message) == ("crashed", True)
    assert run(session, "nothing").verdict == "trained"


def test_a_cap_makes_a_large_card_a_small_one(session):
    assert 0 < run(session, "nothing").peak_gpu_memory < 200 << 20
    result = run(session, "allocate")
    assert (result.verdict, "--gpu-memory 200M" in result.rerun) == ("oom", True), explain(result)


def test_a_command_must_train_on_the_gpu_too(session):
    trained = session.run("python script.py {nemo} {device}", "3s,count=4")
    assert (trained.verdict, trained.isolation) == ("trained", "fork"), explain(trained)
    assert trained.peak_gpu_memory
    stayed = session.run("python script.py {nemo} cpu", "3s,count=4")
    assert (stayed.reason_code, "{device}" in stayed.reason) == ("gpu_unused", True)


def test_a_gpu_that_is_lost_in_the_middle_of_a_case_is_not_the_clips_fault(on_gpu, project, monkeypatch):
    """Its error, "unspecified launch failure", is also that of a kernel which a batch has broken."""
    monkeypatch.setenv("SIMULATED_FAULT", "lost")
    monkeypatch.setenv("SIMULATED_FAULT_AFTER", str(project.folder / "lost"))
    project.step(STEP)
    with on_gpu(project) as session:
        result = run(session, "lose the gpu")
    assert (result.verdict, result.reason_code) == ("error", "gpu_fault"), explain(result)
    assert "unspecified launch failure" in result.message


def test_a_mig_instance_keeps_the_fork(on_gpu, project, monkeypatch):
    """There `torch.cuda.is_available` cannot ask NVML, and starts CUDA."""
    monkeypatch.setenv("SIMULATED_MIG", "2")
    project.step(STEP)
    with on_gpu(project) as session:
        result = run(session, "nothing")
    assert (result.verdict, result.isolation) == ("trained", "fork"), explain(result)
    assert "asked at import: True 8 Simulated GPU" in result.log


def test_a_step_without_torch_must_at_least_load_cuda(on_gpu, project):
    project.step("def step(batch):\n    return 1.0\n")
    project.step(
        "import ctypes\ndef step(batch):\n    return 1.0 + ctypes.CDLL('libcuda.so.1').cuInit(0)\n", "own.py"
    )
    with on_gpu(project, python=None) as session:
        assert session.run("train.py:step", "1s").reason_code == "gpu_unused"
        loaded = session.run("own.py:step", "1s")
    assert (loaded.verdict, "only that the step loaded CUDA" in str(loaded.notes)) == ("trained", True)
    with (
        on_gpu(project, python=None, gpu_memory="1G") as session,
        pytest.raises(oddclip.UsageError, match="does not use torch"),
    ):
        session.run("own.py:step", "1s")


def test_the_line_that_starts_cuda_at_import_is_named(on_gpu, project):
    project.write("windows.py", "import torch\n\nHANN = torch.hann_window(400, device='cuda')\n")
    project.step("import windows\n" + STEP)
    with on_gpu(project) as session:
        result = session.run("train.py:step", "1s")
    assert (result.verdict, result.isolation) == ("trained", "process"), explain(result)
    assert "windows.py, line 3 (HANN = " in result.notes[0]


def test_a_forks_error_does_not_hide_the_real_one(on_gpu, project):
    project.step(
        "import torch\ntorch.cuda.init()\ndef step(batch):\n    return torch.ones(1).cuda() + typo\n"
    )
    with on_gpu(project) as session:
        result = session.run("train.py:step", "1s")
    assert (result.verdict, result.error_type) == ("error", "NameError")


def test_a_cap_needs_a_gpu(project):
    done = project.call("try", "train.py:step", "1s", "--gpu-memory", "8G")
    assert (done.returncode, "--device cuda" in done.stderr) == (2, True)


def test_the_deep_doctor_breaks_the_gpu_and_recovers(gpu, project):
    done = project.call("doctor", "--deep", "--json", *gpu.flags, env=gpu.variables)
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["ready"]) == (0, True), answer["report"]
    for words in ("out of memory: oom", "device-side assert: crashed", "recovery: trained", "is simulated"):
        assert words in answer["report"]


def test_the_deep_doctor_finds_a_gpu_that_only_looks_sound(gpu, project):
    done = project.call("doctor", "--deep", *gpu.flags, env=gpu.machine(fault="busy"))
    assert (done.returncode, "For a bug report" in done.stdout) == (1, True)
    assert "missing" in done.stdout.partition("```text")[2]
