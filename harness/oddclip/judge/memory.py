"""Evidence that memory ran out. A SIGKILL alone is none."""

import re

from oddclip.logs.chain import Error

_TYPES = ("MemoryError", "ResourceExhaustedError", "bad_alloc")
_ON_A_GPU = re.compile(
    r"(?i)\b(?:CUDA|HIP|MPS backend|XPU)(?: (?:runtime )?error(?: \(?\d+\)?)? ?:)? \W?out of memory"
    r"|CU(?:DNN|BLAS|SPARSE|SOLVER)_STATUS_(?:ALLOC_FAILED|INTERNAL_ERROR_(?:DEVICE|HOST)_ALLOCATION_FAILED)"
    r"|CUFFT_ALLOC_FAILED|CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation|cudaMalloc (?:retry )?failed"
    r"|OOM when allocating"
    # On MIG, torch fails while it words that error: https://github.com/pytorch/pytorch/issues/112377
    r"|NVML_SUCCESS == r INTERNAL ASSERT FAILED"
)
_ANYWHERE = re.compile(
    r"(?i)\bbad_?alloc\b|(?<!run )(?<!running )(?<!is )\bout of memory\b|\bnot enough memory\b"
    r"|\b(?:cannot|can't|could not|couldn't|unable to|failed to) allocate (?:\w+ )?(?:memory|\d)"
    r"|\bmemory allocation (?:of \d+ bytes |still )?failed|RESOURCE_EXHAUSTED|\boom[-_ ]?kill"
)


def shows_no_memory(text: str) -> bool:
    return bool(_ON_A_GPU.search(text) or _ANYWHERE.search(text))


def exhausted_memory(error: Error) -> str | None:
    """ "GPU" or "host", if this error shows that one ran out."""
    if _ON_A_GPU.search(error.message):
        return "GPU"
    return "host" if error.type.endswith(_TYPES) or _ANYWHERE.search(error.message) else None
