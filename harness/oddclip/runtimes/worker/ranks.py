"""What the supervisor reads from the records of several processes: whether a case is over, or stuck."""

from . import processes
from .wire import clock

MYPY = False
if MYPY:
    from typing import Any, Dict, List, Optional

    Records = List[Dict[str, Any]]

# After one process fails, for the one whose failure caused it to be heard too.
SECONDS_FOR_PEERS = 1.0
# Ranks with unequal epochs may have shown enough, and still be on their way to a hang.
SECONDS_FOR_UNEVEN = 5.0
STILL_SECONDS = {"cpu": 2.0, "cuda": 20.0}  # NCCL spins while it waits, so only time can tell there


class Progress(object):
    def __init__(self, request, records):
        # type: (Dict[str, Any], Records) -> None
        self.records = records
        self.copies = request.get("ranks") or 1
        self.device = request.get("device", "cpu")
        self.minds_helpers = request.get("minds_helpers")
        self.end_at = None  # type: Optional[float]
        self.stir()

    def stir(self):
        # type: () -> None
        """A process has said something."""
        self.still_since = clock()
        self.work = None  # type: Optional[float]

    def is_over(self):
        # type: () -> bool
        endings = [each.get("ending") for each in self.records if each.get("is_copy")]
        if len(endings) == self.copies and all(endings):
            return True
        done = [
            each
            for each in self.records
            if each.get("has_enough") or (each.get("is_copy") and each.get("ending") == "returned")
        ]
        if set(endings) - {None, "returned"} or (
            self.minds_helpers and any("helper_error" in each for each in self.records)
        ):
            self._end_within(SECONDS_FOR_PEERS)
        elif len({each.get("rank") or 0 for each in done}) >= self._ranks():
            epochs = {(each.get("training") or {}).get("batches") for each in done}
            self._end_within(SECONDS_FOR_UNEVEN if len(epochs) > 1 else 0)
        return self.end_at is not None and clock() >= self.end_at

    def is_stuck(self):
        # type: () -> bool
        """Every rank waits in a collective or has ended, and nothing computes."""
        ranks = [each for each in self.records if "ranks" in each]
        if len(ranks) < self._ranks() or not any(each.get("is_waiting") for each in ranks):
            return False
        still = clock() - self.still_since
        if still < 0.5 or not all(
            each.get("is_waiting") or "ending" in each or not processes.is_alive(each["pid"])
            for each in ranks
        ):
            return False
        work = sum(processes.seconds_worked(each["pid"]) for each in ranks)
        if self.work is None:
            self.work = work
        if self.device == "cpu" and (
            work - self.work > 0.05 * still + 0.05
            or any(processes.is_runnable(each["pid"]) for each in ranks)
        ):
            self.stir()
            return False
        return still > STILL_SECONDS[self.device]

    def _ranks(self):
        # type: () -> int
        return int(max([self.copies] + [each.get("ranks", 1) for each in self.records]))

    def _end_within(self, seconds):
        # type: (float) -> None
        self.end_at = min(self.end_at or float("inf"), clock() + seconds)
