"""From the text of a command to its words."""

import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oddclip
from oddclip.cases.load import load_cases
from oddclip.errors import UsageError
from oddclip.toolkits.commands import FORMS, filed_name, fill_words, parse_command


def words(text, **values):
    values = {"nemo": "DATA", "nemo:valid": "VALID", "seed": "7"} | values
    return fill_words(parse_command(text, Path()).words, values)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("train --a={nemo} {nemo:valid}", ["train", "--a=DATA", "VALID"]),
        ("train {nemo} 'x=${seed}' y={seed}", ["train", "DATA", "x=${seed}", "y=7"]),
        ("train {nemo} '{lr: 1}' {epoch}-{fold} {}", ["train", "DATA", "{lr: 1}", "{epoch}-{fold}", "{}"]),
        ("train \\\n  {nemo} \\\r\n\t--x", ["train", "DATA", "--x"]),
        ("train {nemo} 'a|b' \"c;d\" e\\>f", ["train", "DATA", "a|b", "c;d", "e>f"]),
        ("A=1 B={seed} train {nemo} C=2", ["train", "DATA", "C=2"]),
    ],
)
def test_words_are_split_as_a_shell_would_and_other_braces_stay(text, expected):
    assert words(text) == expected


def test_a_path_stays_one_word_even_inside_a_shell_string():
    assert words("train {nemo}", nemo="a b; c") == ["train", "a b; c"]
    assert shlex.split(words("bash -ec 'train {nemo}'", nemo="a b; c")[2]) == ["train", "a b; c"]


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="{}\\"), max_size=8), max_size=4))
def test_any_quoted_words_come_through(extra):
    assert words(shlex.join(["train", "{nemo}", *extra])) == ["train", "DATA", *extra]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("python train.py --train data.json", "has no placeholder for its data"),
        ("python train.py --batch-size {count}", "has no placeholder for its data"),
        ("python train.py", "has no placeholder for its data"),
        ("python train.py {nemoo}", "did you mean {nemo}?"),
        ("python train.py {NeMo}", "did you mean {nemo}?"),
        ("python train.py {nemo} {nemo:val}", "did you mean {nemo:valid}?"),
        ("python train.py {nemo} {nemo_valid}", "did you mean {nemo:valid}?"),
        ("python train.py {kaldi} {cout}", "did you mean {count}?"),
        ("python train.py {nemo} | tee log", "shell operator |,"),
        ("cd egs && python train.py {nemo}", "shell operator &&,"),
        ("python train.py {nemo} 2>&1", "shell operator 2>&1,"),
        ("python train.py {nemo} --run $(date)", "shell operator $(,"),
        ("python train.py {nemo} 'open", "check its quotes"),
        ("python train.py {rows}", "needs a template"),
    ],
)
def test_a_wrong_command_gets_one_clear_line(project, text, said):
    project.write("train.py", "")
    with pytest.raises(UsageError) as refusal, oddclip.Session(folder=project.folder) as session:
        session.run(text, "1s")
    assert said in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_a_file_whose_name_has_spaces_and_braces_is_still_a_file(project):
    project.write("python {nemo}/a b.py", "def step(batch): return 1.0")
    assert oddclip.Session(folder=project.folder).step("python {nemo}/a b.py:step").function.name == "step"


@pytest.mark.parametrize("form", FORMS)
def test_a_case_file_cannot_supply_a_command(project, form):
    path = project.write(
        "case.toml", f'[[case]]\nid = "a"\nwhy = "b"\nclips = ["1"]\nstep = "touch x {{{form}}}"'
    )
    with pytest.raises(UsageError, match="cannot supply a command"):
        load_cases([path])


def test_what_a_file_calls_a_command_does_not_run_it(project):
    session = oddclip.Session(folder=project.folder)
    name = filed_name(session.step("python  train.py '{nemo}'"))
    assert (
        name
        == filed_name(session.step("python train.py {nemo}"))
        != filed_name(session.step("python a.py {nemo}"))
    )
    with pytest.raises(UsageError, match="give the command itself"):
        session.step(name)


@pytest.mark.parametrize("flag", [{"updates": 2}, {"loss": "loss (.*)"}, {"row": "{path}"}])
def test_flags_for_commands_are_refused_on_a_function(project, flag):
    project.step("def step(batch): return 1.0")
    with pytest.raises(UsageError, match="is for a training command"):
        oddclip.Session(folder=project.folder, **flag).run("train.py:step", "1s")


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ('asr = "python train.py"', "tool.oddclip.commands.asr.command: the command has no placeholder"),
        ('asr = { row = "{path}" }', "tool.oddclip.commands.asr.command: is missing"),
        ('asr = { command = "a {nemo}", loss = "(" }', "tool.oddclip.commands.asr.loss: missing )"),
    ],
)
def test_a_wrong_entry_is_named_by_its_place(project, entry, said):
    project.write("pyproject.toml", f"[tool.oddclip.commands]\n{entry}\n")
    with pytest.raises(UsageError) as refusal:
        oddclip.Session(folder=project.folder)
    assert said in str(refusal.value)
