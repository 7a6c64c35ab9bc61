"""The errors that oddclip reports in one line, without a traceback."""

import difflib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class OddclipError(Exception):
    """The base of oddclip's errors."""

    exit_status = 3


class UsageError(OddclipError):
    """Wrong usage or unreadable input. The message names the file, the place and the remedy."""

    exit_status = 2


class HarnessError(OddclipError):
    """An environment, a runtime or a step is broken, so nothing was shown about the toolkit."""


class BuildError(HarnessError):
    """An environment or an image could not be installed."""


class GpuFaultError(HarnessError):
    """A GPU is busy, lost or faulty."""


class UnfitGpuError(HarnessError):
    """The driver or the GPU cannot run the build of torch that the step has."""


class UnavailableError(OddclipError):
    """A step cannot run here for want of something that the user provides. Its cases are skipped."""

    exit_status = 2


@contextmanager
def located(place: str) -> Iterator[None]:
    """Puts `place`, such as a flag or a file's key, in front of a UsageError from the block."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from None


def from_system(error: OSError) -> OddclipError:
    """For a refusal of the system's that no nearer code has put into words."""
    if isinstance(error.filename, str | os.PathLike):
        return UsageError(
            f"{error.filename}: cannot use it ({error.strerror}); check the path and its permissions"
        )
    return HarnessError(f"the system refused to go on: {error.strerror or error}")


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """The remedy for a wrong name: the nearest right one, or all of them."""
    names = sorted(choices)
    near = difflib.get_close_matches(wrong, names, n=1) or [name for name in names if wrong and wrong in name]
    if near:
        return f"did you mean {near[0]!r}?"
    if not names:
        return "there are none"
    return f"choose from {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}"
