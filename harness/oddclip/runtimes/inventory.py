"""What oddclip has built: folders in its cache, and images in an engine."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from oddclip.environments import store
from oddclip.files.paths import cache_folder


@dataclass(frozen=True)
class Item:
    name: str
    kind: str  # environment, python, overlay, wheel, image; or unfinished, which no run trusts
    toolkit: str  # empty if it is shared
    release: str
    place: str
    note: str = ""
    bytes: int | None = None


def in_cache() -> list[Item]:
    return [
        Item(
            name=entry.folder.name,
            kind=entry.labels.get("kind", "") if entry.whole else "unfinished",
            toolkit=entry.labels.get("toolkit", ""),
            release=entry.labels.get("release", ""),
            place=str(entry.folder),
            note=entry.labels.get("with", ""),
        )
        for entry in store.entries()
    ]


def in_engine() -> list[Item]:
    """The largest first, so that each image comes before those that it was built on."""
    from oddclip.runtimes.docker.engine import connect, explained
    from oddclip.runtimes.docker.images import RELEASE_LABEL, TOOLKIT_LABEL

    engine = connect()
    with explained():
        images = engine.api.images(filters={"label": TOOLKIT_LABEL})
    return [
        Item(tag, "image", labels[TOOLKIT_LABEL], labels[RELEASE_LABEL], tag, bytes=image["Size"])
        for image in sorted(images, key=lambda image: -image["Size"])
        for labels in [image["Labels"]]
        for tag in image["RepoTags"] or ()
        if tag.removeprefix("localhost/").startswith("oddclip-")  # a user's image may inherit the labels
    ]


def choose(items: Iterable[Item], names: Collection[str], release: str | None) -> list[Item]:
    return [
        item
        for item in items
        if {"all", item.name, item.toolkit} & set(names) and release in (None, "all", item.release)
    ]


def size_of(item: Item) -> int:
    return store.size_of(Path(item.place)) if item.bytes is None else item.bytes


def remove(items: Iterable[Item]) -> None:
    for item in items:
        if item.kind == "image":
            from oddclip.runtimes.docker.engine import connect, explained

            with explained():
                connect().api.remove_image(item.name)
        else:
            store.remove(Path(item.place))


def remove_downloads() -> None:
    """conda-forge's. uv's cache is the user's own."""
    store.remove(cache_folder() / "conda")
