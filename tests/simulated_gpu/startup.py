"""Runs as a simulated Python starts, from a .pth file, so no sitecustomize or variable is involved."""

import ctypes
import functools
import importlib.util
import os
import sys
import types

LIBRARIES = ("libcuda.so.1", "libnvidia-ml.so.1", "libsimulated-cudart.so")


@functools.cache  # a virtual environment reads its .pth files twice
def install(libraries):
    """From now on, the stand-ins answer to their names, and torch gets its kernels when it is imported."""
    for name in LIBRARIES:
        ctypes.CDLL(os.path.join(libraries, name), ctypes.RTLD_GLOBAL)
    sys.meta_path.insert(0, TorchFinder())


class TorchFinder:
    def __init__(self):
        self.is_searching = False

    def find_spec(self, name, path=None, target=None):
        if name != "torch" or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec and spec.loader:
            import_torch = spec.loader.exec_module

            def import_with_kernels(torch):
                import_torch(torch)
                _load_kernels(torch)

            spec.loader.exec_module = import_with_kernels
        return spec


def _load_kernels(torch):
    # Its frames must pass for torch's, as a real kernel's error has none in the step's code.
    alias = os.path.join(os.path.dirname(torch.__file__), "simulated_kernels.py")
    kernels = sys.modules["torch.simulated_kernels"] = types.ModuleType("torch.simulated_kernels")
    with open(os.path.join(os.path.dirname(os.path.realpath(__file__)), "kernels.py")) as source:
        exec(compile(source.read(), alias, "exec"), vars(kernels))
    kernels.install()
