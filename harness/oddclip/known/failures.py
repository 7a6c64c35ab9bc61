"""Known failures as they are stored: each toolkit's own, and the user's on top."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from oddclip.files.tables import Scalar, Table, read_table
from oddclip.judge.verdict import Verdict
from oddclip.runner.result import Result
from oddclip.toolkits.file_steps import names_step
from oddclip.toolkits.load import DEVICES
from oddclip.toolkits.toolkit import Step


@dataclass(frozen=True)
class Scope:
    """Where a failure was seen."""

    release: str | None = None
    device: str = "cpu"
    options: Mapping[str, Scalar] = field(default_factory=dict, hash=False)  # the run's, not a case's own
    seed: int = 0


@dataclass(frozen=True)
class Failure:
    """One defect of one step."""

    step: str
    signature: str
    verdict: str
    cases: tuple[str, ...]
    scope: Scope = Scope()
    cause: str = ""
    upstream: str | None = None
    intermittent: bool = False


FORMAT = 1
# Under --strict, a refusal that names no clip fails too.
RECORDABLE = [verdict.value for verdict in Verdict if verdict not in (Verdict.ERROR, Verdict.SKIPPED)]


def read_failures(path: Path) -> list[Failure]:
    """A missing file has no entries, and a wrong one raises UsageError."""
    if not path.exists():
        return []
    table = read_table(path)
    table.check_format(FORMAT)
    table.allow("format", "failure")
    return [_failure(entry) for entry in table.tables("failure")]


def _failure(entry: Table) -> Failure:
    entry.allow(
        "step", "signature", "verdict", "cause", "upstream", "release", "device", "options", "seed", "cases",
        "intermittent",
    )  # fmt: skip
    if entry.values.get("verdict") == Verdict.ERROR:
        entry.fail("verdict", "an error shows nothing and is never excused; fix the step, and drop the entry")
    return Failure(
        step=entry.require("step", str),
        signature=entry.require("signature", str),
        verdict=entry.choice("verdict", RECORDABLE) or entry.require("verdict", str),
        cases=entry.strings("cases"),
        scope=Scope(
            release=entry.optional("release", str),
            device=entry.choice("device", DEVICES) or "cpu",
            options=entry.scalars("options"),
            seed=entry.get("seed", int, 0),
        ),
        cause=entry.get("cause", str, ""),
        upstream=entry.optional("upstream", str),
        intermittent=entry.get("intermittent", bool, False),
    )


class KnownFailures:
    """The entries of the user's file `own` and of each toolkit's. A file is read once, when it is needed."""

    def __init__(self, own: Path | None = None, *, ignore: bool = False) -> None:
        self._own = own
        self._ignore = ignore
        self._files: dict[Path, list[Failure]] = {}

    def of(self, step: Step) -> list[Failure]:
        """The user's entries come first."""
        paths = [] if self._ignore else [path for path in (self._own, step.toolkit.known) if path]
        for path in paths:
            if path not in self._files:
                self._files[path] = read_failures(path)
        entries = ((path, each) for path in dict.fromkeys(paths) for each in self._files[path])
        return [each for path, each in entries if names_step(each.step, step, path)]

    def recognise(self, step: Step, result: Result) -> Result:
        """Marks a failure outside any case by its signature."""
        same = [each for each in self.of(step) if each.signature == result.signature]
        if not same or not result.verdict.is_defect:
            return result
        # "nonfinite | loss" has many causes, so only a failure with a place is explained by its entry.
        return replace(result, known=True, cause=same[0].cause or None if result.error_type else None)
