"""The test loop of `oddclip run`: the session's own workers run the cases, and pytest hears as each ends."""

from collections.abc import Container, Generator, Sequence
from contextlib import closing
from itertools import groupby

import pytest

from oddclip.plugin.running import CaseItem, SuitePlugin
from oddclip.progress import log
from oddclip.runner.explanation import printable, summary_of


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
            for index, assessed, seconds in running:
                item, failures = items[index], session.testsfailed
                item.assessed, item.seconds = assessed, seconds
                item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
                item.assessed = None
                if session.shouldfail:
                    raise session.Failed(session.shouldfail)
                if session.testsfailed and not failures and item.nodeid in failed:
                    session.config.get_terminal_writer().line()
                    log.info("%s fails again: %s", printable(item.nodeid), summary_of(assessed.result))
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" and isinstance(item, CaseItem):
            report.duration += item.seconds
        return report


def _failed_first(items: Sequence[CaseItem], failed: Container[str]) -> list[CaseItem]:
    """The steps that had a failure come first, and within each step the failures."""
    steps = [list(group) for _, group in groupby(items, lambda item: item.test.step.id)]
    for step in steps:
        step.sort(key=lambda item: item.nodeid not in failed)
    steps.sort(key=lambda step: step[0].nodeid not in failed)
    return [item for step in steps for item in step]
