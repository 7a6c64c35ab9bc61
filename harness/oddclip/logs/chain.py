"""Errors and their causes, the same whether they were caught live or read from a log."""

from dataclasses import dataclass
from enum import IntEnum


@dataclass(frozen=True)
class Frame:
    """One call in a stack."""

    file: str
    function: str
    line: int | None = None
    source: str = ""  # the statement, where it is known
    module: str | None = None  # known only live


@dataclass(frozen=True)
class Error:
    """An exception, a program's error line, or how a program ended."""

    type: str  # a class's bare name, or a label for what a program printed
    message: str
    frames: tuple[Frame, ...] = ()  # outermost first
    # Whether the innermost frame ran a raise or an assert, or a program printed its own error line.
    # None where only the frame's source can tell.
    raised: bool | None = None
    # Set on the error of batch.run(): `message` is then the end of the program's stderr.
    program: str | None = None
    exit_status: int | None = None
    signal: str | None = None
    bases: tuple[str, ...] = ()  # the names of its type's base classes, known only live


# Outermost first: each error was caused by the next.
Chain = tuple[Error, ...]


# The types of an error that is only how a program ended.
ENDINGS = ("Signal", "Exit")


class Weight(IntEnum):
    """How much a sighting says about why the run ended."""

    AFTERMATH = 0  # a launcher's summary, a peer's lost connection, an error that was ignored
    MENTION = 1  # an error line without its traceback
    SIGNAL = 2
    NATIVE = 3  # a native check, which a traceback often follows and quotes
    FULL = 4


@dataclass(frozen=True)
class Sighting:
    """A chain that one format's reader saw, and the line of the log at which it ends."""

    chain: Chain
    line: int
    weight: Weight = Weight.FULL
