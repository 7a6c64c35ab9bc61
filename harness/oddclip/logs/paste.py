"""Undoes what terminals, launchers, Markdown and mail do to a log, and tells its words from a reporter's."""

import html
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

_COLOUR = re.compile(
    r"\x1b\[[\d;?]{0,30}[A-Za-z]|\x1b\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)"
    r"|(?:\^\[|\\033|\\x1b|\\u001b|ESC|[␛\ufffd←])?\[\d{1,2}(?:;\d{1,3}){0,8}m"
)
_PROGRESS_BAR = re.compile(r"\d%\|[^|]{0,300}\| {0,9}[\d.]{1,12}\w?/[\d.]{1,12}\w? \[[^\]]{0,300}\]")
_MARKUP = re.compile(r"</?(?:pre|code|details|summary|p)>|```\w{0,20}")
_ESCAPED = re.compile(r"(?<=[\s(.])\\(?=[_*])|(?<=_)\\(?=_)")
_ENTITY = re.compile(r"&(?:quot|lt|gt|amp|nbsp|#39|#x27);")
_MEMBER = re.compile(r'"[\w.-]{1,60}" ?:')  # of a JSON object that is spread over lines
_QUOTE_MARKS = re.compile(r"(?: {0,3}>){1,9}")
_CHARACTERS = str.maketrans(
    {"“": '"', "”": '"', "‘": "'", "’": "'", "\xa0": " ", "\ufeff": None, "\u200b": None, "\0": None}
)


class Paste(NamedTuple):
    """A text without colours, markup, escapes and progress bars."""

    lines: list[str]
    bars: Mapping[int, int]  # how many were drawn before each line


def read_paste(text: str) -> Paste:
    if "\\n" in text:
        text = "\n".join(map(_out_of_json, text.split("\n")))
    if text.count("` `") > 2:  # code spans, one for each line, that then lost their line breaks
        text = re.sub(r"(?<=\S)`(?= \w)|` `", "\n", text)
    text = _COLOUR.sub("", text.translate(_CHARACTERS)).replace("<br>", "\n")
    text = _MARKUP.sub("\n", _ENTITY.sub(lambda found: html.unescape(found[0]).replace("\xa0", " "), text))
    lines = re.split(r"\r{0,3}\n\r?|\r", _ESCAPED.sub("", text) if "\\_" in text else text)
    kept: list[str] = []
    bars: Counter[int] = Counter()
    for line in lines:
        if (each := _without_bar(unwrapped(line))) is None:
            bars[len(kept)] += 1
        else:
            kept.append(each)
    double_spaced = len(kept) > 8 and not any(map(str.strip, kept[1::2]))
    return Paste(kept[::2], {}) if double_spaced else Paste(kept, bars)


def _out_of_json(line: str) -> str:
    """A structured log, or a saved notebook, holds a traceback as one string."""
    if "\\n" not in line or not line.lstrip().startswith(("{", '"')):
        return line
    value = line.strip().removesuffix(",")
    try:
        return "\n".join(_strings(json.loads(f"{{{value}}}" if _MEMBER.match(value) else value)))
    except (ValueError, RecursionError):
        return line


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str) and "\n" in value:
        yield value.removesuffix("\n")
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def unwrapped(line: str) -> str:
    """Without the marks of a quotation or of a code span."""
    if marks := _QUOTE_MARKS.match(line):
        line = line[marks.end() :].removeprefix(" ")
    bare = line.strip()
    if len(bare) > 1 and bare[0] == bare[-1] and bare[0] in '`"' and bare != '"""':
        return bare[1:-1]
    if bare.count("`") % 2:
        return bare[1:] if bare.startswith("`") else line.rstrip().removesuffix("`")
    return line


def _without_bar(line: str) -> str | None:
    """A bar leaves the cursor at its end, so the next output lands on its line."""
    bars = list(_PROGRESS_BAR.finditer(line)) if "%|" in line else []
    if not bars:
        return line
    before, after = line[: bars[0].start()], line[bars[-1].end() :]
    if "Error" in before or 'File "' in before:
        return f"{before.rstrip('0123456789')} {after}"
    return after if after.strip() else None


# Lines with the place of each in the log.
Stream = list[tuple[int, str]]

_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_STAMP = re.compile(
    rf"(?:[^\t]{{1,80}}\t[^\t]{{1,80}}\t)?\d{{4}}-\d\d-\d\dT{_TIME}(?:Z|[+-]\d\d:?\d\d)?(?: std(?:out"
    r"|err) [FP])?(?: |$)"
    rf"|\[\d{{4}}-\d\d-\d\d[T ]{_TIME}Z?\](?: |$)"
)
# As torch, torchrun and mpirun name a rank.
_RANK = re.compile(r"\[(?:[Rr]ank|default) ?(\d{1,6})\]|\[\d{1,4},(\d{1,6})\]<std(?:err|out)>")
_RANK_PREFIX = re.compile(rf"(?!\[Rank)(?:{_RANK.pattern}):")  # "[Rank 0]:" is part of a message
# Lines that start at the margin, give or take their indent.
_ANCHOR = re.compile(
    r'(?:File "[^"]{1,600}", line \d{1,9}, in \S{1,200}|stack traceback:'
    r"|(?:[╭┌+][─-]{1,300}|\w{1,80}Error {2,100}) ?Traceback \(most recent call last\)[^:]{0,300})$"
)
_CLOCK = re.compile(rf"{_TIME}|\d{{1,12}}\.\d{{1,9}}s?")


def rank_in(line: str) -> int | None:
    """The rank that printed the line, if it says."""
    found = _RANK.search(line)
    return int(found[1] or found[2]) if found else None


def streams(lines: Sequence[str]) -> list[Stream]:
    """One stream for each process, and one for the lines that name none."""
    lines = [line[stamp.end() :] if (stamp := _STAMP.match(line)) else line for line in lines]
    learnt = _learn_prefix(lines)
    prefixes = [(learnt and learnt.match(line)) or _RANK_PREFIX.match(line) for line in lines]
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


MOST_LINES = 30

_REPORTER = (
    r"(?:I(?:'m|'ve|'d|’m)? [a-z]|[Aa]ny (?:idea|help|hint|suggestion|clue|advice|thought)|Any(?:one|body)\b"
    r"|(?:Has|Does|Did|Can|Could|Would) (?:any|some|you|this|it)|(?:How|What|Why|Which|Where)(?:'s)? [a-z]"
    r"|Is (?:this|there|it|that)\b|[Tt]hanks\b|Thank you|Please (?:help|advise|let me)|Help\b|Kindly\b"
    r"|(?:My|Our) [a-z]|We (?:use|are using|train|tried|see|get)\b|(?:This|It) (?:only )?(?:happens|occurs"
    r"|works|worked)|Expected behaviou?r|Environment\b|Steps to reproduce|To Reproduce|#{2,} |```|\"\"\""
    r"|\+?-{8,}|={8,})"
)
_REPORTER_INLINE = re.compile(rf"`?\s\s?{_REPORTER}|(?<=[\d\]]) (?=[A-Z][a-z]+[ ,])")
_NOT_THE_MESSAGE = re.compile(
    rf"(?:{_REPORTER}|File \"|(?:Original )?Traceback \(|During handling of|The above exception"
    r"|Set the environment variable HYDRA|Stack trace|stack traceback|\[bt\]|\[ Stack-Trace"
    r"|Exception (?:ignored|in thread)|\W?(?:V?LOG|INFO|DEBUG|WARNING|ERROR|CRITICAL|ASSERTION_FAILED)\b"
    r"|\[NeMo |\[?[IWEF]\d{3,4} |\[?\d{4}-\d\d-\d\d|\[\d\d:\d\d|Epoch \d|wandb:|srun:|slurmstepd"
    r"|make(?:\[\d+\])?: |##\[|Error: Process completed|Process \S+:$|(?:\(\S+\) )?(?:\S+@\S+)?\$ "
    r"|(?:[\w.]+\.)?\w+(?:Error|Exception): |terminate called|kaldi::|Aborted|Segmentation)"
)


def before_the_reporter(text: str) -> str:
    """For a paste that lost its line breaks, where only the wording shows the end of the error."""
    return _REPORTER_INLINE.split(text, maxsplit=1)[0]


def starts_something_else(line: str) -> bool:
    return bool(_NOT_THE_MESSAGE.match(line.lstrip()))


def continued(first: str, lines: Sequence[str], start: int) -> str:
    """A message's first line, with those from `start` on that belong to it."""
    message = [first.rstrip()]
    for line in lines[start : start + MOST_LINES]:
        opened = message[-1].endswith(":") or not any(message)
        if (not line.strip() and not opened) or starts_something_else(line):
            break
        if line.strip():
            message.append(line.rstrip())
    return "\n".join(message).strip()
