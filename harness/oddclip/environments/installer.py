"""Runs installers with the user's mirrors and certificates, and says why one failed."""

import configparser
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
import tomllib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from oddclip.errors import BuildError, HarnessError, UsageError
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


_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO")


def conda_channel() -> str:
    if channel := os.environ.get("ODDCLIP_CONDA_CHANNEL"):
        return channel if "://" in channel else Path(channel).expanduser().absolute().as_uri()
    alias = os.environ.get("CONDA_CHANNEL_ALIAS") or os.environ.get("MAMBA_CHANNEL_ALIAS")
    return f"{alias.rstrip('/')}/conda-forge" if alias else "conda-forge"


def ca_bundle() -> Path | None:
    if chosen := os.environ.get("ODDCLIP_CA_BUNDLE"):
        bundle = Path(chosen).expanduser().absolute()
        if not bundle.is_file():
            raise UsageError(f"ODDCLIP_CA_BUNDLE: there is no file {bundle}; name a file of PEM certificates")
        return bundle
    named = [*(os.environ.get(variable) for variable in _CA_VARIABLES), _pip_setting("cert")]
    return next((Path(name).absolute() for name in named if name and os.path.isfile(name)), None)


def trust_variables(bundle: Path | None) -> dict[str, str]:
    return dict.fromkeys(_CA_VARIABLES, str(bundle)) if bundle else {}


def proxy_variables() -> dict[str, str]:
    names = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
    return {name: value for name, value in os.environ.items() if name.lower() in names}


def settings_files() -> dict[str, Path]:
    """uv's settings and the mirrors' passwords, by the variables that would name them."""
    usual = {"UV_CONFIG_FILE": _config_home() / "uv/uv.toml", "NETRC": Path(os.path.expanduser("~/.netrc"))}
    files = {name: Path(os.environ.get(name) or path).absolute() for name, path in usual.items()}
    return {name: path for name, path in files.items() if os.path.isfile(path)}


def index_variables() -> dict[str, str]:
    """A mirror of PyPI that either of uv and pip was told of, in the words of both."""
    index = (
        os.environ.get("UV_DEFAULT_INDEX")
        or os.environ.get("UV_INDEX_URL")
        or _uv_index()
        or os.environ.get("PIP_INDEX_URL")
        or _pip_setting("index-url")
    )
    return {"UV_DEFAULT_INDEX": index, "PIP_INDEX_URL": index} if index else {}


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))


def _uv_index() -> str | None:
    chosen = os.environ.get("UV_CONFIG_FILE")
    for path in [Path(chosen)] if chosen else [_config_home() / "uv/uv.toml", Path("/etc/uv/uv.toml")]:
        try:
            values = tomllib.loads(path.read_text("utf-8"))
            defaults = [index["url"] for index in values.get("index", []) if index.get("default")]
            named = [*defaults, values.get("pip", {}).get("index-url"), values.get("index-url")]
        except (OSError, ValueError, LookupError, AttributeError, TypeError):
            continue  # uv reports a broken file itself
        if any(named):
            return str(next(filter(None, named)))
    return None


def _pip_setting(key: str) -> str | None:
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return None
    files = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf", os.path.expanduser("~/.pip/pip.conf")]
    files += [str(_config_home() / "pip/pip.conf"), f"{sys.prefix}/pip.conf", *([chosen] if chosen else [])]
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(files, "utf-8-sig")
    except (configparser.Error, UnicodeError):
        return None
    return parser.get("install", key, fallback=None) or parser.get("global", key, fallback=None)
