"""What a hand-written test gets: the `oddclip` fixture, and the `case` of `@oddclip.parametrize`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import pytest

from oddclip.api.base import ClipName, StepName
from oddclip.cases.case import may_be_command
from oddclip.clips.spec import format_clips
from oddclip.errors import UsageError
from oddclip.files.tables import Scalar
from oddclip.plugin.running import marks_of, plugin_of, sendable, xfail_if_known
from oddclip.runner.result import Result
from oddclip.runner.selection import CaseTest
from oddclip.toolkits.commands import command_step

_REPEAT = "oddclip_repeat"


class Oddclip:
    """The `oddclip` fixture. It follows [tool.oddclip] and the --oddclip- flags."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def run(
        self,
        step: StepName,
        *clips: ClipName,
        options: Mapping[str, Scalar] | None = None,
        release: str | None = None,
        seed: int | None = None,
        phase: str | None = None,
        ranks: int | None = None,
    ) -> Result:
        """Runs one batch, as `Session.run` does. A step that cannot run here skips the test.

        Where its failure is known, the result's assertions end the test as an xfail.
        """
        __tracebackhide__ = True
        with _failing_in_one_line():
            plugin = plugin_of(self._config)
            parameters = getattr(getattr(plugin.item, "callspec", None), "params", {})
            assessed = plugin.suite.run_batch(
                _from_root(step, self._config),
                clips,
                plugin.test_id(),
                options=options,
                release=release,
                seed=seed,
                phase=phase,
                ranks=ranks,
                repeat=parameters.get(_REPEAT, 0),
            )
        return _TestResult(**vars(plugin.keep(assessed)))


class StepCase:
    """One case on one step: the argument `case` of a test under `@oddclip.parametrize`."""

    def __init__(self, test: CaseTest, config: pytest.Config) -> None:
        self.id = test.case.id
        self.why = test.case.why
        self.clips = format_clips(test.case.clips)  # as on the command line
        self.step = test.step.id
        self.test = test
        self._config = config

    def __repr__(self) -> str:
        return f"<case {self.test.id}>"

    def run(self) -> Result:
        """Runs the case. Where its failure is known, the result's assertions end the test as an xfail."""
        __tracebackhide__ = True
        plugin = plugin_of(self._config)
        return _TestResult(**vars(plugin.keep(plugin.suite.run(self.test, plugin.test_id()))))


def generate_tests(metafunc: pytest.Metafunc, marks: Sequence[pytest.Mark]) -> None:
    """Parametrizes a test by the cases that its `marks` ask for, or by --oddclip-repeat if it has none."""
    config = metafunc.config
    with _failing_in_one_line():
        suite = plugin_of(config).suite
        tests = {
            test.id: test
            for mark in marks
            for name in mark.kwargs["steps"]
            for test in suite.tests_of(_from_root(name, config))
            if mark.kwargs["reports"] or not test.case.report
        }
        if marks and not tests:
            raise UsageError(f"{metafunc.definition.name}: its steps have no edge cases; give reports=True")
    if marks:
        several = len({test.step.id for test in tests.values()}) > 1
        cases = [
            pytest.param(
                StepCase(test, config),
                id=sendable(f"{test.step.id}-{test.name}") if several else test.name,
                marks=marks_of(test),
            )
            for test in tests.values()
        ]
        metafunc.parametrize("case", cases)
    elif suite.repeats > 1:
        metafunc.fixturenames.append(_REPEAT)
        metafunc.parametrize(_REPEAT, range(suite.repeats), ids=lambda number: f"repeat{number + 1}")


class _TestResult(Result):
    def assert_passes(self) -> None:
        __tracebackhide__ = True
        xfail_if_known(self)
        super().assert_passes()

    def assert_rejected(self, match: str | None = None) -> None:
        __tracebackhide__ = True
        xfail_if_known(self)
        super().assert_rejected(match)

    def _explain(self, expectation: str) -> str:
        return sendable(super()._explain(expectation))


def _from_root(step: StepName, config: pytest.Config) -> StepName:
    """A test should mean the same from any folder, so a file is looked for in pytest's root first."""
    if isinstance(step, str | os.PathLike):
        step = os.fspath(step)
        if may_be_command(step):
            at_root = command_step(step, config.rootpath)
            words = at_root.command.words if at_root.command else ()
            is_there = any(os.path.isfile(config.rootpath / word) for word in words if word[:1] != "/")
            return at_root if is_there else step
        if os.path.isfile(config.rootpath / step.rpartition(":")[0].rstrip(":")):
            return str(config.rootpath / step)
    return step


@contextmanager
def _failing_in_one_line() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise pytest.fail.Exception(sendable(f"oddclip: {error}"), pytrace=False) from None
