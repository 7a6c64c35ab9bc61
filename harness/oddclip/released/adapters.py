"""Released functions and classes whose names or arguments have changed since."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from oddclip.clips.clip import ClipSpec
from oddclip.environments import environment
from oddclip.files.tables import Scalar
from oddclip.progress import log
from oddclip.runner import running
from oddclip.runner.job import Job
from oddclip.runner.result import Result
from oddclip.runner.settings import Settings
from oddclip.toolkits.file_steps import file_step, is_file_step
from oddclip.toolkits.toolkit import Release, Step, Toolkit

loose_step = file_step
is_loose = is_file_step


def _to_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


class Runner(running.Runner):
    """Takes a `progress` callback, and a job's fields as arguments."""

    def __init__(
        self, settings: Settings, progress: Callable[[str], None] = _to_stderr, *, many_steps: bool = False
    ) -> None:
        super().__init__(settings, many_steps=many_steps)
        self._progress = progress

    def run(
        self,
        step: Step,
        clips: Sequence[ClipSpec],
        options: Mapping[str, Scalar] | None = None,
        release: str | Release | None = None,
        seed: int | None = None,
        *,
        control_options: Mapping[str, Scalar] | None = None,
    ) -> Result:
        job = Job(step, tuple(clips), options or {}, release, seed, control_options or {})
        with _logging_to(self._progress):
            return self.run_job(job)


def prepare_environment(
    toolkit: Toolkit,
    release: Release | None,
    *,
    python: str | None = None,
    requirements: tuple[str, ...] = (),
    progress: Callable[[str], None],
) -> environment.Environment:
    with _logging_to(progress):
        return environment.prepare_environment(toolkit, release, python=python, requirements=requirements)


class _Callback(logging.Handler):
    def __init__(self, progress: Callable[[str], None]) -> None:
        super().__init__(logging.INFO)
        self._progress = progress
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self._progress(record.getMessage())


@contextmanager
def _logging_to(progress: Callable[[str], None]) -> Iterator[None]:
    handler = _Callback(progress)
    if not log.isEnabledFor(logging.INFO):
        log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
