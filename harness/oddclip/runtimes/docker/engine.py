"""The connection to a Docker engine, and its errors in words that say what to do."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from urllib3.exceptions import HTTPError

from oddclip.environments.installer import Installer
from oddclip.errors import HarnessError, UsageError
from oddclip.progress import log

ROLE_LABEL = "oddclip.role"
# requests' errors are OSErrors; a stream that breaks raises urllib3's own.
ENGINE_ERRORS = (DockerException, OSError, HTTPError)
_PATIENCE_SECONDS = 1800  # saving a layer with torch in it takes minutes
_ABANDONED_SECONDS = 120
_REFUSALS = {
    r"CDI device": (
        "--device cuda: the engine does not know the GPU by its UUID",
        "run `nvidia-ctk cdi generate --output /etc/cdi/nvidia.yaml` (version 1.15 or newer)",
    ),
    r"could not select device driver|nvidia-container|GPU vendor": (
        "--device cuda: Docker cannot give the container a GPU",
        "install the NVIDIA driver and Container Toolkit, or use --device cpu",
    ),
    r"bind source path does not exist": (
        "Docker cannot see this machine's files",
        "run oddclip on the engine's machine, with TMPDIR and ODDCLIP_CACHE in folders that both see",
    ),
    r"no space left": ("Docker's disk is full", "`oddclip env list` shows the images that oddclip built"),
    r"network \S+ not found": ("Docker has no such network", "check ODDCLIP_BUILD_NETWORK"),
}


@dataclass(frozen=True)
class Engine:
    api: Any  # docker.APIClient
    version: str
    memory: int
    security: str  # the engine's own words, such as "name=seccomp name=rootless"
    is_podman: bool = False

    @property
    def user(self) -> str:
        """The caller. A rootless engine knows the caller as root."""
        return "0:0" if "name=rootless" in self.security else f"{os.getuid()}:{os.getgid()}"


def connect() -> Engine:
    try:
        api = docker.from_env(timeout=30).api
        info = api.info()
        components = [each["Name"] for each in api.version().get("Components") or ()]
    except ENGINE_ERRORS as error:
        place = f" at {os.environ['DOCKER_HOST']}" if os.environ.get("DOCKER_HOST") else ""
        if "Permission denied" in str(error):
            raise HarnessError(
                f"no permission to use the Docker engine{place}; "
                "join the `docker` group and log in again, or use --runtime local"
            ) from error
        raise HarnessError(
            f"no Docker engine answers{place} ({_cause(error)}); "
            "start one, name it in DOCKER_HOST, or use --runtime local"
        ) from error
    api.timeout = _PATIENCE_SECONDS
    security = " ".join(info.get("SecurityOptions") or ())
    return Engine(api, info["ServerVersion"], info["MemTotal"], security, "Podman Engine" in components)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        said = _cause(error)
        for sign, (problem, remedy) in _REFUSALS.items():
            if re.search(sign, said):
                raise HarnessError(f"{problem} ({said}); {remedy}") from error
        raise HarnessError(f"Docker refused: {said}") from error
    except ENGINE_ERRORS as error:
        raise HarnessError(
            f"the Docker engine went away ({_cause(error)}); start it, and run again"
        ) from error


def find_image(engine: Engine, name: str) -> str | None:
    """Its id, which means the same image for the whole run."""
    try:
        return str(engine.api.inspect_image(name)["Id"])
    except NotFound:
        return None


def obtain_image(engine: Engine, name: str, setting: str) -> str:
    if not re.fullmatch(r"\w[\w.:/@-]*", name, re.ASCII) or ".." in name:
        raise UsageError(f"{setting}: {name!r} is no image's name; write NAME or NAME:TAG")

    def pull() -> str:
        events = engine.api.pull(name, stream=True, decode=True)
        return next((str(event["error"]) for event in events if "error" in event), "")

    try:
        if found := find_image(engine, name):
            return found
        log.info(f"pulling {name}")
        problem = Installer(name).wait_for(pull)
        if found := find_image(engine, name):
            return found
    except DockerException as error:
        problem = _cause(error)
    raise UsageError(
        f"{setting}: there is no image {name} here, and it cannot be pulled ({problem}); "
        "check the name, or `docker login`"
    )


def remove_abandoned(engine: Engine) -> None:
    """A container ends with its oddclip, except one that was never started or whose entrypoint hangs."""
    for container in engine.api.containers(all=True, filters={"label": ROLE_LABEL}):
        role = container["Labels"][ROLE_LABEL]
        untethered = role == "probe" or (role and container["State"] == "created")
        if untethered and time.time() - container["Created"] > _ABANDONED_SECONDS:
            with suppress(APIError):
                engine.api.remove_container(container["Id"], force=True, v=True)


def _cause(error: BaseException) -> str:
    if isinstance(error, APIError) and error.explanation:
        return " ".join(str(error.explanation).split())
    plain = re.search(r"No such file or directory|Connection refused|Connection reset|timed out", str(error))
    return plain[0].lower() if plain else " ".join(str(error).split())[:200]
