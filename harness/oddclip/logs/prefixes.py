"""What launchers and log collectors put before each line. Ranks that print at once are told apart."""

import re
from collections import Counter
from collections.abc import Sequence

from oddclip.logs.paste import unwrapped

# Lines with the place of each in the log.
Stream = list[tuple[int, str]]

_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_STAMP = re.compile(
    rf"(?:[^\t]{{1,80}}\t[^\t]{{1,80}}\t)?\d{{4}}-\d\d-\d\dT{_TIME}(?:Z|[+-]\d\d:?\d\d)?(?: std(?:out"
    r"|err) [FP])?(?: |$)"
    rf"|\[\d{{4}}-\d\d-\d\d[T ]{_TIME}Z?\](?: |$)"
)
_RANK = re.compile(r"(\[(?:rank|default) ?\d{1,6}\]:|\[\d{1,4},\d{1,6}\]<std(?:err|out)>:)")
# Lines that start at the margin, give or take their indent.
_ANCHOR = re.compile(
    r'(?:File "[^"]{1,600}", line \d{1,9}, in \S{1,200}|stack traceback:'
    r"|(?:[╭┌+][─-]{1,300}|\w{1,80}Error {2,100}) ?Traceback \(most recent call last\)[^:]{0,300})$"
)
_CLOCK = re.compile(rf"{_TIME}|\d{{1,12}}\.\d{{1,9}}s?")


def streams(lines: Sequence[str]) -> list[Stream]:
    """One stream for each process, and one for the lines that name none."""
    lines = [line[stamp.end() :] if (stamp := _STAMP.match(line)) else line for line in lines]
    learnt = _learn_prefix(lines)
    prefixes = [(learnt and learnt.match(line)) or _RANK.match(line) for line in lines]
    senders = [_CLOCK.sub("", prefix[0]).strip() if prefix else "" for prefix in prefixes]
    # A prefix that changes from line to line is a counter, and names no process.
    if len(set(senders)) > max(2, sum(map(bool, senders)) / 2):
        senders = [""] * len(lines)
    found: dict[str, Stream] = {}
    for number, (line, prefix, sender) in enumerate(zip(lines, prefixes, senders, strict=True)):
        found.setdefault(sender, []).append((number, unwrapped(line[prefix.end() :]) if prefix else line))
    return [_dedented(stream) if learnt or sender else stream for sender, stream in found.items()]


def _learn_prefix(lines: Sequence[str]) -> re.Pattern[str] | None:
    """Whatever stands before most frames stands before the rest of their traceback too."""
    likely = (
        line.rstrip() for line in lines if len(line) < 1300 and ('File "' in line or "raceback" in line)
    )
    heads = (line[: anchor.start()].strip() for line in likely if (anchor := _ANCHOR.search(line)))
    shapes = Counter(re.sub(r"\d+", "0", head) for head in heads if 0 < len(head) <= 200)
    for shape, count in shapes.most_common(1):
        prefix = re.compile(" {0,9}" + re.escape(shape).replace("0", r"\d{1,20}+"))
        # Two processes that print at once also put text before a frame, but not before other lines.
        if "Traceback" not in shape and sum(map(bool, map(prefix.match, lines))) > 1.3 * count:
            return prefix
    return None


def _dedented(stream: Stream) -> Stream:
    if all(line.startswith(" ") or not line for _, line in stream):
        stream = [(number, line[1:]) for number, line in stream]
    return stream
