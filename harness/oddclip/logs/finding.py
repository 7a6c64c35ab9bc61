"""What each log format's reader returns."""

from dataclasses import dataclass
from enum import IntEnum

from oddclip.logs.chain import Chain

# The types of an error that is only how a program ended.
ENDINGS = ("Signal", "Exit")


class Weight(IntEnum):
    """How much a finding says about why the run ended."""

    AFTERMATH = 0  # a launcher's summary, a peer's lost connection, an error that was ignored
    MENTION = 1  # an error line without its traceback
    SIGNAL = 2
    NATIVE = 3  # a native check, which a traceback often follows and quotes
    FULL = 4


@dataclass(frozen=True)
class Finding:
    chain: Chain
    line: int
    weight: Weight = Weight.FULL
