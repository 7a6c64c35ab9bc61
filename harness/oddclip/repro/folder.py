"""Writes the folder: whole or not at all, and never over anything."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from oddclip.cases.case import Case
from oddclip.clips.staging import stage_clips
from oddclip.environments.environment import prepare_environment
from oddclip.environments.lock import lock_of
from oddclip.errors import UsageError
from oddclip.files.paths import cache_folder
from oddclip.judge.verdict import Verdict
from oddclip.repro.code import Code, gather_code
from oddclip.repro.requirements import HEADING, installed_pins, pins_of
from oddclip.repro.script import Script, render_script
from oddclip.repro.text import render_report, without_places
from oddclip.repro.trial import Trial, shows, try_script
from oddclip.runner.explanation import format_traceback
from oddclip.runner.launching import plan_for
from oddclip.runner.options import values_for
from oddclip.runner.result import Result
from oddclip.runner.running import DEFAULT_TIMEOUT
from oddclip.runner.settings import Settings
from oddclip.runner.workers import IMPORT_SECONDS
from oddclip.runtimes.runtime import WORKER_FOLDER
from oddclip.toolkits.toolkit import Release, Step


@dataclass(frozen=True)
class Finding:
    step: Step
    case: Case
    release: Release | None
    settings: Settings
    result: Result

    @property
    def timeout(self) -> float:
        return self.settings.timeout or self.step.timeout or DEFAULT_TIMEOUT


@dataclass(frozen=True)
class Written:
    files: list[str]
    verified: bool | None  # None where the step ran in a container, and the script was not tried
    output: str


def check_free(folder: Path) -> None:
    if (folder.exists() or folder.is_symlink()) and not (folder.is_dir() and not any(folder.iterdir())):
        raise UsageError(f"{folder}: already exists; name a new or an empty folder with --out")


def write_repro(folder: Path, finding: Finding, progress: Callable[[str], None]) -> Written:
    step, result = finding.step, finding.result
    with _appearing(folder) as draft:
        code = gather_code(step, finding.settings.base)
        staged = stage_clips(finding.case.clips, draft / "clips", seed=result.seed, alphabet=result.alphabet)
        for source, place in code.files.items():
            (draft / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, draft / place)
        if "torch" in result.versions and result.error_type is None:
            shutil.copyfile(WORKER_FOLDER / "watch.py", draft / "watch.py")
        (draft / "repro.py").write_text(render_script(_script(finding, code), staged), "utf-8")

        trial = (
            _try(draft, finding, progress)
            if result.runtime == "local" and not finding.settings.image
            else None
        )
        _write_requirements(draft, finding, trial)
        verified = shows(trial, result) if trial else None
        output = trial.output if trial and verified else f"{result.log}\n{format_traceback(result)}"
        places = _places(finding, trial)
        batch = list(zip(finding.case.clips, staged, strict=True))
        report = render_report(
            step, finding.release, result, finding.case.report, batch, without_places(output, places)
        )
        (draft / "report.md").write_text(without_places(report, places), "utf-8", "backslashreplace")
        files = sorted(str(path.relative_to(draft)) for path in draft.rglob("*") if path.is_file())
    return Written(files, verified, without_places(trial.output, places) if trial else "")


def _script(finding: Finding, code: Code) -> Script:
    step, result = finding.step, finding.result
    own = step.toolkit.install.variable if step.toolkit.install else None
    home = f"{Path.home()}/"
    options = values_for(step, result.options, finding.settings.base)
    return Script(
        step=code.step,
        setup=code.setup,
        options={
            name: f"~/{value.removeprefix(home)}"
            if isinstance(value, str) and value.startswith(home)
            else value
            for name, value in options.items()
        },
        device=result.device,
        seed=result.seed,
        libraries=[name for name in ("numpy", "torch") if name in result.versions],
        # Python has read its own variables before the script could set them.
        variables={
            name: value for name, value in _variables(finding).items() if name != own and name[:6] != "PYTHON"
        },
        import_from=list(code.import_from),
        in_workdir=step.toolkit.bundled,
        learns=result.device not in step.data_path_only,
        must_update=result.updates == 0
        and (result.verdict == Verdict.FILTERED or "no update" in str(result.signature)),
        time_limit=finding.timeout if result.verdict == Verdict.HUNG else None,
        memory=finding.settings.memory if result.verdict == Verdict.OOM else None,
    )


def _variables(finding: Finding) -> dict[str, str]:
    return dict(plan_for(finding.step, finding.release, finding.result.options, finding.settings).variables)


def _try(draft: Path, finding: Finding, progress: Callable[[str], None]) -> Trial:
    settings = finding.settings
    environment = prepare_environment(
        finding.step.toolkit,
        finding.release,
        python=settings.python,
        requirements=settings.requirements,
        progress=progress,
    )
    progress("running repro.py, to see that it fails in the same way")
    # On a copy, so that what the step writes does not end up in the folder.
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(draft, Path(scratch).resolve() / "repro")
        trial = try_script(copy, environment, _variables(finding), finding.timeout + IMPORT_SECONDS)
    return replace(trial, output=trial.output.replace(f"{copy}/", ""))


def _write_requirements(draft: Path, finding: Finding, trial: Trial | None) -> None:
    settings = finding.settings
    release = None if settings.python or settings.image else finding.release
    locked = lock_of(finding.step.toolkit, release).pypi if release else {}
    if trial:
        pins = installed_pins(trial.search_path, trial.imported, locked)
    else:
        seen = {
            name: version
            for name, version in finding.result.versions.items()
            if name not in ("python", "cuda")
        }
        pins = pins_of({**locked, **{canonicalize_name(name): version for name, version in seen.items()}})
    if release and release.pypi_no_isolation:
        names = (canonicalize_name(Requirement(text).name) for text in release.pypi_no_isolation)
        (draft / "requirements-built.txt").write_text("".join(f"{pins.pop(name, name)}\n" for name in names))
    (draft / "requirements.txt").write_text(HEADING + "".join(f"{line}\n" for line in pins.values()))


def _places(finding: Finding, trial: Trial | None) -> dict[str, str]:
    places = {str(Path.home()): "~", str(cache_folder()): "cache", sys.prefix: "env"}
    for folder in trial.search_path if trial else ():
        places[folder] = Path(folder).name
    for name, value in finding.result.options.items():
        if isinstance(value, str) and value.startswith("/"):
            places[value] = name.upper()
    if install := finding.step.toolkit.install:
        places[_variables(finding).get(install.variable, "")] = install.variable
    return places | {str(finding.settings.base): "code", str(finding.step.function.file.parent): "code"}


@contextmanager
def _appearing(folder: Path) -> Iterator[Path]:
    check_free(folder)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".oddclip-", dir=folder.absolute().parent) as scratch:
            draft = Path(scratch) / "repro"
            draft.mkdir()
            yield draft
            if folder.is_dir():  # it may be someone's current folder, so it stays the same one
                for entry in list(draft.iterdir()):
                    shutil.move(entry, folder / entry.name)
            else:
                draft.rename(folder)
    except OSError as error:
        raise UsageError(
            f"{error.filename or folder}: {error.strerror or error}; name a writable place with --out"
        ) from error
