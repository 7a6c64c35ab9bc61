"""Shares jobs out so that each runner stays with one step, and so with one import, for as long as it can."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from threading import Lock


def stretches(count: int, runners: int) -> list[Iterator[int]]:
    """For each runner, the positions of its jobs. Together they give each of `range(count)` once.

    Each starts on a stretch of its own. One that has run out takes the later half of the longest.
    """
    waiting = [
        deque(range(count * each // runners, count * (each + 1) // runners)) for each in range(runners)
    ]
    lock = Lock()

    def take(own: deque[int]) -> int | None:
        with lock:
            if not own:
                longest = max(waiting, key=len)
                own.extendleft([longest.pop() for _ in range((len(longest) + 1) // 2)])
            return own.popleft() if own else None

    return [iter(partial(take, own), None) for own in waiting]
