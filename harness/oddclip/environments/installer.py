"""Runs installers with the user's mirrors and certificates, and says why one failed."""

import os
import re
import shlex
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from oddclip.environments.mirrors import ca_bundle, index_variables, trust_variables
from oddclip.errors import BuildError, HarnessError
from oddclip.progress import task

T = TypeVar("T")

# Only oddclip holds the other end of stdin, so it closes however oddclip ends, kill -9 included.
_TETHER = 'exec 3<&0 </dev/null; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-'
# Of a variable or a flag. A tokenizer's `--pad_token` is none.
SECRET_NAME = re.compile(
    r"(?i)(?:(?:^-*|(?:hub|hf|auth|access|api)[_-])token|secret|password|(?:api|access)[_-]?key)$"
)
_LINES_SHOWN = 15
_MILESTONE = re.compile(r"^ *((?:Downloading|Building|Prepared|Installed|Installing) .*)\n", re.MULTILINE)
# These would send an installer to another Python, or bend what a lock gives.
_UNSET = (
    *("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX", "FORCE_COLOR"),
    *("UV_PYTHON", "UV_SYSTEM_PYTHON", "UV_MANAGED_PYTHON", "UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE"),
    *("UV_REQUIRE_HASHES", "UV_RESOLUTION", "UV_NO_BUILD_ISOLATION", "UV_WORKING_DIR", "UV_PROJECT"),
    *("PIP_USER", "PIP_TARGET", "PIP_PREFIX", "PIP_CONSTRAINT", "PIP_REQUIRE_HASHES"),
)
QUIET_INSTALLERS = {
    "NO_COLOR": "1",
    "UV_NO_PROGRESS": "1",
    "UV_NO_WRAP": "1",
    "UV_PYTHON_DOWNLOADS": "never",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_NO_PYTHON_VERSION_WARNING": "1",
    "PIP_REQUIRE_VIRTUALENV": "0",
    "PIP_PROGRESS_BAR": "off",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
}
_REMEDIES = {
    r"No space left|Disk quota": "Free some space, or set ODDCLIP_CACHE and UV_CACHE_DIR.",
    r"certificate|UnknownIssuer": "Name your network's certificates in ODDCLIP_CA_BUNDLE.",
    r"dns error|Connection refused|Failed to fetch|error sending request|timed out|NewConnectionError": (
        "Check the network, or name mirrors in UV_DEFAULT_INDEX and ODDCLIP_CONDA_CHANNEL."
    ),
    r"Permission denied|Read-only file system": "Set ODDCLIP_CACHE and UV_CACHE_DIR to writable folders.",
    r"(gcc|g\+\+|c\+\+|\bcc)\W.*(No such file|not found)": "Install a C and C++ compiler.",
}


@dataclass(frozen=True)
class Output:
    stdout: str
    log: str
    status: int


@dataclass(frozen=True)
class Installer:
    """Runs the programs that build one thing, each as a progress task."""

    subject: str  # what is being built, such as "nemo 3.0.0"

    def run(self, argv: Sequence[str | Path], variables: Mapping[str, str] | None = None) -> Output:
        """Raises if the program fails. An empty variable is unset."""
        words = [str(word) for word in argv]
        output = self.execute(words, variables or {})
        if output.status:
            ending = f"{shlex.join(words)[:200]} ended with status {output.status}"
            raise _failure(self.subject, output.log.strip() or output.stdout.strip() or ending)
        return output

    def execute(self, argv: list[str], variables: Mapping[str, str]) -> Output:
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            process = subprocess.Popen(
                ["/bin/sh", "-c", _TETHER, "sh", *argv],
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                cwd="/",  # away from the settings of the user's own project
                env=_variables(variables),
                start_new_session=True,
            )
            try:
                self.wait_for(process.wait, lambda: _read(stderr.fileno()))
            finally:
                process.communicate()
            return Output(_read(stdout.fileno()), _read(stderr.fileno()), process.returncode)

    def wait_for(self, work: Callable[[], T], said: Callable[[], str] = str) -> T:
        """Does `work`, and meanwhile shows the latest news in what it has `said`."""
        future: Future[T] = Future()
        threading.Thread(target=_fulfil, args=(future, work), daemon=True).start()
        if not wait([future], timeout=1).done:  # most programs are done before a bar could be read
            with task(self.subject, unit="") as waiting:
                while not wait([future], timeout=0.5).done:
                    news = _MILESTONE.findall(said()) or ["still working"]
                    waiting.advance(0, hide_passwords(news[-1])[:100])
        return future.result()


def _fulfil(future: Future[T], work: Callable[[], T]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)


def _failure(subject: str, log: str) -> HarnessError:
    lines = [line[:400] for line in hide_passwords(log).splitlines() if line.strip()][-_LINES_SHOWN:]
    remedy = next((remedy for sign, remedy in _REMEDIES.items() if re.search(sign, "\n".join(lines))), "")
    heading = f"cannot build {subject}.{' ' if remedy else ''}{remedy} The installer said:"
    return BuildError("\n  ".join([heading, *lines]))


def _variables(variables: Mapping[str, str]) -> dict[str, str]:
    merged = {
        **os.environ,
        **dict.fromkeys(_UNSET, ""),
        **QUIET_INSTALLERS,
        **index_variables(),
        **trust_variables(ca_bundle()),
        **variables,
    }
    return {name: value for name, value in merged.items() if value}


def _read(descriptor: int) -> str:
    return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode("utf-8", "replace")


def hide_passwords(text: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]+@", "***@", text)
