"""Keeps CUDA out of the parent, whose children could not use it otherwise, and minds a child's GPU memory."""

import argparse
import contextlib
import functools
import os
import pickle
import sys
import traceback

from .importing import when_imported

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, Iterator, List, Optional, Tuple

# What libraries ask as they are imported. Each starts CUDA, at least on some GPUs. They keep the answers, so
# those must be true.
_QUESTIONS = {
    "torch.cuda": (
        "is_available", "device_count", "current_device", "is_bf16_supported", "get_device_capability",
        "get_device_name", "get_device_properties",
    ),
    "numba.cuda": ("is_available",),
    "numba.cuda.cudadrv.runtime": ("get_version",),
}  # fmt: skip
_starts = []  # type: List[str]


def started_at():
    # type: () -> Optional[str]
    """The line that started CUDA in the parent all the same."""
    return _starts[0] if _starts else None


@contextlib.contextmanager
def held_back(device):
    # type: (str) -> Iterator[None]
    """Meanwhile, each question about the GPU is answered by a child made for it."""
    parent = [os.getpid()]
    originals = []  # type: List[Tuple[Any, str, Any, Any]]

    def replace(module, name, instead):
        # type: (Any, str, Callable[..., Any]) -> None
        function = getattr(module, name, None)
        if function is None or not parent:
            return

        @functools.wraps(function)
        def call(*args, **kwargs):
            # type: (Any, Any) -> Any
            return instead(function, args, kwargs) if os.getpid() in parent else function(*args, **kwargs)

        originals.append((module, name, function, call))
        setattr(module, name, call)

    def replace_questions(module):
        # type: (Any) -> None
        for name in _QUESTIONS[module.__name__]:
            replace(module, name, ask)
        if module.__name__ == "torch.cuda":
            replace(module, "_lazy_init", _note_the_start)

    answers = {}  # type: Dict[str, Any]

    def ask(function, args, kwargs):
        # type: (Callable[..., Any], Any, Any) -> Any
        question = repr((function, args, kwargs))
        if _starts:
            return function(*args, **kwargs)
        if question not in answers:
            answers[question] = _from_a_child(lambda: function(*args, **kwargs))
        has_failed, answer = answers[question]
        if has_failed:
            raise answer
        return answer

    for name in _QUESTIONS if device == "cuda" else ():
        when_imported(name, replace_questions)
    try:
        yield
    finally:
        del parent[:]
        for module, name, function, ours in originals:
            if getattr(module, name) is ours:  # else the imported code has put its own there
                setattr(module, name, function)


def _from_a_child(question):
    # type: (Callable[[], Any]) -> Tuple[bool, Any]
    """Whether it raised, and what it raised or returned."""
    reading, writing = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            try:
                answer = pickle.dumps((False, _plain(question())))
            except Exception as error:
                answer = pickle.dumps((True, error))
            os.write(writing, answer)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as stream:
        answer = stream.read()
    os.waitpid(pid, 0)
    return pickle.loads(answer) if answer else (True, RuntimeError("CUDA driver initialization failed"))


def _plain(answer):
    # type: (Any) -> Any
    """A device's properties are a native object, of which only the values can cross."""
    if not hasattr(answer, "total_memory"):
        return answer
    values = {name: getattr(answer, name) for name in dir(answer) if not name.startswith("_")}
    return argparse.Namespace(**{k: v if isinstance(v, (int, float)) else str(v) for k, v in values.items()})


def _note_the_start(start, args, kwargs):
    # type: (Callable[..., Any], Any, Any) -> Any
    inside = (os.path.dirname(sys.modules["torch"].__file__ or "") + os.sep, os.path.dirname(__file__), "<")
    outside = [frame for frame in traceback.extract_stack() if not frame[0].startswith(inside)]
    if outside and not _starts:
        _starts.append("%s, line %d (%s)" % (outside[-1][0], outside[-1][1], outside[-1][3]))
    return start(*args, **kwargs)


def cap_memory(torch, most):
    # type: (Any, int) -> None
    """Holds torch's allocator to `most` bytes, from whenever CUDA starts."""

    def cap():
        # type: () -> None
        device = int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count()
        total = torch.cuda.get_device_properties(device).total_memory
        torch.cuda.set_per_process_memory_fraction(min(1.0, float(most) / total), device)

    torch.cuda._lazy_call(cap)


def default_to(torch, device):
    # type: (Any, int) -> None
    """Makes a plain "cuda" mean that GPU, from whenever CUDA starts."""
    torch.cuda._lazy_call(lambda: torch.cuda.set_device(device))


def memory_facts():
    # type: () -> Dict[str, Any]
    """The most that torch has held on a GPU, which is what a cap counts."""
    cuda = sys.modules.get("torch.cuda")  # type: Any
    try:
        return {"peak_gpu_memory": cuda.max_memory_reserved()} if cuda and cuda.is_initialized() else {}
    except Exception:
        return {}  # the GPU is gone, and the step's own error says so
