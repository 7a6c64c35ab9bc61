import re
import shlex
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.slow
def test_the_guide_to_pytest_runs_as_written(project):
    for source in blocks("own-steps.md", "python") + blocks("pytest.md", "python"):
        project.write(source.partition("\n")[0].removeprefix("# "), source)
    commands = "".join(blocks("pytest.md", "console")).split("$ ")[1:]
    for command in [*commands, "pytest test_cases.py::test_odd_clips[healthy-mixed-lengths]"]:
        program, *arguments = shlex.split(command)
        done = project.call(*arguments, module=program)
        assert (done.returncode, " passed" in done.stdout) == (0, True), done.stdout + done.stderr
