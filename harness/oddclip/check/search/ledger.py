"""What has been decided about each clip so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oddclip.check.search.bench import Bench, Outcome
from oddclip.datasets.scan import Array
from oddclip.datasets.audio import Kind

OPEN = -1


@dataclass(frozen=True)
class Finding:
    cause: str
    subject: str = ""  # the clips that the cause is about, such as "8 kHz mono"
    outcome: Outcome | None = None  # None: nothing was learnt about them


@dataclass(frozen=True)
class Limit:
    """`value` is safe: clips up to it trained."""

    cause: str
    subject: str
    value: Any
    unit: str
    samples: int | None = None
    exact: bool = False


@dataclass(frozen=True, eq=False)
class Pool:
    """Clips that can train, and that differ only in length, transcript and a harmless encoding."""

    kind: Kind
    subject: str
    members: Array
    anchors: tuple[int, ...]  # clips whose audio trained

    @property
    def is_plain(self) -> bool:
        return not self.kind.flaw and self.kind.text in ("words", "absent")


@dataclass
class Ledger:
    finding_of: Array
    findings: dict[Finding, int] = field(default_factory=dict)
    limits: dict[tuple[str, str], Limit] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def open(self, indices: Array) -> Array:
        return np.asarray(indices[self.finding_of[indices] == OPEN])

    def record(self, indices: Array | Sequence[int], finding: Finding) -> None:
        if len(chosen := self.open(np.asarray(indices, np.int64))):
            self.finding_of[chosen] = self.findings.setdefault(finding, len(self.findings))

    def settle(self, bench: Bench, indices: Array | Sequence[int], finding: Finding) -> None:
        """Infers the finding for these clips, except that one which was run keeps its own outcome."""
        chosen = self.open(np.asarray(indices, np.int64))
        ran = np.isin(chosen, list(bench.tried))
        for index in chosen[ran].tolist():
            if outcome := bench.failures.get(index):
                self.record([index], Finding(finding.cause, finding.subject, outcome))
        self.record(chosen[~ran], finding)

    def unexplained(self, bench: Bench, pool: Pool) -> list[int]:
        """The clips of a pool that failed when they were run, and have no cause yet."""
        failed = self.open(np.array(sorted(bench.failures), np.int64))
        return list(map(int, failed[np.isin(failed, pool.members)]))

    def set_limit(self, limit: Limit) -> None:
        self.limits[limit.cause, limit.subject] = limit
