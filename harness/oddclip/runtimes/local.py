"""Workers as processes of this machine."""

import os
import secrets
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from oddclip.environments.environment import Environment, prepare_environment
from oddclip.errors import HarnessError
from oddclip.progress import log
from oddclip.runtimes.runtime import WORKER_FOLDER, Ending, Launch, Runtime, Target
from oddclip.runtimes.worker.copying import MARK

# A process that is stuck in a driver or on a network disk outlives SIGKILL.
KILL_SECONDS = 10.0


def open_local(target: Target) -> Runtime:
    return LocalRuntime(
        prepare_environment(
            target.toolkit, target.release, python=target.python, requirements=target.requirements
        )
    )


@dataclass(frozen=True)
class LocalRuntime:
    """Starts workers in one Python of this machine."""

    environment: Environment

    def start(self, launch: Launch) -> "LocalProcess":
        # Libraries behave differently when they see pytest's variables.
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        for name, value in self.environment.variables.items():
            variables.pop(name, None)
            if value:
                variables[name] = value
        variables |= launch.variables
        if launch.gpu is not None:
            variables["CUDA_VISIBLE_DEVICES"] = launch.gpu
            variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # NVML's; CUDA's own puts the fastest first
        return LocalProcess(self.environment.python, launch, variables)


class LocalProcess:
    """A worker that is this process's child. Raises HarnessError if its Python does not start."""

    def __init__(self, python: Path, launch: Launch, variables: dict[str, str]) -> None:
        self._token = secrets.token_hex(8)
        self._output = tempfile.TemporaryFile(dir=launch.staging)  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                [python, WORKER_FOLDER, launch.staging],
                cwd=launch.cwd,
                env=variables | {MARK: self._token},
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Ctrl-C reaches oddclip alone, which then ends things in order
            )
        except OSError as error:
            self._output.close()
            raise HarnessError(f"{python}: cannot start it ({error.strerror}); check --python") from error

    def running(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> Ending:
        try:
            self._process.wait(3)
        except subprocess.TimeoutExpired:
            self._process.kill()
        if self._process.poll() != 0:
            _kill_all(self._token, lambda: {self._process.pid} if self.running() else set())
        status = -signal.SIGKILL if self._process.returncode is None else self._process.returncode
        description = signal.Signals(-status).name if status < 0 else f"exit status {status}"
        return Ending(description, _last_words(self._output))


class CopiedProcess:
    """A worker that another has forked. It is nobody's child, so only its mark tells of it."""

    def __init__(self, ask: Callable[[Mapping[str, Any]], Mapping[str, Any]], staging: Path) -> None:
        """`ask` reaches the other worker. Raises NotCopied if that one declines."""
        self._token = secrets.token_hex(8)
        output = staging / "output"
        output.touch()
        self._pid = ask({"do": "copy", "staging": staging, "output": output, "token": self._token})["pid"]
        if not self._pid:
            raise NotCopied
        self._output = output.open("rb")

    def running(self) -> bool:
        return _is_marked(Path("/proc", str(self._pid)), self._token)

    def stop(self) -> Ending:
        deadline = time.monotonic() + 3
        while self.running() and time.monotonic() < deadline:
            time.sleep(0.005)
        _kill_all(self._token, set)
        return Ending("an unknown status", _last_words(self._output))


class NotCopied(Exception):
    """The worker's imports left something behind that two workers cannot share."""


def _last_words(output: IO[bytes]) -> str:
    with output:
        output.seek(max(0, output.seek(0, os.SEEK_END) - 8000))
        return output.read().decode("utf-8", "replace")


def _kill_all(token: str, others: Callable[[], set[int]]) -> None:
    """Also waits for the end of `others`."""
    deadline = time.monotonic() + KILL_SECONDS
    while alive := _kill_marked(token) | others():
        if time.monotonic() > deadline:
            log.warning(
                "process %s does not end on SIGKILL, and is left behind; a GPU or a disk may be stuck",
                ", ".join(map(str, sorted(alive))),
            )
            return
        time.sleep(0.005)


def _kill_marked(token: str) -> set[int]:
    killed = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if _is_marked(process, token):
                os.kill(int(process.name), signal.SIGKILL)
                killed.add(int(process.name))
    return killed


def _is_marked(process: Path, token: str) -> bool:
    try:
        return f"{MARK}={token}".encode() in (process / "environ").read_bytes()
    except OSError:
        return False
