"""Workers as processes of this machine."""

import os
import secrets
import signal
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oddclip.environments.environment import Environment, prepare_environment
from oddclip.errors import HarnessError
from oddclip.runtimes.runtime import WORKER_FOLDER, Ending, Launch, Runtime, Target

# Every process that a worker starts inherits this, so it can be found even after the worker was killed.
MARK = "ODDCLIP_WORKER"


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
        status = self._process.wait()
        while status != 0 and self._kill_marked():
            pass
        with self._output:
            self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - 8000))
            output = self._output.read().decode("utf-8", "replace")
        return Ending(signal.Signals(-status).name if status < 0 else f"exit status {status}", output)

    def _kill_marked(self) -> bool:
        mark = f"{MARK}={self._token}".encode()
        killed = False
        for variables in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if mark in (variables / "environ").read_bytes():
                    os.kill(int(variables.name), signal.SIGKILL)
                    killed = True
        return killed
