"""A batch that was run, as a case file."""

import os
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from oddclip.cases.case import Case
from oddclip.cases.write import case_id_from, save_case
from oddclip.errors import UsageError
from oddclip.runner.result import Result
from oddclip.runner.running import Job
from oddclip.runner.settings import Settings
from oddclip.toolkits.toolkit import Release


def check_free(path: Path, *, force: bool) -> None:
    """Raises UsageError unless a case may be written there."""
    if os.path.lexists(path) and not force:
        raise UsageError(f"{path}: already exists, and is left as it is; name a new file, or give --force")
    if path.suffix.lower() != ".toml":
        example = f"{path.name or 'case'}.toml"
        raise UsageError(f"{path}: a case file's name ends in .toml; name one such as {example}")


def id_for(path: Path, cases: Iterable[Case]) -> str:
    """The file's stem, as an id that no case outside that file has."""
    target = path.resolve()
    return free_id(path.stem, [case for case in cases if case.source.resolve() != target])


def free_id(wanted: str, cases: Iterable[Case], folder: Path | None = None) -> str:
    """An id that no case or its twin has, and that names no case file or its clips in `folder`."""
    taken = {case.id for case in cases}
    base = case_id_from(wanted)[:100]
    return next(
        name
        for name in (base if number == 1 else f"{base}-{number}" for number in count(1))
        if taken.isdisjoint((name, f"{name}-twin"))
        and not (folder and any(os.path.lexists(folder / f"{name}{end}") for end in (".toml", "-clips")))
    )


def case_of(job: Job, result: Result, settings: Settings, path: Path, name: str, why: str) -> Case:
    """With what the flags chose written in, so that the case needs none. A pass becomes a demand."""
    options = {**settings.options, **job.options}
    release = job.release.name if isinstance(job.release, Release) else job.release or settings.release
    return Case(
        id=name,
        why=why,
        clips=job.clips,
        source=path,
        step=job.step.id,
        releases=(release,) if release else (),
        options={key: value for key, value in options.items() if key not in job.step.trusted_options},
        seed=result.seed or None,
        expect=result.verdict.value if result.passed else None,
    )


def unsaved_flags(job: Job, settings: Settings) -> list[str]:
    """The flags of a run that no case file can hold, without their values, which may be private."""
    given = {
        "--python": settings.python,
        "--image": settings.image,
        "--with": settings.requirements,
        "--device": settings.device != "cpu",
        "--memory": settings.memory,
        "--alphabet": settings.alphabet,
        **{f"-o {name}": name in {*settings.options, *job.options} for name in job.step.trusted_options},
    }
    return [flag for flag, value in given.items() if value]


def write_case(case: Case, twin: Case | None, comments: Sequence[str], *, force: bool) -> None:
    """Writes `case.source`. With `force` an old file gives way at once, and its recordings stay."""
    path = case.source
    if not (force and os.path.lexists(path)):
        save_case(path, case, twin, comments)
        return
    beside = path.with_name(f"{free_id(path.stem, (), path.parent)}.toml")
    save_case(beside, case, twin, comments)
    beside.replace(path)
