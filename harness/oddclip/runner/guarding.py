"""--guard: a file's `validate`, called on each clip before the step gets the batch."""

import runpy
from collections.abc import Callable, Sequence
from functools import lru_cache
from inspect import signature
from pathlib import Path

from oddclip.clips.clip import StagedClip
from oddclip.errors import UsageError
from oddclip.runtimes.facts import Outcome
from oddclip.runtimes.worker.exceptions import describe_chain

_CALL = "validate(samples, sample_rate, channels, text, name)"


def load_guard(path: Path) -> Callable[..., object]:
    """The file's `validate`, as the file is now. Raises UsageError if it has none."""
    if not path.is_file():
        raise UsageError(f"--guard: there is no file {path}; `oddclip guard STEP --out FILE.py` writes one")
    return _load(path, path.read_bytes())


@lru_cache(maxsize=8)
def _load(path: Path, _content: bytes) -> Callable[..., object]:
    try:
        validate: Callable[..., object] | None = runpy.run_path(str(path)).get("validate")
    except (Exception, SystemExit) as error:
        raise UsageError(
            f"--guard: {path} does not load ({type(error).__name__}: {error}); it runs in oddclip's own "
            "Python, so let it import only the standard library"
        ) from None
    try:
        assert callable(validate)
        signature(validate).bind(0, 0, 0, "", "")
    except (AssertionError, TypeError):
        raise UsageError(f"--guard: {path} has no function {_CALL}; define it") from None
    return validate


def refusal(path: Path, clips: Sequence[StagedClip]) -> Outcome | None:
    """What the guard raised, as if the step had. None if it lets every clip through."""
    validate = load_guard(path)
    for clip in clips:
        try:
            validate(clip.samples, clip.sample_rate, clip.channels, clip.text, clip.id)
        except Exception as error:
            inside = error.__traceback__ and error.__traceback__.tb_next
            raised = {"ending": "raised", "chain": describe_chain(error, inside)}
            return Outcome.from_answer({"processes": [raised]})
    return None
