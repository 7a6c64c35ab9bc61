"""The `oddclip` fixture, for hand-written tests."""

import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any

import pytest

from oddclip.clips.spec import parse_clips
from oddclip.errors import UsageError
from oddclip.files.tables import Scalar
from oddclip.judge.verdict import Verdict
from oddclip.known.failures import KnownFailures
from oddclip.plugin.shared import runner_of
from oddclip.runner.result import Result
from oddclip.toolkits.catalogue import Catalogue
from oddclip.toolkits.file_steps import is_file_step
from oddclip.toolkits.toolkit import Step


class Oddclip:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._steps: dict[str, Step] = {}
        self._known: KnownFailures | None = None

    def run(
        self,
        step: str | os.PathLike[str] | Callable[[Any], Any],
        *clips: str | int | os.PathLike[str],
        options: Mapping[str, Scalar] | None = None,
        release: str | None = None,
        seed: int | None = None,
    ) -> Result:
        """`step` and `clips` are as on the command line; a step may also be the function itself."""
        __tracebackhide__ = True
        try:
            runner = runner_of(self._config)
            self._known = self._known or KnownFailures(
                runner.settings.known, ignore=self._config.option.oddclip_no_known
            )
            found = self._step(_name_of(step))
            _check(options or {}, seed)
            if not clips:
                raise UsageError('give at least one clip, such as "120ms"')
            if any(isinstance(clip, list | tuple) for clip in clips):
                raise UsageError("give each clip as an argument of its own, as in run(step, *clips)")
            batch = parse_clips([str(clip) for clip in clips])
            ran = runner.run(found, batch, release=release, seed=seed, control_options=options)
            result = self._known.recognise(found, ran)
        except UsageError as error:
            raise pytest.fail.Exception(f"oddclip: {error}", pytrace=False) from None
        if result.verdict == Verdict.SKIPPED:
            pytest.skip(result.reason)
        return result

    def _step(self, name: str) -> Step:
        if name not in self._steps:
            settings = runner_of(self._config).settings
            # A test should mean the same from any folder, so a file is looked for in the root first.
            in_root = self._config.rootpath / name.rpartition(":")[0]
            whole = str(self._config.rootpath / name) if is_file_step(name) and in_root.is_file() else name
            self._steps[name] = Catalogue.open(settings.toolkit_folders, settings.base).step(whole)
        return self._steps[name]


def _name_of(step: str | os.PathLike[str] | Callable[[Any], Any]) -> str:
    if isinstance(step, str | os.PathLike):
        return os.fspath(step)
    # The worker finds a function by its name, under which the file may hold another.
    function = inspect.unwrap(step)
    if not inspect.isfunction(function) or function.__globals__.get(function.__name__) is not step:
        raise UsageError(
            f"{step!r:.80} cannot be a step, which runs in another process; define a function at the top "
            "level of a file, and give it its values with options="
        )
    return f"{inspect.getfile(function)}:{function.__name__}"


def _check(options: Mapping[str, Any], seed: int | None) -> None:
    for name, value in options.items():
        if not isinstance(value, Scalar):
            raise UsageError(f"options: {name} is {value!r:.60}; give a str, an int, a float or a bool")
    if seed is not None and not (isinstance(seed, int) and 0 <= seed < 1 << 32):
        raise UsageError(f"seed: {seed!r} is no seed; give an int from 0 to {(1 << 32) - 1}")
