"""The verdict on a chain of errors: rejected, crashed or oom."""

import re
from collections.abc import Sequence

from oddclip.judge.frames import RELAYS, back_end_of, file_name, is_toolkit_code
from oddclip.judge.memory import exhausted_memory
from oddclip.judge.signature import signature_of
from oddclip.judge.unfolding import unfold
from oddclip.judge.verdict import Judgement, Reason, Verdict
from oddclip.judge.wording import names_a_clip, why_unclear
from oddclip.logs.chain import ENDINGS, Chain, Error
from oddclip.toolkits.toolkit import Override

# lhotse appends the arguments of each call that an error passes through.
_APPENDED_DETAILS = re.compile(r"\[extra info\].*", re.DOTALL)


def judge_errors(
    chain: Chain, *, clip_names: Sequence[str] = (), overrides: Sequence[Override] = ()
) -> Judgement:
    """`clip_names` are the ids and paths by which a message can name a clip. The chain is not empty."""
    errors = unfold(chain)
    code, reason, error = _out_of_memory(errors) or _overruled(errors, overrides) or _walk(errors, clip_names)
    return Judgement(
        code=code,
        reason=reason,
        message=error.message.strip(),
        signature=signature_of(error, clip_names),
        names_clip=any(names_a_clip(each.message, clip_names) for each in errors[: errors.index(error) + 1]),
        error=error,
        chain=errors,
    )


def _out_of_memory(errors: Chain) -> tuple[Reason, str, Error] | None:
    for error in reversed(errors):
        if memory := exhausted_memory(error):
            return Reason.OUT_OF_MEMORY, f"the error shows that {memory} memory ran out", error
    return None


def _overruled(errors: Chain, overrides: Sequence[Override]) -> tuple[Reason, str, Error] | None:
    for error in errors:
        for override in overrides:
            if re.search(override.pattern, error.message):
                return (
                    Reason.DECLARED_CLEAR if override.verdict == Verdict.REJECTED else Reason.DECLARED_CRASH,
                    f"toolkit.toml overrules the judge: {override.reason}",
                    error,
                )
    return None


def _walk(errors: Chain, clip_names: Sequence[str]) -> tuple[Reason, str, Error]:
    unclear = None
    for depth, error in enumerate(errors, 1):
        if depth < len(errors) and _only_exits(error):
            continue
        if accident := why_accidental(error):
            return Reason.ACCIDENTAL_ERROR, accident, error
        unclear = why_unclear(_own_words(error, errors[depth:]), clip_names)
        if unclear is None:
            return (
                Reason.CLEAR_ERROR,
                "the toolkit refused on purpose, and said what is wrong with the input",
                error,
            )
    return Reason.UNCLEAR_ERROR, f"the toolkit raised the error on purpose, but {unclear}", errors[-1]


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
