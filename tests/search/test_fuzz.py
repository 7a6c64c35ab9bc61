"""`fuzz` on real processes. Searches are bounded by runs, so no test depends on the machine's speed."""

import json
import signal
from random import Random

import pytest

from oddclip import Session, UsageError
from oddclip.clips.spec import format_clips, parse_clips
from oddclip.runner.fitting import Fit
from oddclip.search.fuzz import campaign
from oddclip.search.fuzz.batches import Hints, Mutator
from oddclip.search.fuzz.trace import read_trace
from oddclip.toolkits.commands import command_step
from training_script import COMMAND, LOSS, call_printed

SCRIPT = """
    import json, os, sys
    train, valid = ([json.loads(line) for line in open(path)] for path in sys.argv[2::2])
    for row in train[int(os.environ.get("RANK", 0)) :: int(os.environ.get("WORLD_SIZE", 1))]:
        samples = round(row["duration"] * 16000)
        assert samples != 54321
    print("loss=1.0")
    for row in valid:
        assert len(row.get("text", "")) != 123
"""


def failing_if(project, condition):
    source = f"""
        def step(batch):
            for clip in batch.clips:
                frames = clip.samples // 160
                if {condition}:
                    [][0]
            return 1.0
    """
    return project.step(source).id


def fuzz(project, step, runs=160, *, workers=2, settings=None, **flags):
    with Session(folder=project.folder, workers=workers, **{"probes": False, **(settings or {})}) as session:
        return session.fuzz(step, **{"budget": "10m", "max_runs": runs, "corpus": "corpus.json", **flags})


@pytest.mark.parametrize(
    ("condition", "smallest"),
    [
        ("clip.samples == 77777", ["77777"]),
        ("clip.samples % 1999 == 1234", ["1234"]),
        ("frames == 613", ["98080"]),
        ("clip.sample_rate == 11025 and clip.channels == 5", ["0,rate=11025,channels=5"]),
        ("len(batch.clips) == 23", ["0,count=23"]),
        ("len(clip.text) == 321", ["0,chars=321"]),
    ],
)
def test_it_solves_for_what_the_step_compares_and_shrinks_it(project, condition, smallest):
    report = fuzz(project, failing_if(project, condition), runs=96)
    assert [(each.verdict, each.clips, each.shrunk) for each in report.findings] == [
        ("crashed", smallest, True)
    ]
    assert report.exit_status == 1


def test_it_tries_the_words_that_the_step_looks_for(project):
    (finding,) = fuzz(project, failing_if(project, '"<|eot|>" in clip.text'), runs=240).findings
    assert finding.clips == ["0,text=<|eot|>"]


def test_it_solves_for_loudness(project):
    step = project.step("""
        import soundfile

        def step(batch):
            for clip in batch.clips:
                if os.path.getsize(clip.path) > 30000:
                    peak = float(abs(soundfile.read(clip.path)[0]).max())
                    if 0.0016 < peak < 0.0020:
                        [][0]
            return 1.0
    """)
    (finding,) = fuzz(project, step.id, runs=64).findings
    assert "gain=" in finding.clips[0]


def test_a_seed_that_matters_is_kept_and_gets_a_twin(project):
    (finding,) = fuzz(
        project, failing_if(project, "batch.seed == 4321 and len(batch.clips) < 4"), runs=48, save="cases"
    ).findings
    assert finding.seed == 4321
    assert call_printed(project, finding.rerun).returncode == 1
    _, results = project.run_json("train.py:step", "--cases", "cases", "-k", "crashed")
    assert [each["verdict"] for each in results.values()] == ["crashed", "trained"]


def test_a_sound_step_has_no_findings_and_a_seed_gives_one_search_on_any_workers(project):
    step = failing_if(project, "frames % 7 > 7")
    corpora = []
    for workers, seed in ((1, 5), (2, 5), (2, 6)):
        report = fuzz(project, step, runs=66, workers=workers, fresh=True, settings={"seed": seed})
        assert (report.findings, report.exit_status, report.stopped) == ([], 0, "out of runs")
        corpora.append(
            [each["clips"] for each in json.loads((project.folder / "corpus.json").read_text())["batches"]]
        )
    assert corpora[0] == corpora[1] != corpora[2]


def test_the_next_run_starts_with_what_failed_and_forgets_what_is_fixed(project):
    first = fuzz(project, failing_if(project, "clip.samples == 77777"), runs=48)
    # No line shows this limit, so only the corpus can lead there.
    hidden = failing_if(project, "str(clip.samples).count('7') > 4")
    second = fuzz(project, hidden, runs=19)
    assert (second.resumed, second.findings[0].clips) == (first.batches, ["77777"])
    assert not fuzz(project, failing_if(project, "False"), runs=19).findings
    assert json.loads((project.folder / "corpus.json").read_text())["failing"] == []


def test_a_saved_case_fails_its_twin_trains_and_once_recorded_it_is_known(project):
    step = failing_if(project, "clip.samples == 77777")
    words = ("fuzz", step, "--max-runs", "48", "--corpus", "corpus.json", "--save", "cases", "--no-probes")
    done = project.call(*words, "--json")
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["known"], finding["twin"]) == (1, False, ["77776"])
    saved = project.folder / finding["saved"]
    _, results = project.run_json(
        step, "--cases", "cases", "-k", saved.stem, "--record", "--known", "known.toml"
    )
    assert [each["verdict"] for each in results.values()] == ["crashed", "trained"]
    saved.write_text(edited := saved.read_text() + "# mine\n")
    again = project.call(*words, "--known", "known.toml")
    assert (again.returncode, saved.read_text()) == (0, edited)
    assert "0 new failures and 1 known" in again.stdout


def test_a_failure_that_does_not_show_again_is_no_finding(project):
    step = project.step("""
        def step(batch):
            mark = os.path.join(os.path.dirname(__file__), "failed")
            if len(batch.clips) == 3 and not os.path.exists(mark):
                open(mark, "w").close()
                [][0]
            return 1.0
    """)
    report = fuzz(project, step.id, runs=32, workers=1)
    assert (report.findings, report.exit_status) == ([], 0)
    assert [each.error_type for each in report.unconfirmed] == ["IndexError"]


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "findings"), [(60, ["hung"]), (0.8, [])])
def test_a_hang_counts_only_at_the_whole_time_limit(project, monkeypatch, seconds, findings):
    monkeypatch.setattr(campaign, "_PATIENCE", 0)
    monkeypatch.setattr(campaign, "_LEAST_SECONDS", 0.4)
    step = project.step(f"def step(batch):\n    time.sleep({seconds} * (batch.seed == 1))\n    return 1.0")
    report = fuzz(project, step.id, runs=19, settings={"timeout": 4})
    assert [each.verdict for each in report.findings] == findings
    assert findings or [each.verdict for each in report.unconfirmed] == ["hung"]


def test_ctrl_c_keeps_what_was_found(project):
    step = failing_if(project, "clip.samples == 77777")
    process = project.start("fuzz", step, "--corpus", "corpus.json", "--save", "cases", "--json")
    assert any(line.startswith("found crashed") for line in process.stderr)
    process.send_signal(signal.SIGINT)
    report = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, report["stopped"]) == (130, "interrupted")
    assert (project.folder / report["findings"][0]["saved"]).is_file()
    assert json.loads((project.folder / "corpus.json").read_text())["failing"]
    assert not project.leftovers()


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"phase": "valid"}, {"ranks": 2}, {"isolation": "process"}], ids=str)
def test_it_follows_a_command_into_validation_ranks_and_other_processes(project, settings):
    project.write("train.py", SCRIPT)
    report = fuzz(project, COMMAND, runs=51, budget="10m", settings={"loss": LOSS, **settings})
    (finding,) = report.findings
    assert ("chars=123" if "phase" in settings else "54321") in " ".join(finding.clips)


def test_a_file_that_is_no_corpus_is_left_alone(project):
    step = failing_if(project, "False")
    for content in ('{"mine": 1}', "not JSON"):
        path = project.write("corpus.json", content)
        with pytest.raises(UsageError, match=r"corpus\.json.*it is no corpus"):
            fuzz(project, step, fresh=True)
        assert path.read_text() == content


def test_a_broken_step_is_an_error_and_not_a_finding(project):
    done = project.call("fuzz", failing_if(project, "True"), "--corpus", "corpus.json")
    assert done.returncode == 3
    assert "the healthy control must train" in done.stderr


def test_whatever_it_makes_the_command_line_can_say(tmp_path):
    fit = Fit(command_step("python train.py {lhotse}", tmp_path), 24000, 2, 3, 0.5, 10)
    mutator = Mutator(fit, Random(0), Hints(words=["a,b=c"]), 0)
    batch, keys = mutator.healthy, set()
    for _ in range(1500):
        batch = mutator.mutated(batch)
        specs = format_clips(batch.clips)
        assert parse_clips(specs) == batch.clips
        keys |= {key for key in ("gain", "offset", "supervisions", "omit") if f",{key}=" in " ".join(specs)}
    assert len(keys) == 4


def test_a_garbled_trace_loses_only_its_garbled_lines():
    rng, whole = Random(0), 'L a\nC a.0 3 4 0\nC a.1 5 0 0 "a b"\nD a.2 7 0 2\nS a.x-0 9\n'
    assert [each[0].outcome for each in read_trace(whole).readings.values()][::2] == [
        "below",
        ("one over", True),
    ]
    for _ in range(500):
        text = "".join(rng.choice([letter] * 9 + ["", " ", "\n", "0", "nan"]) for letter in whole)
        trace = read_trace(f"{text}\n{whole}")
        assert set(read_trace(whole).lines) <= set(trace.features(()))
