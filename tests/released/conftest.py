import shutil

import pytest

from released.surface import STORED, own_surroundings, write_dataset


@pytest.fixture
def stored(project, monkeypatch):
    """A project that release 0.1.0 has worked in, as the current folder."""
    shutil.copytree(STORED, project.folder, dirs_exist_ok=True)
    monkeypatch.chdir(project.folder)
    for name, value in own_surroundings(project.folder).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("EVERY_KEY_ROOT", str(project.folder))
    write_dataset()
    return project
