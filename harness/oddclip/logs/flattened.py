"""Puts back the line breaks that a web page or a mail archive took out."""

import re
from itertools import pairwise

from oddclip.logs.messages import before_the_reporter
from oddclip.logs.python import ERROR_NAME

_LINE_START = re.compile(
    r'(?:Original )?Traceback \(most recent call last\)|File "[^"]{1,600}", line \d'
    r"|The above exception was the direct|During handling of the above|Set the environment variable HYDRA"
    r"|\b(?:V?LOG(?:\[\d\])?|WARNING|ERROR|ASSERTION_?FAILED) \([^\s:]{0,100}:|KALDI_?ASSERT: at "
    r"|\[ Stack-Trace|Stack trace(?: is| returned|:)|kaldi::KaldiFatalError|stack traceback:"
    r"|WARNING: If you see a stack|terminate called after|what\(\): |Aborted(?: \(core dumped|\s?$)"
    r"|\b[IWE]\d{4} \d\d:\d\d:\d\d"
)
_FRAME = re.compile(r'File "[^"]{1,600}", line \d{1,9}(?:, in(?: (?!\w{1,200}[(.])\S{1,200})?)?')
_RAISED = re.compile(r"\braise (?:\w{1,60}\.){0,9}([A-Z]\w{0,80})")


def unflattened(line: str) -> list[str]:
    starts = [found.start() for found in _LINE_START.finditer(line)]
    first = len(line) - len(line.lstrip())
    cuts = [0, *(start for start in starts if start > first), len(line)]
    pieces = [line[start:end] for start, end in pairwise(cuts)]
    lines = [each for piece in pieces for each in _split_frame(piece)]
    if len(lines) == 1:
        return lines
    head = before_the_reporter(lines[0]) if starts and starts[0] == first else lines[0]
    return [head, *(before_the_reporter(each[:8000]).rstrip() for each in lines[1:])]


def _split_frame(piece: str) -> list[str]:
    """The last frame of a flattened traceback runs on into the error's line."""
    frame = _FRAME.match(piece, len(piece) - len(piece.lstrip()))
    if frame is None or not piece[frame.end() :].strip():
        return [piece]
    rest = piece[frame.end() : frame.end() + 8000]
    raised = _RAISED.search(rest)
    own = rf"|(?:\w{{1,60}}\.){{0,12}}{raised[1]}" if raised else r"|(?:\w{1,60}\.){1,12}[A-Z]\w{1,80}"
    error = re.search(rf"(?<=\s)(?:(?:{ERROR_NAME}{own}):|AssertionError(?=\s|$)|{ERROR_NAME}\s*$)", rest)
    if error is None:
        return [piece]
    line = rest[error.start() :] if error[0].endswith(":") else error[0]
    return [frame[0] + rest[: error.start()], line, ""]
