"""What a worker is asked to run, and how that becomes files in its folder and a request on the wire."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oddclip.clips.alteration import Alteration, alter
from oddclip.clips.clip import ClipSpec, StagedClip
from oddclip.clips.staging import stage_clips, tag_by_content
from oddclip.files.tables import Scalar
from oddclip.runner.settings import show_scalar
from oddclip.runtimes.facts import Outcome
from oddclip.runtimes.staging import state_of
from oddclip.toolkits.commands import FILLED, fill, fill_words, project_of
from oddclip.toolkits.toolkit import Command, Function, Toolkit

if TYPE_CHECKING:
    from oddclip.datasets.utterances import Utterance

FILLED_FOLDER = "filled"


@dataclass(frozen=True)
class Goal:
    """When the watch ends a command. A limit of 0 is none."""

    phase: str
    updates: int | None
    most_batches: int  # in an epoch; a longer one is taken for endless
    most_overdue: int  # backward passes after the first epoch, while gradients accumulate
    most_barren: int = 0  # passes and forward calls in a row without a backward pass
    most_backwards: int = 0  # while waiting for a validation


@dataclass(frozen=True)
class Order:
    """A job with every default filled in."""

    code: Function | Command
    clips: Sequence[ClipSpec]
    options: Mapping[str, Scalar]
    device: str
    seed: int
    alphabet: str
    timeout: float
    import_timeout: float
    healthy: Sequence[ClipSpec] = ()  # for the set that `clips` are not in
    phase: str = "train"
    ranks: int | None = None
    goal: Goal | None = None
    is_setup: bool = False
    describe: bool = False  # also report the software and the modules that the step needed
    minds_helpers: bool = False  # end the case when a thread or a child process dies
    gpu_memory: int | None = None
    guard: Path | None = None
    traced: bool = False

    # For probes.
    fingerprints: bool = False
    alteration: Alteration | None = None
    usual_losses: Sequence[float] = ()  # the run may end at the first loss that differs from these
    usual_inputs: Sequence[int] = ()  # or at a first layer whose input is none of these
    unmasked: bool = False  # the model's modules run in evaluation mode
    salt: int = 0  # gives the same clips other ids


@dataclass(frozen=True)
class Attempt:
    """An order's outcome and its clips. In both, ids and files go without the tags that the step saw."""

    outcome: Outcome
    clips: Sequence[StagedClip] = ()
    folder: Path | None = None  # where the clips were


def place_of(order: Order, cwd: Path | None) -> dict[str, Any]:
    """The part of a request that says what to import."""
    file = order.code.file if isinstance(order.code, Function) else None
    folders = [str(folder) for folder in (file.parent, cwd) if folder] if file else []
    return {
        "file": file and str(file),
        "folders": folders,
        "import_timeout": order.import_timeout,
        "device": order.device,
    }


class HealthyClips:
    """Stages the clips that go beside each batch. The last case's files move on, if it left them alone."""

    def __init__(self) -> None:
        self._made_from: object = None
        self._folder = Path()
        self._state: list[object] = []
        self._clips: list[StagedClip] = []

    def stage(self, order: Order, folder: Path) -> list[StagedClip]:
        made_from = (order.healthy, order.seed, order.alphabet, order.salt)
        if made_from == self._made_from and state_of(self._folder) == self._state:
            with suppress(OSError):
                self._folder = self._folder.rename(folder)
                return self._clips
        plain = stage_clips(order.healthy, folder, seed=order.seed, alphabet=order.alphabet, spare=True)
        clips = tag_by_content(plain, folder, order.salt)
        earlier = time.time() - 1  # or a write within the clock's same tick would not show
        for file in folder.iterdir():
            os.utime(file, (earlier, earlier))
        self._made_from, self._folder, self._state, self._clips = made_from, folder, state_of(folder), clips
        return clips


def stage(
    order: Order, folder: Path, toolkit: Toolkit, spares: HealthyClips | None = None
) -> tuple[list[StagedClip], dict[str, Any]]:
    """Writes the order's data into the new `folder`. Returns its clips, and the request that runs it.

    Raises Unalterable for an alteration that cannot be made.
    """
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "work").mkdir()
    plain = stage_clips(order.clips, folder / "clips", seed=order.seed, alphabet=order.alphabet)
    clips = list(plain)
    if change := order.alteration:
        altered = alter(clips[change.position], folder / "clips", change, order.alphabet)
        clips[change.position] = altered
    clips = tag_by_content(clips, folder / "clips", order.salt, change.position if change else None)
    healthy = (spares or HealthyClips()).stage(order, folder / "healthy")
    request = {
        "folder": folder.name,
        "ranks": order.ranks,
        "timeout": order.timeout,
        "minds_helpers": order.minds_helpers,
        "watch": watch_orders(order, toolkit),
    }
    rates = [clip.sample_rate for clip in plain]
    if isinstance(order.code, Command):
        return plain, request | command_request(order, order.code, folder, clips, healthy, rates)
    return plain, request | {
        "do": "setup" if order.is_setup else "step",
        "function": order.code.name,
        "clips": [vars(clip) | {"extra": dict(clip.extra), "row": None} for clip in clips],
        "healthy": [vars(clip) | {"extra": dict(clip.extra), "row": None} for clip in healthy],
        "manifest": _manifest(folder, clips, rates),
        "options": dict(order.options),
        "seed": order.seed,
        "phase": order.phase,
    }


def _manifest(folder: Path, clips: Sequence[StagedClip], rates: Sequence[int]) -> str | None:
    """For a function, the clips' rows as their dataset has them, if they come with any."""
    if not clips or not (row := clips[0].row):
        return None
    from oddclip.datasets.writing import write_dataset

    rows = _utterances(folder, clips, rates)
    return os.path.relpath(write_dataset(row.form, folder / row.form, rows, [])[0], folder)


def _utterances(folder: Path, clips: Sequence[StagedClip], rates: Sequence[int]) -> list["Utterance"]:
    from oddclip.datasets.utterances import Utterance

    pairs = zip(clips, rates, strict=True)
    return [Utterance(clip, folder / "clips" / clip.file, rate) for clip, rate in pairs]


def watch_orders(order: Order, toolkit: Toolkit) -> dict[str, Any]:
    return {
        "seed": order.seed,
        "device": order.device,
        "gpu_memory": order.gpu_memory,
        "goal": order.goal and asdict(order.goal),
        "fingerprints": order.fingerprints,
        "traced": order.traced,
        "usual_losses": list(order.usual_losses),
        "usual_inputs": list(order.usual_inputs),
        "unmasked": order.unmasked,
        "describe": [toolkit.package, toolkit.module] if order.describe else None,
    }


def command_request(
    order: Order,
    command: Command,
    folder: Path,
    clips: Sequence[StagedClip],
    healthy: Sequence[StagedClip],
    rates: Sequence[int],
) -> dict[str, Any]:
    """Writes the datasets of staged clips into `folder`, and fills the command in.

    `rates` are those that the clips had before any was altered.
    """
    from oddclip.datasets.writing import Utterance, write_dataset

    odd = _utterances(folder, clips, rates)
    others = [Utterance(clip, folder / "healthy" / clip.file) for clip in healthy]
    sets = (odd, others) if order.phase == "train" else (others, odd)
    values = {"count": str(len(clips)), "device": order.device, "seed": str(order.seed)}
    values |= {"ranks": str(order.ranks or 1), "here": os.path.realpath(command.folder)}
    values |= {name: show_scalar(value) for name, value in order.options.items()}
    values |= {"out": str(folder / "work"), "shared": str(folder.parent / "shared")}
    for form in command.forms:
        train, valid = map(str, write_dataset(form, folder / form, *sets, command.row))
        values |= {form: train, f"{form}:train": train, f"{form}:valid": valid}
        values[f"{form}:folder"] = os.path.dirname(train)
    values[FILLED] = str(folder / FILLED_FOLDER)
    for name, content in command.templates:
        (folder / FILLED_FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / FILLED_FOLDER / name).write_text(fill(content, values), "utf-8", "surrogateescape")
    return {
        "do": "command",
        "prepare": [fill_words(each, values) for each in command.prepare],
        "words": fill_words(command.words, values),
        "variables": {name: fill(value, values) for name, value in command.variables},
        "cwd": values["here"],
        "project": str(project_of(command)),
        "loss_pattern": command.loss,
    }


def cycled(clips: Sequence[ClipSpec], unit: int) -> tuple[ClipSpec, ...]:
    """The clips, repeated up to the next multiple of `unit`."""
    return tuple(clips[index % len(clips)] for index in range(-(-len(clips) // unit) * unit))
