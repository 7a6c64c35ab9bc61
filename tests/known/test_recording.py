from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddclip.errors import UsageError
from oddclip.known.failures import Failure, Scope, read_baseline, read_failures
from oddclip.known.recording import Observation, merged, prune, record

SIGNATURES = [None, 'E | a.py:f | say "é" \\ N', "E | a.py:g | other", "nonfinite | loss"]
SCOPES = [Scope(), Scope("1.0", "cuda", {"precision": "bf16", "a b": 0.5}, 3, "valid", 2)]
observations = st.builds(
    Observation,
    step=st.sampled_from(["a/b", "a/c"]),
    case=st.sampled_from(["x", "y", "z"]),
    scope=st.sampled_from(SCOPES),
    verdict=st.sampled_from(["trained", "rejected"]),
    signature=st.sampled_from(SIGNATURES),
).map(lambda seen: replace(seen, verdict="crashed") if seen.signature else seen)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.lists(observations, max_size=6), min_size=1, max_size=4),
    st.sampled_from(["", "format = 1\n"]),
)
def test_the_file_holds_the_last_word_on_each_case(tmp_path_factory, runs, start):
    path = tmp_path_factory.mktemp("known") / "known.toml"
    path.write_text(start)
    for run in runs:
        record(path, run)
    last = {(seen.step, seen.case, seen.scope): seen.signature for run in runs for seen in run}
    filed = [((f.step, case, f.scope), f.signature) for f in read_failures(path) for case in f.cases]
    assert len(filed) == len(dict(filed))
    assert dict(filed) == {key: signature for key, signature in last.items() if signature}
    verdicts = {(seen.step, seen.case, seen.scope): seen.verdict for run in runs for seen in run}
    baseline = read_baseline(path)
    passes = {(p.step, case, p.scope): each for p in baseline.passes for case, each in p.verdicts.items()}
    assert passes == {key: verdict for key, verdict in verdicts.items() if not last[key]}
    upgraded = {(u.step, case, u.scope) for u in baseline.upgrades for case in u.cases}
    assert upgraded == (set(last) if start else set())


def test_a_cause_is_lent_only_where_the_signature_has_a_place():
    written = [Failure("a/b", each, "crashed", ("x",), cause="Why.", finding="f") for each in SIGNATURES[2:]]
    seen = [Observation("a/c", str(each), Scope(), "crashed", each) for each in SIGNATURES[2:]]
    assert [(each.cause, each.finding) for each in merged(written, seen)[2:]] == [("Why.", "f"), ("", None)]


def test_a_fixed_defect_keeps_its_written_cause(tmp_path):
    path = tmp_path / "known.toml"
    record(path, [Observation("a/b", "x", Scope(), "crashed", "E | a.py:f | m")])
    path.write_text(path.read_text().replace('cause = ""', 'cause = "Why."\nfinding = "f"'))
    record(path, [Observation("a/b", "x", Scope(), "trained", None)])
    assert [(each.cause, each.finding, each.cases) for each in read_failures(path)] == [("Why.", "f", ())]


def test_an_entry_for_an_error_is_refused(tmp_path):
    path = tmp_path / "known.toml"
    path.write_text('[[failure]]\nstep = "a/b"\nsignature = "s"\nverdict = "error"')
    with pytest.raises(UsageError, match=r"failure\[1\].verdict: .*never excused"):
        read_failures(path)


def test_tables_that_were_written_by_hand_in_any_order_are_updated(tmp_path):
    path = tmp_path / "known.toml"
    failure = '[[failure]]\nstep = "a/b"\nsignature = "{0}"\nverdict = "crashed"\ncases = ["{0}"]  # {0}\n'
    passes = '[[passes]]\nstep = "a/b"\ntrained = ["{0}"]\n'
    path.write_text(failure.format("w") + passes.format("x") + failure.format("y") + passes.format("z"))
    record(path, [Observation("a/b", case, Scope(), "rejected", None) for case in "wz"])
    baseline = read_baseline(path)
    assert [each.cases for each in baseline.failures] == [("y",)]
    assert [each.verdicts for each in baseline.passes] == [{"x": "trained", "w": "rejected", "z": "rejected"}]
    assert "# y" in path.read_text()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("format = 3", "format: is 3.*upgrade oddclip"),
        ("edition = 0", "edition: found 0"),
        ('[[passes]]\nstep = "a/b"\ncrashed = ["x"]', r"passes\[1\].crashed: unknown key"),
        ('[[passes]]\nstep = "a/b"\ntrained = ["x"]\nrejected = ["x"]', "keep it in one list"),
        ('[[upgraded]]\nstep = "a/b"', r"upgraded\[1\].edition: is missing"),
    ],
)
def test_a_wrong_baseline_is_refused_with_its_place(tmp_path, text, complaint):
    (tmp_path / "known.toml").write_text(text)
    with pytest.raises(UsageError, match=complaint):
        read_baseline(tmp_path / "known.toml")


def test_a_released_file_whose_failures_were_all_fixed_takes_new_ones(tmp_path):
    path = tmp_path / "known.toml"
    path.write_text("failure = []\n# Known failures.\nformat = 1\n")
    record(path, [Observation("a/b", "x", Scope(), "crashed", "s")])
    assert (read_baseline(path).edition, read_failures(path)[0].cases) == (1, ("x",))


def test_removing_an_entry_keeps_the_comment_above_the_next(tmp_path):
    path = tmp_path / "known.toml"
    record(path, [Observation("a/b", case, Scope(), "crashed", case) for case in "xy"])
    record(path, [Observation("a/b", "z", Scope(), "trained", None)])
    first, _, second = path.read_text().rpartition("[[failure]]")
    second = second.replace("[[passes]]", "# on z\n[[passes]]")
    path.write_text(f"{first}# on y\n[[failure]]{second}")
    prune(path, [Observation("a/b", "x", Scope(), "trained", None)])
    assert "\n\n# on y\n[[failure]]" in path.read_text()
    prune(path, [Observation("a/b", "y", Scope(), "trained", None)])
    assert "\n\n# on z\n[[passes]]" in path.read_text()
