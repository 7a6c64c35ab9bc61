"""Where a message ends, and the rest of the log or the reporter's own words begin."""

import re
from collections.abc import Sequence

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
