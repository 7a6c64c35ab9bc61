"""sweep, shrink and check on a command: when they probe, and that they honour phases and ranks."""

import json

import numpy as np
import pytest
import soundfile

from oddclip import Session
from oddclip.errors import UsageError
from oddclip.runner.workers import WorkerManager
from training_script import COMMAND, FLAGS, LOSS, call_printed, name_command

pytestmark = pytest.mark.usefixtures("training_script")


def session_in(project, **settings):
    return Session(folder=project.folder, loss=LOSS, workers=1, **settings)


def verdicts(report):
    return [block.verdict for block in report.seen]


def test_a_sweep_finds_the_limit_of_a_command_and_gives_each_rank_a_clip(project):
    with session_in(project, ranks=2) as session:
        report = session.sweep(COMMAND, min=398, max=401, seeds=1)
    assert (report.advice.first, report.count, report.ranks) == (400, 2, 2)


def test_a_sweep_probes_only_on_request_and_so_does_its_repetition(project):
    limits = {"min": "6s", "max": "6s", "seeds": 1}
    with session_in(project) as plain, session_in(project, probes=True) as probing:
        assert verdicts(plain.sweep(COMMAND, **limits)) == ["trained"]
        probed = probing.sweep(COMMAND, **limits)
        assert verdicts(probed) == ["dropped"]
        project.write("before.json", json.dumps(probed.to_json()))
        assert verdicts(plain.sweep(COMMAND, against="before.json")) == ["dropped"]
    with session_in(project, phase="valid") as session, pytest.raises(UsageError, match="--phase train"):
        session.sweep(COMMAND, against="before.json")


@pytest.mark.parametrize(("phase", "found"), [("train", "trained"), ("all", "crashed")])
def test_a_sweep_honours_the_phase(project, phase, found):
    with session_in(project, phase=phase) as session:
        assert verdicts(session.sweep(COMMAND, vary="chars", max=0, seeds=1)) == [found]


@pytest.mark.slow
def test_shrink_keeps_probing_for_what_a_probe_found_and_its_rerun_shows_it(project):
    name_command(project)
    found = json.loads(project.call("shrink", "asr", "2s", "500,rate=8000,channels=2", "--json").stdout)
    assert (found["verdict"], [clip["spec"] for clip in found["clips"]]) == ("misread", ["400,rate=8000"])
    assert call_printed(project, found["rerun"]).stdout.startswith("asr  misread")
    unprobed = project.call("shrink", "asr", "500,rate=8000", "--no-probes")
    assert (unprobed.returncode, "nothing to shrink" in unprobed.stdout) == (0, True)


def test_shrink_does_not_probe_on_the_way_to_a_crash(project):
    with session_in(project) as session:
        jobs, run_each = [], session.pool.run_each
        session.pool.run_each = lambda some, *rest: (jobs.extend(some), run_each(some, *rest))[1]
        assert [clip.samples for clip in session.shrink(COMMAND, "2s", "300").clips] == [0]
    assert {job.probes for job in jobs} == {False}


def test_shrink_takes_the_phase_and_ranks_of_a_case_unless_a_flag_says_otherwise(project):
    name_command(project)
    case = 'id = "mine"\nwhy = "x"\nstep = "asr"\nclips = ["0,chars=0", "0"]\nphase = "valid"\nranks = 2'
    project.write("mine.toml", f"format = 1\n[[case]]\n{case}\n")
    with session_in(project) as session:
        result = session.shrink("mine.toml").result
    assert (result.phase, result.ranks, result.raised.count("error_rate")) == ("valid", 2, 1)
    assert "--phase valid --ranks 2" in result.rerun
    with session_in(project, phase="train", ranks=1) as session:
        result = session.shrink("mine.toml").result
    assert (result.phase, result.ranks) == ("train", 1)


def write_dataset(project, clips):
    rng, lines = np.random.default_rng(0), []
    for number, (seconds, rate, text) in enumerate(clips):
        path = project.folder / f"{number}.flac"
        soundfile.write(path, rng.normal(0, 0.1, int(seconds * rate)), rate)
        lines.append(json.dumps({"audio_filepath": str(path), "duration": seconds, "text": text}))
    return project.write("data.json", "\n".join(lines))


@pytest.mark.slow
def test_check_names_silent_faults_in_real_recordings_and_says_what_to_do(project):
    healthy = [(1 + number / 10, 16000, "some words") for number in range(30)]
    odd = [(2, 8000, "some words"), (7, 16000, "some words"), (2.05, 16000, "да нет даже")]
    path = write_dataset(project, healthy + odd)
    with session_in(project) as session:
        report = session.check(COMMAND, path)
    groups = {group.cause: group for group in report.groups if group.list == "failing"}
    assert [(clip.line, clip.verdict, clip.reason_code) for clip in report.failing] == [
        (31, "misread", "rate_ignored"),
        (32, "dropped", "audio_cut"),
        (33, "dropped", "transcript_unused"),
    ]
    assert "ignores their rate" in groups["rate"].remedy
    assert groups["too-long"].remedy.startswith("split clips over 5 s,")
    assert "vocabulary" in groups["characters"].remedy


@pytest.mark.slow
def test_check_honours_no_probes_the_phase_and_ranks(project):
    write_dataset(project, [(2, 16000, "some words"), (2, 8000, "some words"), (2, 16000, "")])
    done = project.call("check", COMMAND, "data.json", *FLAGS, "--no-probes", "--json", "--ranks", 2)
    assert (done.returncode, json.loads(done.stdout)["smallest_batch"]) == (0, 2)
    done = project.call("check", COMMAND, "data.json", *FLAGS, "--no-probes", "--json", "--phase", "all")
    assert [(clip["line"], clip["verdict"]) for clip in json.loads(done.stdout)["failing"]] == [
        (3, "crashed")
    ]


@pytest.mark.slow
def test_check_blames_no_ordinary_clip_and_probes_few_of_them(project, monkeypatch):
    rng = np.random.default_rng(0)
    words = ["The", "quick", "fox,", "dog's", "back.", "42", "café", "WHY?"]
    lengths = rng.uniform(1, 5, 100).tolist()
    path = write_dataset(
        project, [(each, 16000, " ".join(rng.choice(words, int(3 * each)))) for each in lengths]
    )
    runs, run = [], WorkerManager.run
    monkeypatch.setattr(WorkerManager, "run", lambda *arguments: (runs.append(1), run(*arguments))[1])
    with session_in(project) as session:
        report = session.check(COMMAND, path)
    assert report.counts.failing == 0
    assert report.runs < len(runs) < 2.5 * report.runs


def test_check_says_what_it_could_not_probe(project):
    path = write_dataset(project, [(2, 8000, "some words")])
    with Session(folder=project.folder, workers=1) as session:
        assert any("no loss was seen" in note for note in session.check(COMMAND, path).notes)
