"""A batch that was run, as a case."""

import os
from collections.abc import Collection
from itertools import count
from pathlib import Path

from oddclip.cases.case import Case
from oddclip.cases.write import case_id_from, save_case
from oddclip.errors import UsageError
from oddclip.judge.verdict import Verdict
from oddclip.runner.result import Result
from oddclip.runner.running import Job
from oddclip.runner.settings import Settings
from oddclip.toolkits.toolkit import Release


def check_free(path: Path) -> None:
    """For use before a long wait."""
    if os.path.lexists(path):
        raise UsageError(f"{path}: already exists, and is left as it is; name a new file")
    if path.suffix.lower() != ".toml":
        raise UsageError(
            f"{path}: a case file's name ends in .toml; name one such as {path.name or 'case'}.toml"
        )


def free_id(wanted: str, taken: Collection[str], folder: Path | None = None) -> str:
    """An id that no case has, and no file in `folder`."""
    base = case_id_from(wanted)[:100]
    names = (base if number == 1 else f"{base}-{number}" for number in count(1))
    return next(
        name
        for name in names
        if name not in taken
        and f"{name}-twin" not in taken
        and not (folder and os.path.lexists(folder / f"{name}.toml"))
    )


def case_of(trial: Job, result: Result, settings: Settings, path: Path, name: str, why: str) -> Case:
    """With what the flags chose written in, so that the case needs none. A pass becomes a demand."""
    options = {**settings.options, **trial.options}
    release = trial.release.name if isinstance(trial.release, Release) else trial.release or settings.release
    return Case(
        id=name,
        why=why,
        clips=trial.clips,
        source=path,
        step=trial.step.id,
        releases=(release,) if release else (),
        options={key: value for key, value in options.items() if key not in trial.step.trusted_options},
        seed=result.seed or None,
        expect=result.verdict.value if result.verdict.passes else None,
    )


def unsaved_flags(trial: Job, settings: Settings) -> list[str]:
    """A comment on the flags that no case file can hold, without their values, which may be private."""
    given = {
        "--python": settings.python,
        "--image": settings.image,
        "--with": settings.requirements,
        "--device": settings.device != "cpu",
        "--memory": settings.memory,
        "--alphabet": settings.alphabet,
        **{f"-o {name}": name in settings.options for name in trial.step.trusted_options},
    }
    flags = [flag for flag, value in given.items() if value]
    return [f"It ran with {', '.join(flags)}, which a case file cannot hold."] if flags else []


def save_tried(path: Path, trial: Job, result: Result, settings: Settings, taken: Collection[str]) -> bool:
    """Whether it was saved: a run that showed nothing makes no case."""
    if result.verdict in (Verdict.ERROR, Verdict.SKIPPED):
        return False
    why = f"When this batch was saved, its verdict was {result.verdict}."
    comments = ["Saved by `oddclip try`. Say in `why` what the case is for."]
    comments += [f"Signature: {result.signature}"] * bool(result.signature) + unsaved_flags(trial, settings)
    save_case(path, case_of(trial, result, settings, path, free_id(path.stem, taken), why), comments=comments)
    return True
