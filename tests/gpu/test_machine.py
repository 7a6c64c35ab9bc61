"""What oddclip learns from the driver, and which GPUs its workers get. No step here needs torch."""

import json
import os
import sys

import pytest

from oddclip import Session
from oddclip.errors import HarnessError, UnavailableError
from oddclip.runner.launching import plan_for
from oddclip.runner.settings import Settings
from oddclip.runtimes import gpus
from oddclip.toolkits.catalogue import Catalogue

# A step that loads CUDA, and notes the GPUs that it was shown.
ON_THE_GPU = """
import ctypes

def start():
    ctypes.CDLL("libcuda.so.1").cuInit(0)
    with open("shown", "a") as shown:
        shown.write(os.environ["CUDA_VISIBLE_DEVICES"] + "\\n")
    return os.environ["CUDA_VISIBLE_DEVICES"]
"""


def uuid(gpu, instance=None):
    return f"{'GPU' if instance is None else 'MIG'}-{gpu:08x}-{instance or 0:04x}-0000-0000-000000000000"


@pytest.fixture
def step(project):
    return project.step(ON_THE_GPU + "def step(batch):\n    start()\n    return 1.0\n")


def given(step, workers=4, ranks=1, **settings):
    plans = (
        plan_for(step, None, {}, Settings(device="cuda", worker=n, **settings), ranks) for n in range(workers)
    )
    return [plan.gpu for plan in plans]


def check(project, name, *arguments):
    done = project.call("doctor", "--device", "cuda", "--json", *arguments)
    found = next(each for each in json.loads(done.stdout)["checks"] if each["name"] == name)
    assert done.returncode == (found["status"] == "missing")
    return found["status"], found["detail"]


def test_doctor_tells_what_the_driver_says(project, machine):
    machine(gpus=3, cuda=12020, capability="75,80,90", memory_mb=40960, mode="3,0,2", mig="0,2,0")
    status, detail = check(project, "gpu")
    assert status == "ok"
    assert detail.split("; ") == [
        "driver 535.0.0 for CUDA 12.2",
        "GPU 0: Simulated GPU, compute capability 7.5, 40 GiB, one process at a time",
        f"{uuid(1, 0)}: Simulated GPU, compute capability 8.0, 20 GiB",
        f"{uuid(1, 1)}: Simulated GPU, compute capability 8.0, 20 GiB",
        "GPU 2: its compute mode is Prohibited",
    ]


def test_a_script_named_nvidia_smi_is_no_gpu(project, machine, monkeypatch):
    machine(gpus=0)
    project.write("bin/nvidia-smi", "#!/bin/sh\necho 'GPU 0: Tesla T4 (UUID: GPU-0)'\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project.folder / 'bin'}:{os.environ['PATH']}")
    status, detail = check(project, "gpu")
    assert (status, "there is no GPU" in detail) == ("missing", True)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"fault": "mismatch"}, r"does not work \(Driver/library version mismatch\).*restart the machine"),
        ({"fault": "unloaded"}, "Driver Not Loaded.*kernel module"),
        ({"off_bus": 1}, "GPU 0: GPU is lost"),
        ({"mode": 2}, "Prohibited"),
        ({"mig": -1}, "MIG is on, and it has no instance"),
    ],
)
def test_a_broken_machine_is_named_for_what_it_is(step, machine, settings, words):
    machine(**settings)
    with pytest.raises(HarnessError, match=words):
        given(step)


def test_a_driver_that_never_answers(project, monkeypatch):
    monkeypatch.setattr(gpus, "ANSWER_SECONDS", 0.2)
    python = project.write("python", "#!/bin/sh\nexec sleep 60\n")
    python.chmod(0o755)
    with pytest.raises(HarnessError, match="no answer"):
        gpus.find_driver(python)


@pytest.mark.parametrize("command", [["run", "train.py:step"], ["try", "train.py:step", "1s"]])
def test_no_gpu_is_an_error_before_any_step_runs(project, machine, command):
    machine(gpus=0)
    project.step("open('ran', 'w')\ndef step(batch): return 1")
    done = project.call(*command, "--device", "cuda")
    assert done.returncode == 3
    assert "there is no GPU" in done.stdout + done.stderr
    assert not (project.folder / "ran").exists()


def test_the_driver_may_be_on_the_path_of_the_steps_python_alone(project, step, gpu_libraries):
    python = project.write(
        "python", f'#!/bin/sh\nLD_LIBRARY_PATH="{gpu_libraries}" exec "{sys.executable}" "$@"\n'
    )
    python.chmod(0o755)
    result = project.result(step, "1s", device="cuda", python=str(python))
    assert (result.verdict, result.device_name) == ("trained", "Simulated GPU")


@pytest.mark.parametrize(
    ("visible", "expected"),
    [(None, "0 1 2 0"), ("2,0", "2 0 2 0"), ("1,7,2", "1 1 1 1"), (uuid(2)[:14], "2 2 2 2")],
)
def test_workers_take_the_visible_gpus_in_turn(step, machine, visible, expected):
    machine(gpus=3, visible=visible)
    assert given(step) == expected.split()


@pytest.mark.parametrize("visible", ["", "-1", "5", "GPU-ffffffff"])
def test_hidden_gpus_are_an_error(step, machine, visible):
    machine(gpus=2, visible=visible)
    with pytest.raises(HarnessError, match="CUDA_VISIBLE_DEVICES"):
        given(step)


def test_beside_a_lost_gpu_or_mig_the_others_go_by_uuid(step, machine):
    machine(gpus=3, off_bus="1,0", mig="0,0,2")
    assert given(step) == [uuid(1), uuid(2, 0), uuid(2, 1), uuid(1)]
    machine(gpus=3, mig=2, visible=f"{uuid(2, 1)},MIG-{uuid(0)}/1/0")
    assert given(step, 2) == [uuid(2, 1), f"MIG-{uuid(0)}/1/0"]


def test_an_engine_is_given_uuids_since_it_numbers_gpus_otherwise(step, machine):
    machine(gpus=3, visible="2,1")
    assert given(step, 2, runtime="docker") == [uuid(2), uuid(1)]


def test_a_gpu_worker_gets_true_tracebacks_and_a_cpu_worker_no_gpu(step, machine):
    machine()
    assert dict(plan_for(step, None, {}, Settings(device="cuda")).variables)["CUDA_LAUNCH_BLOCKING"] == "1"
    assert dict(plan_for(step, None, {}, Settings()).variables)["CUDA_VISIBLE_DEVICES"] == ""


def test_a_build_without_cuda_is_skipped(machine):
    machine()
    step = Catalogue.open().step("kaldi/chain")
    with pytest.raises(UnavailableError, match="without cuda"):
        plan_for(step, step.releases[0], {}, Settings(device="cuda"))


def test_each_rank_gets_a_gpu(step, machine):
    machine(gpus=4)
    assert given(step, 3, ranks=2) == ["0,1", "2,3", "0,1"]


def test_too_few_gpus_skip_a_case_with_ranks_and_fail_the_flag(project, step, machine):
    machine(gpus=2, mig="0,3")
    with pytest.raises(UnavailableError, match=r"2 ranks need a GPU each.* has 1 besides MIG instances"):
        given(step, ranks=2)
    done = project.call("try", "train.py:step", "1s,count=2", "--device", "cuda", "--ranks", "2")
    assert done.returncode == 3
    assert "2 ranks need a GPU each" in done.stdout + done.stderr


def test_a_plain_cuda_is_the_ranks_own_gpu(project, gpu):
    project.step("""
        import torch

        def step(batch):
            weight = torch.ones(1, device=batch.device, requires_grad=True)
            open(f"rank {batch.rank} on {weight.device}", "w").close()
            loss = weight.sum()
            loss.backward()
            torch.optim.SGD([weight], lr=0.1).step()
            return loss.item()
    """)
    flags = [*gpu.flags, "--ranks", "2", "--no-probes"]
    done = project.call("try", "train.py:step", "1s,count=2", *flags, env=gpu.machine(gpus=2))
    assert done.returncode == 0, done.stdout + done.stderr
    assert sorted(path.name for path in project.folder.glob("rank *")) == [
        "rank 0 on cuda:0",
        "rank 1 on cuda:1",
    ]


@pytest.mark.parametrize("workers", [["run", "-n", "2", "-k", "short"], ["sweep", "-n", "2", "--max", "20"]])
def test_workers_take_turns_on_a_gpu_in_exclusive_mode(project, machine, workers):
    machine(mode=3)
    # As a context does, the lock lasts until its process ends.
    project.step(
        ON_THE_GPU
        + """
import fcntl

def step(batch):
    start()
    try:
        fcntl.flock(os.open("context", os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        open("collided", "w")
    open(f"worker {os.getppid()}", "w")
    time.sleep(0.05)
    return 1.0
"""
    )
    done = project.call(workers[0], "train.py:step", *workers[1:], "--device", "cuda", "--no-probes")
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(list(project.folder.glob("worker *"))) == 2
    assert not (project.folder / "collided").exists()


@pytest.fixture
def failing(project, monkeypatch):
    """A session whose step has an ECC error when the condition holds."""
    monkeypatch.chdir(project.folder)

    def open_session(condition):
        project.step(
            f"{ON_THE_GPU}\ndef step(batch):\n    gpu = start()\n    if {condition}:\n"
            "        raise RuntimeError('CUDA error: uncorrectable ECC error encountered')\n    return 1.0\n"
        )
        return Session(device="cuda", no_probes=True)

    return open_session


def shown(project):
    return (project.folder / "shown").read_text().split()


@pytest.mark.parametrize("condition", ["gpu == '0'", "gpu == '0' and short(batch)"])
def test_a_run_moves_off_a_faulty_gpu(project, machine, failing, condition):
    machine(gpus=2)
    with failing(condition) as session:
        first, second = (session.run("train.py:step", clip) for clip in ("100", "200"))
    assert (first.verdict, second.verdict) == ("trained", "trained")
    assert "it was run again, since GPU 0 failed" in first.notes
    assert shown(project) == sorted(shown(project))


def test_a_run_moves_off_a_gpu_that_cuda_cannot_open(project, machine, failing):
    machine(gpus=2, fault="lost,none")
    with failing("False") as session:
        assert session.run("train.py:step", "1s").verdict == "trained"
    assert set(shown(project)) == {"1"}


def test_with_no_gpu_left_the_other_cases_are_errors_without_a_run(project, machine, failing):
    machine()
    with failing("short(batch)") as session:
        first = session.run("train.py:step", "100")
        runs = shown(project)
        second = session.run("train.py:step", "2s")
    assert [(each.verdict, each.reason_code) for each in (first, second)] == [("error", "gpu_fault")] * 2
    assert "GPU 0 failed earlier" in second.reason
    assert "ECC" in second.reason
    assert shown(project) == runs


def test_one_batch_does_not_bring_down_every_gpu(project, machine, failing):
    machine(gpus=4)
    with failing("short(batch)") as session:
        verdicts = [session.run("train.py:step", clip).verdict for clip in ("100", "2s")]
    assert verdicts == ["error", "trained"]


@pytest.mark.parametrize(
    ("symptom", "verdict"),
    [
        ("raise RuntimeError('CUDA error: unspecified launch failure')", "crashed"),
        ("raise RuntimeError('CUDA out of memory. Tried to allocate 2.00 MiB')", "oom"),
        ("os.kill(os.getpid(), 11)", "crashed"),
        ("time.sleep(60)", "hung"),
    ],
)
@pytest.mark.parametrize("is_lasting", [False, True], ids=["the batch's", "the GPU's"])
def test_a_failure_is_the_gpus_if_the_control_now_fails_too(project, machine, symptom, verdict, is_lasting):
    machine(gpus=2)
    project.step(
        f"""{ON_THE_GPU}
def step(batch):
    if start() == "0" and (short(batch) or os.path.exists("spoilt")):
        open("{"spoilt" if is_lasting else "sound"}", "w").close()
        {symptom}
    return 1.0
"""
    )
    with Session(folder=project.folder, device="cuda", no_probes=True, timeout=1) as session:
        result = session.run("train.py:step", "100")
    moved = "it was run again, since GPU 0 failed" in result.notes
    assert (result.verdict, moved) == ("trained" if is_lasting else verdict, is_lasting)
