"""Errors and their causes, the same whether they were caught live or read from a log."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Frame:
    file: str
    function: str
    line: int | None = None
    source: str = ""  # the statement, where it is known
    module: str | None = None  # known only live


@dataclass(frozen=True)
class Error:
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


# Outermost first: each error was caused by the next.
Chain = tuple[Error, ...]
