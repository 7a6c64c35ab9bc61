"""The one way in: from any text to the chain of errors that matters in it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from oddclip.logs.chain import Chain
from oddclip.logs.finding import Finding, Weight
from oddclip.logs.flattened import unflattened
from oddclip.logs.kaldi import find_kaldi_errors
from oddclip.logs.lua import find_lua_errors
from oddclip.logs.native import find_native_errors
from oddclip.logs.notebook import rewrite_notebooks
from oddclip.logs.paste import plain_lines
from oddclip.logs.prefixes import Stream, streams
from oddclip.logs.python import find_python_errors
from oddclip.logs.rich import rewrite_boxes
from oddclip.logs.signals import find_signals

READERS = (find_python_errors, find_kaldi_errors, find_lua_errors, find_native_errors, find_signals)
LONGEST_LINE = 4000
LONGEST_MAIL = 200_000
_WRAPPED_FRAME = re.compile(r'File ?\r?\n"|", ?\r?\nline \d|", line ?\r?\n\d|", line \d{1,9}, ?\r?\nin ')


def read_chain(text: str) -> Chain:
    """Of the errors that say most, the last: a run went on after the others. Empty if there is none."""
    finding = read_finding(text)
    return finding.chain if finding else ()


def read_finding(text: str) -> Finding | None:
    lines = plain_lines(text)
    findings = [finding for stream in streams(lines) for finding in _findings(stream)]
    if len(text) < LONGEST_MAIL and len(_WRAPPED_FRAME.findall(text)) > 1:
        # Mail wraps lines at any space, and then only reading it all as one line finds the frames.
        joined = _findings([(len(lines), " ".join(" ".join(lines).split()))])
        findings += [finding for finding in joined if finding.weight == Weight.FULL]
    return max(reversed(findings), key=lambda each: (each.weight, each.line), default=None)


def _findings(stream: Stream) -> Iterator[Finding]:
    """In the order of the stream, each with the line of the whole log near which it stands."""
    text = rewrite_notebooks(rewrite_boxes("\n".join(line for _, line in stream)))
    lines = [each[:LONGEST_LINE] for line in text.split("\n") for each in unflattened(line)]
    for finding in sorted((each for reader in READERS for each in reader(lines)), key=lambda each: each.line):
        yield replace(finding, line=stream[finding.line * len(stream) // len(lines)][0])
