"""Which files a step is made of, and where each goes in the folder."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from oddclip.errors import UsageError
from oddclip.repro.script import Entry
from oddclip.toolkits.toolkit import Function, Step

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
    files: Mapping[Path, str]  # each source, and its place in the folder
    step: Entry
    setup: Entry | None
    import_from: tuple[str, ...]


def gather_code(step: Step, base: Path) -> Code:
    """The step's file, the modules beside it that it imports, and the small files that it names."""
    toolkit = step.toolkit
    functions = [step.function, *filter(None, [toolkit.setup])]
    roots = [function.file.parent for function in functions]
    roots += [base] * (not toolkit.bundled) + [_package_root(function.file) for function in functions]
    roots = list(dict.fromkeys(roots))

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
