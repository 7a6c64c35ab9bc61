import gzip
import json
import subprocess

import pytest

import oddclip
from oddclip.triaging.triage import Likeness, likeness

LOG = """\
Traceback (most recent call last):
  File "/env/site-packages/kit/layers.py", line 80, in subsample
    return self.conv(x)
  File "/env/site-packages/torch/nn/modules/conv.py", line 370, in _conv_forward
    return F.conv1d(
RuntimeError: Kernel size can't be greater than actual input size
"""
SIGNATURE = "RuntimeError | layers.py:subsample | Kernel size can't be greater than actual input size"


@pytest.fixture
def kit(project):
    project.write("kit/steps.py", "def ctc(batch): ...\n")
    project.write(
        "kit/toolkit.toml",
        """\
        [steps.ctc]
        run = "steps.py:ctc"
        [[overrides]]
        pattern = "choose a window"
        verdict = "rejected"
        reason = "its manual explains this"
        """,
    )
    project.write(
        "kit/known.toml",
        f"""\
        [[failure]]
        step = "kit/ctc"
        signature = "{SIGNATURE}"
        verdict = "crashed"
        cases = ["tiny"]
        """,
    )
    project.write(
        "cases/kit-7.toml",
        f"""\
        [report]
        url = "https://example.org/kit/7"
        cause = "Two convolutions need seven frames."
        signature = "{SIGNATURE.replace("subsample", "forward")}"
        [[case]]
        id = "kit-7"
        why = "Six frames."
        step = "kit/ctc"
        clips = ["960"]
        twin = {{ clips = ["1120"] }}
        """,
    )
    project.write("pyproject.toml", '[tool.oddclip]\ntoolkits = ["kit"]\ncases = ["cases"]\n')
    return project


def triage(project, text):
    found = oddclip.Session(folder=project.folder).triage(project.write("crash.log", text))
    return found.exit_status, found.to_json()


@pytest.mark.parametrize(("text", "status", "code"), [(LOG, 1, "accidental_error"), ("all is well", 0, None)])
def test_the_function_has_the_keys_of_the_command_as_attributes(kit, text, status, code):
    process = kit.start("triage", "-", "--json", stdin=subprocess.PIPE)
    printed = json.loads(process.communicate(text)[0])
    found = oddclip.triage(text, folder=kit.folder)
    assert (process.returncode, found.reason_code) == (status, code)
    assert printed == found.to_json()
    assert [key for key in printed if not hasattr(found, key)] == []
    assert [match.case for match in found.matches] == [match["case"] for match in printed["matches"]]


def test_a_file_is_not_taken_for_text_nor_text_for_a_file(kit):
    with pytest.raises(oddclip.UsageError, match="text as a str"):
        oddclip.triage(kit.write("crash.log", LOG))
    with pytest.raises(oddclip.UsageError, match="text as a str"):
        oddclip.Session().triage(LOG)
    with pytest.raises(oddclip.UsageError, match="no use for timeout"):
        oddclip.triage(LOG, timeout=3)


def test_the_next_command_carries_the_flags_that_the_project_does_not_give(kit):
    (kit.folder / "pyproject.toml").unlink()
    found = oddclip.triage(LOG, folder=kit.folder, toolkits="kit", cases="cases", no_known=True)
    assert found.known == ["kit-7"]
    assert found.next == "oddclip run kit/ctc -k kit-7 --toolkits kit --cases cases --no-known"
    unknown = oddclip.triage("KeyError: 'nothing'", folder=kit.folder, toolkits="kit")
    assert unknown.next == "oddclip new - --toolkits kit"


def test_cases_match_by_their_reported_and_their_live_signature(kit):
    status, found = triage(kit, LOG)
    assert (status, found["verdict"], found["signature"]) == (1, "crashed", SIGNATURE)
    assert (found["type"], found["file"], found["function"]) == ("RuntimeError", "conv.py", "_conv_forward")
    assert found["known"] == ["kit-7", "tiny"]
    assert "too short for a convolution" in found["explanation"]


def test_the_text_gives_the_cause_and_a_command(kit):
    process = kit.start("triage", "-", stdin=subprocess.PIPE)
    shown = process.communicate(LOG)[0]
    assert "  cause     Two convolutions need seven frames.\n" in shown
    assert "  rerun     oddclip run kit/ctc -k kit-7\n" in shown


def test_a_known_failure_shows_where_a_flattened_message_ends(kit):
    assert triage(kit, " ".join(LOG.split()) + " on both machines")[1]["signature"] == SIGNATURE


def test_a_known_failure_restores_the_underscores_that_a_paste_lost(kit):
    known = kit.folder / "kit" / "known.toml"
    known.write_text(known.read_text().replace(":subsample", ":_sub_sample"))
    assert "layers.py:_sub_sample" in triage(kit, LOG)[1]["signature"]


def test_of_reports_with_one_signature_the_one_with_the_logs_figures_comes_first(kit):
    other = (kit.folder / "cases" / "kit-7.toml").read_text().replace("kit-7", "kit-9")
    kit.write("cases/kit-9.toml", other.replace("seven frames", "1120 samples"))
    assert triage(kit, f"My clips have 1120 samples.\n{LOG}")[1]["known"] == ["kit-9", "kit-7", "tiny"]


def test_the_same_message_from_other_code_is_only_similar(kit):
    shown = kit.call("triage", kit.write("crash.log", LOG.replace("kit/layers", "other/model"))).stdout
    assert "no case fails in this way" in shown
    assert "from other code on kit/ctc" in shown


def test_a_toolkits_overrides_apply_to_its_logs_alone(kit):
    log = LOG.replace("Kernel size can't be greater", "choose a window smaller")
    assert triage(kit, log)[1]["verdict"] == "rejected"
    assert triage(kit, log.replace("kit/", "other/"))[1]["verdict"] == "crashed"


def test_text_with_no_error_says_so(project):
    status, found = triage(project, "Epoch 1: loss 2.5\n")
    assert (status, found["verdict"], found["known"]) == (0, None, [])
    assert "no error found" in project.call("triage", "crash.log").stdout


def test_a_gzipped_log_is_read_and_a_broken_one_refused(project):
    packed = project.folder / "crash.log.gz"
    packed.write_bytes(gzip.compress(LOG.encode()))
    assert SIGNATURE in project.call("triage", packed).stdout
    packed.write_bytes(packed.read_bytes()[:40])
    for name in (packed.name, "missing.log", "."):
        done = project.call("triage", name)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        assert f"{name}: cannot read it" in done.stderr


RECORDED = "ValueError | data_set.py:_load | the audio of N has too few frames for this model"


@pytest.mark.parametrize(
    ("logged", "expected"),
    [
        (RECORDED, Likeness.IDENTICAL),
        (RECORDED.replace("_", ""), Likeness.SAME),
        (RECORDED.removesuffix(" for this model"), Likeness.SAME),
        (RECORDED.replace("this model", "the model"), Likeness.SAME),
        (RECORDED.replace("_load", "read"), Likeness.SAME),
        (RECORDED.replace("ValueError", "AssertionError"), Likeness.SAME),
        (RECORDED.replace("data_set.py:_load", "?"), Likeness.SAME),
        (RECORDED.replace("data_set", "model"), Likeness.ELSEWHERE),
        ("ValueError | data_set.py:_load | the audio", Likeness.NONE),
        ("ValueError | data_set.py:_load | the transcript is empty", Likeness.NONE),
        ("crashed | feats | SIGSEGV", Likeness.NONE),
    ],
)
def test_likeness(logged, expected):
    assert likeness(logged, RECORDED) == expected


def test_a_signal_identifies_a_failure_only_in_a_named_program():
    assert likeness(*["crashed | feats | SIGSEGV"] * 2) == Likeness.IDENTICAL
    assert likeness(*["crashed | python | SIGSEGV"] * 2) == Likeness.ELSEWHERE
