"""A case, the public report that it may reproduce, and the message that it may demand."""

import re
import signal
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from oddclip.clips.clip import ClipSpec
from oddclip.files.tables import Scalar

# What a case can be about, and a step can have no use for.
ASPECTS = ("text", "speaker")
# Which set the odd clips go into.
PHASES = ("train", "valid")
MOST_RANKS = 64
# Further cases that an entry can ask for, on clips that are made to suit the step, and what each adds.
VARIANTS = {
    "fitted": "Here its ordinary lengths, rate and letters are the step's own.",
    "accompanied": "Here it has healthy neighbours, as short as they can be, so a filter leaves a dataset.",
}
# Of the bundled cases and the checks together. A release that can fail what passed before raises it.
EDITION = 2


@dataclass(frozen=True)
class Report:
    """The public report that a file's cases come from, with what was proved and what only inferred."""

    url: str | None
    cause: str = ""
    way_out: str = ""
    proved: str = ""
    inferred: str = ""
    signature: str | None = None  # of the log as reported, which can differ from what runs here
    fixed_in: str | None = None
    reproduced: bool = True


@dataclass(frozen=True)
class Case:
    """One batch with a reason to exist, and what running it should give. Its id is unique among cases."""

    id: str
    why: str
    clips: tuple[ClipSpec, ...]
    source: Path
    step: str | None = None  # None for an edge case, which runs on every step
    releases: tuple[str, ...] = ()  # none: the step's default release
    options: Mapping[str, Scalar] = field(default_factory=dict, hash=False)
    seed: int | None = None
    about: tuple[str, ...] = ()
    expect: str | None = None
    match: str | None = None
    report: Report | None = None
    twin_of: str | None = None
    since: int = 1  # the edition that added it
    phase: str | None = None  # None: whichever the run asks for
    ranks: int | None = None
    probes: bool = True  # where the run has them
    variant: str | None = None  # one of VARIANTS: `clips` are not yet those that run


def may_be_command(step: str) -> bool:
    """Whether a step's name holds what could be a placeholder, once its continued lines are joined."""
    return re.search(r"\{\w+(?::\w+)?\}", re.sub(r"\\\r?\n\s*", "", step)) is not None


MOST_SECONDS = 1.0


def matches(pattern: str, text: str) -> bool:
    """False too if the search runs out of CPU time."""
    if threading.current_thread() is not threading.main_thread():  # only there can a signal stop it
        return bool(re.search(pattern, text))

    def give_up(*_: object) -> None:
        raise TimeoutError

    earlier = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
    try:
        return bool(re.search(pattern, text))
    except TimeoutError:
        return False
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)
