"""What a step is made of: its files with their places in the folder, and the packages that it ran on."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from oddclip.errors import UsageError
from oddclip.toolkits.toolkit import Function, Step

# A step's file within the folder, the name to import it under, and the function.
Entry = tuple[str, str, str]

MOST_FILES = 20_000
MOST_DATA_BYTES = 20 << 20

# Read as text, since a step may be written for another Python than oddclip's.
_IMPORT = re.compile(
    r"(?:^|[;:])[ \t]*(?:from[ \t]+\.*([\w.]*)[ \t]+)?import[ \t]+(\([^)]*\)|[\w., \t]+)", re.MULTILINE
)
_FILE_NAME = re.compile(r"""(?<=["'])[\w-][\w ./-]{0,200}\.\w{1,12}(?=["'])""")
_BOOKKEEPING = ("toolkit.toml", "known.toml")


@dataclass(frozen=True)
class Code:
    """The files to copy, and how repro.py finds the step among them."""

    files: Mapping[Path, str]  # each source, and its place in the folder
    step: Entry
    setup: Entry | None
    import_from: tuple[str, ...]


def gather_code(step: Step, base: Path) -> Code:
    """The step's file, the modules beside it that it imports, and the small files that it names."""
    toolkit = step.toolkit
    if step.function is None:
        raise UsageError(f"{step.id} is a command, and repro takes a function")
    functions = [step.function, *filter(None, [toolkit.setup])]
    roots = [function.file.parent for function in functions]
    project = [] if toolkit.bundled else [base]
    roots = list(dict.fromkeys([*roots, *project, *(_package_root(each.file) for each in functions)]))

    def place(path: Path) -> str:
        holders = [root for root in roots if path.is_relative_to(root)]
        return str("code" / path.relative_to(min(holders, key=lambda root: len(root.parts))))

    def entry(function: Function) -> Entry:
        parts = function.file.relative_to(_package_root(function.file)).with_suffix("").parts
        return place(function.file), ".".join(part.replace(".", "_") for part in parts), function.name

    files = _follow([function.file for function in functions], roots)
    if toolkit.bundled:
        files |= {path for path in toolkit.folder.iterdir() if _is_data(path)}
    return Code(
        {path: place(path) for path in sorted(files)},
        entry(step.function),
        entry(toolkit.setup) if toolkit.setup else None,
        tuple(dict.fromkeys(map(place, roots))),
    )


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
