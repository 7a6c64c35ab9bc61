import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddclip.errors import UsageError
from oddclip.known.failures import Failure, Scope, read_failures
from oddclip.known.recording import Observation, merged, record

SIGNATURES = [None, 'E | a.py:f | say "é" \\ N', "E | a.py:g | other", "nonfinite | loss"]
SCOPES = [Scope(), Scope("1.0", "cuda", {"precision": "bf16", "a b": 0.5}, 3)]
observations = st.builds(
    Observation,
    step=st.sampled_from(["a/b", "a/c"]),
    case=st.sampled_from(["x", "y", "z"]),
    scope=st.sampled_from(SCOPES),
    verdict=st.just("crashed"),
    signature=st.sampled_from(SIGNATURES),
)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.lists(observations, max_size=6), min_size=1, max_size=4))
def test_the_file_holds_the_last_word_on_each_case(tmp_path_factory, runs):
    path = tmp_path_factory.mktemp("known") / "known.toml"
    for run in runs:
        record(path, run)
    last = {(seen.step, seen.case, seen.scope): seen.signature for run in runs for seen in run}
    filed = [((f.step, case, f.scope), f.signature) for f in read_failures(path) for case in f.cases]
    assert len(filed) == len(dict(filed))
    assert dict(filed) == {key: signature for key, signature in last.items() if signature}


def test_a_cause_is_lent_only_where_the_signature_has_a_place():
    written = [Failure("a/b", each, "crashed", ("x",), cause="Why.") for each in SIGNATURES[2:]]
    seen = [Observation("a/c", str(each), Scope(), "crashed", each) for each in SIGNATURES[2:]]
    assert [entry.cause for entry in merged(written, seen)[2:]] == ["Why.", ""]


def test_a_fixed_defect_keeps_its_written_cause(tmp_path):
    path = tmp_path / "known.toml"
    record(path, [Observation("a/b", "x", Scope(), "crashed", "E | a.py:f | m")])
    path.write_text(path.read_text().replace('cause = ""', 'cause = "Why."'))
    record(path, [Observation("a/b", "x", Scope(), "trained", None)])
    assert [(entry.cause, entry.cases) for entry in read_failures(path)] == [("Why.", ())]


def test_an_entry_for_an_error_is_refused(tmp_path):
    path = tmp_path / "known.toml"
    path.write_text('[[failure]]\nstep = "a/b"\nsignature = "s"\nverdict = "error"')
    with pytest.raises(UsageError, match=r"failure\[1\].verdict: .*never excused"):
        read_failures(path)
