"""Writes the folder: whole or not at all, and over nothing unless it is forced."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from oddclip.clips.clip import Recording
from oddclip.clips.staging import stage_clips
from oddclip.environments.lock import lock_of
from oddclip.errors import UsageError
from oddclip.files.paths import cache_folder
from oddclip.repro.code import HEADING, gather_code, installed_pins, pins_of
from oddclip.repro.report import last_lines, render_report, without_places
from oddclip.repro.script import Exhibit, ScriptRun, render_script, run_script, shows
from oddclip.runner.explanation import format_traceback
from oddclip.runtimes.runtime import WORKER_FOLDER


def check_free(folder: Path, *, force: bool) -> None:
    """Raises UsageError unless the folder is new, empty or forced."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise UsageError(f"{folder}: already exists, and is no folder; name a new or an empty one with --out")
    if folder.is_dir() and not force and any(folder.iterdir()):
        raise UsageError(f"{folder}: already exists; name a new or empty folder with --out, or give --force")


def write_repro(folder: Path, exhibit: Exhibit) -> tuple[list[str], bool | None, str]:
    """Returns the files, whether repro.py showed the failure, and its last words if it did not.

    After a step that ran in a container the script is not run, and the second is None.
    """
    result, settings, clips = exhibit.result, exhibit.settings, exhibit.case.clips
    code = gather_code(exhibit.step, settings.base)
    sources = [*code.files, *(clip.path for clip in clips if isinstance(clip, Recording))]
    with _appearing(folder, sources, force=settings.force) as draft:
        staged = stage_clips(clips, draft / "clips", seed=result.seed, alphabet=result.alphabet)
        for source, place in code.files.items():
            (draft / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, draft / place)
        if exhibit.needs_watch:
            shutil.copyfile(WORKER_FOLDER / "watch.py", draft / "watch.py")
        (draft / "repro.py").write_text(render_script(exhibit, code, staged), "utf-8")

        run = run_script(draft, exhibit) if result.runtime == "local" and not settings.image else None
        _write_requirements(draft, exhibit, run)
        verified = shows(run, result) if run else None
        output = run.output if run and verified else f"{result.log}\n{format_traceback(result)}"
        places = _places(exhibit, run)
        report = render_report(exhibit, staged, output, places)
        (draft / "report.md").write_text(report, "utf-8", "backslashreplace")
        files = _files_in(draft)
    said = last_lines(without_places(run.output, places), 12) if run and not verified else []
    return files, verified, "\n".join(said)


def _write_requirements(draft: Path, exhibit: Exhibit, run: ScriptRun | None) -> None:
    release = None if exhibit.settings.python or exhibit.settings.image else exhibit.release
    locked = lock_of(exhibit.step.toolkit, release).pypi if release else {}
    if run:
        pins = installed_pins(run.search_path, run.imported, locked)
    else:
        seen = {str(canonicalize_name(name)): version for name, version in exhibit.result.versions.items()}
        pins = pins_of({**locked, **{name: seen[name] for name in seen.keys() - {"python", "cuda"}}})
    if release and release.pypi_no_isolation:
        names = (canonicalize_name(Requirement(text).name) for text in release.pypi_no_isolation)
        (draft / "requirements-built.txt").write_text("".join(f"{pins.pop(name, name)}\n" for name in names))
    (draft / "requirements.txt").write_text(HEADING + "".join(f"{line}\n" for line in pins.values()))


def _places(exhibit: Exhibit, run: ScriptRun | None) -> dict[str, str]:
    places = {str(Path.home()): "~", str(cache_folder()): "cache", sys.prefix: "env"}
    for folder in run.search_path if run else ():
        places[folder] = Path(folder).name
    for name, value in exhibit.result.options.items():
        if isinstance(value, str) and value.startswith("/"):
            places[value] = name.upper()
    if install := exhibit.step.toolkit.install:
        places[exhibit.variables.get(install.variable, "")] = install.variable
    return places | {str(exhibit.settings.base): "code", str(exhibit.step.function.file.parent): "code"}


def _files_in(folder: Path) -> list[str]:
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@contextmanager
def _appearing(folder: Path, sources: list[Path], *, force: bool) -> Iterator[Path]:
    """A draft whose files become the folder's if the block ends well. None takes the place of a source."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        # A folder that exists may be someone's current one, so it stays the same one.
        beside = folder if folder.is_dir() else folder.absolute().parent
        check_free(folder, force=force)
        with tempfile.TemporaryDirectory(prefix=".oddclip-", dir=beside) as scratch:
            draft = Path(scratch) / "repro"
            draft.mkdir()
            yield draft
            if not folder.is_dir():
                draft.rename(folder)
                return
            names, needed = _files_in(draft), {source.resolve() for source in sources}
            for target in (folder / name for name in names):
                if os.path.lexists(target) and (not force or target.is_dir() or target.resolve() in needed):
                    raise UsageError(f"{target}: is in use, and stays; name another folder with --out")
            for name in names:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).replace(folder / name)
    except OSError as error:
        raise UsageError(
            f"{error.filename or folder}: {error.strerror or error}; name a writable place with --out"
        ) from error
