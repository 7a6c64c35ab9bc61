"""What a run was asked to do, read and checked before anything starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oddclip.errors import UsageError
from oddclip.files.writing import check_writable
from oddclip.known.failures import KnownFailures
from oddclip.reports.outputs import Outputs
from oddclip.runner.selection import CaseTest, Shard, select_trials
from oddclip.runner.settings import Settings


@dataclass(frozen=True)
class Request:
    settings: Settings
    trials: Sequence[CaseTest]
    known: KnownFailures
    record_in: Mapping[str, Path]  # by step; empty unless the run records
    outputs: Outputs
    shard: Shard | None


def read_request(names: Sequence[str], given: Mapping[str, Any], settings: Settings) -> Request:
    repeats = given.get("repeat") or "1"
    if not repeats.isdecimal() or int(repeats) < 1:
        raise UsageError(f"--repeat: {repeats!r} is no count; give a whole number from 1 up")
    trials = select_trials(names, settings, int(repeats))
    steps = {trial.step.id: trial.step for trial in trials}
    known = KnownFailures(settings.known, ignore=bool(given.get("no_known")))
    for step in steps.values():
        known.of(step)
    record_in = {}
    if given.get("record"):
        from oddclip.known.failures import read_failures
        from oddclip.known.recording import record_path

        record_in = {name: record_path(step, settings.known) for name, step in steps.items()}
        for path in set(record_in.values()):
            read_failures(path)
            check_writable(path)
    elif given.get("known") and settings.known and not settings.known.exists() and not given.get("no_known"):
        raise UsageError(f"{settings.known}: there is no such file of known failures; --record makes it")
    return Request(
        settings=settings,
        trials=trials,
        known=known,
        record_in=record_in,
        outputs=Outputs.from_flags(given, settings.base, [settings.known, *record_in.values()]),
        shard=Shard.parse(given["shard"]) if given.get("shard") else None,
    )
