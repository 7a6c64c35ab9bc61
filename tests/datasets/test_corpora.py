"""Corpora as they are kept: read, and copied without a clip. test_loaders.py opens the copies."""

import json
import tarfile

import pyarrow
import pyarrow.parquet
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import sample_corpora as corpora
import sample_datasets as samples
from oddclip.datasets import scan as scanning
from oddclip.datasets.audio import measure
from oddclip.datasets.copies import guard_copy, write_copy
from oddclip.datasets.dataset import Hints, Share
from oddclip.datasets.packed import unpack
from oddclip.datasets.recognition import open_dataset
from oddclip.datasets.scan import scan_entries
from oddclip.datasets.tars import copy_members, members_of
from oddclip.errors import UsageError
from sample_corpora import CLIPS, CORPORA, put, sound, tar
from sample_datasets import save

every_corpus = pytest.mark.parametrize("make", CORPORA, ids=lambda make: make.__name__)
WHOLE = sorted((size, text) for _, size, text in CLIPS)


def scanned(path, deep=False, jobs=1, shard=None, **hints):
    dataset = open_dataset(path, Hints(**hints))
    return dataset, scan_entries(Share(dataset, shard), deep=deep, jobs=jobs)


def clips(path, **options):
    _, scan = scanned(path, **options)
    return sorted((int(scan.samples[at]), scan.entries[at].text or "") for at in range(len(scan)))


def flaws(path, **options):
    _, scan = scanned(path, **options)
    return [scan.kind(at).flaw for at in range(len(scan))]


def skipped(path):
    return " / ".join(" ".join(each) for each in scanned(path)[0].reading().skipped)


def files(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@every_corpus
def test_each_is_read_and_copied_without_a_clip(tmp_path, make):
    path = make(tmp_path / "in")
    dataset, scan = scanned(path)
    assert (dataset.format, clips(path), clips(path, deep=True)) == (CORPORA[make], WHOLE, WHOLE)
    backwards = [measure(scan.entries[at], True)[0] for at in reversed(range(len(scan)))]
    assert backwards[::-1] == scan.samples.tolist()

    before = files(tmp_path)
    target = path.with_name(f"clean-{path.name}")
    for gone in (CLIPS[0][1], CLIPS[2][1]):  # the second replaces the first
        write_copy(dataset, target, (scan.samples != gone).tobytes(), unreadable=0)
        assert clips(target) == [clip for clip in WHOLE if clip[0] != gone]
    assert {file: file.read_bytes() for file in before} == before


@every_corpus
def test_nothing_of_the_users_is_replaced(tmp_path, make):
    path = make(tmp_path / "in")
    dataset, target = open_dataset(path, Hints()), path.with_name(f"clean-{path.name}")
    last = dataset.outputs(target)[-1]
    save(last / "notes" if path.is_dir() or last != target else target, ["my notes"])
    with pytest.raises(UsageError, match="no earlier copy"):
        guard_copy(dataset, target)
    with pytest.raises(UsageError, match="would change the input"):
        guard_copy(dataset, path)


@pytest.mark.parametrize("shard", [None, (2, 2)])
def test_shards_read_side_by_side_give_the_same(tmp_path, monkeypatch, shard):
    for make in (corpora.compressed_shards, corpora.nemo_tarred, corpora.shar, corpora.deep_parquet):
        make(tmp_path / make.__name__)
    alone, first = scanned(tmp_path, deep=True, shard=shard)
    monkeypatch.setattr(scanning, "_WORTH_PROCESSES", 0)
    monkeypatch.setattr(scanning, "_measured", None)  # only other processes have it
    together, second = scanned(tmp_path, deep=True, shard=shard, jobs=2)
    assert len(first) == (8 if shard else 16)
    assert second.samples.tolist() == first.samples.tolist()
    assert [second.entries[at].path for at in range(8)] == [first.entries[at].path for at in range(8)]
    assert together.reading() == alone.reading()


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    names=st.lists(st.sampled_from(["a", "é語", "d/" * 60 + "b", "c" * 120, "x y.z"]), max_size=5),
    sizes=st.lists(st.sampled_from([0, 1, 511, 512, 513]), min_size=5, max_size=5),
    format=st.sampled_from([tarfile.PAX_FORMAT, tarfile.GNU_FORMAT]),
    suffix=st.sampled_from(["", ".gz", ".bz2"]),
)
def test_a_tar_is_walked_and_copied_as_tarfile_reads_it(tmp_path_factory, names, sizes, format, suffix):
    source, target = (tmp_path_factory.getbasetemp() / f"{name}.tar{suffix}" for name in ("in", "out"))
    members = [(name, bytes([65 + at]) * sizes[at]) for at, name in enumerate(names)]
    tar(source, members, format=format)
    with tarfile.open(source) as file:
        assert [each[:4] for each in members_of(source)] == [
            (each.name, each.offset, each.offset_data, each.size) for each in file
        ]
    copy_members(source, target, lambda at, _: at != 1)
    with tarfile.open(target) as file:
        assert [(each.name, file.extractfile(each).read()) for each in file] == members[:1] + members[2:]


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz"])
def test_a_tar_that_was_cut_is_broken_and_its_copy_is_whole(tmp_path, name):
    path = tar(tmp_path / name, corpora.pairs(CLIPS))
    path.write_bytes(path.read_bytes()[:-12000])
    assert flaws(path) == ["", "", "", "broken-line"]
    write_copy(open_dataset(path, Hints()), tmp_path / f"b{name}", b"\1\1\1\0", unreadable=0)
    assert flaws(tmp_path / f"b{name}") == ["", "", ""]


@pytest.mark.parametrize(
    ("names", "found"),
    [
        ("sp0.9-a.wav sp0.9-a.txt sp0.9-b.wav sp0.9-b.txt", "sp0.9-a:sp0.9-a.txt sp0.9-b:sp0.9-b.txt"),
        ("./a.txt ./._a.wav ./a.WAV ./b.wav", "a:./a.txt b:None"),
        ("a.mix.wav a.s1.wav a.txt", "a.mix:a.txt a.s1:a.txt"),
        ("a.audio.wav a.text.txt", "a:a.text.txt"),
        ("a.wav a.normalized.txt a.original.txt", "a:a.normalized.txt"),
    ],
)
def test_which_members_make_a_clip(tmp_path, names, found):
    members = [(name, sound(800) if "wav" in name.lower() else name.encode()) for name in names.split()]
    entries = open_dataset(tar(tmp_path / "s.tar", members), Hints()).entries()
    assert " ".join(f"{entry.name}:{entry.text}" for entry in entries) == found


def test_what_is_not_understood_is_named(tmp_path):
    tar(tmp_path / "data/a.tar", [*corpora.pairs(CLIPS), ("four.npy", b"x"), ("lost.txt", b"x")])
    put(tmp_path / "sample.wav", sound(800))
    put(tmp_path / "data/b.tar", b"")
    put(tmp_path / "more.zip", b"PK\3\4")
    put(tmp_path / "b.parquet", b"version https://git-lfs.github.com/spec/v1")
    save(tmp_path / "labels.xml", ["<a/>"])
    assert sorted(flaws(tmp_path)) == [""] * 4 + ["unchecked"] * 2
    for name in (
        ".npy file",
        "b.tar holds no",
        "has no audio",
        "1 audio file",
        "more.zip",
        "Git LFS",
        "labels.xml",
    ):
        assert name in skipped(tmp_path)
    with pytest.raises(UsageError, match="archive of a kind"):
        open_dataset(tmp_path / "more.zip", Hints())


def test_audio_beside_shards_is_read_unless_it_is_only_a_sample(tmp_path):
    corpora.webdataset(tmp_path)
    samples.plain_folder(tmp_path / "loose")
    assert len(clips(tmp_path)) == 7


def test_a_list_accounts_for_shards_that_are_missing_or_remote(tmp_path):
    corpora.webdataset(tmp_path)
    lines = ["data/shard-{000..002}.tar", "s3://bucket/a.tar", f"pipe:touch {tmp_path}/ran.tar"]
    path = save(tmp_path / "data.list", lines)
    assert flaws(path, allow_commands=True) == [""] * 4 + ["missing", "unchecked", "unchecked"]
    assert not (tmp_path / "ran.tar").exists()
    write_copy(open_dataset(path, Hints()), tmp_path / "clean.list", b"\1\1\1\1\0\1\1", unreadable=1)
    assert (tmp_path / "clean.list").read_text().splitlines()[2:] == lines[1:]
    assert clips(tmp_path / "data/shard-{000..001}.tar") == WHOLE


def test_a_folder_is_read_by_its_manifest_unless_that_lists_little_of_it(tmp_path):
    samples.nemo(tmp_path)
    put(tmp_path / "audio/extra.wav", sound(9))
    assert clips(tmp_path) == sorted((size, text) for _, size, text in samples.CLIPS)
    assert "1 audio file outside the manifests" in skipped(tmp_path)
    for number in range(4):
        put(tmp_path / f"more/{number}.wav", sound(9))
    assert len(clips(tmp_path)) == 8
    assert "train.json lists under half" in skipped(tmp_path)


def test_tarred_rows_in_any_order_with_segments_and_gaps(tmp_path):
    path = corpora.nemo_manifest(tmp_path)
    one, _, three, four = map(json.loads, path.read_text().splitlines())
    part = {"audio_filepath": "_one-sub1.wav", "offset": 0.25, "duration": 0.5}
    rows = [one, four, one | part, three | {"shard_id": 0}, {"audio_filepath": "_three.wav"}]
    save(path, map(json.dumps, rows))
    assert scanned(path)[1].samples.tolist() == [16000, 12000, 8000, 0, 24000]
    assert "that no row lists" in skipped(path)


def test_shar_cuts_that_are_out_of_step_with_their_audio(tmp_path):
    cuts = corpora.shar(tmp_path) / "cuts.000000.jsonl.gz"
    save(cuts, [json.dumps(corpora.cut(*CLIPS[1]))] * 3)
    assert flaws(cuts) == ["broken-line", "", "broken-line"]
    (tmp_path / "recording.000001.tar").unlink()
    with pytest.raises(UsageError, match="2 shards of cuts and 1 of recording"):
        open_dataset(tmp_path, Hints())


def test_a_training_config_with_groups_and_sources_that_are_out_of_reach(tmp_path):
    samples.nemo(tmp_path / "plain")
    save(tmp_path / "inner.yaml", ["- {type: nemo, manifest_filepath: [[plain/train.json, 0.5]]}"])
    sources = [{"type": "group", "input_cfg": "inner.yaml"}, {"type": "txt", "paths": "a.txt"}]
    sources.append({"type": "nemo", "manifest_filepath": "s3://bucket/a.json"})
    config = {"model": {"train_ds": {"input_cfg": sources}, "validation_ds": {"manifest_filepath": "a"}}}
    path = save(tmp_path / "CONFIG.YAML", [yaml.dump(config)])
    assert flaws(path) == ["", "", "", "unchecked", "unchecked"]
    assert all(name in skipped(path) for name in ("type txt", "s3://", "validation_ds"))
    write_copy(open_dataset(path, Hints()), tmp_path / "elsewhere/c.yaml", b"\1\0\1\1\1", unreadable=0)
    assert [size for size, _ in clips(tmp_path / "elsewhere/c.yaml")] == [0, 0, 16000, 24000]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a: [", "not valid YAML"),
        ("lr: 3", "has no input_cfg"),
        ("manifest_filepath: ${data}/a.json", "Hydra"),
        ("manifest_filepath: a.json", "does not exist"),
        ("input_cfg: c.yaml", "holds itself"),
    ],
)
def test_a_config_that_cannot_be_followed(tmp_path, text, complaint):
    with pytest.raises(UsageError, match=complaint):
        open_dataset(save(tmp_path / "c.yaml", [text]), Hints())


@pytest.mark.parametrize(
    "cell",
    [
        {"speech": {"bytes": sound(800), "path": None}, "path": "/gone.wav"},
        {"audio": {"array": [0.1] * 800, "sampling_rate": 16000, "path": "/gone.wav"}},
        {"flac": sound(800, "FLAC"), "start_time": 7.0, "end_time": 7.05},
    ],
)
def test_audio_in_a_table_is_the_whole_clip(tmp_path, cell):
    features = {"info": {"features": {"speech": {"_type": "Audio"}}}}
    table = pyarrow.Table.from_pylist([cell] * 300, metadata={"huggingface": json.dumps(features)})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    _, scan = scanned(tmp_path / "a.parquet")
    assert scan.samples.tolist() == [measure(scan.entries[at], False)[0] for at in range(300)] == [800] * 300


@pytest.mark.parametrize(("size", "used"), [(16000, 16000), (64000, 16000), (36000, 4000)])
def test_times_beside_files_that_are_cut_already(tmp_path, size, used):
    put(tmp_path / "a.wav", sound(size))
    assert clips(save(tmp_path / "m.csv", ["file_name,start_time,end_time", "a.wav,2,3"])) == [(used, "")]


def test_the_other_lists_of_common_voice_and_mls_lose_the_clip_too(tmp_path):
    for make, name in ((corpora.common_voice, "two"), (corpora.mls, "7_9_two")):
        dataset, scan = scanned(make(tmp_path / make.__name__))
        assert sum(name.encode() in content for content in files(dataset.inputs[0]).values()) == 3
        write_copy(dataset, tmp_path / name, (scan.samples != 800).tobytes(), unreadable=0)
        left = files(tmp_path / name)
        assert not any(name in file.name or name.encode() in content for file, content in left.items())
        assert sum(b"three" in content for content in left.values()) == 3


def test_common_voice_is_copied_as_a_list_where_the_copy_is_named_like_one(tmp_path):
    dataset = open_dataset(corpora.common_voice(tmp_path / "cv") / "en", Hints())
    write_copy(dataset, tmp_path / "clean.tsv", b"\1\0\1\1", unreadable=0)
    assert len((tmp_path / "clean.tsv").read_text().splitlines()) == 4


@pytest.mark.parametrize(
    ("cell", "text"),
    [('"hello there"', '"hello there"'), ('"hello" he said', '"hello" he said'), ('"a ""b"""', 'a "b"')],
)
def test_quotes_are_text_in_common_voice(tmp_path, cell, text):
    path = save(tmp_path / "v.tsv", ["client_id\tpath\tsentence", f"c\ta.mp3\t{cell}"])
    assert [entry.text for entry in open_dataset(path, Hints()).entries()] == [text]


@pytest.mark.parametrize(
    "rows",
    [
        ["a.wav|narrator_female_0001|ZH|好", "b.wav|narrator_female_0001|ZH|你好"],
        ["a.wav|派蒙的声音|ZH|好|h ao|3 3", "b.wav|派蒙的声音|ZH|你好|n i h ao|3 3 3 3"],
        ["a.wav|Mary Jane|好", "b.wav|Mary Jane|你好"],
        ["p225|a.wav|好", "p226|b.wav|你好"],
        ["a|好|p225", "b|你好|p226"],
    ],
)
def test_a_speaker_is_no_transcript(tmp_path, rows):
    dataset = open_dataset(save(tmp_path / "list.txt", rows), Hints())
    assert [entry.text for entry in dataset.entries()] == ["好", "你好"]


def test_a_row_is_not_taken_for_the_header(tmp_path):
    put(tmp_path / "wavs/u.wav", sound(800))
    path = save(tmp_path / "m.csv", ["ID,duration,mix_wav,mix_wav_format", "u,2,wavs/u.wav,wav"])
    with pytest.raises(UsageError, match="--audio-column"):
        open_dataset(path, Hints())
    assert clips(path, columns={"audio": "mix_wav"}) == [(800, "")]


def test_a_json_object_that_is_no_table_of_clips_is_refused(tmp_path):
    path = save(tmp_path / "m.json", [json.dumps({"name": "x", "data": [{"path": "a.wav"}]}, indent=1)])
    with pytest.raises(UsageError, match="object of name, data"):
        open_dataset(path, Hints())


def test_features_are_unchecked_and_not_failing(tmp_path):
    put(tmp_path / "feats.ark", b"a \0BFM \4" + bytes(99))
    save(tmp_path / "wav.scp", ["a feats.ark:2"])
    assert flaws(tmp_path) == ["unchecked"]


def test_a_step_gets_a_members_own_bytes(tmp_path):
    _, scan = scanned(corpora.compressed_shards(tmp_path))
    assert unpack(scan.entries[1].packed) == sound(800, "FLAC")
