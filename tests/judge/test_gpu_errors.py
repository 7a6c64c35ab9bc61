"""What CUDA's errors say about the clip, which for most is nothing."""

from dataclasses import replace

import pytest

from oddclip.judge.batch import Evidence
from oddclip.judge.checks import judge
from oddclip.judge.evidence import Clues
from oddclip.logs.chain import Error
from oddclip.runtimes.facts import Outcome, ProcessFacts, Training

TRAINED = ProcessFacts("returned", loss=1.0, training=Training(backwards=1, on_gpu=True))
CONTROL = Evidence(Outcome(processes=(TRAINED,)), device="cuda")


def raising(*messages, device="cuda"):
    chain = tuple(Error("RuntimeError", message) for message in messages)
    return judge(
        Evidence(Outcome(processes=(ProcessFacts("raised", chain=chain),)), control=CONTROL, device=device)
    )


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("CUDA error: CUDA-capable device(s) is/are busy or unavailable", "gpu_fault"),
        ("CUDA error: uncorrectable ECC error encountered", "gpu_fault"),
        ("No CUDA GPUs are available", "gpu_fault"),
        ("The NVIDIA driver on your system is too old (found version 12020).", "gpu_unfit"),
        ("CUDA error: no kernel image is available for execution on the device", "gpu_unfit"),
        ('NVML_SUCCESS == r INTERNAL ASSERT FAILED at "CUDACachingAllocator.cpp":830', "out_of_memory"),
        ("CUDA error: device-side assert triggered", "accidental_error"),
        ("CUDA error: an illegal memory access was encountered", "accidental_error"),
    ],
)
def test_only_some_errors_are_the_clips(message, code):
    assert raising(message).code == code


def test_a_guard_around_a_faulty_gpu_is_no_guard():
    assert raising("clip001 is too short", "No CUDA GPUs are available").verdict == "error"


def test_on_the_cpu_a_wish_for_a_gpu_is_the_steps_fault():
    assert raising("No CUDA GPUs are available", device="cpu").verdict == "crashed"


def test_a_fault_that_the_trainer_caught_counts_unless_the_control_logged_it_too():
    log = "skipping the batch: uncorrectable ECC error encountered"
    evidence = Evidence(Outcome(processes=(TRAINED,), log=log), control=CONTROL, device="cuda")
    assert judge(evidence).code == "gpu_fault"
    assert judge(replace(evidence, clues=Clues(healthy_log=log))).verdict == "trained"
