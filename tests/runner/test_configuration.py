import pytest

from oddclip.errors import UsageError
from oddclip.runner.settings import load_settings, read_scalar

PROJECT = """
[tool.oddclip]
timeout = 30
memory = "2G"
image = "ours:latest"
known = "qa/known.toml"
with = ["./checkout"]
options = { precision = "bf16", width = 2 }
installs = { eesen = "builds/eesen" }
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_project_is_found_from_a_folder_below(tmp_path, encoding):
    (tmp_path / "pyproject.toml").write_text(PROJECT, encoding, newline="\r\n")
    settings = load_settings({}, tmp_path / "below")
    assert (settings.timeout, settings.memory, settings.runtime) == (30, 2 << 30, "docker")
    assert settings.known == tmp_path / "qa/known.toml"
    assert settings.requirements == (str(tmp_path / "checkout"),)
    assert settings.installs == {"eesen": str(tmp_path / "builds/eesen")}


def test_flags_win(tmp_path):
    (tmp_path / "pyproject.toml").write_text(PROJECT)
    settings = load_settings({"timeout": "5", "options": ["width=3"], "runtime": "local"}, tmp_path)
    assert (settings.timeout, settings.runtime, settings.image) == (5, "local", None)
    assert settings.options == {"precision": "bf16", "width": 3}


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("timout = 3", "tool.oddclip.timout: unknown key; did you mean 'timeout'"),
        ("timeout = -1", "tool.oddclip.timeout: '-1' is no time"),
        ("memory = 4", "tool.oddclip.memory: .* such as 512M"),
        ('device = "gpu"', "tool.oddclip.device: 'gpu' is unknown; choose from cpu, cuda"),
        ('strict = "yes"', "tool.oddclip.strict: .* true or false"),
    ],
)
def test_a_wrong_setting_names_the_file_and_the_key(tmp_path, line, complaint):
    (tmp_path / "pyproject.toml").write_text(f"[tool.oddclip]\n{line}")
    with pytest.raises(UsageError, match=f"pyproject.toml: {complaint}"):
        load_settings({}, tmp_path)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3", 3),
        ("1e-5", 1e-5),
        ("0.5", 0.5),
        ("false", False),
        ("007", "007"),
        ("nan", "nan"),
        ("a=b", "a=b"),
    ],
)
def test_an_options_text_gets_its_type(text, value):
    assert (read_scalar(text), type(read_scalar(text))) == (value, type(value))
