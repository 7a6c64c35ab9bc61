"""Files that state how many clips a folder has, which loaders compare with what they find."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import Any

from oddclip.datasets.lines import open_verbatim, rewrite
from oddclip.files.text import read_text

NAMES = ("README.md", "dataset_infos.json", "dataset_info.json", "state.json", "sizes.json")
_CARD = re.compile(r"\A\s*---\s*?\n(.*?)\n---", re.DOTALL)
_SPLITS = {"validation": "validation|valid|dev|val", "test": "test|testing|eval|evaluation"}

Lost = Mapping[str, int]  # clips, by the path of their file from the folder


def restate(source: Path, target: Path, lost: Lost) -> None:
    """Writes one of `NAMES` with its counts lowered. One that is not understood states none, and is left."""
    import yaml

    with suppress(yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError):
        with open_verbatim(source) as stream:
            text = stream.read().lstrip("\ufeff")
        new = _card(text, lost) if source.suffix == ".md" else _json(source, text, lost)
        if new != text:
            rewrite(source, target, lambda _: [new])


def without_counts(file: Path) -> str:
    """What `restate` leaves as it is."""
    return re.sub(r"[\s\da-f]", "", read_text(file))


def _card(text: str, lost: Lost) -> str:
    import yaml

    if not (card := _CARD.match(text)):
        return text
    configs = {
        each.get("config_name", "default"): each for each in yaml.safe_load(card[1]).get("configs") or []
    }
    infos = _fields(yaml.compose(card[1], yaml.SafeLoader))["dataset_info"]
    edits = []
    for info in map(_fields, infos.value if infos.id == "sequence" else [infos]):
        name = info["config_name"].value if "config_name" in info else "default"
        fewer = _by_split(lost, configs.get(name, {}))
        for split in map(_fields, info["splits"].value if "splits" in info else []):
            if (count := split.get("num_examples")) and (gone := fewer[split["name"].value]):
                edits.append((count.start_mark.index, count.end_mark.index, int(count.value) - gone))
    for start, end, value in sorted(edits, reverse=True):
        text = f"{text[: card.start(1) + start]}{value}{text[card.start(1) + end :]}"
    return text


def _fields(node: Any) -> dict[str, Any]:
    return {key.value: value for key, value in node.value}


def _by_split(lost: Lost, config: Mapping[str, Any]) -> Counter[str]:
    fewer: Counter[str] = Counter()
    for file, count in lost.items():
        fewer.update(dict.fromkeys(_splits_of(file, config), count))
    return fewer


def _splits_of(file: str, config: Mapping[str, Any]) -> Iterator[str]:
    if not PurePath(file).is_relative_to(folder := config.get("data_dir") or "."):
        return
    file = str(PurePath(file).relative_to(folder))
    if not (listed := config.get("data_files")):
        if named := re.match(r"data/(\w+)-\d{5}-of-\d{5}", file):
            yield named[1]
        else:
            found = (
                name
                for name, words in _SPLITS.items()
                if re.search(rf"(^|[-._ \d/])({words})[-._ \d/]", file)
            )
            yield next(found, "train")
        return
    for each in listed if isinstance(listed, list) else [listed]:
        split, patterns = (each["split"], each["path"]) if isinstance(each, dict) else ("train", each)
        for pattern in map(str, map(PurePath, patterns if isinstance(patterns, list) else [patterns])):
            if fnmatchcase(file, pattern) or fnmatchcase(file, pattern.replace("**/", "")):
                yield str(split)
                break


def _json(source: Path, text: str, lost: Lost) -> str:
    stated = json.loads(text)
    if source.name == "sizes.json":
        stated = {name: size - lost.get(name, 0) for name, size in stated.items()}
    elif source.name == "state.json":  # `datasets` takes sets with one fingerprint for the same
        stated["_fingerprint"] = hashlib.sha256(f"{stated['_fingerprint']}{lost}".encode()).hexdigest()[:16]
    else:
        fewer = _by_split(lost, {})
        if (state := source.with_name("state.json")).is_file():
            fewer = Counter({json.loads(read_text(state))["_split"]: sum(lost.values())})
        for info in stated.values() if source.name == "dataset_infos.json" else [stated]:
            for name, split in info["splits"].items():
                split["num_examples"] -= fewer[name]
    return json.dumps(stated, indent=2, ensure_ascii=text.isascii())
