"""NeMo's `input_cfg`: a YAML file of data sources, alone or as the `train_ds` of a training config."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from oddclip.datasets.corpus import Parts, Unread, link_missing, mirror, shards_beside
from oddclip.datasets.dataset import Dataset, Hints, Locator, OutOfReach, Reading, Skipped
from oddclip.datasets.folders import new_folder
from oddclip.datasets.formats import json_rows, lhotse, nemo_tarred, parquet, shar
from oddclip.datasets.formats.webdataset import expand, is_remote
from oddclip.datasets.lines import copy_without
from oddclip.errors import UsageError
from oddclip.files.text import read_text
from oddclip.files.writing import write_text

FORMAT = "NeMo input_cfg"
_TYPES = ("nemo", "nemo_tarred", "lhotse", "lhotse_shar", "parquet")
_MANIFESTS, _TARS, _CUTS, _SHAR = _PATHS = (
    "manifest_filepath",
    "tarred_audio_filepaths",
    "cuts_path",
    "shar_path",
)
_DEEPEST = 20

_PathSlot = tuple[Any, Any]  # a list or mapping of the config, and the key under which it has a path


@dataclass(frozen=True)
class _Source(Parts):
    """One of a config's sources, with the places in the config that name its files."""

    slots: tuple[_PathSlot, ...] = ()
    found: tuple[str, ...] = ()  # for each slot, its pattern as an absolute path

    @property
    def inputs(self) -> tuple[Path, ...]:
        return tuple(file for part in self.parts for file in part.inputs)

    def outputs(self, target: Path) -> tuple[Path, ...]:
        return (target,)

    def write(self, target: Path, keep: Sequence[int]) -> None:
        self.copy(place := mirror(self.source, target), keep)
        link_missing(self.inputs, place)
        for part in self.parts:
            link_missing(_relative_audio(part), place)


@dataclass(frozen=True)
class Config(Parts):
    """Its copy names the input's files where a source loses nothing, and else those in a folder beside it."""

    document: Any = field(default=None, compare=False)

    @property
    def inputs(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys([self.source, *(file for part in self.parts for file in part.inputs)]))

    def reading(self) -> Reading:
        return Reading.of_all([Reading((self.source,)), super().reading()])

    def outputs(self, target: Path) -> tuple[Path, ...]:
        return target, shards_beside(target)

    def write(self, target: Path, keep: Sequence[int]) -> None:
        import yaml

        if all(keep):
            copy_without(self.source, target, ())
            return
        folder = shards_beside(target).absolute()
        copies: dict[int, Any] = {}
        document = deepcopy(self.document, copies)
        with new_folder(folder, replace=True) as draft:
            for number, (part, share) in enumerate(self.shares(keep), 1):
                if isinstance(part, _Source) and not all(share):
                    part.write(draft / str(number), share)
                    for (holder, key), pattern in zip(part.slots, part.found, strict=True):
                        moved = folder / str(number) / os.path.relpath(pattern, part.source)
                        copies[id(holder)][key] = os.path.normpath(moved)
        write_text(target, yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=1 << 20))


def _relative_audio(part: Dataset) -> set[Path]:
    """What must be linked beside a manifest's copy, since NeMo looks for relative paths there."""
    if not isinstance(part, json_rows.JsonRows):
        return set()
    here = os.path.join(os.path.abspath(part.path.parent), "")
    names = {
        entry.path[len(here) :].partition("/")[0] for entry in part.entries() if entry.path.startswith(here)
    }
    if ".." in names:
        raise UsageError(
            f"{part.path}: has paths that start with .., which a copy elsewhere would lose; "
            "check this manifest by itself, and write its copy beside it"
        )
    return {part.path.parent / name for name in names if name != "."}


def recognise(path: Path, hints: Hints) -> Config | None:
    if path.suffix.lower() not in (".yaml", ".yml"):
        return None
    document = top = _load(path)
    skipped = []
    for key in ("model", "data", "train_ds"):
        if isinstance(top, dict) and isinstance(top.get(key), dict):
            others = [name for name in ("validation_ds", "test_ds") if top.get(name)]
            skipped += [Skipped(name, "is no training data; check its manifest by itself") for name in others]
            top = top[key]
    items = top if isinstance(top, list) else [top]
    if not any(isinstance(item, dict) and item.keys() & {"input_cfg", "type", *_PATHS} for item in items):
        raise UsageError(f"{path}: has no input_cfg, train_ds or manifest_filepath; name a manifest instead")
    parts = (part for item in items for part in _sources(item, path, hints, 0))
    return Config(FORMAT, path, tuple(parts), tuple(skipped), document)


def _load(path: Path) -> Any:
    import yaml

    try:
        return yaml.safe_load(read_text(path))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise UsageError(
            f"{path}: is not valid YAML ({' '.join(str(error).split()):.200}); fix it"
        ) from error


def _sources(item: Any, config: Path, hints: Hints, depth: int) -> Iterator[Dataset]:
    if depth > _DEEPEST:
        raise UsageError(f"{config}: has an input_cfg that holds itself; remove it")
    if not isinstance(item, dict):
        raise UsageError(f"{config}: has {item!r:.60} for a source; give each a type and its files")
    named = {role: str(item[f"{role}_field"]) for role in ("audio", "text") if item.get(f"{role}_field")}
    hints = replace(hints, columns={**named, **hints.columns}, step_form=None)
    locate = _locator(config, hints)
    if group := item.get("input_cfg"):
        if isinstance(group, str):  # a copy has the other file's sources in its place
            group = item["input_cfg"] = _load(Path(locate(group)))
        for each in group if isinstance(group, list) else [group]:
            yield from _sources(each, config, hints, depth + 1)
        return
    slots = {key: list(_slots(item, key)) for key in _PATHS}
    if item.get("type", "nemo") not in _TYPES or not any(slots.values()):
        yield Unread(FORMAT, config, hints, f"the source of type {item.get('type')}", OutOfReach.CONTAINER)
    elif isinstance(item.get(_SHAR), dict):
        yield _source(_SHAR, slots[_SHAR], config, hints, locate)
    elif slots[_TARS] and len(slots[_TARS]) == len(slots[_MANIFESTS]):
        for pair in zip(slots[_MANIFESTS], slots[_TARS], strict=True):
            yield _source(_TARS, pair, config, hints, locate)
    elif slots[_TARS]:
        raise UsageError(
            f"{config}: has {_TARS} that do not pair with its {_MANIFESTS}; give as many of each"
        )
    else:
        key = next(key for key in (_SHAR, _CUTS, _MANIFESTS) if slots[key])
        yield from (_source(key, [slot], config, hints, locate) for slot in slots[key])


def _slots(holder: Any, key: Any, depth: int = 0) -> Iterator[_PathSlot]:
    """Paths come alone, in lists, with weights, and by field."""
    value = holder.get(key) if isinstance(holder, dict) else holder[key]
    if isinstance(value, str) and value:
        yield holder, key
    elif isinstance(value, list | dict) and depth < 3:
        for each in value if isinstance(value, dict) else range(len(value)):
            yield from _slots(value, each, depth + 1)


def _expand(pattern: str) -> list[str]:
    if os.path.exists(pattern):
        return [pattern]
    return expand(re.sub(r"_CL_|[)\]>]", "}", re.sub(r"_OP_|[(\[<]", "{", pattern)))


def _locator(config: Path, hints: Hints) -> Callable[[str], str]:
    """NeMo's paths start where training does; people also write them from the config."""

    def locate(pattern: str) -> str:
        first = _expand(pattern)[0]
        found = Locator(config.parent, hints)(first)
        return found.removesuffix(first) + pattern if found.endswith(first) else found

    return locate


def _source(
    key: str, slots: Sequence[_PathSlot], config: Path, hints: Hints, locate: Callable[[str], str]
) -> Dataset:
    written = [holder[name] for holder, name in slots]
    for pattern in written:
        if is_remote(pattern):
            return Unread(FORMAT, config, hints, pattern, OutOfReach.URL)
        if "${" in pattern or pattern == "???":
            raise UsageError(f"{config}: leaves {pattern} for Hydra to fill in; write the path there")
    if key == _MANIFESTS and "," in written[0] and len(_expand(written[0])) == 1:
        holder, name = slots[0]  # NeMo's short way to write a list
        holder[name] = [[each.strip()] for each in written[0].split(",")]
        slots, written = list(_slots(holder, name)), [each for (each,) in holder[name]]
    found = tuple(map(locate, written))
    files = [list(map(Path, _expand(pattern))) for pattern in found]
    if missing := next((file for each in files for file in each if not file.exists()), None):
        raise UsageError(f"{config}: names {missing}, which does not exist; fix the path, or give --root")
    parts: Sequence[Dataset]
    if key == _TARS:
        parts = [nemo_tarred.tarred(files[0], files[1], hints)]
    elif key == _SHAR:
        parts = _shar({name: each for (_, name), each in zip(slots, files, strict=True)}, hints)
    else:
        parts = [_manifest(file, hints) for each in files for file in each]
    top = os.path.commonpath([os.path.abspath(file.parent) for each in files for file in each])
    return _Source(FORMAT, Path(top), tuple(parts), (), tuple(slots), found)


def _shar(fields: Mapping[Any, list[Path]], hints: Hints) -> list[shar.SharShard]:
    if "cuts" in fields:
        return shar.shards_of(fields, hints)
    folder = next(iter(fields.values()))[0]
    if not folder.is_dir() or not (shards := shar.shards_in(folder, os.listdir(folder), hints)):
        raise UsageError(f"{folder}: is no folder with cuts and their tar files; fix shar_path")
    return shards


def _manifest(file: Path, hints: Hints) -> Dataset:
    for reader in (parquet, lhotse, json_rows):
        found: Dataset | None = reader.recognise(file, hints)
        if found:
            return found
    return json_rows.JsonRows(FORMAT, file, hints, False)  # empty, or every line is broken
