"""What --with names (a release, a git URL, a checkout or a file), and the wheel that is made of it.

A checkout is built from a copy, so nothing is left in it and nothing stale is taken.
"""

import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement

from oddclip.environments import store
from oddclip.environments.checkouts import copy_checkout, fingerprint, source_files
from oddclip.environments.installer import Installer, hide_passwords
from oddclip.environments.packages import Pip
from oddclip.errors import UsageError
from oddclip.progress import log

_ARCHIVES = (".whl", ".tar.gz", ".tar.bz2", ".tgz", ".zip")
_NAMED = re.compile(r"[\w.-]+\s*(?:\[(?P<extras>[\w.,\s-]*)\])?\s*@\s*(?P<place>(?:[\w+]+://|[/.~]).*)", re.S)
_TRAILING_EXTRAS = re.compile(r"(?P<place>.+)\[(?P<extras>[\w.,\s-]*)\]", re.S)


@dataclass(frozen=True)
class Checkout:
    folder: Path
    extras: str = ""


@dataclass(frozen=True)
class Repository:
    url: str
    ref: str = "HEAD"
    subdirectory: str = ""
    extras: str = ""


@dataclass(frozen=True)
class Archive:
    file: Path
    extras: str = ""


Addition = Requirement | Checkout | Repository | Archive


def parse_addition(text: str) -> Addition:
    place, extras = text.strip(), ""
    named = _NAMED.fullmatch(place)
    if found := named or (not os.path.exists(place) and _TRAILING_EXTRAS.fullmatch(place)):
        place, extras = found["place"], found["extras"] or ""
    if place.startswith("file://"):
        return _local(text, unquote(place.removeprefix("file://").removeprefix("localhost")), extras)
    if scp_style := re.fullmatch(r"(\w+@[\w.-]+):(?!//)(.+)", place):
        place = f"ssh://{scp_style[1]}/{scp_style[2].lstrip('/')}"
    if re.match(r"[\w+]+://", place):
        if place.startswith("git+") or not place.partition("#")[0].endswith(_ARCHIVES):
            return _repository(text, place.removeprefix("git+"), extras)
    elif not place.startswith("-") and (
        "/" in place or place.startswith((".", "~")) or place.endswith(_ARCHIVES)
    ):
        return _local(text, place, extras)
    try:
        return Requirement(text.strip())
    except InvalidRequirement as error:
        raise UsageError(
            f"--with {text!r}: is no requirement; write NAME==VERSION, a git URL or a checkout's path"
        ) from error


def is_exact(requirement: Requirement) -> bool:
    """Whether it means the same tomorrow, so that what it installed may be used without asking again."""
    if requirement.url:
        return requirement.url.startswith("file:")  # a wheel in the cache, which never changes
    return any(part.operator in ("==", "===") and "*" not in part.version for part in requirement.specifier)


def _local(text: str, place: str, extras: str) -> Checkout | Archive:
    path = Path(os.path.abspath(os.path.expanduser(place)))
    if os.path.isfile(path) and path.name.endswith(_ARCHIVES):
        return Archive(path, extras)
    if not os.path.exists(path):
        raise UsageError(f"--with {text}: there is no {path}; check the path")
    if not any(os.path.isfile(path / name) for name in ("pyproject.toml", "setup.py")):
        raise UsageError(
            f"--with {text}: has no pyproject.toml or setup.py; name the top folder of a package"
        )
    return Checkout(path, extras)


def _repository(text: str, place: str, extras: str) -> Repository:
    try:
        parts = urlsplit(place)
    except ValueError as error:
        raise UsageError(
            f"--with {text}: is no URL ({error}); write git+https://HOST/REPOSITORY@REF"
        ) from error
    path, _, ref = parts.path.partition("@")
    fragment = dict(pair.partition("=")[::2] for pair in parts.fragment.split("&"))
    subdirectory = unquote(fragment.get("subdirectory", ""))
    if ref.startswith("-") or subdirectory.startswith("/") or ".." in Path(subdirectory).parts:
        raise UsageError(f"--with {text}: write git+https://HOST/REPOSITORY@REF#subdirectory=FOLDER")
    return Repository(f"{parts.scheme}://{parts.netloc}{path}", ref or "HEAD", subdirectory, extras)


def as_requirement(
    addition: Addition, installer: Installer, pip: Callable[[], Pip], toolkit: str
) -> Requirement:
    if isinstance(addition, Requirement):
        return addition
    maker = pip()
    origin, state, fetch = _source_of(addition, installer)
    folder = store.folder_for(f"{toolkit}-wheel", store.digest(origin, state, maker.python))
    labels = {"kind": "wheel", "toolkit": toolkit, "with": hide_passwords(origin)}

    def build() -> None:
        source = fetch(folder / "source")
        if source.suffix == ".whl":
            shutil.copy(source, folder)
        else:
            log.info(f"building a wheel of {labels['with']}")
            installer.run(maker.build_wheel(str(source), str(folder)))
            shutil.rmtree(folder / "source", ignore_errors=True)
        store.remove_outdated(labels)

    store.ensure(folder, labels, build)
    wheel = next(folder.glob("*.whl"))
    try:
        return Requirement(f"{wheel.name.partition('-')[0]}[{addition.extras}] @ {wheel.as_uri()}")
    except InvalidRequirement as error:
        raise UsageError(f"--with {labels['with']}: check the file's name and its [extras]") from error


def _source_of(
    addition: Checkout | Repository | Archive, installer: Installer
) -> tuple[str, str, Callable[[Path], Path]]:
    """Where it is, what state it is in, and how to put it in a folder."""
    if isinstance(addition, Archive):
        return str(addition.file), fingerprint([addition.file]), lambda _: addition.file
    if isinstance(addition, Checkout):
        try:
            files = source_files(addition.folder)
        except OSError as error:
            raise UsageError(f"--with {error.filename}: cannot read it ({error.strerror})") from error

        def copy(target: Path) -> Path:
            copy_checkout(addition.folder, files, target)
            return target

        return str(addition.folder), fingerprint(files), copy

    def clone(target: Path) -> Path:
        installer.run(["git", "clone", "--no-checkout", "--filter=blob:none", "--", addition.url, target])
        if commit:  # a clone leaves out such refs as a pull request's
            installer.run(["git", "-C", target, "fetch", "origin", addition.ref])
        installer.run(["git", "-C", target, "checkout", "--detach", commit or addition.ref])
        installer.run(["git", "-C", target, "submodule", "update", "--init", "--recursive"])
        return target / addition.subdirectory

    commit = _commit_of(addition, installer)
    origin = f"{addition.url}@{addition.ref}"
    return origin, store.digest(commit, addition.subdirectory), clone


def _commit_of(repository: Repository, installer: Installer) -> str:
    """Where a branch or tag points today; empty for a commit's own hash, which cannot move."""
    if not shutil.which("git"):
        raise UsageError(f"--with {hide_passwords(repository.url)}: needs git; install it")
    ref = repository.ref
    if len(ref) == 40 and set(ref) <= set("0123456789abcdef"):
        return ""
    lines = installer.run(["git", "ls-remote", "--", repository.url, ref]).stdout.splitlines()
    commits = {name: commit for commit, _, name in (line.partition("\t") for line in lines)}
    return next(
        filter(None, (commits.get(f"{kind}{ref}") for kind in ("", "refs/tags/", "refs/heads/", "refs/"))), ""
    )
