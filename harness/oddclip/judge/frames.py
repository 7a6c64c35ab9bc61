"""Whose code a frame is: a back end's (the standard library and the numeric layers) or the toolkit's."""

import re

from oddclip.logs.chain import Error, Frame

NUMERIC_LAYERS = frozenset({
    "cupy", "einops", "functorch", "jax", "jaxlib", "keras", "llvmlite", "numba", "numpy", "onnxruntime",
    "paddle", "pandas", "pyarrow", "scipy", "sklearn", "tensorflow", "tensorflow_core", "torch", "triton",
})  # fmt: skip
STANDARD_LIBRARY = "the standard library"

_INSTALLED = re.compile(r".*(?:site-?packages|dist-?packages)/(?:[^/]+\.egg/)?([^/.]+)")
_STANDARD = re.compile(
    r"/lib(?:64)?/(?:python|pypy)\d[\d.]*t?/|^[A-Za-z]:/(?:.*/)?[Ll]ib/(?!.*/.*/)|^<frozen"
)
_WINDOWS_PYTHON = re.compile(r"(?i)python|conda|forge|envs/")
_BUILT_FROM_SOURCE = re.compile(
    r"(?:^|/)(torch)/(?:nn/(?:modules|functional|parallel|utils)|autograd/|optim/|utils/data/|distributed/"
    r"|functional\.py|_\w+)|(?:^|/)(numpy)/(?:_?core|lib|random|fft|linalg)/"
)
_TORCH7 = re.compile(r"(?:^|/)(nn|cunn|cudnn|cutorch|torch|threads|optim|nngraph)/\w+\.lua$")
_DECODERS = re.compile(
    r"/(?:torchcodec|audioread|av|pydub|sox|kaldiio|scipy/io|torchaudio/(?:_?backend|io)|torio)/"
    r"|/(?:soundfile|wave|aifc|sunau|chunk)\.py$|^av/"
)
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")
# Every native error of a library passes through one of these, so they locate none.
RELAYS = frozenset({"check_call", "_check_call", "errcheck"})


def back_end_of(frame: Frame) -> str | None:
    """The back end that holds this frame. The path decides where it can, since a log has nothing else."""
    path = frame.file.replace("\\", "/")
    if installed := _INSTALLED.match(path):
        return installed[1] if installed[1] in NUMERIC_LAYERS else None
    if _STANDARD.search(path) and (path[1:2] != ":" or _WINDOWS_PYTHON.search(path)):
        return STANDARD_LIBRARY
    package = (frame.module or "").partition(".")[0]
    if package in NUMERIC_LAYERS:
        return package
    if frame.module is None and (found := _BUILT_FROM_SOURCE.search(path) or _TORCH7.search(path)):
        return found[found.lastindex or 1]
    if path.endswith((".pyx", ".pxd", ".pxi")):
        return "compiled code"
    if path.startswith(("<", "[string")) and not path.startswith(
        ("<stdin", "<ipython", "<cell", "<python-input")
    ):
        return "generated code"
    return None


def is_toolkit_code(frame: Frame) -> bool:
    return back_end_of(frame) is None and "oddclip/runtimes/worker/" not in frame.file


def is_decoder(frame: Frame) -> bool:
    """Whether the frame is in a library that reads audio files."""
    return bool(_DECODERS.search(frame.file.replace("\\", "/")))


def file_name(frame: Frame) -> str:
    return frame.file.replace("\\", "/").rpartition("/")[2]


def locating_frame(error: Error) -> Frame | None:
    """The innermost frame of toolkit code, or failing that the innermost of all."""
    # From Python 3.12 a comprehension has no frame, and a failure is the same under either.
    frames = [frame for frame in error.frames if frame.function not in _COMPREHENSIONS]
    telling = [frame for frame in frames if frame.function not in RELAYS]
    candidates = [frame for frame in telling if is_toolkit_code(frame)] or telling or frames
    return candidates[-1] if candidates else None


def where_raised(error: Error) -> str | None:
    """In a phrase, such as "in torch (conv.py), called from model.py:forward, line 12"."""
    caller = locating_frame(error)
    if caller is None:
        return f"in {error.program}" if error.program else None
    place = f"{file_name(caller)}:{caller.function}" + (f", line {caller.line}" if caller.line else "")
    back_end = back_end_of(error.frames[-1])
    if back_end and is_toolkit_code(caller):
        return f"in {back_end} ({file_name(error.frames[-1])}), called from {place}"
    return f"in {place}"
