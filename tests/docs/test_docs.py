"""The manual says what the product does."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest

import oddclip
from oddclip.cli.main import parse
from oddclip.runner.settings import load_settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language=r"\w*"):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)
    return [text for kind, text in found if re.fullmatch(language, kind)]


def commands(page):
    text = "".join(blocks(page)).replace("\\\n", " ")
    lines = re.findall(r"^(?:\$ |\.venv/bin/)?oddclip ([a-z]+ .*)", text, re.MULTILINE)
    lines += re.findall(r"`oddclip ((?:try \w+/|run -k|run \w+/)[^`]*)`", page.read_text())
    return lines


def test_the_commands_are_found():
    assert commands(ROOT / "README.md")
    assert {"run", "try", "check", "sweep"} <= {line.split()[0] for page in PAGES for line in commands(page)}


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_commands_are_spelt_as_the_product_takes_them(page):
    for line in commands(page):
        parse(shlex.split(re.split(r" [|>] | && | \[", line)[0], comments=True))


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.slow
def test_the_first_command_finds_what_the_readme_shows(project):
    page = ROOT / "README.md"
    project.write("examples/train.py", (ROOT / "examples/train.py").read_text())
    done = project.call(*shlex.split(blocks(page, "sh")[0].partition("bin/oddclip ")[2]))
    assert done.returncode == 1, done.stdout + done.stderr
    for line in blocks(page, "text")[0].splitlines():
        assert line in done.stdout


@pytest.mark.slow
def test_the_guide_to_own_steps_runs_as_written(project):
    page = ROOT / "docs/own-steps.md"
    for source in blocks(page, "python"):
        project.write(source.partition("\n")[0].removeprefix("# "), source)
    for session in "".join(blocks(page, "console")).split("$ ")[1:]:
        command, _, shown = session.partition("\n")
        program, *arguments = shlex.split(command)
        done = project.call(*arguments, module=program)
        assert shown in done.stdout
        assert done.returncode == int("crashed" in shown), done.stdout + done.stderr
    project.write("pyproject.toml", blocks(page, "toml")[0])
    assert load_settings({}, project.folder).memory == 8 << 30


@pytest.mark.slow
def test_the_guide_to_python_names_all_that_is_public_and_runs_as_written(project):
    page = ROOT / "docs/python.md"
    assert not [name for name in oddclip.__all__ if f"`{name}`" not in page.read_text()]
    for source in blocks(ROOT / "docs/own-steps.md", "python")[:1] + blocks(page, "python"):
        project.write(source.partition("\n")[0].removeprefix("# "), source)
    done = project.call(module="limits")
    assert done.stdout == blocks(page, "console")[0].partition("\n")[2], done.stderr


def test_the_architecture_has_the_layers_that_lint_holds():
    tool = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]
    layers = " ".join(tool["importlinter"]["contracts"][0]["layers"])
    table = (ROOT / "docs/architecture.md").read_text().partition("| package | job |")[2]
    named = " ".join(re.findall(r"^\| (`.*?) \|", table, re.MULTILINE))
    assert set(re.findall(r"\w+", named)) == set(re.findall(r"\w+", layers))


def test_generated_pages_are_up_to_date():
    for name, render in runpy.run_path(str(ROOT / "docs/generate.py"))["PAGES"].items():
        assert (ROOT / "docs" / name).read_text() == render(), "run python docs/generate.py"
