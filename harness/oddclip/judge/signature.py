"""A failure's identity: `TYPE | file.py:function | message`.

Signatures are stored in known.toml and in case files, so a change here changes a file format.
"""

import re
from collections.abc import Sequence

from oddclip.judge.frames import file_name, locating_frame
from oddclip.judge.memory import shows_no_memory
from oddclip.judge.normalize import normalized
from oddclip.logs.chain import ENDINGS, Error

SEPARATOR = " | "
NO_PLACE = "?"
FEWEST_WORDS = 5
MOST_WORDS = 24

# Advice and stacks that libraries append to any message.
_BOILERPLATE = re.compile(
    r"CUDA kernel errors might be|For debugging consider passing|Compile with .?TORCH_USE_CUDA_DSA"
    r"|Search for .?cuda|Exception raised from|Stack trace|\[extra info\]|stack traceback:"
)
# The time and the source line at which a native check failed.
_NATIVE_ORIGIN = re.compile(r"\[N:N:N\] (?:PATH|\S+):N: |\[enforce fail at \S+\] | at PATH:N$", re.MULTILINE)
_PLAIN_QUOTES = str.maketrans("‘’“”", "''\"\"")


def signature_of(error: Error, clip_names: Sequence[str] = ()) -> str:
    if error.type == "Signal" and shows_no_memory(error.message):
        return SEPARATOR.join(("oom", "host"))
    if error.program and not error.frames and error.type in ENDINGS:
        return SEPARATOR.join(("crashed", error.program, error.signal or f"exit {error.exit_status}"))
    # numpy's subclass has one name when it is caught and another when it is printed.
    kind = "MemoryError" if error.type.endswith("ArrayMemoryError") else error.type
    return SEPARATOR.join(filter(None, (kind, _place(error), gist_of(error.message, clip_names))))


def place_of(signature: str) -> str | None:
    """`file.py:function`, or None for a failure without a frame."""
    fields = signature.split(SEPARATOR, 2)
    return fields[1] if len(fields) > 1 and ":" in fields[1] else None


def gist_of(message: str, clip_names: Sequence[str] = ()) -> str:
    """The normalized opening of a message. The rest varies by release, and a paste cuts it or adds to it."""
    text = _BOILERPLATE.split(message[:4000].translate(_PLAIN_QUOTES), maxsplit=1)[0]
    text = _NATIVE_ORIGIN.sub("", normalized(text, clip_names))
    first_line = re.sub(r":\s*\n\s*", ": ", text.strip()).partition("\n")[0]
    words = first_line.replace(SEPARATOR, " / ").split()[:MOST_WORDS]
    ends = (n for n, word in enumerate(words, 1) if n >= FEWEST_WORDS and word.endswith((".", "!", "?")))
    return " ".join(words[: next(ends, None)]).rstrip(".!?:, ")[:240]


def _place(error: Error) -> str:
    frame = locating_frame(error)
    if frame is None:
        return NO_PLACE
    # Markdown prints __call__ as a bold "call".
    name, function = (re.sub(r"^__(\w+)__", r"\1", part) for part in (file_name(frame), frame.function))
    return f"{re.sub(r'^<(?:ipython|cell|python-input).*', '<cell>', name)}:{function}"
