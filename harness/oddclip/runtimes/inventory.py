"""What oddclip has built: folders in its cache, and images in an engine."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from oddclip.environments import store
from oddclip.files.paths import cache_folder


@dataclass(frozen=True)
class CachedBuild:
    """A folder or an image that oddclip built, and would build again if it were removed."""

    name: str
    kind: str  # environment, python, overlay, wheel, image; or unfinished, which no run trusts
    toolkit: str  # empty if it is shared
    release: str
    place: str
    note: str = ""
    bytes: int | None = None


def in_cache() -> list[CachedBuild]:
    return [
        CachedBuild(
            name=entry.folder.name,
            kind=entry.labels.get("kind", "") if entry.whole else "unfinished",
            toolkit=entry.labels.get("toolkit", ""),
            release=entry.labels.get("release", ""),
            place=str(entry.folder),
            note=entry.labels.get("with", ""),
        )
        for entry in store.entries()
    ]


def in_engine() -> list[CachedBuild]:
    """The largest first, so that each image comes before those that it was built on."""
    from oddclip.runtimes.docker.engine import connect, explained
    from oddclip.runtimes.docker.images import RELEASE_LABEL, TOOLKIT_LABEL

    engine = connect()
    with explained():
        images = engine.api.images(filters={"label": TOOLKIT_LABEL})
    return [
        CachedBuild(tag, "image", labels[TOOLKIT_LABEL], labels[RELEASE_LABEL], tag, bytes=image["Size"])
        for image in sorted(images, key=lambda image: -image["Size"])
        for labels in [image["Labels"]]
        for tag in image["RepoTags"] or ()
        if tag.removeprefix("localhost/").startswith("oddclip-")  # a user's image may inherit the labels
    ]


def size_of(build: CachedBuild) -> int:
    return store.size_of(Path(build.place)) if build.bytes is None else build.bytes


def remove(builds: Iterable[CachedBuild]) -> None:
    for build in builds:
        if build.kind == "image":
            from oddclip.runtimes.docker.engine import connect, explained

            with explained():
                connect().api.remove_image(build.name)
        else:
            store.remove(Path(build.place))


def remove_the_rest() -> None:
    """conda-forge's downloads, and what runs have remembered. uv's cache is the user's own."""
    for name in ("conda", "controls", "imports"):
        store.remove(cache_folder() / name)
