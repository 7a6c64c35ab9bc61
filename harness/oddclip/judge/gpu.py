"""The checks under --device cuda: was the GPU in order, and did the step train on it?"""

import re

from oddclip.judge.batch import Evidence
from oddclip.judge.memory import exhausted_memory
from oddclip.judge.verdict import Judgement, Reason, Verdict
from oddclip.units import counted

# The words of cudaGetErrorString, cuGetErrorName, NVML and torch.
_FAULTY = re.compile(
    r"(?i)busy or unavailable|uncorrectable (?:ECC|NVLink) error|No CUDA GPUs are available"
    r"|no CUDA-capable device|GPU is lost|GPU requires reset|fallen off the bus|system not yet initialized"
    r"|Driver/library version mismatch|unsupported display driver|CUDA (?:error: )?unknown error"
    r"|CUDA driver initialization failed|Found no NVIDIA driver"
    r"|CUDA_ERROR_(?:DEVICE_UNAVAILABLE|ECC_UNCORRECTABLE|NVLINK_UNCORRECTABLE|NO_DEVICE|SYSTEM_\w+)"
)
_UNFIT = re.compile(
    r"(?i)NVIDIA driver on your system is too old|driver version is insufficient|no kernel image is available"
    r"|forward compatibility was attempted|PTX was compiled with an unsupported toolchain"
    r"|Torch not compiled with CUDA"
)
# A bad batch gives these, and so does a GPU that falls off the bus in the middle of a step.
_OF_CUDA = re.compile(
    r"CUDA(?: runtime| driver)? error|cuDNN error|NCCL error|CU[A-Z]+_(?:STATUS|ERROR)_|cudaError"
)
_FAULT = "the GPU is busy, lost or faulty ({}), which says nothing about the clips"
_SEE_DOCTOR = "see `oddclip doctor --device cuda`"


def gpu_failed(evidence: Evidence) -> Judgement | None:
    """The log counts too, since a trainer may catch the error and skip the batch."""
    if evidence.device != "cuda":
        return None
    chain, log = evidence.process.chain, evidence.outcome.log
    for pattern, code, reason in (
        (_UNFIT, Reason.GPU_UNFIT, "the step's build does not fit this GPU or its driver ({}); use another"),
        (_FAULTY, Reason.GPU_FAULT, _FAULT),
    ):
        error = next((each for each in reversed(chain) if pattern.search(each.message)), None)
        # A library may warn of its own trouble on every run, while training goes well.
        is_news = evidence.control is not None and not pattern.search(evidence.clues.healthy_log)
        is_news = is_news or (evidence.control is None and not evidence.training.on_gpu)
        if found := pattern.search(error.message if error else log if is_news else ""):
            reason = f"{reason.format(found[0])}; {_SEE_DOCTOR}"
            return Judgement(code, reason, error.message if error else "", error=error, chain=chain)
    return None


def may_be_the_gpus(evidence: Evidence, found: Judgement) -> bool:
    """Whether a GPU that was lost, froze or was filled by another job would give this failure too."""
    if evidence.device != "cuda" or not found.verdict.is_defect:
        return False
    if found.verdict == Verdict.HUNG or found.code == Reason.DIED:
        return True
    return any(_OF_CUDA.search(each.message) or exhausted_memory(each) == "GPU" for each in found.chain)


def blamed_on_the_gpu(found: Judgement, control: Judgement) -> Judgement:
    """For a failure after which the healthy control, which had trained, failed as well."""
    said = (control.message.strip() or control.reason).splitlines()[0][:200]
    reason = _FAULT.format(f"the healthy control now fails too: {said}")
    return Judgement(
        Reason.GPU_FAULT, f"{reason}; {_SEE_DOCTOR}", found.message, error=found.error, chain=found.chain
    )


def stayed_on_the_cpu(evidence: Evidence) -> Judgement | None:
    if evidence.device != "cuda":
        return None
    training = evidence.training
    remedy = "pass {device} to the flag that chooses it" if evidence.program else "move it to batch.device"
    if names := training.cpu_weights:
        found = f"the model trained on the CPU ({counted(len(names), 'weight tensor')}, such as {names[0]})"
    elif training.cpu_loss:
        found = "the loss was on the CPU"
    elif training.on_gpu or evidence.control is not None or _may_have_used_the_gpu(evidence):
        return None
    else:
        found = "the step never touched the GPU"
    return Judgement(Reason.GPU_UNUSED, f"under --device cuda, {found}; {remedy}")


def _may_have_used_the_gpu(control: Evidence) -> bool:
    """Where no backward pass was seen. torch may load the driver unasked, so there its own word counts."""
    said_by_torch = control.process.software.used_gpu
    return control.outcome.loaded_driver if said_by_torch is None else said_by_torch
