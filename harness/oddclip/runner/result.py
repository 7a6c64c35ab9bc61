"""The result of one batch on one step. Plain data, since it crosses processes and is stored."""

import re
from dataclasses import dataclass, field
from typing import Any

import msgspec

from oddclip.files.tables import Scalar
from oddclip.judge.verdict import Verdict


@dataclass(frozen=True)
class Result:
    """The judged result of one batch on one step. Its fields are the keys of `oddclip try --json`.

    `passed` says whether the rule holds: the batch trained, or was clearly refused or left out.
    """

    verdict: Verdict
    reason: str
    message: str = ""
    signature: str | None = None
    names_clip: bool = False
    seconds: float = 0.0
    runtime: str = "local"
    device: str = "cpu"

    # What ran.
    step: str = ""
    clips: list[str] = field(default_factory=list)  # as on the command line
    options: dict[str, Scalar] = field(default_factory=dict)  # those that the case or the user set
    seed: int = 0
    alphabet: str = ""
    rerun: str = ""

    # Where it ran.
    release: str | None = None  # the toolkit's version as installed
    isolation: str = "fork"
    device_name: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    imported_from: str | None = None

    # What was seen. JSON has no NaN, so a number that is not finite is "nan", "inf" or "-inf".
    loss: float | str | None = None
    grad_norm: float | str | None = None
    updates: int | None = None
    used: int | None = None
    peak_memory: int | None = None
    error_type: str | None = None
    raised: str | None = None  # where, in a phrase
    # Outermost first: type, message and frames (file, line, function, source, toolkit).
    errors: list[dict[str, Any]] = field(default_factory=list)
    log: str = ""  # its end
    notes: list[str] = field(default_factory=list)

    # What it means for a case.
    case: str | None = None
    why: str = ""  # the case exists
    test: str | None = None  # pytest's id
    report: str | None = None
    known: bool = False
    cause: str | None = None
    way_out: str | None = None
    objection: str | None = None  # why its test fails

    reason_code: str = ""  # what `reason` says, as a value of judge.verdict.Reason
    advice: str | None = None  # what would make a message that fell short pass, with a sample line
    lock: str | None = None  # the locked release that was asked for, unless it is the step's default
    phase: str = "train"
    ranks: int = 1
    peak_gpu_memory: int | None = None  # the most bytes that torch held there, in any one process
    command: str | None = None  # as it was run, where its control failed and its data was kept
    # For each part that is odd: its `part` and `clip`, whether it `reached` the model (None if it was not
    # probed), and `why` that is not known.
    probes: list[dict[str, Any]] = field(default_factory=list)

    # What the baseline makes of it.
    since: int = 1  # the edition that added the case
    recorded: str | None = None  # the case's verdict in the baseline
    grace: str | None = None  # why it counts as `known` until the next --record
    record_change: str | None = None  # "accepted" by --record, or "pruned" as fixed
    # The toolkit's finding that a known failure shows: its `name` and `summary` and, on the default release,
    # its `source` line, and the `step` and `command` of its smallest batch.
    finding: dict[str, str] | None = None

    @property
    def passed(self) -> bool:
        return self.verdict.passes and self.objection is None

    @property
    def test_id(self) -> str:
        return self.test or f"{self.step}::{self.case}"

    def assert_passes(self) -> None:
        """Raises AssertionError, with the result in words, unless it `passed`."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(self._explain("expected it to train or to be refused clearly"))

    def assert_rejected(self, match: str | None = None) -> None:
        """Raises AssertionError unless it is a clear validation error, in which `match` is found."""
        __tracebackhide__ = True
        if self.verdict != Verdict.REJECTED or self.objection:
            raise AssertionError(self._explain("expected a clear validation error"))
        if match is not None and not re.search(match, self.message):
            raise AssertionError(self._explain(f"expected a message that matches {match!r}"))

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"verdict": self.verdict.value}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Result":
        """Raises ValueError for a value of the wrong kind. Keys of a later release are passed over."""
        try:
            return msgspec.convert(values, cls)
        except msgspec.ValidationError as error:
            raise ValueError(str(error)) from None

    def _explain(self, expectation: str) -> str:
        from oddclip.runner.explanation import explain

        return f"{expectation}\n{explain(self, rerun=True)}"


@dataclass(frozen=True)
class TracedResult(Result):
    """The result of a traced job, for a search to steer by. It is never stored."""

    trace: str = field(default="", repr=False)
