"""A step that reads the dataset's own format gets its rows as they were written."""

import gzip
import json
import shlex

import numpy as np
import pytest
import soundfile

import sample_corpora as corpora
from oddclip import Session, UsageError
from oddclip.datasets.dataset import Hints
from oddclip.datasets.recognition import open_dataset
from oddclip.datasets.written import own_format
from oddclip.reports.check_text import check_text

# Strict as loaders are. It filters by the stated duration, and adds what it was given to the file `seen`.
TRAINER = """
import csv, json, os, sys, wave

form, path, seen = sys.argv[1:4]
def lines(name):
    return open(name, encoding="utf-8", newline="").readlines()
inside = {"kaldi": "/utt2dur", "ljspeech": "/metadata.csv", "audiofolder": "/train/metadata.jsonl"}
given = lines(path + inside.get(form, ""))
if form == "ljspeech":
    rows = [(f"{path}/wavs/{name}.wav", 0) for name, _, _ in (line.split("|") for line in given)]
elif form == "audiofolder":
    both = list(map(json.loads, given + lines(path + "/validation/metadata.jsonl")))
    assert len({frozenset(row) for row in both}) == 1 and all(row["sentence"] for row in both)
    rows = [(f"{path}/train/{row['file_name']}", row["duration"]) for row in both[: len(given)]]
elif form == "kaldi":
    files = dict(line.split() for line in lines(path + "/wav.scp"))
    given = lines(path + "/segments") if os.path.exists(path + "/segments") else given
    rows = [(files[words[0]], float(words[-1])) for words in map(str.split, given)]
elif form == "speechbrain":
    rows = [(row["wav"], float(row["duration"])) for row in csv.DictReader(given)]
elif form == "funasr":
    rows = [(row["source"], row["source_len"] / 100) for row in map(json.loads, given)]
elif form == "wenet":
    rows = [(row["wav"], row.get("end", 0)) for row in map(json.loads, given) if row["key"]]
elif form == "fairseq":
    rows = [(os.path.join(given[0].strip(), name), int(n) / 16000) for name, n in map(str.split, given[1:])]
elif form == "rows":
    rows = [(file, float(seconds)) for file, seconds, _ in (line.split("|") for line in given)]
elif form == "lhotse":
    cuts = list(map(json.loads, given))
    cuts = [track["cut"] for cut in cuts for track in cut.get("tracks", [{"cut": cut}])]
    assert all(each["duration"] <= cut["duration"] for cut in cuts for each in cut["supervisions"])
    rows = [(cut["recording"]["sources"][0]["source"], cut["start"] + cut["duration"]) for cut in cuts]
else:
    read = list(map(json.loads, given))
    [row[column] for row in read for column in sys.argv[4:]]
    rows = [(row["audio_filepath"], row.get("offset", 0) + row["duration"]) for row in read]
with open(seen, "a", encoding="utf-8", newline="") as log:
    log.writelines(given)
for file, end in rows:
    assert wave.open(file).getnframes() / 16000 > end - 0.1
"""


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "train.py").write_text(TRAINER)
    with Session(folder=folder) as session:
        yield session


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    return tmp_path_factory.mktemp("log") / "seen"


@pytest.fixture
def check(session, tmp_path, seen):
    for name in "abc":
        soundfile.write(tmp_path / f"{name}.wav", np.random.default_rng(0).uniform(-0.3, 0.3, 32000), 16000)

    def check(form, content, name="train.json", more="", whole=False, **flags):
        seen.write_text("")
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        command = f"python train.py {form} {{{form}}} {shlex.quote(str(seen))} {more}"
        if form == "rows":
            with Session(folder=session.settings.base, row="{path}|{duration}|{text}") as templated:
                return templated.check(command, tmp_path / name)
        return session.check(command, tmp_path if whole else tmp_path / name, **flags)

    return check


def jsonl(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def nemo(name="a", **changes):
    row = {"audio_filepath": f"{name}.wav", "duration": 2.0, "text": "hello"} | changes
    return {key: value for key, value in row.items() if value is not None}


def cut(name, seconds=2.0, supervision=None, file="a.wav", **recording):
    span = {"id": name, "start": 0, "duration": seconds, "channel": 0}
    source = {"type": "file", "channels": [0], "source": file}
    whole = {"id": "r", "sources": [source], "sampling_rate": 16000, "num_samples": 32000, "duration": 2.0}
    said = span | {"recording_id": "r", "text": "hello", "duration": supervision or seconds}
    return span | {"supervisions": [said], "recording": whole | recording, "type": "MonoCut"}


def titles(report):
    return {clip.line: clip.reason.partition(":")[0] for clip in report.failing}


def test_only_the_path_is_replaced(check, seen):
    rest = '" ,"offset":0.50, "duration":1, "text":"caf\\u00e9",  "lang": {"of": ["fr"]}}\r\n'
    report = check("nemo", '{ "audio_filepath":"a.wav' + rest)
    assert (report.exit_status, report.read.rows) == (0, "written")
    assert f".wav{rest}".encode() in seen.read_bytes()


def test_rows_that_the_loader_refuses_are_named_among_many(check):
    odd = [
        nemo(duration=None),
        nemo(duration="2.0"),
        nemo(audio_filepath=None, path="a.wav"),
        nemo(duration=5),
    ]
    text = jsonl(*[nemo()] * 300, *odd, nemo(text="hel_lo"), nemo(text="café"), nemo(" a"), nemo(speaker=1))
    report = check("nemo", text.replace("hel_lo", "hel\tlo").encode().replace("é".encode(), b"\xe9"))
    assert titles(report) == {
        301: "the row lacks duration",
        302: "the row has duration as text",
        303: "the row lacks audio_filepath, and has path as text",
        304: "the row states at least 0.5 s more than its file has",
        305: "the row is not strict JSON, as with a raw tab",
        306: "the row is not UTF-8",
        307: "the row spells its path otherwise than the disk does",
    }


GOOD = jsonl(nemo(), nemo("b"))


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        ("\ufeff" + GOOD, 1, "has a byte order mark"),
        ('the rest of a cut line"}\n' + GOOD, 1, "has a line that is no row"),
        (GOOD + "\n" + GOOD, 3, "has an empty line"),
        (json.dumps([nemo(), nemo("b")], indent=1), 1, "is one JSON array"),
        (GOOD.encode("utf-16"), 1, "is UTF-16"),
        (gzip.compress(GOOD.encode(), mtime=0), 1, "is gzipped"),
    ],
    ids=["mark", "title", "empty", "array", "utf-16", "gzip"],
)
def test_a_file_that_the_loader_refuses_fails_no_clip_and_gets_no_copy(check, tmp_path, content, line, words):
    with pytest.raises(UsageError, match="would not load either") as caught:
        check("nemo", content, write=tmp_path / "clean.json")
    report = caught.value.report
    assert (report.exit_status, report.failing, (tmp_path / "clean.json").exists()) == (1, [], False)
    assert [(each.line, each.reason.partition(":")[0]) for each in report.warnings] == [
        (line, f"the file {words}")
    ]
    assert f"will not load (train.json, line {line})" in check_text(report)


def test_a_command_that_needs_a_column_gets_real_rows_as_its_control(check):
    report = check("nemo", jsonl(nemo(lang="en"), nemo("b", lang="de"), nemo("c")), more="lang")
    assert titles(report) == {3: "the row lacks lang"}


def test_another_format_is_converted_and_the_report_says_so(check):
    report = check("nemo", "wav,duration,text\na.wav,5,hello\n", "train.csv")
    assert (report.exit_status, report.read.rows) == (0, "converted")


@pytest.mark.parametrize(
    ("form", "name", "content"),
    [
        ("speechbrain", "train.csv", 'ID,duration,wav,wrd\na,2,a.wav,"hi, there"\nb,5,b.wav,hello\n'),
        ("rows", "list.txt", "a.wav|2|hello\nb.wav|2|hello\nc.wav|2|hel|lo\n"),
        ("kaldi", "segments", "a r 0 1\nb r 1 2\nc r 1 4\n"),
        ("ljspeech", "metadata.csv", "a|Hello!|hello\nb|1|one\nc|hello\n"),
    ],
    ids=lambda value: value.partition("\n")[0][:11],
)
def test_rows_of_other_formats(check, tmp_path, form, name, content):
    if form == "kaldi":
        (tmp_path / "wav.scp").write_text("r a.wav\n")
    assert list(titles(check(form, content, name))) == [3]


def test_funasr_gets_the_stated_frames(check, seen):
    row = {"key": "a", "source": "a.wav", "source_len": 200, "target": "hello", "target_len": 7}
    report = check("funasr", jsonl(row, row | {"key": "b", "source_len": 500}), "train.jsonl")
    assert (list(titles(report)), report.read.rows) == ([2], "written")
    assert '"source_len": 200, "target": "hello", "target_len": 7}' in seen.read_text()


def test_wenet_gets_the_stated_segment_and_keys(check):
    row = {"wav": "a.wav", "txt": "hello", "start": 0.5, "end": 1.5}
    report = check("wenet", jsonl(row | {"key": "a"}, row | {"key": "b", "end": 4}, row), "data.list")
    assert (list(titles(report)), report.read.rows) == ([2, 3], "written")


def test_fairseq_gets_the_stated_samples(check, tmp_path):
    report = check("fairseq", f"{tmp_path}\na.wav\t32000\nb.wav\t80000\n", "train.tsv")
    assert (list(titles(report)), report.read.rows) == ([3], "stated")


def test_a_segment_keeps_its_times_and_channel(check, tmp_path, seen):
    (tmp_path / "wav.scp").write_text("r a.wav\n")
    assert check("kaldi", "a r 0.1 0.3 0\nb r 1.00001 -1\n", "segments").exit_status == 0
    assert all(span in seen.read_text() for span in (" 0.1 0.3 0\n", " 1.00001 -1\n"))


def test_an_audio_folder_keeps_the_names_of_its_columns(check, tmp_path):
    report = check(
        "audiofolder", "file_name,sentence,duration\na.wav,hi,2\nb.wav,hi,5\n", "metadata.csv", whole=True
    )
    assert (list(titles(report)), report.read.rows) == ([3], "stated")


@pytest.mark.parametrize(("shard", "failing"), [(None, ["b", "c"]), ("1/2", ["c"]), ("2/2", ["b"])])
def test_each_manifest_of_several_gives_its_own_rows(check, tmp_path, shard, failing):
    (tmp_path / "1.json").write_text(jsonl(nemo(), nemo("b", duration="2"), nemo()))
    (tmp_path / "2.json").write_text(json.dumps([nemo(), nemo("c", duration=None)]))
    config = "".join(f"- type: nemo\n  manifest_filepath: {tmp_path}/{n}.json\n" for n in (1, 2))
    report = check("nemo", config, "input_cfg.yaml", shard=shard)
    assert [clip.id for clip in report.failing] == failing
    assert [each.path for each in report.warnings] == ([] if shard == "2/2" else [str(tmp_path / "2.json")])


def test_supervisions_go_as_cuts(check, tmp_path):
    (tmp_path / "recordings.jsonl").write_text(jsonl(cut("a")["recording"]))
    rows = [cut(name, 1)["supervisions"][0] | {"start": start} for name, start in (("a", 0.5), ("b", 1.5))]
    assert list(titles(check("lhotse", jsonl(*rows), "supervisions.jsonl"))) == [2]


def test_a_function_whose_loader_reads_only_the_stated_duration_cuts_in_silence(check, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/toolkit.toml").write_text(
        'format = 1\nmanifest = "nemo"\n[steps.asr]\nrun = "asr.py:step"\n'
    )
    (tmp_path / "mine/asr.py").write_text(
        "import json, wave, zlib\ndef step(batch):\n"
        "    rows = [dict(audio_filepath=c.path, duration=c.duration, text=c.text) for c in batch.clips]\n"
        "    rows = list(map(json.loads, open(batch.manifest))) if batch.manifest else rows\n"
        "    read = [wave.open(r['audio_filepath']).readframes(round(r['duration'] * 16000)) for r in rows]\n"
        "    return zlib.crc32(b''.join(read) + ''.join(r['text'] for r in rows).encode()) / 7\n"
    )
    (tmp_path / "train.json").write_text(jsonl(nemo(), nemo("b", duration=1), nemo("c", duration=1.99)))
    with Session(folder=tmp_path, toolkits=["mine"]) as session:
        report = session.check("mine/asr", "train.json")
    assert [(clip.id, clip.reason_code) for clip in report.failing] == [("b", "audio_cut")]
    assert [(each.effect, each.clips) for each in report.silent] == [("cut", 1)]


def test_cuts_keep_their_supervisions_transforms_and_tracks(check, seen):
    def mixed(name, noise):
        return {"id": name, "tracks": [{"cut": cut("m")}, {"cut": cut("n", 1, file=noise), "snr": 10}]}

    slower = cut("slower", transforms=[{"name": "Volume", "kwargs": {"factor": 0.5}}])
    cuts = [
        cut("a"),
        slower,
        mixed("c", "b.wav"),
        cut("d", supervision=3),
        cut("e", 5),
        mixed("f", "gone.wav"),
    ]
    report = check("lhotse", jsonl(*cuts), "cuts.jsonl")
    assert (list(titles(report)), report.coverage.unknown) == ([4, 5, 6], 0)
    assert all(words in seen.read_text() for words in ('"factor": 0.5', '"snr": 10', "-other1.wav"))


def write_shar(folder, *shards):
    """Each cut has 2 s in its tar file, whatever it states."""
    for number, cuts in enumerate(shards):
        corpora.put(folder / f"cuts.{number:06}.jsonl", jsonl(*cuts).encode())
        items = [(".flac", corpora.sound(32000, "FLAC")), (".json", b"{}")]
        members = [(each["id"] + ending, content) for each in cuts for ending, content in items]
        corpora.tar(folder / f"recording.{number:06}.tar", members)
    return folder


def shar_cut(name, seconds=2.0, supervision=None):
    return cut(name, seconds, supervision, sources=[{"type": "shar", "channels": [0], "source": ""}])


@pytest.mark.parametrize(
    ("features", "rows", "failing"), [(False, "written", ["c"]), (True, "converted", [])]
)
def test_the_cuts_of_a_shar_go_as_written_unless_they_need_another_tar(
    session, tmp_path, seen, features, rows, failing
):
    folder = write_shar(
        tmp_path, [shar_cut("a"), shar_cut("b")], [shar_cut("c", supervision=3), shar_cut("d")]
    )
    for number in range(2 * features):
        corpora.tar(folder / f"features.{number:06}.tar", [])
    (script := tmp_path.with_name("flac.py")).write_text(TRAINER.rpartition("for file, end")[0])
    report = session.check(f"python {script} lhotse {{lhotse}} {seen}", folder)
    assert ([clip.id for clip in report.failing], report.read.rows) == (failing, rows)


@pytest.mark.parametrize(("shard", "failing"), [(None, ["b"]), ("1/2", []), ("2/2", ["b"])])
def test_the_cuts_of_a_shar_get_the_fields_that_are_kept_beside_them(session, tmp_path, shard, failing):
    folder = write_shar(tmp_path, [shar_cut("a")], [shar_cut(name) | {"custom": {"x": 1}} for name in "bcd"])
    corpora.put(folder / "lang.000000.jsonl", jsonl({"cut_id": "a", "lang": "en"}).encode())
    rows = {"cut_id": "b", "lang": "xx"}, {"cut_id": "c", "lang": "de"}, {"cut_id": "d"}
    corpora.put(folder / "lang.000001.jsonl", jsonl(*rows).encode())
    (script := tmp_path.with_name("languages.py")).write_text(
        "import json, sys\n"
        "assert {'x': 1, 'lang': 'xx'} not in [json.loads(cut).get('custom') for cut in open(sys.argv[1])]"
    )
    report = session.check(f"python {script} {{lhotse}}", folder, shard=shard)
    assert [clip.id for clip in report.failing] == failing


def test_a_command_in_any_track_is_not_left_for_the_step_to_run(check):
    piped = cut("n", sources=[{"type": "command", "channels": [0], "source": "cat a.wav"}])
    report = check(
        "lhotse", jsonl(cut("a"), {"id": "b", "tracks": [{"cut": cut("m")}, {"cut": piped}]}), "cuts.jsonl"
    )
    assert [clip.id for clip in report.unchecked] == ["b"]


def test_other_steps_get_a_perturbed_cut_at_its_loaded_length(session, check, tmp_path):
    (tmp_path / "step.py").write_text(
        "import wave\ndef step(batch):\n"
        "    files = [wave.open(clip.path) for clip in batch.clips]\n"
        "    return sum(1 / (each.getnframes() // 400) / (each.getframerate() == 16000) for each in files)\n"
    )

    def changed(name, samples, transform, **arguments):
        return cut(name, samples / 16000, transforms=[{"name": transform, "kwargs": arguments}])

    cuts = [changed(f"sp{each}", round(410 / each), "Speed", factor=each) for each in (0.9, 1.1)]
    cuts += [changed("8k", 32000, "Resample", target_sampling_rate=8000), changed("new", 32000, "Unheard")]
    (tmp_path / "cuts.jsonl").write_text(jsonl(cut("a"), *cuts))
    report = session.check(f"{tmp_path}/step.py:step", tmp_path / "cuts.jsonl")
    assert [(clip.id, clip.cause) for clip in report.failing] == [("sp1.1", "too-short"), ("8k", "rate")]
    assert [clip.id for clip in report.unchecked] == ["new"]


@pytest.mark.parametrize(("header", "status"), [("ID,wav,wrd", 1), ("id,path,text", 0)])
def test_a_repeated_id_is_named_across_shards(check, header, status):
    report = check("nemo", f"{header}\nu0,a.wav,hi\nu1,b.wav,hi\nu1,c.wav,hi\n", "train.csv", shard="1/2")
    (named,) = [*report.failing, *report.warnings]
    assert (report.exit_status, named.id, named.line, named.cause) == (status, "u1", 4, "duplicate-id")


def test_ids_may_start_again_in_the_next_manifest_of_a_folder(check, tmp_path):
    for split, names in (("dev", "ab"), ("train", "acc")):
        (tmp_path / split).mkdir()
        (tmp_path / split / "wav.scp").write_text(
            "".join(f"{name} {tmp_path}/{name}.wav\n" for name in names)
        )
    report = check("nemo", "", "notes", whole=True)
    assert [(clip.id, clip.line, clip.cause) for clip in report.failing] == [("c", 3, "duplicate-id")]


def test_a_repeated_id_in_another_of_kaldis_files_is_named_and_copied_once(check, tmp_path, tmp_path_factory):
    (tmp_path / "text").write_text("a hello\nb hello\nb hello again\nc hello\n")
    (tmp_path / "utt2spk").write_text("a x\na y\nb y\nb y\nc z\n")
    (tmp_path / "spk2utt").write_text("x a\ny a b b\nz c\n")
    copy = tmp_path_factory.mktemp("copy")
    report = check("nemo", "a a.wav\nb b.wav\nc gone.wav\n", "wav.scp", write=copy)
    assert (report.exit_status, report.warnings[0].line) == (1, 3)
    assert "the id 'b' a second time" in report.warnings[0].reason
    assert [(copy / name).read_text() for name in ("wav.scp", "text", "utt2spk", "spk2utt")] == [
        "a a.wav\nb b.wav\n",
        "a hello\nb hello\n",
        "a x\nb y\n",
        "x a\ny b\n",
    ]


@pytest.mark.parametrize(
    ("header", "is_own"), [("ID,wav,wrd", True), ("ID,wav,words", False), ("ID,wav,wrd,start,stop", False)]
)
def test_a_table_is_a_steps_own_only_with_its_columns(tmp_path, header, is_own):
    (tmp_path / "train.csv").write_text(f"{header}\na,a.wav,hi\n")
    dataset = open_dataset(tmp_path / "train.csv", Hints())
    assert bool(own_format(dataset, "speechbrain", columns=["wav", "wrd"])) == is_own


@pytest.mark.toolkit
@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "rows"),
    [("lhotse/on-the-fly", [cut("a"), cut("b", 5)]), ("nemo/ctc", [nemo(), nemo(duration=None)])],
)
def test_bundled_steps_hand_the_rows_to_their_own_loaders(session, check, tmp_path, step, rows):
    (tmp_path / "rows.jsonl").write_text(jsonl(*rows))
    assert list(titles(session.check(step, tmp_path / "rows.jsonl"))) == [2]


@pytest.mark.toolkit
@pytest.mark.slow
def test_lhotse_refuses_a_cut_of_a_shar_that_states_more_than_it_has(session, tmp_path):
    report = session.check("lhotse/on-the-fly", write_shar(tmp_path, [shar_cut("a"), shar_cut("b", 5)]))
    assert [clip.id for clip in report.failing] == ["b"]


@pytest.mark.toolkit
@pytest.mark.slow
@pytest.mark.parametrize("step", ["transformer", "crdnn-ctc", "ecapa"])
def test_speechbrain_loads_the_csv_itself(session, check, tmp_path, step):
    """Its loader needs a number for a duration."""
    names, span = (",start,stop", ",8000,24000") if step == "ecapa" else ("", "")
    rows = [f"a,2,a.wav,x,hello{span}", f"b,,b.wav,y,hello{span}"]
    (tmp_path / "train.csv").write_text("\n".join([f"ID,duration,wav,spk_id,wrd{names}", *rows]))
    report = session.check(f"speechbrain/{step}", tmp_path / "train.csv")
    assert (titles(report), report.read.rows) == ({3: "the row has duration as empty"}, "written")


@pytest.mark.toolkit
@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "left_out"), [("kaldi/chain", "bc"), ("kaldi/chain-e2e", "bc"), ("espnet/conformer", "c")]
)
def test_a_stated_segment_is_the_toolkits_to_judge(session, check, tmp_path, step, left_out):
    """Kaldi refuses one that ends far past its file, and ESPnet takes what there is."""
    (tmp_path / "wav.scp").write_text("r a.wav\n")
    (tmp_path / "segments").write_text("a r 0.1 1.9\nb r 0.1 4\nc r 1 1.05\n")
    (tmp_path / "text").write_text("a hello\nb hello\nc a\n")
    report = session.check(step, tmp_path)
    assert (report.failing, report.read.rows) == ([], "stated")
    assert sorted(clip.id for clip in report.warnings if clip.verdict == "filtered") == list(left_out)
