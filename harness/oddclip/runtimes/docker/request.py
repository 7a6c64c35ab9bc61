"""What the engine is asked for, as the arguments of its `create` call."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docker.types import DeviceRequest, LogConfig, Mount

from oddclip.environments.mirrors import ca_bundle, proxy_variables, trust_variables
from oddclip.errors import HarnessError, UsageError
from oddclip.runtimes.docker.engine import ROLE_LABEL, Engine
from oddclip.runtimes.runtime import WORKER_FOLDER, Launch

TETHER = Path(__file__).parent / "inside" / "tether.py"
CA_BUNDLE = Path("/.oddclip-ca.pem")
MOST_PROCESSES = 4096  # threads count too
SHARED_MEMORY = 8 << 30  # only what is used costs anything
# The worker holds a case to --memory. The container's limit leaves room for the worker beside it.
MEMORY_HEADROOM = 512 << 20
# The caller has no account in the image, and torch asks for a name.
_ACCOUNT = {"HOME": "/tmp", "USER": "oddclip", "LOGNAME": "oddclip"}
_IMAGE_FOLDERS = ("/", "/bin", "/dev", "/etc", "/lib", "/oddclip", "/proc", "/sys", "/usr", "/usr/local")


@dataclass(frozen=True)
class Software:
    """An image, and the way to its Python."""

    image: str
    python: str
    through_entrypoint: bool = False
    overlay: Path | None = None  # --with
    # NGC's entrypoint makes a link in this folder, through which its CUDA runs on an older driver.
    compat_folder: str | None = None


@dataclass(frozen=True)
class Request:
    container: Mapping[str, Any]
    host: Mapping[str, Any]


def worker_request(engine: Engine, software: Software, launch: Launch) -> Request:
    overlay = [software.overlay] if software.overlay else []
    tether: list[str | Path] = [software.python, TETHER, launch.cwd, software.overlay or ""]
    command = [*tether, WORKER_FOLDER, launch.staging]
    mounts = bind_mounts([WORKER_FOLDER, TETHER, *overlay, *launch.readable], [launch.staging])
    variables = {**_ACCOUNT, **launch.variables}
    host = _confinement(engine, mounts, launch.memory)
    if launch.gpu is None:
        variables["NVIDIA_VISIBLE_DEVICES"] = "void"  # NVIDIA's images ask for every GPU
    else:
        host["device_requests"] = [_gpu_request(engine, gpus := launch.gpu.split(","))]
        # Inside, these are the only ones. Ranks get them in the order asked for, which only UUIDs keep.
        variables["CUDA_VISIBLE_DEVICES"] = launch.gpu if gpus[1:] else "0"
        if software.compat_folder:
            # A copy that ends with the container.
            host["mounts"] += [Mount(software.compat_folder, None, "volume")]
    if launch.network:
        host["network_mode"] = os.environ.get("ODDCLIP_BUILD_NETWORK") or "default"
        host["mounts"] += _ca_mount()
        variables = {**network_variables(), **variables}
    container = _container(engine, "worker", software.image, command, software.through_entrypoint)
    return Request({**container, "environment": variables, "stdin_open": True}, host)


def probe_request(engine: Engine, image: str, command: Sequence[str], through_entrypoint: bool) -> Request:
    container = _container(engine, "probe", image, command, through_entrypoint)
    variables = {**_ACCOUNT, "NVIDIA_VISIBLE_DEVICES": "void"}
    return Request({**container, "environment": variables}, _confinement(engine, [], None))


def builder_request(
    engine: Engine, image: str, readable: Iterable[Path], writable: Iterable[Path]
) -> Request:
    """It only waits, and installers are run in it. Variables set here would be saved with an image."""
    container = _container(engine, "builder", image, ["/bin/sh", "-c", "read _"], False)
    host = {
        **_common(engine, bind_mounts(readable, writable) + _ca_mount()),
        "network_mode": os.environ.get("ODDCLIP_BUILD_NETWORK") or "default",
    }
    return Request({**container, "user": "0:0", "stdin_open": True}, host)


def network_variables() -> dict[str, str]:
    return {**proxy_variables(), **trust_variables(CA_BUNDLE if ca_bundle() else None)}


def bind_mounts(readable: Iterable[Path], writable: Iterable[Path]) -> list[Mount]:
    """Each at its own path, so that paths mean the same on both sides."""
    wanted = {os.path.abspath(path): True for path in readable if os.path.exists(path)}
    wanted |= {os.path.abspath(path): False for path in writable}
    for path in wanted:
        if path in _IMAGE_FOLDERS:
            raise UsageError(
                f"{path}: would hide the image's own; keep the step in a folder, and run from there"
            )
    return [Mount(path, path, "bind", read_only) for path, read_only in sorted(wanted.items())]


def _gpu_request(engine: Engine, uuids: Sequence[str]) -> DeviceRequest:
    if not engine.is_podman:
        return DeviceRequest(device_ids=list(uuids), capabilities=[["gpu"]])
    # Podman passes over any other request in silence, and before 5.4 this one too.
    if [int(part) for part in re.findall(r"\d+", engine.version)[:2]] < [5, 4]:
        raise HarnessError(
            f"--device cuda: Podman {engine.version} gives no GPU through its Docker API; "
            "upgrade to 5.4 or newer, or use --runtime local"
        )
    return DeviceRequest(driver="cdi", device_ids=[f"nvidia.com/gpu={uuid}" for uuid in uuids])


def _container(
    engine: Engine, role: str, image: str, command: Sequence[str | Path], through_entrypoint: bool
) -> dict[str, Any]:
    words = [str(word) for word in command]
    return {
        "image": image,
        **({"command": words} if through_entrypoint else {"entrypoint": words[:1], "command": words[1:]}),
        "user": engine.user,
        "labels": {ROLE_LABEL: role},
        "healthcheck": {"test": ["NONE"]},
        "use_config_proxy": False,
    }


def _common(engine: Engine, mounts: list[Mount]) -> dict[str, Any]:
    temporary = {} if any(mount["Target"] == "/tmp" for mount in mounts) else {"/tmp": "exec,mode=1777"}
    # Else SELinux would need the user's folders relabelled, and a remapped user could not write to them.
    unlabelled = ["label=disable"] if "name=selinux" in engine.security else []
    return {
        "auto_remove": True,
        "init": True,
        "mounts": mounts,
        "tmpfs": temporary,
        "log_config": LogConfig(type="none"),
        "security_opt": ["no-new-privileges", *unlabelled],
        "userns_mode": "host" if "name=userns" in engine.security else None,
    }


def _confinement(engine: Engine, mounts: list[Mount], memory: int | None) -> dict[str, Any]:
    most = engine.memory * 9 // 10
    limit = min(memory + MEMORY_HEADROOM, most) if memory else most
    return {
        **_common(engine, mounts),
        "network_mode": "none",
        "read_only": True,
        "cap_drop": ["ALL"],
        "mem_limit": limit,
        "memswap_limit": limit,
        "pids_limit": MOST_PROCESSES,
        "shm_size": SHARED_MEMORY,
    }


def _ca_mount() -> list[Mount]:
    bundle = ca_bundle()
    return [Mount(str(CA_BUNDLE), str(bundle), "bind", read_only=True)] if bundle else []
