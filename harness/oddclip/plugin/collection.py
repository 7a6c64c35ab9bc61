"""Each case on each step becomes one test."""

import itertools
import os
import shlex
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pytest

from oddclip.errors import OddclipError
from oddclip.files.paths import bundled
from oddclip.judge.verdict import Verdict
from oddclip.known.assessment import against_earlier, assess, identity, shortfall
from oddclip.known.failures import Scope
from oddclip.plugin.request import Request
from oddclip.released.adapters import Runner
from oddclip.runner.explanation import explain, summary_of
from oddclip.runner.result import Result
from oddclip.runner.selection import CaseTest
from oddclip.runner.settings import flags_to_repeat


class Collection:
    def __init__(self, request: Request, runner: Runner) -> None:
        self.request = request
        self.runner = runner

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if session.config.option.oddclip_only:
            session.config.args = []

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        """Cases come from no test file. They join before -k and the like choose, and are sharded after."""
        for name, trials in itertools.groupby(self.request.trials, lambda trial: trial.step.id):
            step = StepCases.from_parent(session, name=name, nodeid=name, owner=self, trials=list(trials))
            items.extend(session.genitems(step))
        yield
        if self.request.shard:
            groups = [item.trial.step.toolkit.name if isinstance(item, CaseItem) else "" for item in items]
            span = self.request.shard.span(groups)
            session.config.hook.pytest_deselected(items=items[: span.start] + items[span.stop :])
            items[:] = items[span.start : span.stop]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CaseItem) and item.findings and report.when == "call":
            # Plain data on a report reaches the xdist controller.
            vars(report).update(item.findings)
            item.findings = {}
        return report

    def examine(self, trial: CaseTest, test: str) -> tuple[Result, dict[str, Any] | None]:
        """The result, and what --record should make of it."""
        step, case, settings = trial.step, trial.case, self.request.settings
        seed = ((settings.seed if case.seed is None else case.seed) + trial.repeat) % (1 << 32)
        try:
            ran = self.runner.run(step, case.clips, case.options, trial.release, seed)
        except OddclipError as error:
            ran = Result(Verdict.ERROR, str(error), step=step.id)
        if case.options:  # `try` would give them to the control too
            ran = replace(ran, rerun=self._run_command(trial))
        scope = Scope(ran.release, ran.device, self.runner.options_for(step), settings.seed + trial.repeat)
        result = assess(replace(ran, test=test), case, self.request.known.of(step), scope)
        observation = None
        # A twin is the proof of a cause, so its failure is never filed away.
        recordable = ran.verdict not in (Verdict.ERROR, Verdict.SKIPPED) and not case.twin_of
        if self.request.record_in and recordable and not trial.repeat:
            fails = shortfall(ran, case) is not None
            observation = {"scope": vars(scope), "signature": identity(ran) if fails else None}
            result = replace(result, known=fails, objection=None)
        return against_earlier(result, self.request.outputs.earlier.get(test)), observation

    def _run_command(self, trial: CaseTest) -> str:
        settings = self.request.settings
        flags = flags_to_repeat(
            settings, self.runner.options_for(trial.step), trial.release or settings.release
        )
        if not trial.case.source.is_relative_to(bundled("cases")):
            flags += ["--cases", os.path.relpath(trial.case.source, settings.base)]
        flags += ["--repeat", str(trial.repeat + 1)] * bool(trial.repeat)
        return shlex.join(["oddclip", "run", trial.step.id, "-k", trial.case.id, *flags])


class StepCases(pytest.Collector):
    def __init__(self, *, owner: Collection, trials: Sequence[CaseTest], **arguments: Any) -> None:
        super().__init__(**arguments)
        self.owner = owner
        self.trials = trials

    def collect(self) -> Iterator[pytest.Item]:
        for trial in self.trials:
            yield CaseItem.from_parent(self, name=trial.name, owner=self.owner, trial=trial)


class CaseFailed(Exception):
    pass


class CaseItem(pytest.Item):
    def __init__(self, *, owner: Collection, trial: CaseTest, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.owner = owner
        self.trial = trial
        self.findings: dict[str, Any] = {}
        self.extra_keyword_matches.add("report" if trial.case.report else "edge")

    def runtest(self) -> None:
        result, observation = self.owner.examine(self.trial, self.nodeid)
        self.findings = {"oddclip": result.to_json(), "oddclip_observation": observation}
        self.user_properties.append(("verdict", result.verdict.value))
        if result.objection:
            raise CaseFailed(explain(result, traceback=self.config.get_verbosity() > 1, rerun=True))
        if result.known:
            pytest.xfail(f"{result.verdict}: {result.cause or summary_of(result)}")
        if result.verdict == Verdict.SKIPPED:
            pytest.skip(result.reason)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, CaseFailed | pytest.xfail.Exception):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[str, int, str]:
        return self.trial.step.id, 0, f"{self.trial.step.id} {self.name}"
