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

    # The manual prints each field's comment, from its own line or else from those just above it.

    verdict: Verdict  # what the step did with the batch
    reason: str  # what was seen, as a sentence
    message: str = ""  # the error's message, or the log line that decided
    signature: str | None = None  # what identifies the failure
    names_clip: bool = False  # whether the message names the clip
    seconds: float = 0.0  # how long the batch took
    runtime: str = "local"  # "local" or "docker"
    device: str = "cpu"  # "cpu" or "cuda"

    step: str = ""  # the step's name
    clips: list[str] = field(default_factory=list)  # the batch, as on the command line
    options: dict[str, Scalar] = field(default_factory=dict)  # those that the case or the user set
    seed: int = 0  # the seed of the clips and the step
    alphabet: str = ""  # the letters of made-up transcripts
    rerun: str = ""  # a command that runs the batch again

    release: str | None = None  # the toolkit's version as installed
    isolation: str = "fork"  # "fork" or "process"
    device_name: str | None = None  # the GPU's name
    versions: dict[str, str] = field(default_factory=dict)  # those of the toolkit, torch and the like
    imported_from: str | None = None  # where the toolkit was imported from

    loss: float | str | None = None  # a number, or "nan", "inf" or "-inf", which JSON lacks
    grad_norm: float | str | None = None  # the gradients' norm, written like `loss`
    updates: int | None = None  # how many updates the optimizers made
    used: int | None = None  # how many clips reached the model
    peak_memory: int | None = None  # the most memory that the case held, in bytes
    error_type: str | None = None  # the exception's type
    raised: str | None = None  # where it was raised, in a phrase
    # the chain of errors, outermost first: each has `type`, `message` and `frames` (with `file`, `line`,
    # `function`, `source` and `toolkit`)
    errors: list[dict[str, Any]] = field(default_factory=list)
    log: str = ""  # the end of the step's output
    notes: list[str] = field(default_factory=list)  # remarks, such as on what could not be watched

    case: str | None = None  # the case's id
    why: str = ""  # why the case exists
    test: str | None = None  # pytest's id
    report: str | None = None  # the URL of a public report
    known: bool = False  # whether the baseline excuses the failure
    cause: str | None = None  # its cause, from the baseline or the report
    way_out: str | None = None  # the report's workaround
    objection: str | None = None  # why its test fails, where the verdict alone does not say

    reason_code: str = ""  # `reason` as a code, for programs
    advice: str | None = None  # what would make an unclear message pass
    lock: str | None = None  # the locked release that was asked for, unless it is the default
    phase: str = "train"  # "train" or "valid"
    ranks: int = 1  # how many copies ran
    peak_gpu_memory: int | None = None  # the most bytes that torch held on the GPU, in any one process
    command: str | None = None  # the command as it was run, if its control failed
    # for each odd `part` of a `clip`, whether it `reached` the model, or else null and `why` it was not
    # probed
    probes: list[dict[str, Any]] = field(default_factory=list)

    since: int = 1  # the edition that added the case
    recorded: str | None = None  # the case's verdict in the baseline
    grace: str | None = None  # why it counts as `known` after an upgrade, until the next `--record`
    record_change: str | None = None  # "accepted" by `--record`, or "pruned" as fixed
    # the toolkit's finding that it shows: `name`, `summary` and, on the default release, its `source` line
    # and the `step` and `command` of its smallest batch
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
