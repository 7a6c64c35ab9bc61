"""Picks the command, and turns oddclip's own errors into one line and an exit status."""

import argparse
import importlib
import inspect
import json
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from oddclip.cli.console import showing_progress
from oddclip.errors import OddclipError, UsageError, from_system, suggest

# A command is the functions NAME_arguments and NAME_command in its module, and the latter's docstring is its
# help. Only the chosen module is imported, so that --help and `list` answer at once.
COMMANDS = {
    **dict.fromkeys(["try", "sweep", "shrink", "bisect"], "batches"),
    **dict.fromkeys(["fuzz", "guard"], "discovery"),
    **dict.fromkeys(["triage", "new", "repro"], "crashes"),
    **dict.fromkeys(["check", "merge"], "results"),
    **dict.fromkeys(["list", "doctor", "init", "env"], "machine"),
    "run": "run",
}

HELP = """\
usage: oddclip COMMAND [...]

Runs odd audio through real training steps: it trains, or it gives a clear validation error.

commands:
{commands}

examples:
  oddclip run transformers                   every edge case on a toolkit's steps
  oddclip try transformers/wav2vec2-ctc 399  one clip of 399 samples
  oddclip run train.py:step                  every edge case on a function of yours

`oddclip COMMAND --help` says more. Exit status: 0 passed, 1 failed, 2 wrong usage, 3 error."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        flags = [flag for action in self._actions for flag in action.option_strings]
        wrong = message.removeprefix("unrecognized arguments: ").split()[0].partition("=")[0]
        remedy = suggest(wrong, flags) if wrong.startswith("--") else ""
        raise UsageError(f"{message}; {remedy if remedy.endswith('?') else f'see `{self.prog} --help`'}")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status. It may be called again in the same process."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    if sys.stdout is None:
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _dispatch(arguments)
        sys.stdout.flush()
        return status
    except OddclipError as error:
        return _give_up(error, arguments)
    except KeyboardInterrupt:
        print("oddclip: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        _drop_output()
        return 141
    except OSError as error:
        return _give_up(from_system(error), arguments)
    except Exception as error:
        # Python would exit with 1, which says that a case failed.
        sys.excepthook(*sys.exc_info())
        return _give_up(OddclipError(f"this is a bug in oddclip; please report it: {error!r}"), arguments)


def _give_up(error: OddclipError, arguments: list[str]) -> int:
    print(f"oddclip: {error}", file=sys.stderr)
    try:
        if "--json" in arguments:
            print(json.dumps({"error": str(error)}))
        sys.stdout.flush()
    except OSError:
        _drop_output()
    return error.exit_status


def _drop_output() -> None:
    """Or Python tries to write it again as it exits, and changes the status."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _dispatch(arguments: list[str]) -> int:
    if len(arguments) == 2 and arguments[0] == "help":
        arguments = [arguments[1], "--help"]
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        lines = (f"  {name:8} {_summary(name)}" for name in sorted(COMMANDS))
        print(HELP.format(commands="\n".join(lines)))
        return 0 if arguments else 2
    if arguments[0] == "--version":
        from importlib.metadata import version

        print("oddclip", version("oddclip"))
        return 0
    command, parsed = parse(arguments)
    try:
        os.getcwd()
    except FileNotFoundError:
        raise UsageError("the current folder has been removed; change to one that exists") from None
    with _interruptible(), showing_progress():
        return command(parsed)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ctrl-C raises KeyboardInterrupt, and so does the SIGTERM of a cancelled CI job."""
    received = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    ignored = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    numbers = [signal.SIGTERM] if ignored else [signal.SIGTERM, signal.SIGINT]
    before = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    except Exception:
        if received:  # a native module that is being imported turns it into an ImportError
            raise KeyboardInterrupt from None
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def parse(arguments: Sequence[str]) -> tuple[Callable[[argparse.Namespace], int], argparse.Namespace]:
    name = arguments[0]
    if name not in COMMANDS:
        raise UsageError(f"there is no command {name!r}; {suggest(name, COMMANDS)}")
    module = importlib.import_module(f"oddclip.cli.{COMMANDS[name]}")
    command = getattr(module, f"{name}_command")
    parser = Parser(
        prog=f"oddclip {name}",
        description=inspect.getdoc(command),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
    getattr(module, f"{name}_arguments")(parser)
    return command, parser.parse_intermixed_args(arguments[1:])


def _summary(name: str) -> str:
    source = Path(__file__).with_name(f"{COMMANDS[name]}.py").read_text("utf-8")
    return source.partition(f"def {name}_command(")[2].partition('"""')[2].partition("\n")[0]
