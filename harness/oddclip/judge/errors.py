"""The verdict on a chain of errors: rejected, crashed or oom."""

import builtins
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from oddclip.judge.evidence import Clues
from oddclip.judge.frames import RELAYS, back_end_of, file_name, is_decoder, is_toolkit_code
from oddclip.judge.memory import exhausted_memory
from oddclip.judge.signature import signature_of
from oddclip.judge.unfolding import unfold
from oddclip.judge.verdict import Judgement, Reason, Verdict
from oddclip.judge.wording import is_specific, why_unclear
from oddclip.logs.chain import ENDINGS, Chain, Error
from oddclip.toolkits.toolkit import Override

# lhotse appends the arguments of each call that an error passes through.
_APPENDED_DETAILS = re.compile(r"\[extra info\].*", re.DOTALL)
_EMPTY_DATASET = re.compile(r"but got num_samples=0\b")  # from torch's sampler
# No clip is to blame for these, whoever raises them.
_SLIPS = {
    "NameError",
    "UnboundLocalError",
    "AttributeError",
    "ImportError",
    "ModuleNotFoundError",
    "SyntaxError",
}
# How reading a file or a transcript fails.
_UNREADABLE = {
    "FileNotFoundError",
    "EOFError",
    "UnicodeDecodeError",
    "UnicodeEncodeError",
    "CalledProcessError",
}
# What code catches in order to try another way.
_DETOURS = {"ImportError", "ModuleNotFoundError", "AttributeError", "KeyError", "OSError"}


class _Ruling(NamedTuple):
    code: Reason
    reason: str
    error: Error
    remedy: str | None = None  # where a better message would pass


def judge_errors(
    chain: Chain,
    *,
    clip_names: Sequence[str] = (),
    overrides: Sequence[Override] = (),
    clues: Clues | None = None,
    validation_errors: Collection[str] = (),
) -> Judgement:
    """Judges a chain that is not empty. Without `clues`, as for a pasted log, words alone decide.

    `clip_names` are the ids and paths by which a message can name a clip, and which a signature blanks.
    `validation_errors` names the types that are clear whatever their words, with their subclasses.
    """
    errors = unfold(chain)
    clues = replace(clues or Clues(), other_names=clip_names)
    declared = {name.rpartition(".")[2] for name in validation_errors}
    ruling = _out_of_memory(errors) or _overruled(errors, overrides) or _walk(errors, clues, declared)
    error = ruling.error
    messages = [each.message for each in errors[: errors.index(error) + 1]]
    named = [clip.id for message in messages for clip in clues.named_in(message)]
    sample = clues.sample_line(named or None) if ruling.remedy else None
    return Judgement(
        code=ruling.code,
        reason=ruling.reason,
        message=error.message.strip(),
        signature=signature_of(error, clip_names),
        names_clip=any(map(clues.names_clip, messages)),
        error=error,
        chain=errors,
        advice=f'To pass, {ruling.remedy}, such as "{sample}".' if sample else None,
    )


def _out_of_memory(errors: Chain) -> _Ruling | None:
    for error in reversed(errors):
        if memory := exhausted_memory(error):
            return _Ruling(Reason.OUT_OF_MEMORY, f"the error shows that {memory} memory ran out", error)
    return None


def _overruled(errors: Chain, overrides: Sequence[Override]) -> _Ruling | None:
    for error in errors:
        for override in overrides:
            if re.search(override.pattern, error.message):
                code = (
                    Reason.DECLARED_CLEAR if override.verdict == Verdict.REJECTED else Reason.DECLARED_CRASH
                )
                return _Ruling(code, f"toolkit.toml overrules the judge: {override.reason}", error)
    return None


def _walk(errors: Chain, clues: Clues, declared: set[str]) -> _Ruling:
    """Inward, to the first error that is clear or is an accident."""
    unclear, wrapped = None, False
    for depth, error in enumerate(errors, 1):
        causes = errors[depth:]
        if causes and _only_exits(error):
            continue
        accident = why_accidental(error)
        hidden = _hidden_accident(error, causes, clues)
        if _is_declared(error, declared, accident) and not (hidden and hidden.type in _SLIPS):
            return _Ruling(Reason.DECLARED_CLEAR, f"validation_errors declares {error.type} clear", error)
        if accident:
            falls_short = wrapped or (error.type == "AssertionError" and not error.message.strip())
            remedy = "check the clip first, and raise an error that says what is wrong with it"
            if _EMPTY_DATASET.search(error.message):
                falls_short, remedy = True, "stop where a filter leaves no clip, with an error that says why"
            return _Ruling(Reason.ACCIDENTAL_ERROR, accident, error, remedy if falls_short else None)
        unclear = _why_unclear(error, causes, clues)
        if (
            not unclear
            and hidden
            and (hidden.type in _SLIPS or not is_specific(_own_words(error, causes), clues))
        ):
            reason = f"a catch-all blames the input for an error that no check raised ({hidden.type})"
            remedy = (
                "check the clip before that can happen, and raise an error that says what is wrong with it"
            )
            return _Ruling(Reason.ACCIDENTAL_ERROR, reason, hidden, remedy)
        if not unclear:
            reason = "the toolkit refused on purpose, and said what is wrong with the input"
            return _Ruling(Reason.CLEAR_ERROR, reason, error)
        wrapped = True
    remedy = "name the clip and say what is wrong with it"
    if not hasattr(builtins, errors[-1].type) and errors[-1].frames and not errors[-1].program:
        remedy = f"list {errors[-1].type} under validation_errors in [tool.oddclip], or {remedy}"
    reason = f"the toolkit raised the error on purpose, but {unclear}"
    return _Ruling(Reason.UNCLEAR_ERROR, reason, errors[-1], remedy)


def _is_declared(error: Error, declared: set[str], accident: str | None) -> bool:
    """Any operation may raise a built-in type, so one of those counts only where it was raised on purpose."""
    matching = declared & {error.type, *error.bases}
    return any(not (accident and hasattr(builtins, name)) for name in matching)


def _why_unclear(error: Error, causes: Chain, clues: Clues) -> str | None:
    # An exception ends the step, so only a program can print in a healthy run what looks like its error.
    if error.program and clues.healthy_lines_like(error.message.strip()):
        return "the healthy control prints the same line"
    return why_unclear(_own_words(error, causes), clues)


def _hidden_accident(wrapper: Error, causes: Chain, clues: Clues) -> Error | None:
    """The cause that shows `wrapper` to be a catch-all: one that is no refusal of the clip by anyone."""
    for outer, cause in zip((wrapper, *causes), causes, strict=False):
        if _is_detour(outer, cause) or _refuses_the_data(outer, cause, clues):
            return None
        if cause.type in _SLIPS or why_accidental(cause):
            return cause
    return None


def _is_detour(outer: Error, cause: Error) -> bool:
    """The handler went on to other work, as after a miss in a cache, and `outer` was raised in that."""
    if cause.type not in _DETOURS or not outer.frames or cause.message.strip() in outer.message:
        return False
    raiser = outer.frames[-1]
    return all((frame.file, frame.function) != (raiser.file, raiser.function) for frame in cause.frames)


def _refuses_the_data(outer: Error, cause: Error, clues: Clues) -> bool:
    """A decoder could not read the file, or a vocabulary lacks a piece of the transcript."""
    if cause.type in _SLIPS or cause.signal:
        return False
    if cause.type in _UNREADABLE or cause.program:
        return True
    if cause.type in ("KeyError", "ValueError") and clues.quotes_transcript(
        f"{cause.message} {outer.message}"
    ):
        return True
    mistake = cause.type in ("TypeError", "IndexError", "KeyError", "ZeroDivisionError")
    return any(map(is_decoder, cause.frames)) and not mistake


def _only_exits(error: Error) -> bool:
    """Coqui's Trainer prints every error and calls sys.exit(1), which adds nothing to it."""
    return error.type == "SystemExit" and error.message.strip().isdigit()


def _own_words(error: Error, causes: Chain) -> str:
    words = _APPENDED_DETAILS.sub("", error.message)
    for cause in causes:
        quote = _APPENDED_DETAILS.sub("", cause.message).strip()
        for form in (quote, repr(quote)[1:-1], quote.partition("\n")[0]):
            words = words.replace(form, " ") if form else words
    return words


_RAISE = re.compile(r"(?:^|[:;] *)raise\b *(?:[\w.]*?(\w+Error)\()?")
_ASSERT = re.compile(r"(?:^|[:;] *)assert\b")
# Before Python 3.8 a traceback shows the last line of a statement; some later ones do so for an assert.
_END_OF_MESSAGE = re.compile(r"""(?:\), )?[fu]?["']""")
_NATIVE_CHECK = re.compile(
    r"Check failed|CHECK failed|INTERNAL ASSERT FAILED|\[enforce fail|ASSERTION_FAILED|KALDI_ASSERT"
    r"|Assertion [`'].{0,300}[`'] failed|Assertion failed: \("
)
_CUDA = re.compile(r"CUDA (?:runtime )?error|CU(?:DNN|BLAS|FFT)_[A-Z_]+|cuda runtime error")
_CATCH_ALL = re.compile(r"(?i)Error running command|something went wrong|\b(?:unknown|unhandled) exception")


def why_accidental(error: Error) -> str | None:
    """What shows that this error was no check on the input, or None if it was deliberate."""
    frame = error.frames[-1] if error.frames else None
    if error.type in ENDINGS and frame is None:
        ending = f"died of {error.signal}" if error.signal else f"exited with status {error.exit_status}"
        return f"{error.program} {ending} without an error line of its own"
    if "device-side assert" in error.message:
        return (
            "an assertion failed inside a GPU kernel (the traceback is true only with CUDA_LAUNCH_BLOCKING=1)"
        )
    if _CUDA.search(error.message):
        return "a CUDA library reported the error, and no check on the input came first"
    if error.type == "NativeAssertion":
        return "an assertion failed in native code"
    if (
        error.type == "MXNetError"
        or _NATIVE_CHECK.search(error.message)
        or (frame and frame.function in RELAYS)
    ):
        return "a check failed in native code, and the toolkit only passed it on"
    if _CATCH_ALL.search(error.message.partition("\n")[0]):
        return "a catch-all reported the error and hid its cause"
    if frame is None:
        return None if error.raised else "nothing shows that the toolkit raised the error on purpose"
    if not is_toolkit_code(frame):
        return f"{back_end_of(frame) or 'the harness'} raised the error, and no check on the input came first"
    if not _ran_a_raise(error, frame.source.strip()):
        return f"an operation failed in {file_name(frame)}, and no check on the input came first"
    if error.type == "AssertionError" and not error.message.strip():
        return f"an assert without a message failed in {file_name(frame)}"
    return None


def _ran_a_raise(error: Error, source: str) -> bool:
    if error.raised is not None:
        return error.raised
    if statement := _RAISE.search(source):
        # Another type means that building the message failed. IOError is a second name for OSError.
        return statement[1] in (None, error.type, "IOError", "OSError")
    if _ASSERT.search(source):
        return error.type == "AssertionError"
    quoted = re.findall(r"[A-Za-z][A-Za-z ]{7,}", source) if _END_OF_MESSAGE.match(source) else []
    return any(words.strip() in error.message for words in quoted)
