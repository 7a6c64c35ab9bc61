"""Runs docs/crashes.md on the real toolkit."""

import re
import shlex
from pathlib import Path

import pytest

GUIDE = (Path(__file__).parents[2] / "docs" / "crashes.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


@pytest.mark.slow
def test_the_guides_commands_give_the_output_that_it_shows(project):
    project.write("report.txt", blocks("text")[0])
    statuses = []
    for block in blocks("console"):
        command, *shown = block.splitlines()
        done = project.call(*shlex.split(command.removeprefix("$ oddclip ")))
        statuses.append(done.returncode)
        missing = [line for line in shown if line.strip() != "..." and line not in done.stdout.splitlines()]
        assert not missing, done.stdout + done.stderr
    assert statuses == [1, 0, 0, 0]
    assert "1 passed" in done.stdout and "1 xfailed" in done.stdout
    written = (project.folder / "cases" / "long-labels.toml").read_text()
    assert set(blocks("toml")[0].splitlines()) <= set(written.splitlines())
    assert "/home/me" not in written
