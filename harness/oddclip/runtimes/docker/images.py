"""An image from a lock, in layers that toolkits share where their locks agree: Python, torch, the rest.

No Dockerfile is used: uv, its cache, the certificates and the mirrors' passwords are lent to a
container, so nothing is downloaded twice and none of them stays in an image or its history.
"""

import dataclasses
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from oddclip.environments import store
from oddclip.environments.environment import content_key, require_linux
from oddclip.environments.installer import QUIET_INSTALLERS, Installer, Output
from oddclip.environments.lock import OF_CUDA, Lock, constraints_of, describe_size
from oddclip.environments.mirrors import index_variables, settings_files
from oddclip.environments.packages import PRELOAD, PRELOAD_FILE, conda_specs, find_uv, install_conda, pip_for
from oddclip.errors import HarnessError
from oddclip.files.paths import cache_folder
from oddclip.progress import log
from oddclip.runtimes.docker.container import Container
from oddclip.runtimes.docker.engine import ROLE_LABEL, Engine, explained, find_image, obtain_image
from oddclip.runtimes.docker.request import builder_request, network_variables
from oddclip.toolkits.toolkit import Release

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
def open_builder(engine: Engine, image: str, subject: str) -> Iterator[Builder]:
    uv = find_uv()
    uv_cache = Path(Installer(subject).run([uv, "cache", "dir"]).stdout.rstrip("\n"))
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
        yield Builder(subject, engine, container.id, variables, engine.user)
    finally:
        container.stop()


def _local_indexes(variables: Mapping[str, str]) -> list[Path]:
    places = [place for name in _PLACES for place in variables.get(name, "").split(",")]
    return [
        Path(unquote(place.removeprefix("file://"))) for place in places if place.startswith(("/", "file://"))
    ]


DEFAULT_BASE = "debian:bookworm-slim"
PREFIX = "/oddclip"
PYTHON = f"{PREFIX}/bin/python"
TOOLKIT_LABEL = "oddclip.toolkit"
RELEASE_LABEL = "oddclip.release"
_OF_TORCH = re.compile(rf"torch|sympy|mpmath|{OF_CUDA.pattern}")
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Layer:
    name: str
    version: str
    content: str
    fill: Callable[[Builder], None]
    toolkit: str = ""  # empty if it is shared


def build_image(engine: Engine, toolkit: str, release: Release, lock: Lock) -> str:
    """The name of the release's image, built if need be."""
    layers = _layers(toolkit, release, lock)
    base = os.environ.get("ODDCLIP_BASE_IMAGE") or DEFAULT_BASE
    image = obtain_image(engine, base, "ODDCLIP_BASE_IMAGE")
    steps = []
    for layer in layers:
        name = f"oddclip-{re.sub('[^a-z0-9]+', '-', store.plain_name(layer.name))}"
        tag = f"{name}:{store.plain_name(layer.version)}-{store.digest(image, layer.content)}"
        steps.append((image, layer, tag))
        image = tag
    if not find_image(engine, image):
        require_linux()
        log.info(f"the image of {toolkit} {release.label}: {describe_size(release, lock)}")
        for parent, layer, tag in steps:
            with store.exclusive(store.folder_for("image", tag.rpartition("-")[2])):
                if not find_image(engine, tag):
                    _add_layer(engine, parent, layer, tag)
    return image


def _layers(toolkit: str, release: Release, lock: Lock) -> list[Layer]:
    specs = conda_specs(release.python, release.conda)
    if not any(name.startswith("libstdcxx") for name in lock.conda):
        specs.append("libstdcxx")  # wheels count on the system's, and a small base has none
    programs = store.digest(specs, lock.conda)
    name, owner = (f"{toolkit}-programs", toolkit) if release.conda else ("python", "")
    layers = [
        Layer(name, release.python, programs, lambda into: _copy_programs(into, specs, lock.conda), owner)
    ]
    if "torch" in lock.pypi:
        pins = {name: version for name, version in lock.pypi.items() if _OF_TORCH.fullmatch(name)}
        torch = Release("torch", release.lock, release.python, pypi=("torch",))
        content = content_key(torch, Lock({}, pins))
        layers.append(Layer("torch", pins["torch"], content, lambda into: _install(into, torch, pins)))
    if release.pypi or release.pypi_no_deps or release.pypi_no_isolation:
        content = content_key(release, lock)
        layers.append(
            Layer(toolkit, release.name, content, lambda into: _install(into, release, lock.pypi), toolkit)
        )
    if release.conda:  # last, so that a change to it rebuilds nothing large
        layers.append(Layer(toolkit, release.name, PRELOAD, _add_preload, toolkit))
    return layers


def _add_preload(builder: Builder) -> None:
    script = f'for folder in {PREFIX}/lib/python*/site-packages; do printf %s "$1" >"$folder/$2"; done'
    builder.run(["sh", "-c", script, "sh", PRELOAD, PRELOAD_FILE])


def _add_layer(engine: Engine, parent: str, layer: Layer, tag: str) -> None:
    started = time.monotonic()
    log.info(f"building the image {tag}, once")
    inherited = engine.api.inspect_image(parent)["Config"].get("Env") or []
    path = next((line[5:] for line in inherited if line.startswith("PATH=")), _SYSTEM_PATH)
    path = path if path.startswith(f"{PREFIX}/bin:") else f"{PREFIX}/bin:{path}"
    labels = {ROLE_LABEL: "", TOOLKIT_LABEL: layer.toolkit, RELEASE_LABEL: layer.version}
    settings = {"Entrypoint": [], "Cmd": ["python"], "Env": [f"PATH={path}"], "Labels": labels}
    with open_builder(engine, parent, f"{layer.name} {layer.version}") as builder:
        layer.fill(builder)
        log.info(f"  {builder.subject}: saving the layer")
        saved = builder.wait_for(lambda: engine.api.commit(builder.container, conf=settings, pause=False))
        # Named last: the engine would finish a commit even if oddclip, and so the container, were gone.
        engine.api.tag(saved["Id"], *tag.split(":"))
    log.info(f"built {tag} in {time.monotonic() - started:.0f} s")


def _copy_programs(builder: Builder, specs: list[str], pins: Mapping[str, str]) -> None:
    """The base image need have no Python, so rattler works out here."""
    as_root = dataclasses.replace(builder, user="0:0")
    as_root.run(["mkdir", "-p", PREFIX])
    as_root.run(["chown", builder.user, PREFIX])
    with store.scratch(f"image-{builder.subject}") as folder:
        install_conda(Installer(builder.subject), specs, pins, folder, PREFIX)
        builder.run(["cp", "-a", "--no-preserve=ownership", f"{folder}/.", PREFIX])
    builder.run(["chmod", "-R", "a+rX", PREFIX])
    # The root is read-only at run time, so what is not compiled now is compiled on every start.
    compile_all = "import compileall, os; compileall.compile_dir(os.path.dirname(os.__file__), 20, quiet=1)"
    builder.run([PYTHON, "-c", compile_all])


def _install(builder: Builder, release: Release, pins: Mapping[str, str]) -> None:
    variables = {"UV_COMPILE_BYTECODE": "1", "PATH": f"{PREFIX}/bin:{_SYSTEM_PATH}"}
    with store.scratch(f"image-{builder.subject}") as folder:
        constraints = folder / "constraints.txt"
        constraints.write_text(constraints_of(pins))
        for command in pip_for(PYTHON, release.python).install_release(release, constraints.as_uri()):
            builder.run(command, variables)
