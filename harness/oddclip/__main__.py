"""Where the program starts. It imports nothing of weight before it can take a signal."""

import gc
import os
import signal
from contextlib import suppress


def start() -> int:
    """`cli.main.main`, for a process that is oddclip's alone."""
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _leave)
    from oddclip.cli.main import main

    status = main()
    gc.freeze()  # or Python spends a tenth of a second looking for garbage as it exits
    return status


def _leave(*_: object) -> None:
    """Nothing needs clearing up yet, and an exception would be reported by whichever import it hit."""
    with suppress(OSError):
        os.write(2, b"oddclip: interrupted\n")
    os._exit(130)


if __name__ == "__main__":
    raise SystemExit(start())
