"""Commands, flags, JSON keys and ids of release 0.1.0 stay. More may come."""

import pytest

from released.surface import (
    OTHER_CALLS,
    bundled_cases,
    call,
    call_json,
    flags_in,
    lost_keys,
    snapshot,
    staged_digest,
)


@pytest.mark.parametrize("command", snapshot("flags"))
def test_a_command_keeps_its_flags(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    status, page = call(command, "--help")
    assert status == 0
    assert not set(snapshot("flags")[command]) - flags_in(page)


def test_pytest_keeps_its_flags(project):
    assert not set(snapshot("pytest_flags")) - flags_in(project.pytest("--help").stdout)


@pytest.mark.parametrize("name", OTHER_CALLS)
def test_a_command_keeps_its_json_keys(name, stored):
    assert not lost_keys(name, call_json(*OTHER_CALLS[name])[1])


def test_every_step_and_case_is_still_listed(stored):
    listed = call_json("list")[1]
    assert not set(snapshot("steps")) - {step["id"] for step in listed["steps"]}
    assert not set(snapshot("cases")) - {case["id"] for case in listed["cases"]}


def test_every_case_keeps_its_clips():
    released, today = snapshot("cases"), bundled_cases()
    assert {name: today.get(name) for name in released} == released


@pytest.mark.parametrize("spec", snapshot("audio"))
def test_a_clip_keeps_its_bytes_and_its_transcript(spec, tmp_path):
    assert staged_digest(spec, tmp_path / "clips") == snapshot("audio")[spec]


def test_a_test_id_is_the_step_and_the_case(project):
    done = project.call("run", "transformers/wav2vec2-ctc", "--collect-only", "-k", "healthy-mixed-lengths")
    assert "transformers/wav2vec2-ctc::healthy-mixed-lengths" in done.stdout.split()
