"""Failed checks and uncaught exceptions in C and C++: MXNet's dmlc, glog, assert() and CUDA kernels."""

import re
from collections.abc import Iterator, Sequence

from oddclip.logs.chain import Error, Frame
from oddclip.logs.finding import Finding, Weight
from oddclip.logs.messages import before_the_reporter

_SOURCE = r"(?<!\S)(?P<file>\S{1,300}\.(?:cc|cpp|cu|cuh|c|h|hpp)):(?P<line>\d{1,9})"
_CHECK = re.compile(rf"{_SOURCE}[:\]] (?P<message>Check failed:.*)")
_ASSERT = re.compile(
    rf"{_SOURCE}: (?P<function>.{{0,600}}?) Assertion [`'](?P<message>.{{1,600}}?)[`'] failed"
)
_TERMINATE = re.compile(r"terminate called after throwing an instance of '([\w:]{1,200})")
_WHAT = "what():"
_PEER_GONE = re.compile(r"NCCL|Watchdog|Connection (?:closed|reset)|KaldiFatalError")


def find_native_errors(lines: Sequence[str]) -> Iterator[Finding]:
    for number, line in enumerate(lines):
        if "Check failed:" in line and (check := _CHECK.search(line)):
            yield Finding((_failed(check, "?"),), number, Weight.NATIVE)
        elif " Assertion " in line and (assertion := _ASSERT.search(line)):
            name = re.search(r"(\w{1,200})(?:\(|:(?!:))", assertion["function"])
            yield Finding((_failed(assertion, name[1] if name else "?"),), number, Weight.NATIVE)
        elif thrown := _TERMINATE.search(line):
            what = next((each for each in lines[number + 1 : number + 3] if _WHAT in each), "")
            error = Error(thrown[1].rpartition(":")[2], what.partition(_WHAT)[2].strip(), raised=False)
            yield Finding(
                (error,), number, Weight.AFTERMATH if _PEER_GONE.search(line + what) else Weight.NATIVE
            )
        elif line.strip() == "std::bad_alloc":  # all that a Kaldi program prints when its main() catches one
            yield Finding((Error("bad_alloc", "std::bad_alloc", raised=False),), number)


def _failed(found: re.Match[str], function: str) -> Error:
    frame = Frame(found["file"], function, int(found["line"]))
    return Error("NativeAssertion", before_the_reporter(found["message"]).strip(), (frame,), raised=False)
