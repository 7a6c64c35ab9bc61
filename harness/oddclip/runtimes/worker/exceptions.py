"""An exception and its causes as plain data."""

import linecache
import opcode
import os
import sys

from . import wire
from .batch import ProgramError, signal_name

MYPY = False
if MYPY:
    from typing import Any, Dict, List

MOST_CHARACTERS = 40000
MOST_FRAMES = 120
MOST_ERRORS = 20
OWN_FOLDER = os.path.dirname(os.path.abspath(__file__))


def describe_current():
    # type: () -> List[Dict[str, Any]]
    return describe_chain(*sys.exc_info()[1:])


def describe_chain(error, traceback):
    # type: (Any, Any) -> List[Dict[str, Any]]
    """Outermost first."""
    chain = []  # type: List[Dict[str, Any]]
    seen = set()
    while error is not None and id(error) not in seen and len(chain) < MOST_ERRORS:
        seen.add(id(error))
        chain.append(_describe(error, traceback))
        error = _cause(error)
        traceback = getattr(error, "__traceback__", None)
    return chain


def _cause(error):
    # type: (Any) -> Any
    if type(error).__name__.endswith("ExceptionGroup") and getattr(error, "exceptions", None):
        return error.exceptions[0]
    cause = getattr(error, "__cause__", None)
    context = getattr(error, "__context__", None)
    # `from None` in a catch-all would hide a slip of the pen.
    hidden = getattr(error, "__suppress_context__", False) and not isinstance(context, NameError)
    return context if cause is None and not hidden else cause


def _describe(error, traceback):
    # type: (Any, Any) -> Dict[str, Any]
    entries = []
    while traceback is not None:
        entries.append(traceback)
        traceback = traceback.tb_next
    frames = [each for each in entries if not _is_ours(each.tb_frame)]
    if len(frames) > MOST_FRAMES:
        frames = frames[:20] + frames[20 - MOST_FRAMES :]
    values = {
        "type": error.__class__.__name__,
        "bases": [base.__name__ for base in getattr(error.__class__, "__mro__", ())[1:-1]],
        "message": _shorten(_message(error)),
        "frames": [_frame(each) for each in frames],
        "raised": bool(frames) and frames[-1] is entries[-1] and _ran_raise(entries[-1]),
    }  # type: Dict[str, Any]
    if isinstance(error, SystemExit) and error.code is not None and not isinstance(error.code, int):
        values["raised"] = True  # sys.exit("...") is a script's way to refuse
    if isinstance(error, ProgramError):
        printed = error.stderr if error.stderr.strip() else error.stdout
        values.update(program=error.program, message=wire.to_text(printed)[-MOST_CHARACTERS:], raised=None)
        if error.returncode < 0:
            values["signal"] = signal_name(-error.returncode)
        else:
            values["exit_status"] = error.returncode
    return values


def _is_ours(frame):
    # type: (Any) -> bool
    is_runpy = frame.f_globals.get("__name__") == "runpy"
    return bool(is_runpy or os.path.dirname(frame.f_code.co_filename) == OWN_FOLDER)


def _message(error):
    # type: (Any) -> Any
    for show in (str, lambda error: error.args[0] + "", repr):
        try:
            text = wire.to_text(show(error))
        except Exception:
            continue
        return "\n".join([text] + [note for note in getattr(error, "__notes__", ()) if isinstance(note, str)])
    return "<unprintable>"


def _shorten(text):
    # type: (str) -> str
    half = MOST_CHARACTERS // 2
    return text if len(text) <= MOST_CHARACTERS else text[:half] + "\n[...]\n" + text[-half:]


def _frame(entry):
    # type: (Any) -> Dict[str, Any]
    code = entry.tb_frame.f_code
    module = entry.tb_frame.f_globals.get("__name__")
    return {
        "file": code.co_filename,
        "function": code.co_name,
        "line": entry.tb_lineno,
        "source": linecache.getline(code.co_filename, entry.tb_lineno or 0).strip()[:400],
        "module": module if isinstance(module, str) else None,
    }


def _ran_raise(entry):
    # type: (Any) -> bool
    """Bytecode, unlike source, tells a `raise` from a fault in building its message."""
    instructions = bytearray(entry.tb_frame.f_code.co_code)
    at = entry.tb_lasti
    return bool(0 <= at < len(instructions) and opcode.opname[instructions[at]] == "RAISE_VARARGS")
