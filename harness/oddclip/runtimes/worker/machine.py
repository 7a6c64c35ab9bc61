"""What the NVIDIA driver says of this machine, and which build of torch this Python has.

Run as a script, it prints NVML's answer, so it imports nothing of the worker's. NVML starts no CUDA context.
"""

import ctypes
import importlib
import json
import mmap
import os
import re

MYPY = False
if MYPY:
    from typing import Any, Dict, List, Optional

NOT_SUPPORTED, NO_PERMISSION, FUNCTION_NOT_FOUND = 3, 4, 13
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76
MODES = {1: "exclusive", 2: "prohibited", 3: "exclusive"}


class NvmlError(Exception):
    def __init__(self, status, text):
        # type: (int, str) -> None
        Exception.__init__(self, text)
        self.status = status


class Nvml(object):
    def __init__(self):
        # type: () -> None
        self.library = ctypes.CDLL("libnvidia-ml.so.1")
        self.library.nvmlErrorString.restype = ctypes.c_char_p

    def call(self, name, *arguments):
        # type: (str, Any) -> None
        function = getattr(self.library, "nvml" + name, None)
        status = FUNCTION_NOT_FOUND if function is None else function(*arguments)
        if status:
            raise NvmlError(status, self.library.nvmlErrorString(status).decode("utf-8", "replace"))

    def text(self, name, *arguments):
        # type: (str, Any) -> Any
        answer = ctypes.create_string_buffer(96)
        self.call(name, *(arguments + (answer, len(answer))))
        return answer.value.decode("utf-8", "replace")

    def handle(self, name, *arguments):
        # type: (str, Any) -> ctypes.c_void_p
        answer = ctypes.c_void_p()
        self.call(name, *(arguments + (ctypes.byref(answer),)))
        return answer

    def optional(self, name, arguments, *answers):
        # type: (str, List[Any], Any) -> bool
        """False for a question that this driver, GPU or user gets no answer to."""
        try:
            self.call(name, *(arguments + [ctypes.byref(each) for each in answers]))
        except NvmlError as error:
            if error.status not in (NOT_SUPPORTED, NO_PERMISSION, FUNCTION_NOT_FOUND):
                raise
            return False
        return True

    def number(self, name, *arguments):
        # type: (str, Any) -> int
        """0 if there is no answer."""
        answer = ctypes.c_int()
        self.optional(name, list(arguments), answer)
        return answer.value

    def memory(self, device):
        # type: (ctypes.c_void_p) -> Optional[int]
        total_free_used = (ctypes.c_ulonglong * 3)()
        return (
            int(total_free_used[0])
            if self.optional("DeviceGetMemoryInfo", [device], total_free_used)
            else None
        )


def describe_driver():
    # type: () -> Dict[str, Any]
    try:
        nvml = Nvml()
    except (OSError, AttributeError):
        return {"is_installed": False}
    try:
        nvml.call("Init_v2")
        # The second form asks libcuda, and so knows of NVIDIA's forward compatibility package.
        cuda = nvml.number("SystemGetCudaDriverVersion_v2") or nvml.number("SystemGetCudaDriverVersion")
        gpus = []  # type: List[Dict[str, Any]]
        for index in range(nvml.number("DeviceGetCount_v2")):
            number = len({each["index"] for each in gpus})
            try:
                found = _describe_device(nvml, nvml.handle("DeviceGetHandleByIndex_v2", index))
            except NvmlError as error:
                # Another job's, which CUDA does not number either.
                found = [] if error.status == NO_PERMISSION else [{"problem": str(error)}]
            gpus += [dict(each, index=number) for each in found]
        return {"version": nvml.text("SystemGetDriverVersion"), "cuda_number": cuda, "gpus": gpus}
    except NvmlError as error:
        return {"problem": str(error), "status": error.status}


def _describe_device(nvml, device):
    # type: (Nvml, ctypes.c_void_p) -> List[Dict[str, Any]]
    """The GPU, or under MIG each of its instances."""
    major, minor, mig, pending = (ctypes.c_int() for _ in range(4))
    is_known = nvml.optional("DeviceGetCudaComputeCapability", [device], major, minor)
    whole = {
        "uuid": nvml.text("DeviceGetUUID", device),
        "name": nvml.text("DeviceGetName", device),
        "capability": [major.value, minor.value] if is_known else None,
        "mode": MODES.get(nvml.number("DeviceGetComputeMode", device), "shared"),
    }
    nvml.optional("DeviceGetMigMode", [device], mig, pending)
    if not mig.value:
        return [dict(whole, memory=nvml.memory(device))]
    instances = []
    for index in range(nvml.number("DeviceGetMaxMigDeviceCount", device)):
        try:
            instance = nvml.handle("DeviceGetMigDeviceHandleByIndex", device, index)
        except NvmlError:  # an empty slot, or another job's
            continue
        uuid = nvml.text("DeviceGetUUID", instance)
        instances.append(dict(whole, uuid=uuid, parent=whole["uuid"], memory=nvml.memory(instance)))
    return instances or [dict(whole, problem="MIG is on, and it has no instance")]


def describe_gpu():
    # type: () -> Dict[str, Any]
    """The GPU that a step would get. This starts CUDA, so it is for a child."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return {"problem": "the NVIDIA driver's library, libcuda.so.1, is not there"}
    cuda, device, major, minor = (ctypes.c_int() for _ in range(4))
    name = ctypes.create_string_buffer(256)
    status = (
        driver.cuInit(0)
        or driver.cuDriverGetVersion(ctypes.byref(cuda))
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDeviceGetName(name, len(name), device)
        or driver.cuDeviceGetAttribute(ctypes.byref(major), CAPABILITY_MAJOR, device)
        or driver.cuDeviceGetAttribute(ctypes.byref(minor), CAPABILITY_MINOR, device)
    )
    if status:
        said = ctypes.c_char_p()
        driver.cuGetErrorString(status, ctypes.byref(said))
        text = (said.value or b"unknown").decode("utf-8", "replace")
        return {"problem": "the NVIDIA driver finds no usable GPU (CUDA error %d: %s)" % (status, text)}
    return {
        "gpu_name": name.value.decode("utf-8", "replace"),
        "capability": [major.value, minor.value],
        "cuda_number": cuda.value,
        "torch": describe_torch(),
    }


def describe_torch():
    # type: () -> Optional[Dict[str, Any]]
    """Read from torch's files, since importing it takes seconds. None if they do not tell."""
    try:
        folder = os.path.dirname(importlib.import_module("importlib.util").find_spec("torch").origin)
        with open(os.path.join(folder, "version.py")) as stream:
            values = dict(re.findall(r"(?m)^(\w+)[^=\n]*= *['\"]?([\w.+]*)", stream.read()))
        cuda = None if values["cuda"] == "None" else values["cuda"]
        return {"version": values["__version__"], "cuda": cuda, "kernels": _kernels(folder) if cuda else []}
    except Exception:  # no torch, an old Python, or a build that is laid out otherwise
        return None


def _kernels(folder):
    # type: (str) -> List[Any]
    """What torch.cuda.get_arch_list() gives: one string that is compiled into this library."""
    try:
        with open(os.path.join(folder, "lib", "libtorch_python.so"), "rb") as stream:
            library = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    except (EnvironmentError, ValueError):
        return []
    lists = set(re.findall(b"\0(sm_[0-9]+[af]?(?: (?:sm|compute)_[0-9]+[af]?)*)(?=\0)", library))
    return lists.pop().decode().split() if len(lists) == 1 else []


if __name__ == "__main__":
    print("\n" + json.dumps(dict(describe_driver(), torch=describe_torch())))
