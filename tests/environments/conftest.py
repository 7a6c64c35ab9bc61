import logging
import os
import subprocess
import sys

import pytest

from oddclip.environments.environment import prepare_environment
from oddclip.toolkits.catalogue import Catalogue
from registries import PYTHON, Registry


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """Empty caches in paths with spaces, and mirrors that hold speechkit 1.0 and what it needs."""
    registry = Registry(tmp_path / "registry")
    registry.add_python()
    registry.add_wheel("speechkit", "1.0", "features", 'decoder; extra == "asr"')
    registry.add_wheel("features", "1.0")
    registry.add_wheel("decoder", "1.0")
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ODDCLIP_CACHE", str(tmp_path / "the cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv cache"))
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{registry.url}/simple")
    monkeypatch.setenv("ODDCLIP_CONDA_CHANNEL", f"{registry.url}/channel")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    yield registry
    registry.close()


class Kit:
    """A user's toolkit, called `kit`."""

    def __init__(self, folder, caplog):
        self.folder = folder
        self.lock = folder / "locks/1.0.toml"
        self.log = caplog
        caplog.set_level(logging.INFO, "oddclip")
        folder.mkdir(parents=True)
        (folder / "steps.py").write_text("def train(batch):\n    return 1.0\n")
        self.ask_for('pypi = ["speechkit[asr]==1.0"]')

    def ask_for(self, needs, python=PYTHON):
        (self.folder / "toolkit.toml").write_text(
            f'format = 1\n[releases."1.0"]\npython = "{python}"\n{needs}\n'
            '[steps.train]\nrun = "steps.py:train"\n'
        )

    def prepare(self, *requirements, python=None):
        toolkit = Catalogue.open([self.folder]).toolkit("kit")
        return prepare_environment(toolkit, toolkit.releases[0], python=python, requirements=requirements)

    def show(self, expression, *requirements, python=None):
        """The value of an expression in the environment; `v("name")` is a module's version."""
        environment = self.prepare(*requirements, python=python)
        variables = {name: value for name, value in {**os.environ, **environment.variables}.items() if value}
        code = f"import os, sys\nv = lambda name: __import__(name).__version__\nprint({expression})"
        command = [environment.python, "-c", code]
        return subprocess.check_output(command, env=variables, text=True, cwd=self.folder).strip()

    def start(self, *arguments, prefix=()):
        command = [*prefix, sys.executable, "-m", "oddclip", *arguments, "--toolkits", self.folder]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def oddclip(self, *arguments, prefix=()):
        process = self.start(*arguments, prefix=prefix)
        stdout, stderr = process.communicate(timeout=300)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


@pytest.fixture
def kit(tmp_path, caplog):
    return Kit(tmp_path / "my toolkits/kit", caplog)
