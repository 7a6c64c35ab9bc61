"""What toolkit.toml says."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from oddclip.clips.clip import DEFAULT_ALPHABET, ClipSpec, SyntheticClip
from oddclip.files.tables import Scalar

DEFAULT_CONTROL = (SyntheticClip(samples=48000),) * 4


@dataclass(frozen=True)
class Function:
    """A function by its file and name. Only a worker imports it."""

    file: Path
    name: str


@dataclass(frozen=True)
class Command:
    """A training command. Its words still hold their placeholders."""

    text: str
    words: tuple[str, ...]
    variables: tuple[tuple[str, str], ...]  # the NAME=value words before the program
    forms: tuple[str, ...]  # of the datasets that it takes
    folder: Path  # where it runs
    # Defaults for the settings of these names.
    row: str | None = None
    loss: str | None = None
    updates: int | None = None

    prepare: tuple[tuple[str, ...], ...] = ()  # the words of each program that runs before it
    templates: tuple[tuple[str, str], ...] = ()  # the name and text of each file of a {filled:PATH}
    is_bundled: bool = False


@dataclass(frozen=True)
class Release:
    """What one release needs. Its lock pins all that this resolves to."""

    name: str
    lock: Path
    python: str
    conda: tuple[str, ...] = ()
    pypi: tuple[str, ...] = ()
    pypi_no_deps: tuple[str, ...] = ()  # installed without what they ask for
    pypi_no_isolation: tuple[str, ...] = ()  # built last, against the rest of the environment
    devices: tuple[str, ...] = ("cpu", "cuda")
    # The same release for another CUDA, with a lock of its own. Each has this name, and such as "cuda12".
    variants: tuple["Release", ...] = ()
    variant: str = ""

    @property
    def label(self) -> str:
        """Its name in the cache and in locks/."""
        return f"{self.name}-{self.variant}" if self.variant else self.name


@dataclass(frozen=True)
class Override:
    """Overrules the judge on errors whose message matches `pattern`."""

    pattern: str
    verdict: str
    reason: str


@dataclass(frozen=True)
class Lack:
    """What a step cannot do: with `options`, its healthy control fails with a message that has `pattern`."""

    options: Mapping[str, Scalar] = field(hash=False)
    pattern: str
    reason: str


@dataclass(frozen=True)
class Install:
    """A toolkit that no registry has: the user names their own build of it in `variable`."""

    variable: str
    what: str
    instructions: str


@dataclass(frozen=True)
class Toolkit:
    """What its steps share. A step or a command that was given alone has a bare one of its own."""

    name: str
    folder: Path
    description: str = ""
    url: str | None = None
    package: str | None = None  # the distribution whose version names a release
    module: str | None = None  # its import name, to report where it came from
    releases: tuple[Release, ...] = ()  # the first is the default; none: the current Python
    setup: Function | None = None
    env: Mapping[str, str] = field(default_factory=dict, hash=False)
    overrides: tuple[Override, ...] = ()
    install: Install | None = None
    known: Path | None = None
    bundled: bool = False
    manifest: str | None = None  # the format whose rows its functions take as written, in `batch.manifest`


@dataclass(frozen=True)
class Step:
    """What trains on a batch: a function, or else a command."""

    id: str
    toolkit: Toolkit
    function: Function | None
    description: str = ""
    recipe: str | None = None
    releases: tuple[Release, ...] = ()  # those that it runs on; the first is its default
    # Defaults, and the only options that a case may set. None: undeclared, so anything goes.
    options: Mapping[str, Scalar] | None = field(default=None, hash=False)
    # Options that name files or models, and so can run code. Only the person who runs oddclip sets them.
    trusted_options: tuple[str, ...] = ()
    ignores: tuple[str, ...] = ()
    alphabet: str = DEFAULT_ALPHABET
    control: tuple[ClipSpec, ...] = DEFAULT_CONTROL
    smallest_batch: int = 1
    data_path_only: tuple[str, ...] = ()  # devices on which loss and gradients mean nothing
    timeout: float | None = None
    reports_only: bool = False  # built to reproduce reports, so the edge catalogue skips it
    command: Command | None = None
    phases: tuple[str, ...] | None = None  # None: undeclared, so a run finds out
    distributed: bool = True  # False: it trains in one process, so copies of it would show nothing
    lacks: tuple[Lack, ...] = ()
    columns: tuple[str, ...] = ()  # those that a table must have for the step to take its rows as written
