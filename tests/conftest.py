import signal

import pytest

from oddclip.environments.environment import prepare_environment
from oddclip.toolkits.catalogue import Catalogue
from training_script import write_script
from user_project import Project

# A shell's background job ignores Ctrl-C, and so would the programs to which tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "a project")


@pytest.fixture(scope="module")
def torch_python():
    """A Python with torch: that of the bundled transformers."""
    toolkit = Catalogue.open().toolkit("transformers")
    environment = prepare_environment(toolkit, toolkit.releases[0])
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.variables.items():
            patch.setenv(name, value)
        yield str(environment.python)


@pytest.fixture
def training_script(project):
    write_script(project)
