"""The errors and failed assertions of Kaldi, and of Eesen, which forked its logging."""

import re
from collections.abc import Iterator, Sequence

from oddclip.logs.chain import Chain, Error, Frame
from oddclip.logs.finding import Finding, Weight

# ERROR (program[version]:Function():file.cc:line) message
_LOGGED = re.compile(
    r"\b(ERROR|ASSERTION_?FAILED) \([^\s:]{0,100}:(\S{1,100}?(?: \S{1,20}?)?)(?:\(\))?:([^\s:]{1,200}):"
    r"(\d{1,9})\) ?(.*)"
)
# KALDI_ASSERT: at program:Function:file.cc:line, failed: condition
_OLD_ASSERTION = re.compile(
    r"KALDI_?ASSERT: at [^\s:]{0,100}:(\S{1,100}?):([^\s:]{1,200}):(\d{1,9}), failed: (.*)"
)
_CONDITION = re.compile(r"(?:Assertion failed: \((.*)\)|: '(.*)')\s*")
# Kaldi catches this one, and goes on.
_RECOVERED = "Cholesky decomposition failed"
# These only say that a read or a write went wrong, and the error before them says why.
_CONSEQUENCE = re.compile(
    r"(?i)Failed to (?:load object|read|write)|Error (?:reading|closing|writing|detected)|Table(?:Reader"
    r"|Writer)|Write fail|nonzero (?:return )?status"
)
MOST_LINES_TO_A_CAUSE = 40


def find_kaldi_errors(lines: Sequence[str]) -> Iterator[Finding]:
    last: Finding | None = None
    for number, line in enumerate(lines):
        error = _read_line(line)
        if error is None:
            continue
        if _RECOVERED in error.message:
            if any("KaldiFatalError" in each for each in lines[number + 1 : number + 3]):
                yield Finding((error,), number, Weight.AFTERMATH)
            continue
        causes: Chain = ()
        if last and number - last.line <= MOST_LINES_TO_A_CAUSE and _CONSEQUENCE.search(error.message):
            causes = last.chain[-10:]
        last = Finding((error, *causes), number)
        yield last


def _read_line(line: str) -> Error | None:
    if found := _LOGGED.search(line):
        severity, function, file, number, message = found.groups()
    elif found := _OLD_ASSERTION.search(line):
        severity, (function, file, number, message) = "ASSERTION", found.groups()
    else:
        return None
    frames = (Frame(file, function, int(number)),)
    if severity == "ERROR":
        return Error("KaldiError", message.strip(), frames, raised=True)
    condition = _CONDITION.fullmatch(message)
    return Error(
        "NativeAssertion",
        (condition[1] or condition[2] or "") if condition else message.strip(),
        frames,
        raised=False,
    )
