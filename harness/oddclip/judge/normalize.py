"""Takes out of a message all that differs between two occurrences of one failure."""

import re
from collections.abc import Sequence

AUDIO_SUFFIXES = "wav|flac|ogg|opus|mp3|m4a|sph|aiff?|webm"

_PATH = re.compile(
    r"""(?<=')(?:[A-Za-z]:\\|~?/)[^'\n]{1,400}(?=')|(?<=")(?:[A-Za-z]:\\|~?/)[^"\n]{1,400}(?=")"""
    r"""|\b[A-Za-z]:\\(?:[^\\\n:'"]{0,60}\\){0,30}[^\s'",;:)\]]{0,200}"""
    r"""|(?<![\w/.)\]])(?:~|\.{1,3})?/[^\s'",;:()\[\]]{2,400}"""
    r"""|(?<![\w/.-])[\w.@+-]{1,100}(?:/[\w.@+-]{1,100}){2,30}"""
    r"""|(?<![\w/.-])[\w.@+-]{1,100}/[\w@+-]{1,100}\.[\w.]{1,20}"""
    rf"""|(?<![\w/.-])[\w.@+-]{{1,200}}\.(?i:{AUDIO_SUFFIXES})\b"""
)
_WORD = re.compile(r"(?<!\w)[-+]?\w+(?:(?:-|(?<=\d)\.(?=\d)|(?<=\de)\+)\w+)*")
# Digits that are part of a name, and so tell two failures apart.
_NAME_WITH_DIGITS = re.compile(
    r"(?i)[a-z_]*[123]-?d|(?:u?int|b?float|fp|bf|complex|utf-?)\d+|[a-z_]+2[a-z_]+2?|mp3"
)
_UNIT = re.compile(r"\bN\.? ?(?:[kKMGTPE]i?B|bytes)\b")
_CHARACTER = re.compile(r"""(?<!\w)u?(['"])(?:[^\sN]| |\\\w{1,9})\1""")
_SEVERAL = re.compile(r"""u?(['"]?)\b(N|PATH)\b\1(?:(?:, ?| ?x | )u?\1\2\b\1)+""")
# A clip may be called "short" or "empty", and a message may still use the word.
NOT_AS_A_WORD = "".join(rf"(?<!\b{word} )" for word in ("too", "is", "are", "be", "an", "a", "the", "only"))
_SHAPE = re.compile(r"([\[(]) ?N[,.]? ?([\])])")


def without_paths(text: str, blank: str = "PATH") -> str:
    # The full stop after a path ends the sentence.
    return _PATH.sub(lambda found: blank + ("." if found[0].endswith(".") else ""), text)


def without_names(text: str, names: Sequence[str], blank: str) -> str:
    for name in sorted(filter(None, names), key=len, reverse=True):
        if name in text:
            guard = NOT_AS_A_WORD if name.isalpha() else ""
            text = re.sub(rf"(?<!\w){guard}{re.escape(name)}(?!\w)", blank, text)
    return text


def normalized(message: str, clip_names: Sequence[str] = ()) -> str:
    """Paths become PATH; numbers, addresses, ids and lists of them become N."""
    text = without_names(message, [name for name in clip_names if "/" in name], "PATH")
    text = without_paths(re.sub(r"[`*]", "", text))
    text = _WORD.sub(_blank_word, without_names(text, clip_names, "N"))
    text = _UNIT.sub("N", _CHARACTER.sub("'N'", text))
    text = _SEVERAL.sub(r"\1\2\1", re.sub(r"[^\S\n]+", " ", text))
    return _SHAPE.sub(r"\1N\2", text)


def _blank_word(found: re.Match[str]) -> str:
    word = found[0]
    if any(map(str.isdigit, word)) and not _NAME_WITH_DIGITS.fullmatch(word):
        return "N"
    return word[2:-2] if len(word) > 4 and word.startswith("__") and word.endswith("__") else word
