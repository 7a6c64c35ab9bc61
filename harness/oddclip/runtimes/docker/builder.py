"""Runs installers in a container.

No Dockerfile is used: uv, its cache, the certificates and the mirrors' passwords are lent to the
container, so nothing is downloaded twice and none of them stays in an image or its history.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from oddclip.environments.installer import QUIET_INSTALLERS, Installer, Output, Progress
from oddclip.environments.mirrors import index_variables, settings_files
from oddclip.environments.pypi import find_uv
from oddclip.errors import HarnessError
from oddclip.files.paths import cache_folder
from oddclip.runtimes.docker.container import Container
from oddclip.runtimes.docker.engine import Engine, explained
from oddclip.runtimes.docker.request import builder_request, network_variables

_PLACES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
_PASSED_ON = (*_PLACES, "UV_INDEX_", "UV_TORCH_BACKEND", "UV_INSECURE_HOST", "UV_HTTP_", "UV_OFFLINE")
_PASSED_ON_TO_PIP = ("PIP_TRUSTED_HOST", "PIP_DEFAULT_TIMEOUT")


@dataclass(frozen=True)
class Builder(Installer):
    engine: Engine
    container: str
    variables: Mapping[str, str]
    user: str

    def execute(self, argv: list[str], variables: Mapping[str, str]) -> Output:
        api = self.engine.api
        environment = {name: value for name, value in {**self.variables, **variables}.items() if value}
        stdout, log = bytearray(), bytearray()

        def follow() -> int:
            execution = api.exec_create(
                self.container, argv, environment=environment, user=self.user, workdir="/"
            )
            stream = api.exec_start(execution, stream=True, demux=True)
            for out, err in stream:
                stdout.extend(out or b"")
                log.extend(err or b"")
            status = api.exec_inspect(execution)["ExitCode"]
            return 1 if status is None else int(status)

        with explained():
            status = self.wait_for(follow, lambda: log.decode("utf-8", "replace"))
        return Output(stdout.decode("utf-8", "replace"), log.decode("utf-8", "replace"), status)


@contextmanager
def open_builder(engine: Engine, image: str, subject: str, progress: Progress) -> Iterator[Builder]:
    uv = find_uv()
    uv_cache = Path(Installer(subject, progress).run([uv, "cache", "dir"]).stdout.rstrip("\n"))
    caches = [cache_folder(), uv_cache]
    try:
        for cache in caches:
            cache.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HarnessError(
            f"{error.filename}: cannot build there ({error.strerror}); "
            "set ODDCLIP_CACHE and UV_CACHE_DIR to writable folders"
        ) from error
    files = settings_files()
    variables = {
        **{
            name: value
            for name, value in os.environ.items()
            if name.startswith(_PASSED_ON + _PASSED_ON_TO_PIP)
        },
        **QUIET_INSTALLERS,
        **index_variables(),
        **network_variables(),
        **{name: str(path) for name, path in files.items()},
        "HOME": "/tmp",
        "UV_CACHE_DIR": str(uv_cache),
        "UV_LINK_MODE": "copy",
    }
    readable = [Path(uv), *files.values(), *_local_indexes(variables)]
    container = Container(engine, builder_request(engine, image, readable, caches))
    try:
        # As the caller, so that nothing in the caches comes to belong to root.
        yield Builder(subject, progress, engine, container.id, variables, engine.user)
    finally:
        container.stop()


def _local_indexes(variables: Mapping[str, str]) -> list[Path]:
    places = [place for name in _PLACES for place in variables.get(name, "").split(",")]
    return [
        Path(unquote(place.removeprefix("file://"))) for place in places if place.startswith(("/", "file://"))
    ]
