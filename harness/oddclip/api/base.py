"""What every part of a session shares: settings, names resolved to steps and cases, and warm workers."""

import inspect
import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from oddclip.cases.case import MOST_RANKS, PHASES, Case, may_be_command
from oddclip.cases.load import load_cases
from oddclip.clips.clip import ClipSpec
from oddclip.clips.spec import parse_clips
from oddclip.errors import UsageError, suggest
from oddclip.files.paths import at_home
from oddclip.files.tables import Scalar
from oddclip.runner.selection import all_cases
from oddclip.runner.settings import MOST_SEED, Settings, by_field, checked_options, load_settings
from oddclip.toolkits.catalogue import Catalogue
from oddclip.toolkits.commands import is_filed_name
from oddclip.toolkits.file_steps import is_file_step, names_step
from oddclip.toolkits.toolkit import Step

if TYPE_CHECKING:  # what runs a step loads numpy, which `oddclip list` should not wait for
    from oddclip.known.failures import KnownFailures
    from oddclip.runner.pool import Pool
    from oddclip.runner.result import Result

# As on the command line, or a function at the top level of its file.
StepName = str | os.PathLike[str] | Callable[[Any], Any] | Step
# As on the command line: "120ms", "3s,count=8", a number of samples, or a file.
ClipName = str | int | os.PathLike[str]
FileName = str | os.PathLike[str]


class BaseSession:
    """Settings, and the workers that run batches under them. `Session` adds the other commands."""

    def __init__(self, *, folder: str | os.PathLike[str] = ".", **settings: Any) -> None:
        """Takes any shared setting by its flag's name, as text or as a value: timeout="2m", seed=3.

        They are laid over [tool.oddclip]. Steps, clips and pyproject.toml are looked for from `folder`.
        Nothing starts before the first run. Wrong input raises UsageError, here and in every method.
        """
        self.settings = load_settings(by_field(settings), Path(os.path.abspath(folder)), prefix="")
        self._many_steps = False
        self._needs_known = bool(settings.get("known"))

    @classmethod
    def with_settings(
        cls, settings: Settings, *, many_steps: bool = False, needs_known: bool = False
    ) -> Self:
        """With `many_steps`, an option in the settings is passed over by steps that do not have it.

        With `needs_known`, the file of known failures was named for this run, so it must be there.
        """
        session = cls.__new__(cls)
        session.settings, session._many_steps, session._needs_known = settings, many_steps, needs_known
        if needs_known:
            session.known  # noqa: B018
        return session

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the workers. A later run starts them again."""
        if "pool" in vars(self):
            self.pool.close()

    @cached_property
    def pool(self) -> "Pool":
        from oddclip.runner.pool import Pool

        return Pool(self.settings, many_steps=self._many_steps)

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue.open(self.settings.toolkit_folders, self.settings.base, self.settings.commands)

    @cached_property
    def cases(self) -> list[Case]:
        """The bundled cases, then the project's."""
        return all_cases(self.settings)

    @cached_property
    def known(self) -> "KnownFailures":
        from oddclip.known.failures import KnownFailures

        own, ignore = self.settings.known, self.settings.no_known
        if self._needs_known and own and not ignore and not own.exists():
            raise UsageError(f"{own}: there is no such file of known failures; a run with --record makes it")
        return KnownFailures(own, ignore=ignore, cases=lambda: self.cases)

    def expect_record(self) -> None:
        """The files of known failures are to be written: the user's may be missing, and all are read anew."""
        self._needs_known = False
        vars(self).pop("known", None)

    def step(self, name: StepName) -> Step:
        return name if isinstance(name, Step) else self.catalogue.step(_name_of(name))

    def run(
        self,
        step: StepName,
        *clips: ClipName,
        options: Mapping[str, Scalar] | None = None,
        release: str | None = None,
        seed: int | None = None,
        phase: str | None = None,
        ranks: int | None = None,
    ) -> "Result":
        """Runs one batch on one step, after the step's healthy control, and returns the judged result.

        Whatever the step does ends in a result, whose `known` says whether its failure is on record.
        The keywords hold for this run, over the session's settings.
        """
        from oddclip.runner.job import Job

        found = self.step(step)
        if seed is not None and not (isinstance(seed, int) and 0 <= seed <= MOST_SEED):
            raise UsageError(f"seed: {seed!r} is no seed; give an int from 0 to {MOST_SEED}")
        if phase not in (None, *PHASES):
            raise UsageError(f"phase: {phase!r} is no phase of one run; give train or valid")
        if ranks is not None and not (isinstance(ranks, int) and 1 <= ranks <= MOST_RANKS):
            raise UsageError(f"ranks: {ranks!r} is no number of ranks; give an int from 1 to {MOST_RANKS}")
        job = Job(found, self._clips(clips), {}, release, seed, checked_options(options or {}), phase, ranks)
        self.known.of(found)  # a wrong file is better found before the wait
        return self.known.recognise(found, self.pool.run(job))

    def _file(self, name: FileName) -> Path:
        """From the session's folder, and spelt as it was given where that is the current one."""
        path = at_home(os.fspath(name))
        return path if self.settings.base == Path.cwd() else self.settings.base / path

    def _clips(self, clips: Sequence[ClipName]) -> tuple[ClipSpec, ...]:
        if not clips:
            raise UsageError('give at least one clip, such as "120ms"')
        if any(isinstance(clip, list | tuple) for clip in clips):
            raise UsageError("give each clip as an argument of its own, as in run(step, *clips)")
        return parse_clips([str(clip) for clip in clips], self.settings.base)

    def _subject(
        self, name: StepName, clips: Sequence[ClipName], seed: int | None = None
    ) -> tuple[Step, Case]:
        """A case's id or file, a step and a case's id, or a step and clips (a case without an id).

        The settings, and `seed`, win over what a case says.
        """
        by_id = {case.id: case for case in self.cases}
        if clips:
            step, first = self.step(name), str(clips[0])
            is_id = len(clips) == 1 and first in by_id and not (self.settings.base / first).exists()
            case = by_id[first] if is_id else Case("", "", self._clips(clips), Path())
            if case.step and not names_step(case.step, step, case.source):
                raise UsageError(f"{case.id} is a case of {case.step}; leave out {name}")
        else:
            case = self._case_named(name.id if isinstance(name, Step) else _name_of(name), by_id)
            if case.step is None:
                raise UsageError(f"{case.id} runs on every step; name one first, as in `STEP {case.id}`")
            if is_filed_name(case.step):
                raise UsageError(
                    f"{case.id} is a case of a command, which no file can supply; give the command first, "
                    f"as in `'python train.py {{nemo}}' {case.id} --cases {os.path.relpath(case.source)}`"
                )
            step = self.step(case.step)
        if trusted := sorted(set(case.options) & set(step.trusted_options)):
            raise UsageError(
                f"{case.source}: a case may not set {trusted[0]}; remove it, and give it with -o"
            )
        if case.variant:
            from oddclip.runner.job import Job

            fit = self.pool.fit(Job(step, (), phase=case.phase, ranks=case.ranks))
            clips_that_run = fit.adapt(case.clips, accompanied=case.variant == "accompanied")
            step, case = fit.step, replace(case, clips=clips_that_run, variant=None)
        return step, replace(
            case,
            options={key: value for key, value in case.options.items() if key not in self.settings.options},
            releases=(self.settings.release,) if self.settings.release else case.releases,
            seed=case.seed if seed is None else seed,
            phase=None if "phase" in self.settings.given else case.phase,
            ranks=self.settings.ranks if "ranks" in self.settings.given else case.ranks,
        )

    def _case_named(self, name: str, by_id: Mapping[str, Case]) -> Case:
        if name.lower().endswith(".toml"):
            path = Path(os.path.relpath(self.settings.base / name))
            in_file = [case for case in load_cases([path]) if not case.twin_of]
            if len(in_file) > 1:
                raise UsageError(
                    f"{name}: holds {len(in_file)} cases; name one, as in `{in_file[0].id} --cases {name}`"
                )
            return in_file[0]
        if "/" in name or is_file_step(name) or may_be_command(name) or name in self.settings.commands:
            example = f"{shlex.quote(name)} 399"
            raise UsageError(f"{name}: a step needs clips, such as `{example}`, or a case's id")
        if name not in by_id:
            raise UsageError(f"there is no case {name!r}; {suggest(name, by_id)}")
        return by_id[name]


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
