"""`Session.check` and `Session.merge_checks`, on a real worker."""

import json
import logging
import shutil

import numpy as np
import pytest
import soundfile

import sample_datasets as samples
from oddclip import Session, UsageError

STEP = """
import wave, zlib

def step(batch):
    for clip in batch.clips:
        if wave.open(clip.path).getnframes() < 1600:
            raise ValueError(f"{clip.id} is too short")
    return 1.0

def filtering(batch):
    kept = [clip.id for clip in batch.clips if wave.open(clip.path).getnframes() >= 1600]
    if len(kept) < len(batch.clips):
        print("WARNING: skipped %d clips that are too short" % (len(batch.clips) - len(kept)))
    return {"loss": 1.0, "used": len(kept)}

def cutting(batch):
    heard = b"".join(wave.open(clip.path).readframes(80000 // clip.channels) for clip in batch.clips)
    return zlib.crc32(heard + "".join(clip.text for clip in batch.clips).encode())
"""


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "mine.py").write_text(STEP)
    with Session(folder=folder) as session:
        yield session


def test_the_result_has_the_keys_of_its_json_and_paths_start_at_the_folder(session, caplog):
    folder = session.settings.base
    samples.nemo(folder)
    with caplog.at_level(logging.DEBUG, "oddclip"):
        result = session.check("mine.py:step", "train.json", report="all.json", html="all.html")
    assert [(clip.id, clip.verdict, clip.cause) for clip in result.failing] == [
        ("two", "rejected", "too-short")
    ]
    assert (result.exit_status, result.undecided, result.limits[0].samples) == (1, [], 1600)
    assert result.to_json() == json.loads((folder / "all.json").read_text())
    assert "leave out clips under 0.1 s" in (folder / "all.html").read_text()
    tasks = {record.task.description for record in caplog.records if hasattr(record, "task")}
    assert {"reading headers", "checking"} <= tasks


def test_strict_fails_a_clip_that_is_left_out_without_its_name(session, tmp_path):
    manifest = samples.nemo(tmp_path)
    assert session.check("mine.py:filtering", manifest).failing == []
    with Session(folder=session.settings.base, strict=True) as strict:
        assert [clip.id for clip in strict.check("mine.py:filtering", manifest).failing] == ["two"]


def test_a_refused_copy_costs_neither_the_earlier_one_nor_the_reports(session, tmp_path):
    manifest, copy = samples.nemo(tmp_path), tmp_path / "clean.json"
    session.check("mine.py:step", manifest, write=copy)
    good = copy.read_bytes()
    shutil.rmtree(tmp_path / "audio")
    with pytest.raises(UsageError, match="was kept") as caught:
        session.check(
            "mine.py:step", manifest, write=copy, report=tmp_path / "a.csv", html=tmp_path / "a.html"
        )
    assert (copy.read_bytes(), caught.value.report.written) == (good, None)
    assert (tmp_path / "a.csv").read_text().count("failing,") == 3
    assert "3 of 3 clips will fail" in (tmp_path / "a.html").read_text()


@pytest.mark.parametrize("flag", ["write", "report", "html"])
def test_only_force_replaces_a_file_of_the_users(session, tmp_path, flag):
    manifest, theirs = samples.nemo(tmp_path), tmp_path / "package.json"
    theirs.write_text('{"name": "site"}')
    with pytest.raises(UsageError, match=r"package\.json: exists"):
        session.check("mine.py:step", manifest, **{flag: theirs})
    assert theirs.read_text() == '{"name": "site"}'
    with Session(folder=session.settings.base, force=True) as forcing:
        forcing.check("mine.py:step", manifest, **{flag: theirs})
    assert "audio/" in theirs.read_text()


def test_an_empty_shard_passes_and_merges(session, tmp_path):
    manifest, files = samples.nemo(tmp_path), [tmp_path / f"{n}.json" for n in range(4)]
    shards = [session.check("mine.py:step", manifest, shard=f"{n + 1}/4", report=files[n]) for n in range(4)]
    assert [(each.total, each.exit_status) for each in shards] == [(1, 0), (1, 1), (1, 0), (0, 0)]
    merged = session.merge_checks(*files)
    assert (merged.total, [clip.id for clip in merged.failing]) == (3, ["two"])


def test_shards_of_another_dataset_or_seed_are_refused(session, tmp_path):
    manifest, first, second = samples.nemo(tmp_path), tmp_path / "1.json", tmp_path / "2.json"
    session.check("mine.py:step", manifest, shard="1/2", report=first)
    with Session(folder=session.settings.base, seed=1) as seeded:
        seeded.check("mine.py:step", manifest, shard="2/2", report=second)
    with pytest.raises(UsageError, match="in its seed"):
        session.merge_checks(first, second)
    manifest.write_text(manifest.read_text().replace("thanks", "thank you"))
    session.check("mine.py:step", manifest, shard="2/2", report=second)
    with pytest.raises(UsageError, match="in its dataset"):
        session.merge_checks(first, second)
    second.write_text('{"format": 1, "kind": "check"}')
    with pytest.raises(UsageError, match=r"2\.json: .*missing required field"):
        session.merge_checks(first, second)


def test_a_code_page_is_named_in_a_note(session, tmp_path):
    manifest = samples.deepspeech(tmp_path)
    manifest.write_bytes(manifest.read_text().encode("cp1252"))
    assert "was read as cp1252" in session.check("mine.py:step", manifest).notes[0]


def test_a_late_stray_byte_is_named_in_a_note(session, tmp_path):
    manifest = samples.deepspeech(tmp_path)
    header, row, *_ = manifest.read_bytes().splitlines(keepends=True)
    whole = header + (row.rstrip() + "é ü".encode() * 100 + b"\n") * 400
    manifest.write_bytes(whole)
    assert not any("U+FFFD" in note for note in session.check("mine.py:step", manifest, budget=1).notes)
    manifest.write_bytes(whole + row.rstrip() + b"caf\xe9\n")
    assert "not UTF-8, first on line 402" in session.check("mine.py:step", manifest, budget=1).notes[0]


def test_clips_that_are_cut_in_silence_fail_alone_although_probes_start_beside_another(session, tmp_path):
    rows = []
    for seconds in (1, 2, 3, 4, 7, 8, 9):
        soundfile.write(tmp_path / f"{seconds}.wav", np.sin(np.arange(16000 * seconds)) / 4, 16000)
        rows.append(json.dumps({"audio_filepath": f"{seconds}.wav", "text": "hello"}))
    (tmp_path / "train.json").write_text("\n".join(rows))
    report = session.check("mine.py:cutting", tmp_path / "train.json")
    assert {clip.id: (clip.verdict, clip.batch) for clip in report.failing} == dict.fromkeys(
        "789", ("dropped", "alone")
    )


def test_a_clip_is_probed_although_the_healthy_one_beside_it_is_longer(session, tmp_path):
    rows = []
    for name, shape in {"a": (72000, 1), "b": (72000, 1), "stereo": (56000, 2)}.items():
        soundfile.write(tmp_path / f"{name}.wav", np.random.default_rng(0).uniform(-0.3, 0.3, shape), 16000)
        rows.append(json.dumps({"audio_filepath": f"{name}.wav", "text": "hello"}))
    (tmp_path / "train.json").write_text("\n".join(rows))
    assert [clip.id for clip in session.check("mine.py:cutting", tmp_path / "train.json").failing] == [
        "stereo"
    ]
