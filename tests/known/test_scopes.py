"""What a record in one scope, with or without probes, means for a run in another."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from oddclip.cases.case import Case
from oddclip.files.paths import bundled
from oddclip.judge.verdict import Reason, Verdict
from oddclip.known import editions
from oddclip.known.assessment import assess
from oddclip.known.failures import RECORDABLE, Baseline, Failure, Passes, Scope, read_baseline
from oddclip.known.recording import Extent, observe, prune, record
from oddclip.reports.results_file import EarlierRun
from oddclip.runner.result import Result

CASE = Case("x", "", (), Path("cases.toml"))
HERE = Scope()
TRAINED = Result(Verdict.TRAINED, "finite", step="a/b", reason_code="finite")
REJECTED = replace(TRAINED, verdict=Verdict.REJECTED, reason_code="clear_error")
CRASHED = replace(
    TRAINED, verdict=Verdict.CRASHED, signature="E | a.py:f | m", reason_code="accidental_error"
)
CUT = replace(
    TRAINED,
    verdict=Verdict.DROPPED,
    signature="dropped | cut",
    reason_code="audio_cut",
    probes=[{"reached": False}],
)
FIRST_REASONS = """finite data_path_only clear_error declared_clear announced accidental_error unclear_error
    declared_crash died nonfinite_loss nonfinite_gradient clips_left_out no_update zero_gradient time_limit
    memory_limit out_of_memory"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "known.toml"


def save(path, result, scope=HERE, *, probes=True, extent=None):
    record(path, [observe(result, CASE, scope, probed=probes)], extent)


def assessed(path, result, scope=HERE, *, probes=True, case=CASE):
    return assess(result, case, [read_baseline(path)], scope, probes=probes)


def test_each_reason_that_the_first_edition_lacked_is_in_the_table():
    judged = {reason.value for reason in Reason if reason.verdict in RECORDABLE}
    assert not judged - {*FIRST_REASONS.split(), *editions.NEWER_REASONS}, "add it to NEWER_REASONS"


@pytest.mark.parametrize("other", [Scope(phase="valid"), Scope(ranks=2)])
def test_a_phase_or_a_number_of_ranks_has_a_record_of_its_own(path, other):
    save(path, CRASHED)
    assert assessed(path, CRASHED, other).objection
    save(path, TRAINED, other)
    prune(path, [observe(TRAINED, CASE, other, probed=True)])
    assert assessed(path, CRASHED).known
    assert assessed(path, REJECTED, other).objection


@pytest.mark.parametrize(
    ("scope", "fails"),
    [(Scope(release="2.0"), True), (Scope(device="cuda"), True), (Scope(options={"least": 1}), False)],
)
def test_a_pass_holds_on_another_release_or_device_unless_it_is_shipped(path, scope, fails):
    save(path, TRAINED)
    assert bool(assessed(path, REJECTED, scope).objection) == fails
    shipped = replace(read_baseline(path), path=bundled("fixtures") / "a/known.toml")
    assert not assess(REJECTED, CASE, [shipped], scope).objection


def test_a_failure_known_elsewhere_does_not_excuse_a_case_that_trained_here(path):
    save(path, CRASHED, Scope(device="cuda"))
    assert assessed(path, CRASHED).known
    save(path, TRAINED)
    assert assessed(path, CRASHED).objection


def test_a_pass_in_the_users_file_outweighs_the_toolkits_failure():
    shipped = Baseline(failures=(Failure("a/b", CRASHED.signature, "crashed", ("x",)),))
    own = Baseline(passes=(Passes("a/b", HERE, {"x": "trained"}),))
    assert not assess(TRAINED, CASE, [own, shipped], HERE).objection
    assert assess(CRASHED, CASE, [own, shipped], HERE).objection


def test_a_run_without_probes_leaves_what_they_found(path):
    save(path, CUT)
    before = path.read_text()
    assert not assessed(path, TRAINED, probes=False).objection
    assert "is gone" in assessed(path, TRAINED).objection
    save(path, TRAINED, probes=False)
    prune(path, [observe(TRAINED, CASE, HERE, probed=False)])
    assert path.read_text() == before


def test_a_record_without_probes_does_not_end_their_grace(path):
    path.write_text("format = 1\n")
    save(path, TRAINED, probes=False)
    assert assessed(path, CUT).grace == "the check is new since the baseline was recorded"
    assert assessed(path, replace(CUT, reason_code="loss_zeroed", probes=[])).objection
    save(path, TRAINED)
    assert assessed(path, CUT).objection


def test_a_whole_record_of_one_step_ends_the_grace_of_its_edge_cases_there(path):
    path.write_text("format = 1\n")
    save(path, TRAINED, extent=Extent({"a/b": {"x"}, "a/c": {"x"}}, ["a/b", "a/c"]))
    assert read_baseline(path).edition == 1
    assert assessed(path, CUT, case=replace(CASE, id="written-later")).objection
    assert assessed(path, CUT, Scope(release="2.0", seed=1)).objection
    assert assessed(path, CUT, Scope(device="cuda")).grace
    assert assessed(path, CUT, case=replace(CASE, id="a batch in a test", source=Path())).grace


def test_a_known_crash_that_became_silent_is_no_work_of_the_upgrade(path):
    save(path, CRASHED)
    path.write_text(path.read_text().replace("edition = 2", "edition = 1"))
    assert "changed" in assessed(path, CUT).objection


def test_a_revised_step_may_change_any_verdict(path, monkeypatch):
    save(path, CRASHED)
    path.write_text(path.read_text().replace("edition = 2", "edition = 1"))
    changed = [TRAINED, replace(CRASHED, signature="other")]
    assert all(assessed(path, each).objection for each in changed)
    monkeypatch.setitem(editions.REVISED_STEPS, "a/b", 2)
    assert not any(assessed(path, each).objection for each in changed)


@pytest.mark.parametrize("code", [Reason.ANNOUNCED, Reason.ZEROING_ANNOUNCED])
def test_a_loss_that_a_newer_check_finds_in_the_log_is_no_new_refusal_against_released_results(
    tmp_path, code
):
    earlier = tmp_path / "earlier.json"
    earlier.write_text(json.dumps({"results": [TRAINED.to_json()]}))
    told = replace(TRAINED, verdict=Verdict.FILTERED, reason_code=Reason.ANNOUNCED)
    found = replace(told, reason_code=code, probes=CUT.probes if code == Reason.ANNOUNCED else [])
    assert [bool(EarlierRun(earlier).judge(each, tmp_path).objection) for each in (told, found)] == [
        True,
        False,
    ]


def test_an_empty_file_gives_no_grace(path):
    path.touch()
    assert assessed(path, CUT).objection
