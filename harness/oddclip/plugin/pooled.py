"""The test loop of `oddclip run`: the session's own workers run the cases, and pytest hears as each ends."""

from collections.abc import Callable, Container, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from typing import Final

import pytest

from oddclip.api.suites import Assessed
from oddclip.plugin.running import CaseItem, SuitePlugin
from oddclip.progress import log
from oddclip.runner.explanation import printable, summary_of
from oddclip.runner.result import Result

_PHASES: Final = ("setup", "call", "teardown")


class PooledLoop:
    """A plugin. Unlike those of xdist, its workers share one import and one control."""

    def __init__(self, plugin: SuitePlugin) -> None:
        self._plugin = plugin

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if session.config.option.collectonly:
            return None
        failed = session.config.cache.get("cache/lastfailed", {})
        items = _failed_first([item for item in session.items if isinstance(item, CaseItem)], failed)
        running = self._plugin.suite.run_each([item.test for item in items])
        with closing(running):
            for index, assess, seconds in running:
                item, failures = items[index], session.testsfailed
                result = _report(item, assess, seconds)
                if session.shouldfail:
                    raise session.Failed(session.shouldfail)
                if result and session.testsfailed and not failures and item.nodeid in failed:
                    session.config.get_terminal_writer().line()
                    log.info("%s fails again: %s", printable(item.nodeid), summary_of(result))
        return True


def _report(item: CaseItem, assess: Callable[[], Assessed], seconds: float) -> Result | None:
    """Tells pytest of a test that has run. There is no result if the test itself broke.

    pytest's own protocol would change os.environ and capture the output while the runners' threads use both.
    """
    result = None

    def conclude(when: str) -> None:
        nonlocal result
        if when == "call":
            result = (assessed := assess()).result
            item.settle(assessed)

    hook = item.ihook
    hook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for when in _PHASES:
        call = pytest.CallInfo.from_call(partial(conclude, when), when, reraise=KeyboardInterrupt)
        report = hook.pytest_runtest_makereport(item=item, call=call)
        if when == "call":
            report.duration += seconds
        hook.pytest_runtest_logreport(report=report)
    hook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return result


def _failed_first(items: Sequence[CaseItem], failed: Container[str]) -> list[CaseItem]:
    """The steps that had a failure come first, and within each step the failures."""
    steps = [list(group) for _, group in groupby(items, lambda item: item.test.step.id)]
    for step in steps:
        step.sort(key=lambda item: item.nodeid not in failed)
    steps.sort(key=lambda step: step[0].nodeid not in failed)
    return [item for step in steps for item in step]
