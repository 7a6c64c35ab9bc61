"""The user's mirrors, certificates and proxies, from the variables and files that pip, uv and conda read."""

import configparser
import os
import sys
import tomllib
from pathlib import Path

from oddclip.errors import UsageError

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
