"""The manual says what the product does."""

import json
import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest

from oddclip.cli.main import parse
from oddclip.clips.spec import parse_clips
from oddclip.clips.staging import stage_clips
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
@pytest.mark.parametrize("name", ["training.md", "ci.md", "datasets.md", "limits.md", "formats.md"])
def test_a_guide_runs_as_written(project, name):
    """tests/triage/test_guide.py runs crashes.md, which needs transformers."""
    for source in blocks(ROOT / "docs/training.md", "python"):
        project.write(source.partition("\n")[0].removeprefix("# "), source)
    stage_clips(parse_clips(["100", "1s,count=2"]), project.folder, seed=0, alphabet="ab")
    rows = [{"audio_filepath": f"clip00{number}.wav", "text": "ab"} for number in (1, 2, 3)]
    project.write("train.json", "".join(f"{json.dumps(row)}\n" for row in rows))
    sessions = "".join(blocks(ROOT / "docs" / name, "console")).split("$ ")[1:]
    assert sessions
    for session in sessions:
        command, *shown = session.splitlines()
        program, *arguments = shlex.split(command)
        if program == "python":
            program = arguments.pop(0).removesuffix(".py")
        done = project.call(*arguments, module=program)
        assert not [line for line in shown if line not in done.stdout], done.stdout + done.stderr
        # What a guide shows of oddclip's output is a failure.
        assert done.returncode == int(program == "oddclip" and bool(shown)), done.stdout + done.stderr


def test_the_settings_that_the_manual_shows_are_valid(project):
    project.write("pyproject.toml", blocks(ROOT / "docs/training.md", "toml")[0])
    assert load_settings({}, project.folder).memory == 8 << 30
    project.write("pyproject.toml", (ROOT / "docs/upstream-commands.toml").read_text())
    assert len(load_settings({}, project.folder).commands) == 6


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in PAGES[0].read_text()] == []


def test_the_architecture_has_the_layers_that_lint_holds():
    tool = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]
    layers = " ".join(tool["importlinter"]["contracts"][0]["layers"])
    table = (ROOT / "docs/contributing.md").read_text().partition("| package | job |")[2]
    named = " ".join(re.findall(r"^\| (`.*?) \|", table, re.MULTILINE))
    assert set(re.findall(r"\w+", named)) == set(re.findall(r"\w+", layers))


def test_generated_pages_are_up_to_date():
    for name, render in runpy.run_path(str(ROOT / "docs/generate.py"))["PAGES"].items():
        assert (ROOT / "docs" / name).read_text() == render(), "run python docs/generate.py"
