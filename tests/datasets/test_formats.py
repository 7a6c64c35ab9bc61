import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sample_datasets as samples
from oddclip.datasets import members
from oddclip.datasets.audio import measure
from oddclip.datasets.columns import read_number
from oddclip.datasets.copies import guard_copy
from oddclip.datasets.dataset import Hints
from oddclip.datasets.recognition import open_dataset
from oddclip.errors import UsageError
from sample_datasets import CLIPS, FORMS, save

SAVED_AS = {
    "clean": lambda text: text.encode(),
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cp1252": lambda text: text.encode("cp1252"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "empty-rows": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "no-last-newline": lambda text: text.rstrip("\n").encode(),
}
every_format = pytest.mark.parametrize("make", FORMS, ids=lambda make: make.__name__)


def entries(path, **hints):
    return list(open_dataset(path, Hints(**hints)).entries())


def clips(path, **hints):
    return sorted((entry.name, measure(entry, False)[0], entry.text) for entry in entries(path, **hints))


def resave(folder, how):
    for file in folder.rglob("*"):
        if file.is_file() and file.suffix not in (".wav", ".parquet"):
            zipped = file.suffix == ".gz"
            content = how((gzip.decompress if zipped else bytes)(file.read_bytes()).decode())
            file.write_bytes(gzip.compress(content) if zipped else content)


@every_format
@pytest.mark.parametrize("how", SAVED_AS)
def test_each_form_is_read_and_written_however_it_was_saved(tmp_path, make, how):
    path = make(tmp_path / "in")
    resave(tmp_path, SAVED_AS[how])
    dataset = open_dataset(path, Hints())
    assert (dataset.format, clips(path)) == (FORMS[make], sorted(CLIPS))
    for entry in dataset.entries():
        stated = {None, measure(entry, False)[0] / (1 if entry.in_samples else 16000)}
        assert entry.duration in stated

    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    target = path.with_name(f"clean-{path.name}")
    guard_copy(dataset, target)
    dataset.write(target, [entry.name != "two" for entry in dataset.entries()])
    if make is samples.lhotse_supervisions:
        target = target.rename(path)
        del before[path]
    assert clips(target) == sorted(clip for clip in CLIPS if clip[0] != "two")
    assert {file: file.read_bytes() for file in before} == before


@pytest.mark.parametrize(
    "make", [samples.nemo, samples.speechbrain_json, samples.deepspeech, samples.fairseq]
)
@pytest.mark.parametrize("how", SAVED_AS)
def test_a_copy_of_everything_has_the_same_bytes(tmp_path, make, how):
    path = make(tmp_path)
    resave(tmp_path, SAVED_AS[how])
    open_dataset(path, Hints()).write(tmp_path / "copy.x", [True] * 3)
    assert (tmp_path / "copy.x").read_bytes() == path.read_bytes()


@every_format
def test_it_never_writes_over_its_input(tmp_path, make):
    path = make(tmp_path / "in")
    (tmp_path / "link").symlink_to(path)
    for target in (path, tmp_path / "link"):
        with pytest.raises(UsageError, match="would change the input"):
            guard_copy(open_dataset(path, Hints()), target)


def test_fairseq_labels_are_inputs_too(tmp_path):
    with pytest.raises(UsageError, match=r"train\.wrd: would change"):
        guard_copy(open_dataset(samples.fairseq(tmp_path), Hints()), tmp_path / "train.clean")


def test_a_table_from_a_german_excel(tmp_path):
    samples.audio(tmp_path / "Töne")
    rows = [
        "sep=;",
        "Audio;;",
        ";;",
        "Wav Filename;DURATION;Transcript;",
        'Töne\\one.wav;1,0;"a;\r\nb";',
        ";;",
    ]
    rows += ["Töne\\two.wav;0,05;süß;"]
    (tmp_path / "m.csv").write_bytes("\r\n".join(rows).encode("cp1252"))
    assert clips(tmp_path / "m.csv") == [("one", 16000, "a;\nb"), ("two", 800, "süß")]
    assert [(each.line, each.duration) for each in entries(tmp_path / "m.csv")] == [(5, 1.0), (8, 0.05)]
    open_dataset(tmp_path / "m.csv", Hints()).write(tmp_path / "copy.csv", [False, True])
    assert (tmp_path / "copy.csv").read_bytes() == "\r\n".join(rows[:4] + rows[5:]).encode("cp1252")


@pytest.mark.parametrize(
    "lines",
    [
        ["path, text", "a.wav, good day"],
        ["a.wav|7|good day"],
        ["a.wav|good day|7"],
        ["a|Good day!|good day|note"],
    ],
)
def test_the_transcript_is_found_among_other_cells(tmp_path, lines):
    assert [entry.text for entry in entries(save(tmp_path / "m.csv", lines))] == ["good day"]


def test_an_open_quote_costs_no_other_row(tmp_path):
    path = save(tmp_path / "m.tsv", ["path\tsentence", 'a.wav\t"He said', "b.wav\tno", 'c.wav\tso"'])
    assert [entry.text for entry in entries(path)] == ['"He said', "no", 'so"']


@pytest.mark.parametrize(
    ("make", "name", "wrong", "right", "line"),
    [
        (samples.nemo, "train.json", '"duration": 0.05', '"duration" 0.05', 2),
        (samples.nemo, "train.json", "0.05", '"soon"', 2),
        (samples.nemo, "train.json", '"audio/two.wav"', "null", 2),
        (samples.speechbrain_json, "train.json", "0.05,", "0.05", 7),
        (samples.deepspeech, "train.csv", '"no, thanks"', "no, thanks", 3),
        (samples.ljspeech, "metadata.csv", "two|NO, THANKS|", "", 2),
        (samples.fairseq, "train.tsv", "\t800", "", 3),
        (samples.kaldi_segments, "data/train/segments", "rtwo", "gone", 2),
        (samples.lhotse_supervisions, "supervisions_train.jsonl", '"id": "two", ', "", 2),
    ],
)
def test_a_broken_line_has_its_number_and_the_rest_is_read(tmp_path, make, name, wrong, right, line):
    path = make(tmp_path)
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(wrong, right))
    first, broken, last = entries(path)
    assert (first.text, bool(broken.broken), broken.line, last.text) == (CLIPS[0][2], True, line, CLIPS[2][2])
    target = path.with_name("supervisions_train.jsonl" if "super" in name else "copy.x")
    open_dataset(path, Hints()).write(target, [True, False, True])
    assert [entry.text for entry in entries(target)] == [CLIPS[0][2], CLIPS[2][2]]


@pytest.mark.parametrize(
    ("lines", "samples_used"),
    [
        (['{"audio_filepath": "three.wav", "offset": 0.5, "duration": 0.25}'], 4000),
        (['{"audio_filepath": "three.wav", "offset": 0.5, "duration": 9}'], 16000),
        (['{"audio_filepath": "three.wav", "duration": 0.25}'], 24000),
        (['{"a": {"wav": {"file": "three.wav", "start": 100, "stop": 500}}}'], 400),
        (['{"audio": {"path": "three.wav"}, "text": "a"}'], 24000),
        (['{"audio": {"path": "three.wav"}}'], 24000),
        (["ID,duration,wav,start,stop", "a,1.5,three.wav,100,500"], 400),
        (["path;start;end", "three.wav;0,5;1,0"], 8000),
    ],
)
def test_segments(tmp_path, lines, samples_used):
    samples.audio(tmp_path)
    assert [clip[1] for clip in clips(save(tmp_path / "m", lines))] == [samples_used]


def test_flags_name_other_columns_and_another_root(tmp_path):
    samples.audio(tmp_path / "far")
    path = save(tmp_path / "m.csv", ["Aufnahme,Satz,text,age", "one.wav,ja,yes,30"])
    with pytest.raises(UsageError, match="name it with --audio-column"):
        entries(path)
    with pytest.raises(UsageError, match="did you mean 'Satz'"):
        entries(path, columns={"audio": "aufnahme", "text": "Sats"})
    hints = {"columns": {"audio": "aufnahme", "text": "satz"}, "root": tmp_path / "far"}
    assert clips(path, **hints) == [("one", 16000, "ja")]
    assert entries(path, **hints)[0].extra == {"text": "yes", "age": "30"}


def test_commands_run_only_with_permission(tmp_path):
    samples.audio(tmp_path)
    save(tmp_path / "wav.scp", [f"a touch {tmp_path}/ran; cat {tmp_path}/one.wav |", "b false |"])
    assert [measure(entry, True)[4] for entry in entries(tmp_path)] == ["unchecked"] * 2
    assert not (tmp_path / "ran").exists()
    good, bad = (measure(entry, True) for entry in entries(tmp_path, allow_commands=True))
    assert (good[0], bad[4]) == (16000, "unreadable")


def test_audio_inside_an_archive(tmp_path):
    samples.audio(tmp_path)
    (tmp_path / "wav.ark").write_bytes(b"a " + (tmp_path / "two.wav").read_bytes() + b"b RIFF")
    save(tmp_path / "wav.scp", ["a wav.ark:2"])
    assert clips(tmp_path) == [("a", 800, None)]


def test_every_file_of_a_kaldi_directory_is_kept_consistent(tmp_path):
    data = samples.kaldi_segments(tmp_path)
    save(data / "spk2gender", ["s1 f", "s2 m"])
    save(data / "frame_shift", ["0.01"])
    open_dataset(data, Hints()).write(tmp_path / "copy", [True, False, False])
    assert {file.name: file.read_text() for file in (tmp_path / "copy").iterdir()} == {
        "wav.scp": "rone audio/one.wav\n",
        "segments": "one rone 0.0 1.0\n",
        "text": "one un café très serré\n",
        "utt2spk": "one s1\n",
        "spk2utt": "s1 one\n",
        "spk2gender": "s1 f\n",
        "frame_shift": "0.01\n",
    }


def test_fairseq_labels_that_do_not_line_up_are_refused(tmp_path):
    path = samples.fairseq(tmp_path)
    save(tmp_path / "train.wrd", ["a", "", "c"])
    assert [entry.text for entry in entries(path)] == ["a", "", "c"]
    save(tmp_path / "train.wrd", ["a", "c"])
    with pytest.raises(UsageError, match="2 labels for the 3 clips"):
        entries(path)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1,5", 1.5),
        (" 2 ", 2),
        ("1.234,5", 1234.5),
        ("1,234.5", 1234.5),
        ("0:01:02,5", 62.5),
        ("3 s", 3),
        ("", None),
    ],
)
def test_numbers(text, number):
    assert read_number(text, "duration") == number


@pytest.mark.parametrize("count", ["16000", "16,000", "1.6E+04", "1,60e+04"])
def test_fairseqs_counts_as_a_spreadsheet_saves_them(tmp_path, count):
    (tmp_path / "train.tsv").write_text(f"{tmp_path}\na.wav\t{count}\nb.wav\t{count}\n")
    assert [entry.duration for entry in open_dataset(tmp_path / "train.tsv", Hints()).entries()] == [
        16000
    ] * 2


def test_a_count_has_no_decimals():
    assert {read_number(text, "samples", whole=True) for text in ("16.000", "16,000", "16 000")} == {16000}


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    rows=st.dictionaries(st.text(max_size=5), st.tuples(st.text(max_size=9), st.booleans()), max_size=5),
    indent=st.sampled_from([None, 1, "\t"]),
    block=st.integers(4, 60),
)
def test_a_json_document_is_streamed_and_cut_as_json_itself_would(tmp_path_factory, rows, indent, block):
    source, target = (tmp_path_factory.getbasetemp() / name for name in ("in.json", "out.json"))
    document = {key: {"words": text} for key, (text, _) in rows.items()}
    source.write_text(samples.dumps(document, indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(members, "_BLOCK", block)
        assert {each.key: each.value for each in members.read_members(source, True)} == document
        members.write_members(source, target, [kept for _, kept in rows.values()])
    assert json.loads(target.read_text()) == {key: document[key] for key in rows if rows[key][1]}


PIECES = [*'{}[]",;|\t\n\r:\0\\ ', "path", "a.wav", "1", "é", '"id"', '"sources"', '"wav"', '{"path": "a"}']


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_is_read_and_written_or_refused_in_one_line(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_text(text)
    try:
        dataset = open_dataset(path, Hints())
        found = list(dataset.entries())
    except UsageError as error:
        assert str(error).startswith(str(path))
        return
    assert all(measure(entry, False)[4] for entry in found)
    dataset.write(path.with_name("copy.txt"), [True] * len(found))
    assert path.with_name("copy.txt").read_bytes() == path.read_bytes()
