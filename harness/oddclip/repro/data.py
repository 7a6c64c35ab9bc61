"""The folder's clips, and for a command its dataset and its words, in a form that holds on any machine."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from oddclip.clips.alteration import Alteration, alter
from oddclip.clips.clip import StagedClip
from oddclip.clips.staging import stage_clips
from oddclip.environments.installer import SECRET_NAME
from oddclip.files.tables import Scalar
from oddclip.repro.exhibit import Exhibit
from oddclip.runner.orders import FILLED_FOLDER, Order, command_request
from oddclip.toolkits.toolkit import Command

MARK = "@REPRO@"  # for the folder in which the script runs the command
PLAIN = r"[A-Za-z0-9_./-]+$"  # a path that no format quotes


@dataclass(frozen=True)
class Data:
    """What was written. Folders and manifests are named from the repro folder."""

    clips: Sequence[StagedClip]
    healthy: Sequence[StagedClip]
    folders: Sequence[str] = ()
    manifests: Sequence[str] = ()  # files that hold MARK
    words: Sequence[str] = ()
    prepare: Sequence[Sequence[str]] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    changed: Sequence[StagedClip] = ()  # the clips of changed/, for a failure that a probe found


def write_data(draft: Path, exhibit: Exhibit) -> Data:
    """Writes the batch, and the probe's other version of it."""
    order = exhibit.order
    data = _write(draft, order, exhibit)
    if exhibit.unreached is None:
        return data
    part, name = exhibit.unreached
    position = [clip.id for clip in data.clips].index(name)
    alteration = Alteration(part, position, data.healthy[0].sample_rate)
    return replace(
        data, changed=_write(draft / "changed", replace(order, alteration=alteration), exhibit).clips
    )


def _write(target: Path, order: Order, exhibit: Exhibit) -> Data:
    plain = None if re.match(PLAIN, tempfile.gettempdir()) else "/tmp"
    with tempfile.TemporaryDirectory(dir=plain) as scratch:
        folder = Path(scratch).resolve() / "data"
        clips = stage_clips(order.clips, folder / "clips", seed=order.seed, alphabet=order.alphabet)
        rates = [clip.sample_rate for clip in clips]
        if change := order.alteration:
            clips[change.position] = alter(clips[change.position], folder / "clips", change, order.alphabet)
        healthy = stage_clips(
            order.healthy, folder / "healthy", seed=order.seed, alphabet=order.alphabet, spare=True
        )
        data = Data(clips, healthy)
        if isinstance(order.code, Command):
            python = exhibit.settings.python or sys.executable
            data = _with_dataset(data, rates, order, order.code, folder, python)
        shutil.copytree(folder, target, dirs_exist_ok=True)
        return replace(data, folders=sorted(os.listdir(folder)))


def _with_dataset(
    data: Data, rates: Sequence[int], order: Order, command: Command, folder: Path, python: str
) -> Data:
    request = command_request(order, command, folder, data.clips, data.healthy, rates)
    manifests = []
    for path in sorted(path for form in command.forms for path in (folder / form).rglob("*")):
        if path.is_file() and os.fsencode(folder) in (content := path.read_bytes()):
            path.write_bytes(content.replace(os.fsencode(folder), MARK.encode()))
            manifests.append(str(path.relative_to(folder)))

    def portable(text: str) -> str:
        text = text.replace(str(folder), MARK).replace(str(folder.parent), MARK)
        text = re.sub(rf"(?<![\w./-]){re.escape(request['project'])}(?![\w.-])", f"{MARK}/code", text)
        return re.sub(rf"^{re.escape(str(Path.home()))}/", "~/", text)

    def portable_words(program: str, *rest: str) -> list[str]:
        is_python = re.fullmatch(r"python[\d.]*", os.path.basename(program)) or program == python
        return ["python" if is_python else portable(program), *map(portable, _without_secrets(rest))]

    for name, _ in command.templates:
        path = folder / FILLED_FOLDER / name
        path.write_bytes(os.fsencode(portable(os.fsdecode(path.read_bytes()))))
        manifests.append(str(path.relative_to(folder)))
    variables = {name: portable(value) for name, value in request["variables"].items()}
    return replace(
        data,
        manifests=manifests,
        words=portable_words(*request["words"]),
        prepare=[portable_words(*each) for each in request["prepare"]],
        variables={name: value for name, value in variables.items() if not SECRET_NAME.search(name)},
    )


def without_secret_options(options: Mapping[str, Scalar]) -> dict[str, Scalar]:
    return {name: "SECRET" if SECRET_NAME.search(name) else value for name, value in options.items()}


def _without_secrets(words: Sequence[str]) -> list[str]:
    kept = []
    for before, word in zip(("", *words), words, strict=False):
        name, equals, _ = word.partition("=")
        if equals and SECRET_NAME.search(name):
            word = f"{name}=SECRET"
        elif before.startswith("-") and "=" not in before and SECRET_NAME.search(before) and word[:1] != "-":
            word = "SECRET"
        kept.append(word)
    return kept
