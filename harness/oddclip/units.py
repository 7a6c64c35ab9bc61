"""Lengths, times, sizes and counts, as people write and read them."""

import re
from collections.abc import Sequence
from fractions import Fraction

from oddclip.errors import UsageError, located

_LENGTH = re.compile(r"(\d{1,18})|(\d{1,12}(?:\.\d{0,20})?|\.\d{1,20}) ?(ms|s)", re.ASCII)
_TIME_PART = re.compile(
    r"((?:\d{1,12}(?:\.\d{0,30})?|\.\d{1,30})(?:e-\d{1,3})?) *(ms|min|[smhd]) *", re.ASCII
)
_MILLISECONDS_IN = {"ms": 1, "s": 1000, "m": 60_000, "min": 60_000, "h": 3_600_000, "d": 86_400_000}
_SIZE = re.compile(r"(\d{1,18}(?:\.\d{0,18})?) ?([kmgt]?)i?b?", re.ASCII)


def parse_time(text: str | float, *, needs_unit: bool = False) -> float:
    """Seconds, from 90, 120ms, 2m or 1h30m. With `needs_unit`, a bare number is refused."""
    words = str(text).strip().lower()
    if not needs_unit and words[-1:] in tuple("0123456789.") and not _TIME_PART.match(words):
        words += "s"
    parts = _TIME_PART.findall(words[:200])
    if not parts or len(words) > 200 or _TIME_PART.sub("", words):
        raise UsageError(f"{text!r:.40} is no time; write one such as 120ms, 90s, 10m or 1h30m")
    return float(sum(Fraction(number) * _MILLISECONDS_IN[unit] for number, unit in parts) / 1000)


def parse_budget(text: str | float) -> float:
    """The seconds that --budget gives a search."""
    with located("--budget"):
        if not 0 < (seconds := parse_time(text)) <= 1e6:
            raise UsageError(f"{text!r} is no budget; give one above 0 and under 11 days, such as 2m")
    return seconds


def parse_size(text: str | int) -> int:
    """Bytes, from 512M, 4G or 1.5 GiB. Each unit is 1,024 of the one before."""
    found = _SIZE.fullmatch(str(text).strip().lower())
    if found is None:
        raise UsageError(f"{text!r:.40} is no size; write one such as 512M or 4G")
    return int(Fraction(found[1]) * (1 << 10 * " kmgt".index(found[2] or " ")))


def format_size(size: int) -> str:
    """What `parse_size` reads back exactly."""
    power = max(power for power in range(5) if size % (1 << 10 * power) == 0)
    return f"{size >> 10 * power}{' KMGT'[power]}".rstrip()


def parse_count(text: str | int, least: int, most: int) -> int:
    digits = str(text).strip()
    if not (digits.isascii() and digits.isdecimal() and len(digits) < 19 and least <= int(digits) <= most):
        raise UsageError(f"{text!r:.40} is not a whole number from {least} to {most}")
    return int(digits)


def is_length(text: str) -> bool:
    return _LENGTH.fullmatch(text.strip()) is not None


def parse_length(text: str, rate: int = 16000) -> int:
    """The number of samples. A time goes to the nearest sample, and a half goes up."""
    found = _LENGTH.fullmatch(text.strip())
    if found is None:
        raise UsageError(f"{text!r:.60} is not a length; write samples (400) or a time (120ms, 3.2s)")
    samples, time, unit = found.groups()
    if samples:
        return int(samples)
    return int(Fraction(time) * rate / (1000 if unit == "ms" else 1) + Fraction(1, 2))


def format_length(samples: int, rate: int = 16000) -> str:
    """What `parse_length` reads back exactly: seconds where they are round, else samples."""
    tenths, rest = divmod(samples * 10, rate)
    if rest or tenths < 5:
        return str(samples)
    return f"{tenths // 10}.{tenths % 10}".removesuffix(".0") + "s"


def describe_length(samples: int, rate: int = 16000) -> str:
    count = "1 sample" if samples == 1 else f"{samples} samples"
    return f"{count} ({describe_time(samples, rate)})" if samples else count


def describe_time(samples: int, rate: int = 16000) -> str:
    seconds = samples / rate
    if seconds < 0.1:
        return f"{seconds * 1000:.3g} ms"
    return f"{seconds:.3f}".rstrip("0").rstrip(".") + " s"


def describe_seconds(seconds: float) -> str:
    """How long work takes, as roughly as a person would say it."""
    if seconds < 100:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], most: int) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
