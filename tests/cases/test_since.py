import json
from pathlib import Path

import pytest

from oddclip.cases.case import EDITION
from oddclip.cases.load import load_cases
from oddclip.cases.write import save_case
from oddclip.errors import UsageError
from oddclip.files.paths import bundled

CASE = '[[case]]\nid = "a"\nwhy = "Short."\nclips = ["1"]\nsince = {}\n[case.twin]\nclips = ["2s"]\n'


def test_a_bundled_case_says_since_when_unless_the_first_release_had_it():
    released = json.loads((Path(__file__).parents[1] / "released/snapshot.json").read_text())["cases"]
    wrong = [case.id for case in load_cases([bundled("cases")]) if (case.since == 1) != (case.id in released)]
    assert not wrong, f"a new case needs since = {EDITION}, and a released one has none"


def test_since_holds_for_the_twin_and_is_written_back(tmp_path):
    (tmp_path / "a.toml").write_text(CASE.format(2))
    save_case(tmp_path / "b.toml", *load_cases([tmp_path / "a.toml"]))
    assert [case.since for case in load_cases([tmp_path / "b.toml"])] == [2, 2]


@pytest.mark.parametrize("since", [0, EDITION + 1, '"0.2"'])
def test_since_is_an_edition(tmp_path, since):
    (tmp_path / "a.toml").write_text(CASE.format(since))
    with pytest.raises(UsageError, match=r"case\[1\].since: found"):
        load_cases([tmp_path / "a.toml"])
