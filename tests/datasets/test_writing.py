"""What a placeholder gives is read back as the same clips, by oddclip and by each toolkit's own loader."""

import csv
import json
import os
import subprocess
import sys
import wave
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddclip.clips.clip import StagedClip
from oddclip.datasets.dataset import Hints
from oddclip.datasets.recognition import open_dataset
from oddclip.datasets.writing import FORMS, Utterance, check_row, write_dataset
from oddclip.errors import HarnessError, UsageError
from toolkit_code import run_in

JSON_ROW = '{"id": "{id}", "audio": {path}, "text": "{text}", "speaker": {speaker}, "duration": {duration}}'
TEXTS = [
    "\"it's, he said\tso; a|b \\ {path} 你好",
    " costs $5 or $data_root $(touch made) `touch made` |",
    "one\ntwo\r\nthree\u2028four\x85five",
    "",
]
ONE_LINE = [*TEXTS[:2], "one two  three four five", ""]
SPEAKERS = ["zoe b", "al", "zoe b", "al"]


def utterance(folder, number, text="a b", *, channels=1, **facts):
    """A real file of 1,600 samples times `number`, whatever `facts` claim."""
    path = folder / f"clip{number:03}.wav"
    folder.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, 2, 16000, 0, "NONE", ""))
        file.writeframes(b"\1\0" * 1600 * number * channels)
    clip = StagedClip(path.stem, path.name, text, "al", 1600 * number, 16000, channels)
    return Utterance(replace(clip, **facts), path)


@pytest.fixture
def place(tmp_path):
    return tmp_path / 'it\'s "my" data, é'


@pytest.fixture
def odd(place):
    pairs = enumerate(zip(TEXTS, SPEAKERS, strict=True), 1)
    return [utterance(place / "odd", number, text, speaker=speaker) for number, (text, speaker) in pairs]


@pytest.fixture
def write(place):
    """Writes the clips as the training set, beside one healthy clip for validation."""
    healthy = [utterance(place / "healthy", 1)]
    return lambda form, clips, row=None: write_dataset(form, place / form, clips, healthy, row)


def lines(path):
    return path.read_text(encoding="utf-8").splitlines()


def json_lines(path):
    return [json.loads(line) for line in lines(path)]


def table(path, delimiter=","):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=delimiter))


def read_back(form, path):
    entries = open_dataset(path / "train" if form == "audiofolder" else path, Hints()).entries()
    return list(entries)


def words(form, text):
    """What is left of a transcript in a format that cannot hold everything."""
    if form == "speechbrain":
        text = text.replace("$", "$ ")
    if form == "ljspeech":
        text = text.replace("|", " ").replace('"', "")  # the reader also takes a spreadsheet's quotes
    return text.split()


MARKS = [*"aZ \"',;|\t\\\n\r\u2028\x85é語", "$a", "{text}"]
nasty = st.lists(st.sampled_from(MARKS), max_size=8).map("".join)


@pytest.mark.parametrize("form", FORMS)
@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.tuples(nasty, nasty, nasty), min_size=1, max_size=4))
def test_the_reader_finds_the_clips_that_were_written(tmp_path_factory, form, facts):
    place = tmp_path_factory.mktemp("sets") / "a b'é"
    clips = [
        utterance(place, number, f"{text}.", id=f"{name}{number}", speaker=speaker)
        for number, (text, name, speaker) in enumerate(facts, 1)
    ]
    entries = read_back(form, write_dataset(form, place / "set", clips, clips[:1], JSON_ROW)[0])
    assert [entry.broken for entry in entries] == [None] * len(clips)
    if form == "kaldi":
        entries.sort(key=lambda entry: entry.path)
    for entry, each in zip(entries, clips, strict=True):
        assert os.path.samefile(entry.path, each.path)
        if form in ("nemo", "funasr", "wenet", "lhotse", "audiofolder", "rows"):
            assert (entry.id.strip(), entry.text) == (each.clip.id.strip(), each.clip.text)
        elif form != "folder":
            assert words(form, entry.text) == words(form, each.clip.text)
        if form not in ("wenet", "audiofolder", "ljspeech", "folder"):
            assert entry.duration == (each.clip.samples if entry.in_samples else each.duration)


@pytest.mark.parametrize("form", FORMS)
def test_the_validation_set_has_its_own_clips(write, odd, place, form):
    (entry,) = open_dataset(write(form, odd, JSON_ROW)[1], Hints()).entries()
    assert os.path.samefile(entry.path, place / "healthy/clip001.wav")


@pytest.mark.parametrize("form", FORMS)
def test_no_clips_and_clips_without_audio_can_be_written(tmp_path, form):
    missing = utterance(tmp_path, 1, "", samples=0, sample_rate=0, id="\udcff", speaker="")
    missing.path.unlink()
    paths = write_dataset(form, tmp_path / "set", [], [missing], "{path},{id},{text}")
    assert all(path.exists() and path.is_relative_to(tmp_path / "set") for path in paths)
    assert not list(tmp_path.rglob("*.wav"))


def test_writing_loads_no_audio_library():
    code = "import sys, oddclip.datasets.writing; print({'numpy', 'soundfile', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_json_lines_have_each_toolkits_keys_and_the_datasets_other_columns(write, place):
    clip = utterance(
        place, 2, "a b c", id="x", extra={"lang": "de", "offset": 7.5, "end": 9, "text": "other"}
    )
    path = str(clip.path)
    nemo = {
        "audio_filepath": path,
        "duration": 0.2,
        "text": "a b c",
        "id": "x",
        "speaker": "al",
        "label": "al",
    }
    funasr = {"key": "x", "source": path, "source_len": 20, "target": "a b c", "target_len": 3}
    wenet = {"key": "x", "wav": path, "txt": "a b c", "text": "other"}
    for form, row in (("nemo", nemo), ("funasr", funasr), ("wenet", wenet)):
        assert json_lines(write(form, [clip])[0]) == [{**row, "lang": "de"}]


def test_speechbrain_gets_every_column_in_every_row(write, place):
    clips = [
        utterance(place, 1, extra={"tags": ["a"], "start": "16000", "id": "y"}),
        utterance(place, 2, "$5"),
    ]
    assert table(write("speechbrain", clips)[0]) == [
        ["ID", "duration", "wav", "spk_id", "wrd", "tags"],
        ["clip001", "0.1", str(clips[0].path), "al", "a b", '["a"]'],
        ["clip002", "0.2", str(clips[1].path), "al", "$ 5", ""],
    ]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.tuples(st.text("a-!_ é", max_size=3), st.text("a-!_ é", max_size=3)), max_size=6))
def test_kaldi_is_sorted_by_utterance_and_by_speaker(tmp_path_factory, names):
    place = tmp_path_factory.mktemp("kaldi")
    clips = [utterance(place, 1, id=name, speaker=speaker) for name, speaker in names]
    folder, _ = write_dataset("kaldi", place / "set", clips, [])
    pairs = [line.encode().split(b" ") for line in lines(folder / "utt2spk")]
    assert pairs == sorted(pairs) == sorted(pairs, key=lambda pair: pair[::-1])
    assert len({name for name, _ in pairs}) == len(clips)
    speakers = [line.encode().split(b" ") for line in lines(folder / "spk2utt")]
    assert [[name, speaker] for speaker, *names in speakers for name in names] == pairs
    for file in ("wav.scp", "text", "utt2dur"):
        assert [line.encode().split(b" ")[0] for line in lines(folder / file)] == [name for name, _ in pairs]


def test_kaldi_keeps_ids_that_sort_well_and_states_no_duration_of_zero(write, place):
    folder, _ = write("kaldi", [utterance(place, 2, speaker="bo"), utterance(place, 1, samples=0)])
    assert lines(folder / "utt2spk") == ["clip001 al", "clip002 bo"]
    assert not (folder / "utt2dur").exists()


def test_fairseq_has_labels_and_one_dictionary_beside_its_lists(write, place):
    train, valid = write("fairseq", [utterance(place, 1, "ab  É"), utterance(place, 2, "")])
    assert lines(train) == [str(place), "clip001.wav\t1600", "clip002.wav\t3200"]
    assert lines(train.with_suffix(".ltr")) == ["a b | É |", ""]
    assert lines(valid.with_suffix(".wrd")) == ["a b"]
    dictionary = lines(train.with_name("dict.ltr.txt"))
    assert (dictionary[:4], dictionary[-1]) == (["| 4", "a 2", "b 2", "c 1"], "É 1")


def test_an_id_cannot_lead_out_of_the_folder(write, place):
    clips = [utterance(place, n, id=name) for n, name in enumerate(["../../x", "../..*x", "y" * 300], 1)]
    folder, _ = write("ljspeech", clips)
    names = [line.split("|")[0] for line in lines(folder / "metadata.csv")]
    assert names == ["__.._x", "__.._x-2", "y" * 60]
    assert {file.stem for file in (folder / "wavs").iterdir()} == set(names)


def test_a_folder_holds_only_audio_and_keeps_files_of_one_name_apart(write, place):
    folder, _ = write("folder", [utterance(place / "a", 1), utterance(place / "b", 1)])
    assert sorted(file.name for file in folder.iterdir()) == ["clip001-2.wav", "clip001.wav"]


@pytest.mark.parametrize(
    ("form", "name"),
    [
        ("kaldi", "touch made |"),
        ("kaldi", "a\nb"),
        ("speechbrain", "$x"),
        ("fairseq", "a\tb"),
        ("rows", "a|b"),
    ],
)
def test_a_path_that_a_format_cannot_hold_is_linked_or_refused(tmp_path, form, name):
    clip = utterance(tmp_path / name, 1)
    (entry,) = read_back(form, write_dataset(form, tmp_path / "set", [clip], [], "{path}|{text}")[0])
    assert name not in entry.path
    assert os.path.samefile(entry.path, clip.path)
    with pytest.raises(UsageError, match=r"cannot hold a path with .*set TMPDIR"):
        write_dataset(form, tmp_path / name / "set", [clip], [], "{path}|{text}")


def test_wrong_requests_get_one_line(tmp_path):
    with pytest.raises(UsageError, match="did you mean 'nemo'"):
        write_dataset("nemoo", tmp_path, [], [])
    with pytest.raises(UsageError, match="--row"):
        write_dataset("rows", tmp_path, [], [])
    (tmp_path / "file").touch()
    with pytest.raises(HarnessError, match="cannot write the dataset"):
        write_dataset("nemo", tmp_path / "file/set", [], [])


def test_a_json_template_takes_values_in_and_outside_quotes(write, odd):
    row = '{"turns": [{"say": "<audio>\\"{text}\\" {other} ${id}"}, {text}], "in": [{path}], "s": {duration}}'
    assert json_lines(write("rows", odd, row)[0]) == [
        {
            "turns": [{"say": f'<audio>"{each.clip.text}" {{other}} ${{id}}'}, each.clip.text],
            "in": [str(each.path)],
            "s": each.duration,
        }
        for each in odd
    ]


def test_a_template_that_ends_in_dots_gives_one_json_array(write, odd):
    path, _ = write("rows", odd, '[{"wav": "{path}", "text": {text}}, ...]')
    assert json.loads(path.read_bytes()) == [{"wav": str(each.path), "text": each.clip.text} for each in odd]
    with pytest.raises(UsageError, match="is not JSON"):
        write("rows", odd, '[{"wav": "{path}",}, ...]')


@pytest.mark.parametrize(
    ("row", "delimiter"),
    [("{path},<{text}>,en", ","), ('{path};"<{text}>";en', ";"), ('"{path}"\\t"<{text}>"\\ten', "\t")],
)
def test_a_csv_template_is_quoted(write, odd, row, delimiter):
    path, _ = write("rows", odd, row)
    assert len(lines(path)) == len(odd)
    assert table(path, delimiter) == [
        [str(each.path), f"<{text}>", "en"] for each, text in zip(odd, ONE_LINE, strict=True)
    ]


@pytest.mark.parametrize("delimiter", "\t|")
def test_tabs_and_pipes_give_the_same_columns_to_split_and_to_a_csv_reader(write, odd, delimiter):
    path, _ = write("rows", odd, delimiter.join(["{path}", "{text}", "{speaker}"]))
    assert table(path, delimiter) == [
        [str(each.path), text.replace(delimiter, " "), each.clip.speaker]
        for each, text in zip(odd, ONE_LINE, strict=True)
    ]
    assert [line.count(delimiter) for line in lines(path)] == [2] * len(odd)


@pytest.mark.parametrize(
    ("row", "name", "expected"),
    [
        ("audio_file|text\n{id}|{text}", "train.csv", ["audio_file|text", "clip001|a b"]),
        (r"name\ttext\n{id}\t{text}", "train.tsv", ["name\ttext", "clip001\ta b"]),
    ],
)
def test_a_first_line_without_placeholders_is_a_header(write, place, row, name, expected):
    path, _ = write("rows", [utterance(place, 1)], row)
    assert (path.name, lines(path)) == (name, expected)


def test_between_spaces_only_the_transcript_and_a_last_path_have_several_words(write, place):
    clip = utterance(place, 1, id="x y", speaker="zoe b")
    assert lines(write("rows", [clip], "{id} {speaker} {text} {path}")[0]) == [f"x_y zoe_b a b {clip.path}"]
    with pytest.raises(UsageError, match="cannot hold a path with ' '"):
        write("rows", [clip], "{path} {text}")


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("path,text", "holds no placeholder"),
        ("${path}", "holds no placeholder"),
        ("{pth}|{text}", "did you mean {path}?"),
        ("{path}|{Text}", "did you mean {text}?"),
        ("{path}|{ speaker }", "did you mean {speaker}?"),
        ("{id}\n{path}", "line break"),
        ('{"audio": "{path}" "text": "{text}"}', "is not JSON"),
    ],
)
def test_a_wrong_template_is_refused(row, said):
    with pytest.raises(UsageError) as refusal:
        check_row(row)
    assert said in str(refusal.value)


@pytest.fixture
def load(tmp_path):
    return lambda toolkit, path, code, *more, **named: run_in(toolkit, path, code, tmp_path, *more, **named)


@pytest.mark.toolkit
def test_nemo_loads_its_manifest(write, odd, load):
    code = """
        from lhotse import CutSet
        from nemo.collections.common.data.lhotse.nemo_adapters import LazyNeMoIterator
        from nemo.collections.common.parts.preprocessing import collections, manifest
        found = [
            [[row["audio_file"], row["text"]] for row in manifest.item_iter(path)],
            [each.label for each in collections.ASRSpeechLabel(path)],
            [[cut.load_audio().size, cut.supervisions[0].text] for cut in CutSet(LazyNeMoIterator(path))],
        ]
    """
    assert load("nemo", write("nemo", odd)[0], code) == [
        [[str(each.path), each.clip.text] for each in odd],
        SPEAKERS,
        [[each.clip.samples, each.clip.text] for each in odd],
    ]


@pytest.mark.toolkit
def test_datasets_loads_an_audio_folder_whose_splits_had_other_columns(write, odd, place, load):
    extra = {"votes": 2, "tags": ["a"], "audio": "x", "noise_file_name": "gone.wav"}
    clips = [*odd, utterance(place, 5, extra=extra), utterance(place, 6, extra={"votes": "many"})]
    code = """
        import soundfile
        from datasets import Audio, load_dataset
        def rows(splits):
            return {
                name: [
                    [soundfile.info(row["audio"]["path"]).frames, row["text"], row["votes"], row["tags"]]
                    for row in split.cast_column("audio", Audio(decode=False))
                ]
                for name, split in splits.items()
            }
        found = [rows(load_dataset(path)), rows(load_dataset("audiofolder", data_dir=path))]
        found.append(rows(load_dataset("audiofolder", data_dir=path + "/validation")))
    """
    train = [
        [each.clip.samples, each.clip.text, str(each.clip.extra.get("votes", 2)), ["a"]] for each in clips
    ]
    valid = [[1600, "a b", "2", ["a"]]]
    both = {"train": train, "validation": valid}
    # From version 4, it opens no audio folder without FFmpeg's libraries.
    found = load("transformers", write("audiofolder", clips)[0], code, requirements=("datasets==3.6.0",))
    assert found == [both, both, {"train": valid}]


@pytest.mark.toolkit
@pytest.mark.parametrize("release", [0, -1])
def test_lhotse_loads_its_cuts_and_describes_recordings_alike(write, odd, place, load, release):
    clips = [*odd, utterance(place, 5, channels=2, extra={"lang": "de"})]
    code = """
        from lhotse import Recording, load_manifest_lazy, validate
        found = []
        for cut in load_manifest_lazy(path):
            validate(cut, read_data=True)
            own = Recording.from_file(cut.recording.sources[0].source)
            assert (cut.recording, type(cut), cut.channel) == (own, type(own.to_cut()), own.to_cut().channel)
            found.append([*cut.load_audio().shape, cut.supervisions[0].text, cut.custom or {}])
    """
    assert load("lhotse", write("lhotse", clips)[0], code, release) == [
        [each.clip.channels, each.clip.samples, each.clip.text, each.clip.extra] for each in clips
    ]


@pytest.mark.toolkit
@pytest.mark.parametrize("release", [0, -1])
def test_speechbrain_loads_its_csv(write, odd, load, release):
    code = """
        from speechbrain.dataio.dataio import read_audio
        from speechbrain.dataio.dataset import DynamicItemDataset
        keys = ["id", "duration", "wav", "spk_id", "wrd"]
        rows = DynamicItemDataset.from_csv(path, replacements={"data_root": "/corpus"}, output_keys=keys)
        found = [[len(read_audio(row[key])) if key == "wav" else row[key] for key in keys] for row in rows]
    """
    texts = [text.replace("$5", "$ 5").replace("$data", "$ data") for text in TEXTS]
    assert load("speechbrain", write("speechbrain", odd)[0], code, release) == [
        [each.clip.id, each.duration, each.clip.samples, each.clip.speaker, text]
        for each, text in zip(odd, texts, strict=True)
    ]


KALDI_IDS = ["zoe_b-clip001", "al-clip002", "zoe_b-clip003", "al-clip004"]


@pytest.mark.toolkit
def test_kaldi_reads_its_tables_as_sorted(write, odd, load):
    code = """
        import os, subprocess
        os.chdir(path)
        run = lambda line: subprocess.check_output(line.split(), text=True)
        run("compute-mfcc-feats scp,s:wav.scp ark:feats")
        run("compute-cmvn-stats --spk2utt=ark:spk2utt ark,s,cs:feats ark:cmvn")
        run("apply-cmvn --utt2spk=ark,s,cs:utt2spk ark,s,cs:cmvn ark:feats ark:out")
        found = run("wav-to-duration scp:wav.scp ark,t:-").split()
    """
    folder, _ = write("kaldi", odd)
    found = load("kaldi", folder, code)
    assert found == " ".join(lines(folder / "utt2dur")).split()
    assert found[::2] == sorted(KALDI_IDS)


@pytest.mark.toolkit
def test_espnet_and_kaldiio_read_a_data_directory(write, odd, load):
    code = """
        import kaldiio
        from espnet2.fileio.read_text import read_2column_text
        from espnet2.fileio.sound_scp import SoundScpReader
        sound, other = SoundScpReader(path + "/wav.scp"), kaldiio.load_scp(path + "/wav.scp")
        texts = read_2column_text(path + "/text")
        found = {name: [len(sound[name][1]), len(other[name][1]), text] for name, text in texts.items()}
    """
    assert load("espnet", write("kaldi", odd)[0], code, release=-1) == {
        name: [each.clip.samples, each.clip.samples, text.strip()]
        for name, each, text in zip(KALDI_IDS, odd, ONE_LINE, strict=True)
    }


@pytest.mark.toolkit
def test_coqui_and_torchaudio_load_ljspeech(write, odd, load):
    code = """
        import soundfile
        from torchaudio.datasets import LJSPEECH
        from TTS.tts.datasets.formatters import ljspeech
        rows = ljspeech(path, "metadata.csv")
        found = [
            [[soundfile.info(row["audio_file"]).frames, row["text"][:-1]] for row in rows],
            [[audio.numel(), text] for audio, _, _, text in LJSPEECH(path, url="", folder_in_archive="wavs")],
        ]
    """
    rows = [[each.clip.samples, text.replace("|", " ")] for each, text in zip(odd, ONE_LINE, strict=True)]
    assert load("coqui", write("ljspeech", odd)[0], code) == [rows, rows]


@pytest.mark.parametrize(
    ("form", "key", "length"),
    [("nemo", "duration", 0.2), ("funasr", "source_len", 20), ("lhotse", "duration", 0.1)],
)
def test_a_probed_rate_moves_a_length_only_in_a_manifest_that_states_the_rate(tmp_path, form, key, length):
    probed = [replace(utterance(tmp_path, 1), listed_rate=8000)]
    train, _ = write_dataset(form, tmp_path / form, probed, probed)
    assert json.loads(train.read_text())[key] == length
