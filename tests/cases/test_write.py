from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddclip.cases.case import Case, Report
from oddclip.cases.load import load_cases
from oddclip.cases.write import case_id_from, render_case, save_case
from oddclip.clips.clip import Recording, SyntheticClip
from oddclip.errors import UsageError


def test_a_saved_case_and_its_twin_read_back(tmp_path):
    path = tmp_path / "new" / "kit-1.toml"
    case = Case(
        id="kit-1",
        why="It crashed.",
        clips=(SyntheticClip(399), SyntheticClip(32000), SyntheticClip(32000)),
        source=path,
        step="kit/ctc",
        releases=("1.0",),
        options={"model.dither": 1e-05, "fast": True, "name": "X"},
        seed=0,
        about=("text",),
        expect="rejected",
        match=r"\d+ samples",
        report=Report("https://example.org/1", cause="No frame.", reproduced=False),
    )
    twin = replace(case, id="kit-1-twin", why="A frame.", expect="trained", match=None, twin_of="kit-1")
    twin = replace(twin, clips=(SyntheticClip(400),), releases=(), options={**case.options, "fast": False})
    twin = replace(twin, probes=False)
    save_case(path, case, twin, ["Drafted from a log."])
    assert load_cases([path]) == [case, twin]
    assert path.read_text().startswith("# Drafted from a log.\n")


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(text=st.text() | st.text('"\\\n\r\x1b\x7f{}#[]= '))
def test_any_text_stays_text(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "text.toml"
    case = Case("a", f"<{text}>", (SyntheticClip(1, text=text),), path, options={text: text})
    path.write_text(render_case(case, comments=[text]), "utf-8")
    assert load_cases([path]) == [case]


def test_nothing_is_overwritten(tmp_path):
    path = tmp_path / "a.toml"
    path.write_text("mine")
    with pytest.raises(UsageError, match="already exists"):
        save_case(path, Case("a", "Why.", (SyntheticClip(1),), path))
    assert path.read_text() == "mine"


def test_audio_from_elsewhere_is_copied_beside_the_case(tmp_path):
    (tmp_path / "far.wav").write_bytes(b"audio")
    path = tmp_path / "cases" / "a.toml"
    save_case(path, Case("a", "Why.", (Recording(tmp_path / "far.wav", text="hi"),), path))
    [clip] = load_cases([path])[0].clips
    assert (clip.path, clip.text) == (tmp_path / "cases/a-clips/1.wav", "hi")
    assert clip.path.read_bytes() == b"audio"
    assert str(tmp_path) not in path.read_text()


def test_a_failed_save_leaves_no_file(tmp_path):
    path = tmp_path / "cases" / "a.toml"
    with pytest.raises(UsageError):
        save_case(path, Case("a", "Why.", (Recording(tmp_path / "gone.wav"),), path))
    assert not [each for each in tmp_path.rglob("*") if each.is_file()]


def test_any_name_gives_an_id():
    assert [case_id_from(name) for name in ("v1.2", "../my log (2)", "日志")] == ["v1.2", "my-log-2", "case"]
