"""Writes the folder: whole or not at all, and over nothing unless it is forced.

Its report.md is ready to paste into an issue, with nothing in it that names a place on this machine.
"""

import os
import re
import shlex
import shutil
import stat
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from oddclip.clips.clip import ClipSpec, Recording, StagedClip, SyntheticClip
from oddclip.clips.spec import describe_clip
from oddclip.environments.lock import lock_of
from oddclip.errors import UsageError
from oddclip.files.paths import cache_folder
from oddclip.repro.code import HEADING, Code, gather_code, installed_pins, pins_of, watch_files
from oddclip.repro.data import MARK, Data, without_secret_options, write_data
from oddclip.repro.exhibit import Exhibit
from oddclip.repro.script import ScriptRun, render, render_script, run_script, shows
from oddclip.runner.explanation import format_traceback, printable, summary_of
from oddclip.runner.settings import show_scalar
from oddclip.runtimes.runtime import WORKER_FOLDER
from oddclip.toolkits.toolkit import Step
from oddclip.units import counted, describe_length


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
        data = write_data(draft, exhibit)
        watch = watch_files() if exhibit.needs_watch else ()
        copies = {**code.files, **{file: f"watch/{file.relative_to(WORKER_FOLDER)}" for file in watch}}
        (draft / code.folder).mkdir(parents=True)
        for source, place in copies.items():
            (draft / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, draft / place)
            if os.stat(source).st_mode & stat.S_IXUSR:
                (draft / place).chmod(0o755)
        (draft / "repro.py").write_text(render_script(exhibit, code, data), "utf-8")

        run = run_script(draft, exhibit) if result.runtime == "local" and not settings.image else None
        _write_requirements(draft, exhibit, run)
        verified = shows(run, result) if run else None
        output = run.output if run and verified else f"{result.log}\n{format_traceback(result)}"
        aliases = _aliases(exhibit, run)
        report = _render_report(exhibit, code, data, output, aliases, run.search_path if run else [])
        (draft / "report.md").write_text(report, "utf-8", "backslashreplace")
        files = _files_in(draft)
    said = _last_lines(without_local_paths(run.output, aliases), 12) if run and not verified else []
    return files, verified, "\n".join(said)


def _write_requirements(draft: Path, exhibit: Exhibit, run: ScriptRun | None) -> None:
    release = None if exhibit.settings.python or exhibit.settings.image else exhibit.locked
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


def _aliases(exhibit: Exhibit, run: ScriptRun | None) -> dict[str, str]:
    aliases = {str(Path.home()): "~", str(cache_folder()): "cache", sys.prefix: "env"}
    for folder in run.search_path if run else ():
        aliases[folder] = Path(folder).name
    for name, value in exhibit.result.options.items():
        if isinstance(value, str) and value.startswith("/"):
            aliases[value] = name.upper()
    if install := exhibit.step.toolkit.install:
        aliases[exhibit.variables.get(install.variable, "")] = install.variable
    home = exhibit.step.function.file.parent if exhibit.step.function else exhibit.step.toolkit.folder
    return aliases | {str(exhibit.settings.base): "code", str(home): "code"}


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


MOST_KINDS, MOST_LINES, MOST_COLUMNS = 20, 60, 300

_LIBRARY = re.compile(
    r"(?<![\w.])/(?:[^\s\"'():]+/)?(?=(?:site|dist)-packages/|lib/python\d[\d.]*/(?!site-|dist-))"
)
_SCRATCH = re.compile(r"(?<![\w.])/[^\s\"']*?/(?:repro-\w{6,8}|oddclip-run-\w+/\d+)/")
_HOME = re.compile(r"(?<![\w.])/(?:home|Users)/[^\s/\"']+")
# The script's own frames, and Python's underlining.
_PLUMBING = re.compile(r'(?m)^  File "repro\.py", .*\n(?:    .*\n)*|^ +[~^]+\n')
# An underscore between letters is plain text already. The last two would start a list.
_MARKDOWN = re.compile(r"[\\`*<>\[\]#|~&$]|(?<![^\W_])_|_(?![^\W_])|^[-+]|(?<=\d)[.)](?= )")


def without_local_paths(text: str, aliases: Mapping[str, str]) -> str:
    """`aliases` gives a neutral name for each folder of this machine."""
    text = _SCRATCH.sub("", text)
    for path in sorted(aliases, key=len, reverse=True):
        if path.strip("/"):
            text = re.sub(rf"(?<![\w.]){re.escape(path)}(?![\w-])", aliases[path].replace("\\", r"\\"), text)
    return _HOME.sub("~", _LIBRARY.sub("", text))


def _last_lines(output: str, most: int) -> list[str]:
    """The end of a program's output, without blank lines and control characters."""
    text = printable(output.replace("\r", "\n"))
    lines = [line[:MOST_COLUMNS] for line in text.splitlines() if line.strip()]
    return ["...", *lines[-most:]] if len(lines) > most else lines


def _render_report(
    exhibit: Exhibit, code: Code, data: Data, output: str, aliases: Mapping[str, str], folders: Sequence[str]
) -> str:
    """`output` is what the failing run printed, and `folders` are where its Python imports from."""
    step, result, report = exhibit.step, exhibit.result, exhibit.case.report

    def plain(text: str) -> str:
        return without_local_paths(printable(text), aliases)

    filters: dict[str, Callable[..., str]] = {
        "block": lambda lines, language="text": _block(plain("\n".join(lines)), language),
        "span": lambda text: _span(plain(text)),
        "prose": lambda text: _MARKDOWN.sub(r"\\\g<0>", " ".join(plain(text).split())),
        "link": lambda url: f"<{quote(url, safe=':/?#@!$&()*+,;=%')}>",
    }
    finding = result.finding or {}
    lines = MOST_LINES if result.errors and result.errors[0]["frames"] else MOST_LINES // 3
    versions = ", ".join(f"{name} {version}" for name, version in result.versions.items())
    facts = {"device": result.device_name or result.device, "versions": versions, "seed": result.seed}
    facts |= {
        f"option {name}": show_scalar(value) for name, value in without_secret_options(result.options).items()
    }
    return render(
        "report.md.jinja",
        filters,
        step=step,
        result=result,
        report=report,
        subject=f"{step.toolkit.name} {result.release}" if result.release else _name_of(step, data),
        command=_command_line(data) if step.command else None,
        folder=code.folder,
        mark=MARK,
        change=exhibit.unreached and f"the {exhibit.unreached[0].words} of {exhibit.unreached[1]}",
        is_watched=exhibit.needs_watch,
        size=counted(len(data.clips), "clip"),
        headline=plain(summary_of(result) if result.error_type else result.reason)[:MOST_COLUMNS],
        kinds=_kinds(exhibit.case.clips, data.clips),
        commands=_commands(exhibit),
        output=_last_lines(_PLUMBING.sub("", without_local_paths(output, aliases)), lines),
        facts=[f"{name}: {value}" for name, value in facts.items()],
        cause=(report and report.cause) or result.cause,
        summary=finding.get("summary"),
        source=finding.get("source"),
        excerpt=_excerpt(finding["source"], folders) if "source" in finding else [],
    )


def _excerpt(source: str, folders: Sequence[str]) -> list[str]:
    """The line that `source` names, marked among its neighbours. Empty if it is not installed."""
    name, _, number = source.rpartition(":")
    file = next((Path(folder, name) for folder in folders if os.path.isfile(Path(folder, name))), None)
    lines = enumerate(file.read_text("utf-8", "replace").split("\n") if file else [], 1)
    near = ((at, line) for at, line in lines if abs(at - int(number)) <= 3)
    return [f"{'>' if at == int(number) else ' '} {at:4}  {line}".rstrip() for at, line in near]


def _name_of(step: Step, data: Data) -> str:
    if step.function:
        return step.function.name
    scripts = (word for word in data.words if word.endswith((".py", ".sh")))
    return os.path.basename(
        next(scripts, " ".join(data.words[:3]) if "-m" in data.words[:2] else data.words[0])
    )


def _command_line(data: Data) -> str:
    variables = [f"{name}={shlex.quote(value)}" for name, value in data.variables.items()]
    return " && ".join(" ".join([*variables, shlex.join(words)]) for words in (*data.prepare, data.words))


def _kinds(clips: Sequence[ClipSpec], staged: Sequence[StagedClip]) -> list[str]:
    def describe(clip: ClipSpec, file: StagedClip) -> str:
        if isinstance(clip, SyntheticClip):
            return f"{describe_clip(clip)}; synthetic"
        length = describe_length(file.samples, file.sample_rate or 1)
        return f"{length}, {file.sample_rate} Hz, {counted(file.channels, 'channel')}; a recording"

    lines = [f"{count} x {kind}" for kind, count in Counter(map(describe, clips, staged)).items()]
    return [*lines[:MOST_KINDS], f"and {len(lines) - MOST_KINDS} more kinds"] if lines[MOST_KINDS:] else lines


def _commands(exhibit: Exhibit) -> list[str]:
    release, python = exhibit.release, exhibit.result.versions.get("python", "3").rsplit(".", 1)[0]
    if release and (release.conda or python.startswith("2")):
        packages = shlex.join([f"python={python}", "pip", *release.conda])
        lines = [f"conda create -y -p ./env -c conda-forge --override-channels {packages}"]
    else:
        lines = [shlex.join([f"python{python}", "-m", "venv", "env"])]
    lines.append("env/bin/python -m pip install --no-deps -r requirements.txt")
    if release and release.pypi_no_isolation:
        lines.append("env/bin/python -m pip install --no-deps --no-build-isolation -r requirements-built.txt")
    if install := exhibit.step.toolkit.install:
        lines.append(f"export {shlex.quote(install.variable)}=...  # {' '.join(install.what.split())}")
    return [*lines, "env/bin/python repro.py"]


def _block(text: str, language: str) -> str:
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def _span(text: str) -> str:
    ticks = _longest_backticks(text)
    mark, pad = "`" * (ticks + 1), " " if ticks else ""
    return f"{mark}{pad}{' '.join(text.split())}{pad}{mark}"


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
