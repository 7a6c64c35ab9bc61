"""The end of a run, in the one process that sees every result: the record, the files, the summary."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import pytest

from oddclip.errors import OddclipError
from oddclip.judge.verdict import Verdict
from oddclip.known.failures import Failure, Scope, read_failures
from oddclip.plugin.request import Request
from oddclip.reports.results_file import run_object
from oddclip.reports.summary import summarize
from oddclip.runner.result import Result

_EARLY_ENDS = (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR)


class Conclusion:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.trouble: OddclipError | None = None
        self._trials = {f"{trial.step.id}::{trial.name}": trial for trial in request.trials}
        self._shard = str(request.shard) if request.shard else None
        self._results: dict[str, Result] = {}
        self._observations: dict[str, dict[str, Any]] = {}
        self._remarks: list[str] = []
        self._cut_short = False

    @property
    def results(self) -> list[Result]:
        """In the order of collection, however workers shared them."""
        return [self._results[test] for test in self._trials if test in self._results]

    def as_json(self) -> dict[str, Any]:
        return run_object(self.results, self._shard, cut_short=self._cut_short)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        test = report.nodeid
        # pytest keeps every report to the end, so they are relieved of their load.
        if found := vars(report).pop("oddclip", None):
            self._results[test] = Result.from_json(found)
            if observation := vars(report).pop("oddclip_observation", None):
                self._observations[test] = observation
        elif report.failed and test in self._trials:  # an xdist worker died, or oddclip has a bug
            trial = self._trials[test]
            reason = f"the test itself broke: {report.longreprtext.strip()[-2000:]}"
            self._results[test] = Result(
                Verdict.ERROR, reason, step=trial.step.id, case=trial.case.id, test=test, objection=reason
            )

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.config.option.collectonly:
            return
        # Under xdist, -x ends a run as an interrupt does, but its failure is there for all to see.
        gave_up = session.config.option.maxfail and session.testsfailed
        self._cut_short = session.exitstatus in _EARLY_ENDS and not gave_up
        try:
            if self._observations:
                self._record()
            self._remarks += self.request.outputs.write(self.results, self._shard, cut_short=self._cut_short)
        except OddclipError as error:
            self.trouble = error
            self._remarks.append(f"oddclip: {error}")
            session.exitstatus = error.exit_status

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._results and not self._remarks:
            return
        terminalreporter.section("oddclip")
        verbose = terminalreporter.config.get_verbosity() > 0
        for line in summarize(self.results, verbose=verbose) + self._remarks:
            is_new = line.startswith(("FAILED", "ERROR"))
            terminalreporter.line(line, red=is_new, yellow=line.startswith("KNOWN"))

    def _record(self) -> None:
        from oddclip.known.recording import Observation, filed_name, record

        by_file: dict[Path, list[Observation]] = defaultdict(list)
        shipped: dict[str, list[Failure]] = {}
        names: dict[str, str] = {}
        for test, trial in self._trials.items():
            if test not in self._observations:
                continue
            step, result, seen = trial.step, self._results[test], self._observations[test]
            path, scope, signature = (
                self.request.record_in[step.id],
                Scope(**seen["scope"]),
                seen["signature"],
            )
            if step.id not in shipped:
                names[step.id] = filed_name(step, path)
                beside = step.toolkit.known
                shipped[step.id] = read_failures(beside) if beside and beside != path.resolve() else []
            # A user's file holds only what the toolkit's own does not.
            if any(
                (each.step, each.scope, each.signature) == (step.id, scope, signature)
                and trial.case.id in each.cases
                for each in shipped[step.id]
            ):
                signature = None
            report = trial.case.report
            upstream = report.url if report and report.reproduced else None
            by_file[path].append(
                Observation(names[step.id], trial.case.id, scope, result.verdict.value, signature, upstream)
            )
        for path, observations in by_file.items():
            entries = record(path, observations)
            unexplained = sum(not entry.cause for entry in entries)
            idle = sum(not entry.cases for entry in entries)
            self._remarks.append(
                f"recorded in {path}: {len(entries)} {'entry' if len(entries) == 1 else 'entries'}"
                + f", {unexplained} still without a cause" * bool(unexplained)
                + f", {idle} kept only for a written cause (delete those that are fixed)" * bool(idle)
            )
