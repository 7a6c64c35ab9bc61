"""A suite inside one pytest process: it collects cases, sends results on reports, and concludes."""

import json
import logging
import os
import sys
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import nullcontext, redirect_stderr, redirect_stdout
from dataclasses import asdict, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
import pytest

from oddclip.api.session import Session
from oddclip.api.suites import Assessed, Suite
from oddclip.errors import OddclipError, UsageError, from_system
from oddclip.judge.verdict import Verdict
from oddclip.plugin.flags import given_flags
from oddclip.progress import log
from oddclip.reports.github import annotations, inert, inert_record
from oddclip.reports.results_file import Run
from oddclip.reports.summary import summarize
from oddclip.runner.explanation import explain, printable, probe_line, summary_of
from oddclip.runner.placement import driver_for
from oddclip.runner.result import Result
from oddclip.runner.selection import CaseTest, split_id
from oddclip.runner.settings import RUN_FLAGS, load_settings

NAME = "oddclip-suite"
_EARLY_ENDS = (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR)


def open_suite(given: Mapping[str, Any], folder: Path, prefix: str, worker: int | None = None) -> Suite:
    """The suite that flags ask for. A `worker` of xdist writes no files."""
    settings = replace(load_settings(given, folder, prefix), worker=worker or 0)
    flags = {flag.field: given.get(flag.field) for flag in RUN_FLAGS} | {"junitxml": given.get("junitxml")}
    if worker is not None:
        flags |= dict.fromkeys(["results", "html", "junitxml"])
    needs_known = bool(given.get("known")) and not given.get("record")
    session = Session.with_settings(settings, many_steps=True, needs_known=needs_known)
    return Suite(session, **flags)  # type: ignore[arg-type]


def plugin_of(config: pytest.Config) -> "SuitePlugin":
    """The plugin of this process, which starts at its first use. Wrong settings raise UsageError."""
    plugin: SuitePlugin | None = config.pluginmanager.get_plugin(NAME)
    if plugin is None:
        given, worker = given_flags(config), getattr(config, "workerinput", None)
        number = int("".join(filter(str.isdecimal, worker["workerid"])) or 0) if worker else None
        folder = Path(given.get("folder") or config.invocation_params.dir)
        plugin = SuitePlugin(open_suite(given, folder, "--oddclip-", number))
        config.pluginmanager.register(plugin, NAME)
        _show_progress(config)
    return plugin


def start(config: pytest.Config, words: Sequence[str]) -> None:
    """Acts on the flags, and on those of pytest's arguments `words` that are ids of cases."""
    if config.pluginmanager.has_plugin(NAME):  # `oddclip run` brings its own
        return
    try:
        plugin, given = plugin_of(config), given_flags(config)
        session = plugin.suite.session
        ids = [word for word in words if split_id(word, session.catalogue, session.cases)]
        config.args = [word for word in config.args if word not in ids]
        if (names := [*(given["steps"] or ()), *ids]) or given["only"]:
            is_remote = any(not each.startswith("popen") for each in config.getoption("tx", None) or ())
            plugin.select(names, here=not is_remote and not hasattr(config, "workerinput"))
    except (OddclipError, OSError) as error:
        trouble = from_system(error) if isinstance(error, OSError) else error
        pytest.exit(inert(f"oddclip: {trouble}"), returncode=trouble.exit_status)


def marks_of(test: CaseTest) -> list[pytest.MarkDecorator]:
    """The marks of a case's test."""
    return [pytest.mark.oddclip, pytest.mark.oddclip_report if test.case.report else pytest.mark.oddclip_edge]


def xfail_if_known(result: Result) -> None:
    """Ends the current test as an expected failure, if the result's is known."""
    __tracebackhide__ = True
    if result.known:
        grace = f" ({result.grace})" if result.grace else ""
        pytest.xfail(sendable(f"{result.verdict}: {printable(result.cause or summary_of(result))}{grace}"))


def sendable(text: str) -> str:
    """Neither xdist nor a JUnit file takes the lone surrogates of a name that is not UTF-8."""
    return text.encode("utf-8", "backslashreplace").decode()


def _conditions(result: Result) -> list[tuple[str, str]]:
    """For JUnit: the phase and ranks unless they are the usual, and each probe."""
    pairs = [("phase", result.phase)] if result.phase != "train" else []
    pairs += [("ranks", str(result.ranks))] if result.ranks > 1 else []
    return pairs + [("probe", sendable(probe_line(each))) for each in result.probes]


class SuitePlugin:
    """Registered as `NAME`. Under xdist, those of the workers run, and the controller's concludes."""

    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.item: pytest.Item | None = None  # that is running
        self.run: Run | None = None  # once the session has ended
        self._tests: dict[str, CaseTest] = {}  # that were asked for by name, by id
        self._pending: list[Assessed] = []  # of the running test
        self._received: dict[tuple[str, str], tuple[int, list[Assessed]]] = {}  # by test and phase
        self._positions: dict[str, int] = {}
        self._selection: str | None = None
        self._lost_a_test = self._any_passed = False

    def select(self, names: Sequence[str], *, here: bool) -> None:
        """Asks for cases that come from no test file. They run `here`, unless workers are elsewhere."""
        self._tests = {test.id: test for test in self.suite.select(names)}
        if here and self.suite.settings.device == "cuda":
            driver_for(self.suite.settings).usable()

    def keep(self, assessed: Assessed) -> Result:
        """Notes a result of the running test. A skipped one skips the test."""
        __tracebackhide__ = True
        self._pending.append(assessed)
        if assessed.result.verdict == Verdict.SKIPPED:
            pytest.skip(sendable(assessed.result.reason))
        return assessed.result

    def test_id(self) -> str:
        """For the running test's next result."""
        nodeid = (
            self.item.nodeid if self.item else os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
        )
        return f"{nodeid} #{len(self._pending) + 1}" if self._pending else nodeid

    def pytest_configure(self, config: pytest.Config) -> None:
        config.add_cleanup(self.suite.session.close)
        if given_flags(config)["only"]:
            config.args = []
        if self.suite.github:
            log.addFilter(inert_record)
            config.add_cleanup(lambda: log.removeFilter(inert_record))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        if self._tests:
            # pytest takes the start of an id for a path from its root, and would print another id.
            relative = config.cwd_relative_nodeid
            vars(config)["cwd_relative_nodeid"] = lambda id_: (
                id_ if str(id_) in self._tests else relative(id_)
            )
        if self.suite.github and config.pluginmanager.has_plugin("terminalreporter"):
            writer = config.get_terminal_writer()
            write = writer.write
            vars(writer)["write"] = lambda text, **how: write(
                text if isinstance(text, _Command) else inert(text), **how
            )

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            for step, tests in groupby(self._tests.values(), lambda test: sendable(test.step.id)):
                report.result.append(
                    StepCases.from_parent(collector, name=step, nodeid=step, tests=list(tests))
                )
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        yield  # -k and the like choose first
        toolkits = [test.step.toolkit.name if test else "" for test in map(_test_of, items)]
        span, self._selection = self.suite.divide([item.nodeid for item in items], toolkits)
        if len(span) < len(items):
            config.hook.pytest_deselected(items=items[: span.start] + items[span.stop :])
            items[:] = items[span.start : span.stop]
        getattr(config, "workeroutput", {})["oddclip_selection"] = self._selection

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if hasattr(session.config, "workerinput") and (folder := given_flags(session.config).get("folder")):
            os.chdir(folder)  # no sooner, since xdist cannot send a folder's name that is not UTF-8

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._selection = getattr(node, "workeroutput", {}).get("oddclip_selection") or self._selection

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self.item = item

    # Outermost, so that it sees the outcome that an xfail mark leaves.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "setup" and report.passed:
            return report
        assessed, self._pending = self._pending, []
        if report.failed and not assessed and report.when != "teardown" and (test := _test_of(item)):
            assessed = [_broken(test, report)]
        if assessed:
            assessed = _agreeing_with(report, assessed)
            verdicts = [("verdict", each.result.verdict.value) for each in assessed]
            for key in ("grace", "record_change"):
                verdicts += [(key, told) for each in assessed if (told := getattr(each.result, key))]
            verdicts += [pair for each in assessed for pair in _conditions(each.result)]
            item.user_properties += verdicts
            report.user_properties += verdicts
            self._positions = self._positions or {each.nodeid: n for n, each in enumerate(item.session.items)}
            sent = [
                {
                    "result": each.result.to_json(),
                    "observation": each.observation and asdict(each.observation),
                }
                for each in assessed
            ]
            # Plain data on a report reaches the xdist controller.
            vars(report)["oddclip"] = json.dumps([self._positions.get(item.nodeid, 0), sent])
        return report

    def receive(self, report: pytest.TestReport, config: pytest.Config) -> None:
        """Takes the results off a report, in the process that concludes."""
        self._any_passed |= report.passed and report.when == "call"
        # pytest keeps every report to the end, so they are relieved of their load.
        if sent := vars(report).pop("oddclip", None):
            position, values = json.loads(sent)
            assessed = msgspec.convert(values, list[Assessed])
        elif report.failed and report.when not in ("setup", "call", "teardown"):  # an xdist worker died
            if report.nodeid not in self._tests:
                self._lost_a_test = True
                return
            position = list(self._tests).index(report.nodeid)
            assessed = [_broken(self._tests[report.nodeid], report)]
        else:
            return
        self._received[report.nodeid, str(report.when)] = position, assessed
        for each in assessed:
            config.hook.pytest_oddclip_result(result=each.result, report=report, config=config)

    # Before pytest writes the JUnit report, which can fail.
    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        option = session.config.option
        if option.collectonly or hasattr(session.config, "workerinput"):
            return
        # Under xdist, -x ends a run as an interrupt does, but its failure is there for all to see.
        gave_up = option.maxfail and session.testsfailed
        in_order = sorted(self._received.values(), key=lambda received: received[0])
        self.run = run = self.suite.conclude(
            [each for _, assessed in in_order for each in assessed],
            selection=self._selection,
            cut_short=self._lost_a_test or (session.exitstatus in _EARLY_ENDS and not gave_up),
        )
        all_skipped = set(run.counts) == {Verdict.SKIPPED} and (self._tests or not self._any_passed)
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and run.is_empty_shard:
            session.exitstatus = run.exit_status
        elif session.exitstatus == pytest.ExitCode.OK and (run.error or all_skipped):
            session.exitstatus = UsageError.exit_status

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        run, config = self.run, terminalreporter.config
        if run is None or not (run.results or run.error):
            return
        terminalreporter.section("oddclip")
        lines = summarize(run.results, verbose=config.get_verbosity() > 0) + run.notes
        if not config.option.oddclip_command:  # which says it on stderr
            lines += [f"oddclip: {line}" for line in run.complaints]
        for line in map(sendable, lines):
            terminalreporter.line(
                line,
                red=line.startswith(("FAILED", "ERROR")),
                yellow=line.startswith(("KNOWN", "UPGRADE", "ACCEPTED")),
            )
        for line in annotations(run.results) if self.suite.github else ():
            terminalreporter.line(_Command(sendable(line)))


class StepCases(pytest.Collector):
    """The cases of one step, beside the test files."""

    def __init__(self, *, tests: Sequence[CaseTest], **arguments: Any) -> None:
        super().__init__(**arguments)
        self.tests = tests

    def collect(self) -> Iterator[pytest.Item]:
        for test in self.tests:
            item = CaseItem.from_parent(self, name=test.name, test=test)
            item.extra_keyword_matches.add("report" if test.case.report else "edge")
            # `oddclip run` has no -m, and its -k would find "odd" and "clip" in every marker.
            for mark in [] if self.config.option.oddclip_command else marks_of(test):
                item.add_marker(mark)
            yield item


class CaseItem(pytest.Item):
    """One case on one step."""

    def __init__(self, *, test: CaseTest, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.test = test

    def runtest(self) -> None:
        self.settle(plugin_of(self.config).suite.run(self.test))

    def settle(self, assessed: Assessed) -> None:
        """Ends the test as its result says, by raising unless it passes."""
        result = plugin_of(self.config).keep(assessed)
        if result.objection:
            told = explain(result, traceback=self.config.get_verbosity() > 1, rerun=True)
            raise _CaseFailed(sendable(told))
        xfail_if_known(result)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, _CaseFailed | pytest.xfail.Exception):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        step = sendable(self.test.step.id)
        return self.config.rootpath / step, 0, f"{step} {self.name}"


class _CaseFailed(Exception):
    pass


class _Command(str):
    """A line that GitHub is meant to obey."""


def _test_of(item: pytest.Item) -> CaseTest | None:
    """The case of one of the plugin's own items, or of one from `@oddclip.parametrize`."""
    holder = item.callspec.params.get("case") if hasattr(item, "callspec") else item
    test = getattr(holder, "test", None)
    return test if isinstance(test, CaseTest) else None


def _broken(test: CaseTest, report: pytest.TestReport) -> Assessed:
    reason = f"the test itself broke: {report.longreprtext.strip()[-2000:]}"
    return Assessed(
        Result(
            Verdict.ERROR, reason, step=test.step.id, case=test.case.id, test=report.nodeid, objection=reason
        )
    )


def _agreeing_with(report: pytest.TestReport, assessed: list[Assessed]) -> list[Assessed]:
    """A test has the last word on its results: it may expect a crash, or demand more than a pass."""
    if not report.failed:
        return [replace(each, result=replace(each.result, objection=None)) for each in assessed]
    *before, last = assessed
    if any(each.result.objection for each in assessed):
        return assessed
    failed = replace(last.result, known=False, grace=None, objection=f"its test failed: {report.nodeid}")
    return [*before, replace(last, result=failed)]


def _show_progress(config: pytest.Config) -> None:
    """Building an environment takes minutes, which must not pass in silence while output is captured."""

    class Uncaptured(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            capture = config.pluginmanager.getplugin("capturemanager")
            uncaptured = capture.global_and_fixture_disabled() if capture else nullcontext()
            # Capture puts its own streams back afterwards, which would undo a test's redirection.
            with redirect_stdout(sys.stdout), redirect_stderr(sys.stderr), uncaptured:
                print(sendable(record.getMessage()), file=sys.stderr, flush=True)

    handler = Uncaptured(logging.INFO)
    if not log.isEnabledFor(logging.INFO):
        log.setLevel(logging.INFO)
    log.addHandler(handler)
    config.add_cleanup(lambda: log.removeHandler(handler))
