"""The pytest plugin. Until a project asks for cases or uses the fixture, it only adds flags and markers."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

from oddclip.plugin.flags import add_flags, given_flags

if TYPE_CHECKING:
    from oddclip.plugin.fixture import Oddclip
    from oddclip.plugin.running import SuitePlugin
    from oddclip.runner.result import Result

MARKERS = (
    "oddclip: a test that runs a training step through oddclip",
    "oddclip_edge: a case from the catalogue of edge cases, or one of the project's own",
    "oddclip_report: a case that reproduces a public report, or its passing twin",
)


def parametrize(
    step: str | os.PathLike[str] | Callable[[Any], Any], *more: Any, reports: bool = False
) -> pytest.MarkDecorator:
    """Makes one test for each edge case of the steps or toolkits, which it gets as the argument `case`.

        @oddclip.parametrize("train.py:step")
        def test_odd_clips(case):
            case.run().assert_passes()

    A test has its case's id, after its step's where there are several. With `reports`, the cases that
    reproduce public reports are tests too. A known failure is an xfail.
    """
    return pytest.mark.oddclip.with_args(steps=(step, *more), reports=reports)


class Hooks:
    """What a conftest.py or another plugin can implement."""

    @pytest.hookspec
    def pytest_oddclip_result(
        self, result: "Result", report: pytest.TestReport, config: pytest.Config
    ) -> None:
        """Called once for each result, with its test's report. Under xdist that is in the controller."""


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(Hooks)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("oddclip", "odd audio through real training steps")
    group.addoption(
        "--oddclip",
        dest="oddclip_steps",
        action="append",
        metavar="NAME",
        help="collect the cases of a toolkit, of a step, of file.py:function, or `all`",
    )
    add_flags(group, "--oddclip-")


def pytest_configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Receiver(config))
    # What names no file is either a case's id, or a mistake for pytest to tell.
    strange = [word for word in config.args if "::" in word and not os.path.isfile(word.partition("::")[0])]
    if strange or any(given_flags(config).values()):
        from oddclip.plugin.running import start

        start(config, strange)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marks = [mark for mark in metafunc.definition.iter_markers("oddclip") if "steps" in mark.kwargs]
    if marks or ("oddclip" in metafunc.fixturenames and metafunc.config.option.oddclip_repeat):
        from oddclip.plugin.fixture import generate_tests

        generate_tests(metafunc, marks)


def pytest_itemcollected(item: pytest.Item) -> None:
    if "oddclip" in getattr(item, "fixturenames", ()):
        item.add_marker("oddclip")


@pytest.fixture(scope="session")
def oddclip(pytestconfig: pytest.Config) -> "Oddclip":
    """Runs a batch on a step: oddclip.run("nemo/ctc", "120ms", "3.2s,count=8").assert_passes()"""
    from oddclip.plugin.fixture import Oddclip

    return Oddclip(pytestconfig)


class _Receiver:
    """An xdist controller collects nothing, so a report can be the first that it hears of oddclip."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        plugin: SuitePlugin | None = self._config.pluginmanager.get_plugin("oddclip-suite")
        if plugin or hasattr(report, "oddclip"):
            from oddclip.plugin.running import plugin_of

            plugin_of(self._config).receive(report, self._config)
