"""What a step is made of: its files with their places in the folder, and the packages that it ran on."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from itertools import chain, islice
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from oddclip.errors import UsageError
from oddclip.runtimes.runtime import WORKER_FOLDER
from oddclip.toolkits.commands import project_of
from oddclip.toolkits.toolkit import Command, Function, Step

# A step's file within the folder, the name to import it under, and the function.
Entry = tuple[str, str, str]

MOST_FILES = 20_000
MOST_IN_A_FOLDER = 500
MOST_DATA_BYTES = 20 << 20

# Read as text, since a step may be written for another Python than oddclip's.
_IMPORT = re.compile(
    r"(?:^|[;:])[ \t]*(?:from[ \t]+\.*([\w.]*)[ \t]+)?import[ \t]+(\([^)]*\)|[\w., \t]+)", re.MULTILINE
)
_FILE_NAME = re.compile(r"""(?<=["'])[\w-][\w ./-]{0,200}\.\w{1,12}(?=["'])""")
_WORD = re.compile(r"[\w./-]{1,200}")
_CONFIG_PATH = re.compile(r"""config_(?:path|dir)\s*=\s*["']([^"']+)""")  # Hydra's
_SCRIPTS_AND_SETTINGS = (".sh", ".bash", "", ".yaml", ".yml")
_BOOKKEEPING = ("toolkit.toml", "known.toml", "findings.toml")


@dataclass(frozen=True)
class Code:
    """The files to copy, and how repro.py finds the step among them."""

    files: Mapping[Path, str]  # each source, and its place in the folder
    step: Entry | None  # None for a command
    setup: Entry | None
    import_from: tuple[str, ...]
    folder: str = "code"  # in which a command runs


def gather_code(step: Step, base: Path) -> Code:
    """The step's file, the modules beside it that it imports, and the small files that it names."""
    toolkit, command = step.toolkit, step.command
    functions = list(filter(None, [step.function, toolkit.setup]))
    roots = [function.file.parent for function in functions]
    project = [project_of(command)] if command else [] if toolkit.bundled else [base]
    roots = list(dict.fromkeys([*roots, *project, *(_package_root(each.file) for each in functions)]))

    def place(path: Path) -> str:
        holders = [root for root in roots if path.is_relative_to(root)]
        return str("code" / path.relative_to(min(holders, key=lambda root: len(root.parts))))

    def entry(function: Function) -> Entry:
        parts = function.file.relative_to(_package_root(function.file)).with_suffix("").parts
        return place(function.file), ".".join(part.replace(".", "_") for part in parts), function.name

    files = _follow([function.file for function in functions], roots)
    if command:
        files |= _named_by(command, project[0])
    if toolkit.bundled:
        files |= {path for path in toolkit.folder.iterdir() if _is_data(path)}
    return Code(
        {path: place(path) for path in sorted(files)},
        entry(step.function) if step.function else None,
        entry(toolkit.setup) if toolkit.setup else None,
        tuple(dict.fromkeys(map(place, roots))),
        place(command.folder.resolve()) if command else "code",
    )


def watch_files() -> set[Path]:
    """The modules of the worker that make up its watch."""
    followed = _follow([WORKER_FOLDER / "watching.py"], [WORKER_FOLDER])
    own = {file for file in followed if file.parent == WORKER_FOLDER}
    return own | {WORKER_FOLDER / "hook" / "sitecustomize.py"}


def _named_by(command: Command, project: Path) -> set[Path]:
    """What the command's words name in its project, and what those scripts and settings name in turn."""
    words = [each.replace("{here}/", "") for each in chain(*command.prepare, command.words)]
    configs = [content.replace("{here}/", "") for _, content in command.templates]
    text = " ".join([*(value for _, value in command.variables), *words, *configs])
    whole = [each.rpartition("=")[2] for each in words]  # a path may hold spaces
    roots = [command.folder.resolve(), project, project / "src"]
    found: set[Path] = set()
    waiting = _in_text(text, roots) | _at([*whole, *_WORD.findall(text)], roots, folders=True)
    while waiting:
        file = waiting.pop()
        if file in found or not _is_in(project, file):
            continue
        new = (
            {each for each in _follow([file], roots) if _is_in(project, each)}
            if file.suffix == ".py"
            else {file}
        )
        for each in new - found:
            near = [each.parent, *roots]
            if each.suffix == ".py":
                waiting |= _at(_CONFIG_PATH.findall(each.read_text("utf-8", "replace")), near, folders=True)
            elif each.suffix in _SCRIPTS_AND_SETTINGS:
                waiting |= _in_text(each.read_text("utf-8", "replace"), near)
        found |= new
    return found


def _is_in(project: Path, file: Path) -> bool:
    return file.is_relative_to(project) and all(name[0] != "." for name in file.relative_to(project).parts)


def _in_text(text: str, roots: Sequence[Path]) -> set[Path]:
    """The files and the modules that a shell's or a config's text names."""
    words = set(_WORD.findall(text))
    modules = {word for word in words if re.fullmatch(r"\w+(\.\w+)+", word)}
    modules |= {f"{name}.__main__" for name in re.findall(r"-m +(\w[\w.]{0,200})", text)}
    return _at(words, roots) | {path for name in modules for root in roots for path in _files_of(name, root)}


def _at(names: Iterable[str], roots: Sequence[Path], *, folders: bool = False) -> set[Path]:
    """The small files at these paths, and with `folders` those in small folders."""
    found: set[Path] = set()
    for path in {Path(os.path.normpath(root / name)) for name in names for root in roots}:
        if os.path.isfile(path) and (path.suffix == ".py" or _is_data(path)):
            found.add(path)
        elif folders and os.path.isdir(path) and not any(root.is_relative_to(path) for root in roots):
            inside = list(islice(path.rglob("*"), MOST_IN_A_FOLDER + 1))
            files = list(filter(_is_data, inside))
            size = sum(each.stat().st_size for each in files)
            found.update(files if len(inside) <= MOST_IN_A_FOLDER and size <= MOST_DATA_BYTES else ())
    return found


def _follow(starts: Sequence[Path], roots: Sequence[Path]) -> set[Path]:
    found, waiting = set(starts), list(starts)
    while waiting:
        file = waiting.pop()
        source = file.read_text("utf-8-sig", "replace")
        near = [file.parent, *roots]
        modules = {path for name in _imported(source) for root in near for path in _files_of(name, root)}
        packages = (
            folder / "__init__.py" for folder in file.parents if folder.is_relative_to(_package_root(file))
        )
        modules |= {path for path in packages if path.is_file()}
        waiting += modules - found
        named = {root / name for name in _FILE_NAME.findall(source) for root in near if "/." not in name}
        found |= modules | set(filter(_is_data, named))
        if len(found) > MOST_FILES:
            raise UsageError(
                f"{starts[0]}: imports over {MOST_FILES:,} files beside it; install them as a package instead"
            )
    return found


def _imported(source: str) -> Iterator[str]:
    for parent, names in _IMPORT.findall(source):
        yield parent
        for name in re.sub(r"#.*|\bas\s+\w+|[()]", "", names).replace(",", " ").split():
            yield f"{parent}.{name}"


def _files_of(module: str, folder: Path) -> Iterator[Path]:
    for part in filter(None, module.split(".")):
        yield from (path for path in (folder / f"{part}.py", folder / part / "__init__.py") if path.is_file())
        folder /= part


def _is_data(path: Path) -> bool:
    private = path.name.startswith(".") or path.name in _BOOKKEEPING or path.is_symlink()
    return not private and path.suffix != ".py" and path.is_file() and path.stat().st_size <= MOST_DATA_BYTES


def _package_root(file: Path) -> Path:
    root = file.parent
    while (root / "__init__.py").is_file() and "." not in (root.name or "."):
        root = root.parent
    return root


HEADING = "# Every package is pinned, so install with: pip install --no-deps -r requirements.txt\n"
NEVER_NEEDED = ("oddclip", "python", "wsgiref")  # Python 2 lists the last two as packages


def installed_pins(
    search_path: list[str], imported: Collection[str] | None, locked: Collection[str]
) -> dict[str, str]:
    """A line for each package that is locked or was imported, and for what those need.

    A person's own environment holds much that a stranger neither needs nor should see. So all of it is
    listed only where nothing says what was used.
    """
    found: dict[str, Distribution] = {}
    for package in distributions(path=search_path):
        if names_given := package.metadata.get_all("Name"):
            found.setdefault(canonicalize_name(names_given[0]), package)
    for name in NEVER_NEEDED:
        found.pop(name, None)
    used = _providers(found, imported or ()) | (found.keys() & locked)
    names = _with_needs(used, found) if locked or imported is not None else set(found)
    from_pypi = (
        name for name in sorted(names) if (found[name].read_text("INSTALLER") or "").strip() != "conda"
    )
    return {name: _line(name, found[name]) for name in from_pypi}


def pins_of(versions: Mapping[str, str]) -> dict[str, str]:
    return {name: f"{name}=={version.partition('+')[0]}" for name, version in sorted(versions.items())}


def _providers(found: Mapping[str, Distribution], modules: Collection[str]) -> set[str]:
    def top_level(package: Distribution) -> set[str]:
        listed = (package.read_text("RECORD") or "").splitlines()
        declared = (package.read_text("top_level.txt") or "").split()
        return {re.split(r"[/.,]", line)[0] for line in listed} | set(declared)

    return {name for name, package in found.items() if top_level(package) & set(modules)}


def _with_needs(names: set[str], found: Mapping[str, Distribution]) -> set[str]:
    waiting = [(name, "") for name in names]
    seen = set(waiting)
    while waiting:
        name, extra = waiting.pop()
        for need in _parsed(found[name].requires or ()):
            needed = canonicalize_name(need.name)
            if needed in found and (not need.marker or need.marker.evaluate({"extra": extra})):
                new = {(str(needed), each) for each in ("", *need.extras)} - seen
                seen |= new
                waiting += new
    return {name for name, _ in seen}


def _parsed(lines: Iterable[str]) -> Iterable[Requirement]:
    for line in lines:
        with suppress(InvalidRequirement):
            yield Requirement(line)


def _line(name: str, package: Distribution) -> str:
    pin = pins_of({name: package.version})[name]
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    commit = origin.get("vcs_info", {}).get("commit_id")
    if commit and re.fullmatch(r"https://[^@]+", origin["url"]):
        return f"{name} @ git+{origin['url']}@{commit}"
    return f"{pin}  # from a checkout or a file, so it may differ from the release" if origin else pin
