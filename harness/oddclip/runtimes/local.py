"""Workers as processes of this machine."""

import os
import secrets
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oddclip.environments.environment import Environment, prepare_environment
from oddclip.errors import HarnessError
from oddclip.progress import log
from oddclip.runtimes.runtime import WORKER_FOLDER, Ending, Launch, Runtime, Target

# Every process that a worker starts inherits this, so it can be found even after the worker was killed.
MARK = "ODDCLIP_WORKER"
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
            self._kill_all()
        status = -signal.SIGKILL if self._process.returncode is None else self._process.returncode
        with self._output:
            self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - 8000))
            output = self._output.read().decode("utf-8", "replace")
        return Ending(signal.Signals(-status).name if status < 0 else f"exit status {status}", output)

    def _kill_all(self) -> None:
        deadline = time.monotonic() + KILL_SECONDS
        while alive := self._kill_marked() | ({self._process.pid} if self.running() else set()):
            if time.monotonic() > deadline:
                log.warning(
                    "process %s does not end on SIGKILL, and is left behind; a GPU or a disk may be stuck",
                    ", ".join(map(str, sorted(alive))),
                )
                return
            time.sleep(0.005)

    def _kill_marked(self) -> set[int]:
        mark = f"{MARK}={self._token}".encode()
        killed = set()
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if mark in (process / "environ").read_bytes():
                    os.kill(int(process.name), signal.SIGKILL)
                    killed.add(int(process.name))
        return killed
