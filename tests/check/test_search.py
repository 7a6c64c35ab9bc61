"""The search against steps that run in this process, so that every clip can be run for comparison."""

import json
import math
import random
import re
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import soundfile

import planted_dataset
from oddclip import Session
from oddclip.clips.clip import Recording, SyntheticClip
from oddclip.clips.staging import stage_clips
from oddclip.errors import HarnessError, UsageError
from oddclip.judge.verdict import Verdict
from oddclip.reports.check import CheckReport, merge_shards
from oddclip.reports.check_text import check_page, check_text
from oddclip.runner.result import Result
from oddclip.search.check.audio import by_length
from oddclip.toolkits.commands import command_step
from oddclip.toolkits.toolkit import Function, Step, Toolkit

STEP = Step("test/step", Toolkit("test", Path()), Function(Path(), "step"))


@pytest.fixture(scope="module")
def runs_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("staged")

    def runs_of(function, **options):
        def run(clips):
            for old in folder.iterdir():
                old.unlink()
            staged = stage_clips(clips, folder, seed=0, alphabet=planted_dataset.LETTERS)
            clips = [SimpleNamespace(**vars(clip), path=str(folder / clip.file)) for clip in staged]
            return outcome_of(function, clips, options)

        return run

    return runs_of


def outcome_of(function, clips, options):
    try:
        loss = function(SimpleNamespace(clips=clips, options=options))
    except Exception as error:
        signature = type(error).__name__ + re.sub(r"\S*[\d/]\S*", "", str(error))
        return Result(Verdict.CRASHED, "it raised", str(error), signature)
    if isinstance(loss, Verdict):
        return Result(loss, "the step said so")
    return Result(Verdict.TRAINED, "") if math.isfinite(loss) else Result(Verdict.NONFINITE, "the loss")


class InProcessPool:
    def __init__(self, run, size):
        self._run, self.size = run, size

    def expect_many(self, toolkit):
        pass

    def run(self, job):
        return self._run(job.clips)

    def run_each(self, jobs, deadline=None):
        return ((index, self.run(job)) for index, job in enumerate(jobs))

    def fit(self, job):
        return SimpleNamespace(step=job.step)  # it looks for no other control


def check(run, manifest, workers=1, step=STEP, **flags):
    session = Session()
    session.pool = InProcessPool(run, workers)
    return json.loads("".join(session.check(step, manifest, jobs=1, **flags).json_pieces()))


def typed(result):
    return msgspec.convert(result, CheckReport)


def merge_checks(shards, **flags):
    return merge_shards([(Path(name), typed(result)) for name, result in shards], **flags).to_json()


def ids(result, name="failing"):
    return {row["id"] for row in result[name]}


@cache
def really_failing(manifest, **options):
    rows = [json.loads(line) for line in manifest.read_text().splitlines()]
    clips = [
        SimpleNamespace(id=Path(name).stem, path=str(manifest.parent / name), text=row["text"])
        for row in rows
        for name in [row["audio_filepath"]]
    ]
    return {clip.id for clip in clips if not outcome_of(planted_dataset.step, [clip], options).passed}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return planted_dataset.plant(tmp_path_factory.mktemp("planted"), 3000)


@pytest.fixture(scope="module")
def planted_result(planted, runs_of):
    return check(runs_of(planted_dataset.step), planted, deep=True)


def test_it_names_exactly_the_clips_that_fail_in_at_most_450_runs(planted, planted_result):
    expected = really_failing(planted)
    assert len(expected) > 300
    assert ids(planted_result) == expected
    assert planted_result["runs"] <= 450
    assert planted_result["undecided"] == []
    assert {row["basis"] for row in planted_result["failing"]} == {"run", "inferred"}


@pytest.mark.slow
def test_a_tokenizer_that_no_count_of_characters_follows(planted, runs_of):
    result = check(runs_of(planted_dataset.step, tokenizer="pieces"), planted, workers=3, deep=True)
    assert ids(result) == really_failing(planted, tokenizer="pieces")
    assert result["runs"] <= 1000


def test_each_fault_gets_its_cause(planted_result):
    causes = {}
    for row in planted_result["failing"]:
        causes.setdefault(row["id"].partition("-")[0], set()).add(row["cause"])
    expected = {
        "tiny": "too-short", "long": "too-long", "stutter": "text-too-dense", "wordy": "text-too-long",
        "empty": "no-transcript", "foreign": "characters", "rate": "rate", "stereo": "channels",
        "silent": "silent", "nan": "nonfinite-samples", "missing": "missing", "junk": "unreadable",
        "cutflac": "truncated",
    }  # fmt: skip
    assert {fault: causes[fault] for fault in expected} == {key: {value} for key, value in expected.items()}


def test_the_remedies_state_the_exact_limits(planted_result):
    remedies = " ".join(group["remedy"] for group in planted_result["groups"])
    assert "leave out clips under 0.205 s" in remedies
    assert "split clips over 4 s," in remedies
    assert "'7?é'" in remedies
    assert "<- shortest that trains: 0.205 s" in check_text(typed(planted_result))


def test_groups_and_histogram_add_up(planted_result):
    groups = [group for group in planted_result["groups"] if group["list"] == "failing"]
    failing = planted_result["failing"]
    assert sum(group["count"] for group in groups) == len(failing) == planted_result["counts"]["failing"]
    seconds = [row["seconds"] for row in failing if row["seconds"] is not None]
    assert planted_result["hours_lost"] == pytest.approx(sum(seconds) / 3600)
    assert sum(each["failing"] for each in planted_result["histogram"]) == len(seconds)


def test_a_wrong_stated_duration_is_only_a_warning(planted_result):
    warned = {row["id"] for row in planted_result["warnings"] if row["cause"] == "stated-duration"}
    assert {name.partition("-")[0] for name in warned} == {"misstated", "cut"}
    assert not warned & ids(planted_result)


def test_shards_merge_into_the_whole(tmp_path, runs_of):
    manifest = planted_dataset.plant(tmp_path, 150)
    shards = [
        (f"{n}.json", check(runs_of(planted_dataset.step), manifest, deep=True, shard=f"{n}/2"))
        for n in (2, 1)
    ]
    merged = merge_checks(shards)
    assert (merged["total"], ids(merged)) == (150, really_failing(manifest))
    assert sum(group["count"] for group in merged["groups"] if group["list"] == "failing") == len(ids(merged))
    assert "shard 1/2 is missing" in merge_checks(shards[:1], partial=True)["notes"][-1]
    for files, complaint in [
        (shards[:1], "shard 1/2 is missing"),
        (shards + shards[:1], "name each shard once"),
        ([shards[0], ("x", shards[1][1] | {"step": "other"})], "x: differs from 2.json in its step"),
    ]:
        with pytest.raises(UsageError, match=complaint):
            merge_checks(files)


def write_lengths(folder, lengths, text=lambda number: "hello"):
    soundfile.write(folder / "all.wav", np.full(max(lengths), 0.1), 16000)
    rows = (
        {"id": str(n), "audio_filepath": "all.wav", "offset": 0, "duration": samples / 16000, "text": text(n)}
        for n, samples in enumerate(lengths)
    )
    (folder / "m.json").write_text("\n".join(map(json.dumps, rows)))
    return folder / "m.json"


def samples_of(clip):
    return clip.samples if type(clip) is SyntheticClip else round(clip.duration * 16000)


def failing_if(test, verdict=Verdict.CRASHED):
    return lambda batch: verdict if any(test(clip, batch) for clip in batch.clips) else 1.0


LENGTHS = list(range(100, 20000, 100))


@pytest.mark.parametrize(
    ("test", "most_runs"),
    [
        (lambda samples: False, 80),
        (lambda samples: 100 < samples < 900, 100),  # a hole, with a shorter clip that trains
        (lambda samples: samples < 15000, 100),  # most of the data set
        (lambda samples: samples < 30000, 20),  # all of it
        (lambda samples: samples % 700 in (100, 300), 500),  # no limit at all, so every clip is run
    ],
)
def test_shapes_of_failing_lengths(tmp_path, runs_of, test, most_runs):
    result = check(runs_of(failing_if(lambda clip, _: test(clip.samples))), write_lengths(tmp_path, LENGTHS))
    assert ids(result) == {str(n) for n, samples in enumerate(LENGTHS) if test(samples)}
    assert result["runs"] <= most_runs


def test_a_clip_that_fails_only_beside_a_healthy_one(tmp_path, runs_of):
    step = failing_if(lambda clip, batch: clip.samples < 1000 < batch.clips[-1].samples)
    result = check(runs_of(step), write_lengths(tmp_path, LENGTHS))
    assert [row["batch"] for row in result["failing"]] == ["beside"] * 9


def test_a_step_that_needs_two_clips_is_given_two(tmp_path, runs_of):
    result = check(
        runs_of(failing_if(lambda _, batch: len(batch.clips) < 2)), write_lengths(tmp_path, LENGTHS)
    )
    assert (result["smallest_batch"], result["failing"]) == (2, [])


def test_clips_that_the_toolkit_filters_are_warnings(tmp_path, runs_of):
    step = failing_if(lambda clip, _: clip.samples < 1000, Verdict.FILTERED)
    result = check(runs_of(step), write_lengths(tmp_path, LENGTHS))
    assert (len(result["warnings"]), result["failing"], typed(result).exit_status) == (9, [], 0)


def test_a_filtered_clip_does_not_fail_for_the_empty_batch_that_it_leaves(tmp_path, runs_of):
    def step(batch):
        kept = [clip for clip in batch.clips if clip.samples >= 1000]
        return 1.0 if kept == batch.clips else Verdict.FILTERED if kept else Verdict.DROPPED

    result = check(runs_of(step), write_lengths(tmp_path, LENGTHS))
    assert ([row["verdict"] for row in result["warnings"]], result["failing"]) == (["filtered"] * 9, [])


def test_a_clip_that_is_left_out_in_silence_is_dropped_and_its_filter_is_no_remedy(tmp_path):
    def run(clips):
        kept = [samples_of(clip) <= 64000 for clip in clips]
        if not any(kept):
            return Result(Verdict.CRASHED, "the dataset is empty")
        left_out = Result(Verdict.DROPPED, "", reason_code="clips_left_out")
        return Result(Verdict.TRAINED, "") if all(kept) else left_out

    manifest = write_lengths(tmp_path, [32000] * 40 + [80000] * 18)
    result = check(run, manifest, step=replace(STEP, options={"max_duration": 4}))
    (group,) = result["groups"]
    assert (group["verdict"], group["remedy"]) == ("dropped", "split clips over 4 s, or leave them out")
    assert "18 clips (90 s) will teach the model nothing" in check_text(typed(result))


def test_a_clip_on_which_the_step_itself_breaks_is_undecided(tmp_path, runs_of):
    step = failing_if(lambda clip, _: clip.samples < 1000, Verdict.ERROR)
    result = check(runs_of(step), write_lengths(tmp_path, LENGTHS))
    assert (len(result["undecided"]), result["failing"], typed(result).exit_status) == (9, [], 3)


def test_a_vocabulary_in_the_wrong_case_fails_every_clip_for_its_characters(tmp_path, runs_of):
    step = failing_if(lambda clip, _: clip.text != clip.text.lower())
    result = check(runs_of(step), write_lengths(tmp_path, LENGTHS, lambda _: "Hi"))
    assert [row["cause"] for row in result["failing"]] == ["characters"] * len(LENGTHS)
    assert result["limits"][0]["value"] == "H"


def test_a_word_that_fails_is_not_taken_for_a_limit(tmp_path, runs_of):
    manifest = write_lengths(tmp_path, LENGTHS, lambda number: "an unk" if number % 3 else "a nunk")
    result = check(runs_of(failing_if(lambda clip, _: " unk" in clip.text)), manifest)
    assert ids(result) == {str(n) for n in range(len(LENGTHS)) if n % 3}


def test_many_different_broken_lines_make_few_groups_and_keep_their_reasons(tmp_path, runs_of):
    manifest = write_lengths(tmp_path, [16000])
    broken = "".join(f'\n{{"audio_filepath": "all.wav", "duration": "x{n}"}}' for n in range(30))
    manifest.write_text(manifest.read_text() + broken)
    result = check(runs_of(lambda _: 1.0), manifest)
    assert (result["total"], len(result["groups"]), typed(result).exit_status) == (1, 9, 1)
    assert result["warnings"][-1]["reason"].startswith("line 31 duration is 'x29'")


@pytest.mark.parametrize(("answer", "name"), [(1.0, "unchecked"), (Verdict.CRASHED, "failing")])
def test_a_format_beyond_libsndfile_fails_only_if_the_step_cannot_read_it(tmp_path, runs_of, answer, name):
    (tmp_path / "a.m4a").write_bytes(b"\0\0\0\x18ftypM4A " + bytes(99))
    result = check(runs_of(lambda batch: answer if batch.clips[0].id == "a" else 1.0), tmp_path)
    assert (ids(result, name), sum(result["counts"].values())) == ({"a"}, 1)


def test_a_missing_file_reaches_the_step_with_its_stated_duration(tmp_path, runs_of):
    (tmp_path / "m.json").write_text('{"audio_filepath": "gone.wav", "duration": 2}')
    step = failing_if(lambda clip, _: (clip.id, clip.samples) == ("gone", 32000))
    assert [row["verdict"] for row in check(runs_of(step), tmp_path / "m.json")["failing"]] == ["crashed"]


@pytest.mark.parametrize(
    ("paces", "most_runs", "fails"),
    [
        ((10, 27), 400, lambda clip: len(clip.text) > (clip.samples // 160 - 30) // 4),
        # No measure fits, so being exact costs most of the clips.
        ((6, 16), 2500, lambda clip: len(planted_dataset.tokens(clip.text, "pieces")) > clip.samples // 1280),
    ],
    ids=["a front end that takes 0.3 s", "only a few short clips have too many pieces"],
)
def test_a_limit_in_the_thick_of_the_data(tmp_path, paces, most_runs, fails):
    chance = random.Random(2)
    lengths = [chance.randint(3000, 80000) for _ in range(3000)]
    texts = [planted_dataset.sentence(chance, round(n / 16000 * chance.uniform(*paces))) for n in lengths]

    def run(clips):
        seen = [SimpleNamespace(samples=samples_of(clip), text=clip.text or "a") for clip in clips]
        return Result(Verdict.NONFINITE if any(map(fails, seen)) else Verdict.TRAINED, "")

    result = check(run, write_lengths(tmp_path, lengths, texts.__getitem__))
    clips = [SimpleNamespace(samples=n, text=text) for n, text in zip(lengths, texts, strict=True)]
    assert ids(result) == {str(n) for n, clip in enumerate(clips) if fails(clip)} != set()
    assert result["runs"] <= most_runs


def test_spoilt_audio_with_the_same_failure_does_not_blur_a_limit_on_text(tmp_path):
    """NaN samples and a transcript that is too dense both give a loss that is not finite."""
    lengths = random.Random(3).sample(range(16000, 80000), 2000)
    dense, spoilt = range(50, 2000, 100), lengths.index(max(lengths))
    paces = {spoilt: 9} | {n: 60 + n // 100 for n in dense}
    manifest = write_lengths(
        tmp_path, lengths, lambda n: ("ab" * 300)[: lengths[n] * paces.get(n, 8 + n % 9) // 16000]
    )
    by_text = by_numbers(lambda samples, text: len(text) > samples // 320, Verdict.NONFINITE)

    def run(clips):
        is_spoilt = any(getattr(clip, "id", None) == str(spoilt) for clip in clips)
        return Result(Verdict.NONFINITE, "", reason_code="") if is_spoilt else by_text(clips)

    result = check(run, manifest)
    causes = {int(row["id"]): row["cause"] for row in result["failing"]}
    assert causes == dict.fromkeys(dense, "text-too-dense") | {spoilt: "other"}
    assert result["runs"] <= 300


def test_a_step_that_refuses_everything_shows_nothing(tmp_path, runs_of):
    with pytest.raises(HarnessError, match="shows nothing"):
        check(runs_of(lambda _: Verdict.REJECTED), write_lengths(tmp_path, LENGTHS))


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return planted_dataset.plant(tmp_path_factory.mktemp("few"), 200, faulty=0.5)


@pytest.mark.parametrize("budget", [0, 59, 60, 120, 190, 260])
def test_what_a_budget_leaves_is_undecided_and_never_wrong(few, runs_of, monkeypatch, budget):
    run, clock = runs_of(planted_dataset.step), [0.0]

    def a_second_for_each(clips):
        clock[0] += 1
        return run(clips)

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    result = check(a_second_for_each, few, deep=True, budget=budget)
    assert result["runs"] <= budget + 3
    assert ids(result) <= really_failing(few) <= ids(result) | ids(result, "undecided")
    assert budget > 120 or "UNDECIDED" in check_text(typed(result)).splitlines()[-1]


def test_it_runs_the_real_clips_and_only_sharpens_with_synthetic_ones(tmp_path, runs_of):
    run, seen = runs_of(lambda _: 1.0), []
    check(lambda clips: seen.append(clips) or run(clips), write_lengths(tmp_path, LENGTHS))
    assert {type(clip) for clip in seen[0]} == {SyntheticClip}
    assert {type(clip) for clips in seen[1:] for clip in clips} == {Recording}


def by_numbers(fails, verdict=Verdict.CRASHED, code=""):
    """A step that needs no files: `fails` is given each clip's samples and text."""

    def run(clips):
        failed = any(fails(samples_of(clip), clip.text or "a") for clip in clips)
        return Result(verdict, "", reason_code=code) if failed else Result(Verdict.TRAINED, "")

    return run


@pytest.fixture(scope="module")
def thousands(tmp_path_factory):
    lengths = random.Random(1).sample(range(8000, 48001), 2000)
    return lengths, write_lengths(tmp_path_factory.mktemp("thousands"), lengths)


@pytest.mark.parametrize(
    ("fails", "subject"),
    [
        (lambda n: n % 160 == 0, "a multiple of 160 samples"),
        (lambda n: n % 320 == 80, "80 over a multiple of 320 samples"),
        (lambda n: n % 160 == 37, "37 over a multiple of 160 samples"),
        (lambda n: n % 512 == 0, "a multiple of 512 samples"),
        (lambda n: n % 256 > 250 or n % 256 < 3, "251 to 2 over a multiple of 256 samples"),
    ],
)
def test_periodic_holes_are_found_without_running_every_clip(thousands, fails, subject):
    lengths, manifest = thousands
    result = check(by_numbers(lambda n, _: fails(n) and n != 48000), manifest)  # the control has 48,000
    assert ids(result) == {str(place) for place, n in enumerate(lengths) if fails(n)} != set()
    assert {(group["cause"], group["subject"]) for group in result["groups"]} == {("periodic", subject)}
    assert result["runs"] < 250


def test_a_hole_that_padding_hides_is_found_alone(thousands):
    lengths, manifest = thousands
    alone = by_numbers(lambda n, _: n % 160 == 0 and n != 48000)
    result = check(lambda clips: alone(clips) if len(clips) == 1 else Result(Verdict.TRAINED, ""), manifest)
    assert ids(result) == {str(place) for place, n in enumerate(lengths) if n % 160 == 0}


def test_what_is_vouched_for_adds_up_and_a_missing_shard_is_unknown(thousands):
    run, manifest = by_numbers(lambda *_: False), thousands[1]
    whole = check(run, manifest)
    ran = whole["clips_run"]
    assert whole["coverage"] == {"run": ran, "inferred": 2000 - ran, "unknown": 0, "percent": 100}
    assert whole["runs"] < 80
    assert typed(check(run, manifest, budget=0)).exit_status == 4
    third = [("1.json", check(run, manifest, shard="1/3"))]
    merged = typed(merge_checks(third, partial=True))
    assert (merged.coverage.unknown, merged.coverage.percent, merged.exit_status) == (1333, 33.3, 4)
    assert typed(merge_checks(third, partial=True, min_coverage=33)).exit_status == 0


def test_four_clips_are_simply_run(tmp_path):
    result = check(by_numbers(lambda *_: False), write_lengths(tmp_path, [32000, 32000, 20000, 50000]))
    assert (result["runs"], result["coverage"]["run"]) == (10, 4)


@pytest.mark.parametrize(
    ("fails", "remedy"),
    [
        (lambda n, text: len(text) > n // 320, "keep to 50 characters per second"),
        (lambda n, text: len(text) > 200, "split these clips at 200 characters"),
    ],
)
def test_a_limit_on_text_is_measured_where_no_clip_is_near_it(tmp_path, fails, remedy):
    manifest = write_lengths(tmp_path, [32000] * 4, lambda n: "ab " * (170 if n == 1 else 4))
    result = check(by_numbers(fails), manifest)
    assert result["groups"][0]["remedy"].startswith(remedy)
    assert result["failing"][0]["text"] == "ab " * 170


@pytest.mark.parametrize(
    ("step", "remedy"),
    [
        (STEP, "leave out clips under 0.1 s"),
        (replace(STEP, options={"max_duration": 9}), "leave out clips under 0.1 s"),
        (replace(STEP, options={"min_duration": 0}), "set min_duration to 0.1"),
        (
            command_step("train {folder} --min_duration_in_seconds=0", Path()),
            "set --min_duration_in_seconds to 0.1",
        ),
    ],
)
def test_a_remedy_names_only_an_option_that_the_step_has(tmp_path, step, remedy):
    result = check(by_numbers(lambda n, _: n < 1600), write_lengths(tmp_path, [100, 32000]), step=step)
    assert result["groups"][0]["remedy"] == remedy


@pytest.mark.parametrize(
    ("verdict", "code", "words"),
    [
        (Verdict.DROPPED, "loss_zeroed", "will teach the model nothing."),
        (Verdict.DROPPED, "audio_cut", "will be cut"),
        (Verdict.FILTERED, "announced", "will teach the model nothing, as the toolkit leaves them out"),
    ],
)
def test_silent_faults_count_with_their_hours(tmp_path, verdict, code, words):
    manifest = write_lengths(tmp_path, [32000] * 20 + [160000] * 900)
    shards = [
        (f"{n}", check(by_numbers(lambda n, _: n > 99999, verdict, code), manifest, shard=f"{n}/2"))
        for n in (1, 2)
    ]
    assert f"900 clips (2.5 h) {words}" in check_text(typed(merge_checks(shards)))


def test_the_page_lists_every_failing_clip_and_a_transcript_that_is_at_fault(tmp_path):
    manifest = write_lengths(tmp_path, [32000] * 40, lambda n: f"<b>{n}" if n % 2 else "ab")
    page = check_page(typed(check(by_numbers(lambda _, text: "<" in text), manifest)))
    assert all(f"<pre>&lt;b&gt;{n}</pre>" in page for n in range(1, 40, 2))
    assert all(
        words in page for words in ("--report", "--write", "audio: audio_filepath", "Vouched for 100%")
    )


@pytest.mark.parametrize("seed", range(20))
def test_each_length_is_stood_for_by_its_first_clip_with_the_shortest_transcript(seed):
    samples, characters, chosen = np.random.default_rng(seed).integers(0, 1 + seed, (3, 60))
    members = np.flatnonzero(chosen)
    scan = SimpleNamespace(samples=samples, columns={"characters": characters})
    lengths, clips = by_length(scan, members)
    assert lengths.tolist() == sorted(set(samples[members]))
    assert clips.tolist() == [min(members[samples[members] == n], key=characters.item) for n in lengths]
