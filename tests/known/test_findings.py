import pytest

from oddclip.errors import UsageError
from oddclip.known.findings import read_findings

TABLE = """[findings.short]
summary = "Nothing checks the length."
source = "kit/data.py:12"
symbol = "conv"
step = "ctc"
clips = ["399", "3s,text=a b"]
flags = ["--phase", "valid"]
"""


def read(folder, text):
    (folder / "findings.toml").write_text(text)
    return read_findings(folder, "kit")


def test_a_finding_gives_the_command_that_shows_it(tmp_path):
    assert read_findings(tmp_path, "kit") == {}
    finding = read(tmp_path, TABLE)["short"]
    assert (finding.file, finding.line) == ("kit/data.py", 12)
    assert finding.command == "oddclip try kit/ctc 399 '3s,text=a b' --phase valid"
    by_case = read(tmp_path, TABLE.replace('clips = ["399", "3s,text=a b"]', 'case = "tiny"'))["short"]
    assert by_case.command == "oddclip run kit/ctc -k tiny --phase valid"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(":12", "", "source: write the file and its line"), ("flags", 'case = "a"\nflags', "clips: give")],
)
def test_a_wrong_table_is_named(tmp_path, old, new, message):
    with pytest.raises(UsageError, match=f"findings.toml: findings.short.{message}"):
        read(tmp_path, TABLE.replace(old, new))
