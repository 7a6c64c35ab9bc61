"""Each format's own library writes a corpus, or opens its copy without the clip of 800 samples."""

import json
import subprocess
import sys
import textwrap

import pytest

import sample_corpora as corpora
import sample_datasets as manifests
from oddclip.datasets.copies import write_copy
from oddclip.datasets.dataset import Hints, Share
from oddclip.datasets.recognition import open_dataset
from oddclip.datasets.scan import scan_entries
from sample_corpora import CLIPS
from toolkit_code import run_in

pytestmark = pytest.mark.toolkit
LEFT = [[size, text] for _, size, text in CLIPS if size != 800]
SIZES = [size for size, _ in LEFT]
GIVEN = f"CLIPS = {CLIPS!r}\nimport io, numpy, soundfile\nnoise = lambda n: numpy.sin(numpy.arange(n)) / 4\n"


def cleaned(path, name="clean"):
    dataset = open_dataset(path, Hints())
    scan = scan_entries(Share(dataset, None), deep=True, jobs=1)
    assert {kind.flaw for kind in scan.kinds} == {""}
    write_copy(dataset, path.with_name(name), (scan.samples != 800).tobytes(), unreadable=0)
    return path.with_name(name)


@pytest.fixture
def run(tmp_path):
    def run(toolkit, code, **options):
        return run_in(toolkit, tmp_path, GIVEN + textwrap.dedent(code), tmp_path, **options)

    return run


def test_webdataset(tmp_path, run):
    code = """
        import os, webdataset
        os.mkdir("own")
        with webdataset.ShardWriter("own/%d.tar", maxcount=2) as shards:
            for name, size, text in CLIPS:
                soundfile.write(file := io.BytesIO(), noise(size), 16000, format="FLAC")
                shards.write({"__key__": "a/" * 50 + name, "flac": file.getvalue(), "json": {"text": text}})
        found = None
    """
    run("nemo", code)
    cleaned(tmp_path / "own")
    cleaned(corpora.compressed_shards(tmp_path / "zipped"), "clean-zipped")
    cleaned(corpora.wenet_list(tmp_path / "wenet"), "clean.list")
    code = """
        import webdataset
        def load(shards):
            samples = webdataset.WebDataset(shards, shardshuffle=False).decode()
            return [
                [soundfile.info(io.BytesIO(audio)).frames, text if type(text) is str else text["text"]]
                for audio, text in samples.to_tuple("flac;wav", "json;txt")
            ]
        found = [load(each) for each in ("clean/{0..1}.tar", "clean-zipped/{0..1}.tar.gz")]
        found.append(load(open("wenet/clean.list").read().split()))
    """
    assert run("nemo", code) == [LEFT] * 3


def test_nemos_two_loaders(tmp_path, run):
    cleaned(corpora.nemo_manifest(tmp_path / "a"), "clean.json")
    cleaned(corpora.nemo_tarred(tmp_path / "b"))
    cleaned(corpora.nemo_input_cfg(tmp_path / "c"), "clean.yaml")
    cleaned(corpora.shar_input_cfg(tmp_path / "d"), "clean.yaml")
    code = """
        from nemo.collections.asr.data.audio_to_text import TarredAudioToCharDataset
        from nemo.collections.common.data.lhotse.cutset import read_cutset_from_config
        from omegaconf import OmegaConf
        def load(**config):
            cuts, _ = read_cutset_from_config(OmegaConf.create({"force_finite": True, **config}))
            return sorted([cut.load_audio().size, cut.supervisions[0].text] for cut in cuts)
        def tarred(manifest, tars):
            return load(manifest_filepath=manifest, tarred_audio_filepaths=tars + "/audio_{0..1}.tar")
        found = [
            tarred("a/clean.json", "a/clean.shards"),
            tarred("clean/tarred_audio_manifest.json", "clean"),
            tarred("clean/sharded_manifests/manifest_{0..1}.json", "clean"),
            load(input_cfg="c/clean.yaml"),
            load(input_cfg="d/clean.yaml"),
        ]
        for tars in ("a", "a/clean.shards"):
            clips = TarredAudioToCharDataset(tars + "/audio_{0..1}.tar", "a/clean.json", list("abc"), 16000)
            found.append([int(clip[1]) for clip in clips])
    """
    assert run("nemo", code) == [sorted(LEFT)] * 5 + [SIZES] * 2


def test_lhotse(tmp_path, run):
    code = """
        import os
        from lhotse import CutSet, Recording, SupervisionSegment
        cuts = []
        for name, size, text in CLIPS:
            soundfile.write(name + ".wav", noise(size + 8000), 16000)
            cut = Recording.from_file(name + ".wav").to_cut().truncate(offset=0.5).with_id("a.b/" + name)
            cut.supervisions = [SupervisionSegment(name, name, 0, cut.duration, text=text)]
            cut.size = size
            cuts.append(cut.attach_tensor("vector", numpy.full(2, size)))
        os.mkdir("shar")
        CutSet(cuts).to_shar("shar", {"recording": "flac", "size": "jsonl", "vector": "numpy"}, shard_size=2)
        found = None
    """
    run("lhotse", code)
    cleaned(tmp_path / "shar")
    cleaned(corpora.mls(tmp_path / "mls"), "clean-mls")
    cleaned(corpora.common_voice(tmp_path / "cv"), "clean-cv")
    code = """
        from lhotse import CutSet
        from lhotse.recipes import prepare_commonvoice, prepare_mls
        cuts = list(CutSet.from_shar(in_dir="clean"))
        assert all(cut.size == cut.load_vector()[0] == cut.num_samples for cut in cuts)
        mls = prepare_mls("clean-mls", opus=False)["german"]
        voice = prepare_commonvoice("clean-cv", "manifests", ["en"], ["train", "dev"])["en"]
        def cuts_of(splits):
            return [cut for split in splits.values() for cut in CutSet.from_manifests(**split)]
        found = [
            sorted(round(cut.duration * 16000) for cut in each if cut.load_audio().size)
            for each in (cuts, cuts_of(mls), cuts_of(voice))
        ]
    """
    assert run("lhotse", code) == [sorted(SIZES)] * 3


def test_hugging_face(tmp_path, run):
    code = """
        import datasets, yaml
        def cell(name, size):
            soundfile.write(file := io.BytesIO(), noise(size), 16000, format="WAV")
            return {"bytes": file.getvalue(), "path": name + ".wav"}
        rows = datasets.Dataset.from_list([{"speech": cell(i, n), "text": t} for i, n, t in CLIPS])
        rows = rows.cast_column("speech", datasets.Audio(decode=False))
        both = datasets.DatasetDict(train=rows, test=rows.select([0]))
        both.save_to_disk("saved", num_shards={"train": 2, "test": 1})
        for name, chosen in {"train-0": [0], "train-1": [1], "train-2": [2, 3], "test-0": [1, 0]}.items():
            rows.select(chosen).to_parquet(f"hub/en/data/{name}.parquet")
        card = {"config_name": "en", "splits": [], "features": rows.features._to_yaml_list()}
        for name, count in (("train", 4), ("test", 2)):
            card["splits"].append({"name": name, "num_bytes": 1, "num_examples": count})
        files = [{"split": name, "path": f"en/data/{name}-*"} for name in ("train", "test")]
        head = yaml.dump({"dataset_info": [card], "configs": [{"config_name": "en", "data_files": files}]})
        open("hub/README.md", "w").write(f"---\\n{head}---\\n# 4 clips\\n")
        found = datasets.load_dataset("hub", "en").num_rows
    """
    assert run("nemo", code) == {"train": 4, "test": 2}
    for _ in range(2):  # the second replaces the first
        cleaned(tmp_path / "saved", "clean-saved")
        cleaned(tmp_path / "hub", "clean-hub")
    code = """
        import datasets
        def clip(row):
            return [soundfile.info(io.BytesIO(row["speech"]["bytes"])).frames, row["text"]]
        found = [
            {name: list(map(clip, split)) for name, split in splits.items()}
            for splits in (datasets.load_from_disk("clean-saved"), datasets.load_dataset("clean-hub", "en"))
        ]
    """
    assert run("nemo", code) == [{"train": LEFT, "test": LEFT[:1]}] * 2


def test_kaldiio_and_kaldi(tmp_path, run):
    code = """
        import kaldiio, os
        os.mkdir("data")
        floats = {name: (16000, noise(size)) for name, size, _ in CLIPS}
        kaldiio.save_ark(f"{path}/data/wav.ark", floats, "data/wav.scp", write_function="soundfile")
        whole = {name: (16000, (wave * 999).astype("int16")) for name, (_, wave) in floats.items()}
        kaldiio.save_ark("plain.ark", whole)
        found = None
    """
    run("espnet", code, release=-1)
    cleaned(tmp_path / "data")
    cleaned(tmp_path / "data/wav.ark", "clean.ark")
    cleaned(tmp_path / "plain.ark", "clean.ark")
    code = """
        import kaldiio
        both = kaldiio.load_scp("clean/wav.scp").items(), kaldiio.load_ark("data/clean.ark")
        found = [[len(wave) for _, (_, wave) in each] for each in both]
    """
    assert run("espnet", code, release=-1) == [SIZES] * 2
    code = """
        import subprocess
        line = "wav-to-duration --read-entire-file ark:clean.ark ark,t:-"
        found = subprocess.check_output(line.split(), text=True).split()[1::2]
    """
    assert run_in("kaldi", tmp_path, code, tmp_path) == ["1", "1.5", "0.75"]


def test_fairseq(tmp_path, run):
    cleaned(manifests.fairseq(tmp_path / "wav2vec"), "clean.tsv")
    cleaned(corpora.fairseq_slices(tmp_path / "s2t"), "clean.tsv")
    code = """
        from fairseq.data import FileAudioDataset
        from fairseq.data.audio.speech_to_text_dataset import SpeechToTextDatasetCreator
        clips = FileAudioDataset("wav2vec/clean.tsv", 16000)
        assert len(open("wav2vec/clean.ltr").readlines()) == len(clips)
        rows = SpeechToTextDatasetCreator._load_samples_from_tsv("s2t", "clean")
        found = [[len(clips[each]["source"]) for each in range(len(clips))], [r["tgt_text"] for r in rows]]
    """
    assert run("fairseq", code) == [SIZES[:2], [text for _, text in LEFT]]


def test_speechbrain(tmp_path, run):
    cleaned(manifests.speechbrain_csv(tmp_path / "a"), "clean.csv")
    cleaned(manifests.speechbrain_json(tmp_path / "b"), "clean.json")
    code = """
        from speechbrain.dataio.dataio import load_data_csv, load_data_json, read_audio
        both = [load_data_csv("a/clean.csv", {"data_root": "a"})]
        both.append(load_data_json("b/clean.json", {"data_root": "b"}))
        found = [[len(read_audio(row["wav"])) for row in rows.values()] for rows in both]
    """
    assert run("speechbrain", code) == [SIZES[:2]] * 2


def test_lhotses_cuts_and_its_reader_of_ljspeech(tmp_path, run):
    code = """
        from lhotse import CutSet, Recording
        for name, size, _ in CLIPS:
            soundfile.write(name + ".wav", noise(size), 16000)
        CutSet([Recording.from_file(name + ".wav").to_cut() for name, _, _ in CLIPS]).to_file("cuts.jsonl.gz")
        found = None
    """
    run("lhotse", code)
    cleaned(tmp_path / "cuts.jsonl.gz", "clean.jsonl.gz")
    cleaned(manifests.ljspeech_folder(tmp_path / "lj"), "clean-lj")
    code = """
        from lhotse import load_manifest
        from lhotse.recipes import prepare_ljspeech
        both = load_manifest("clean.jsonl.gz"), prepare_ljspeech("clean-lj")["recordings"]
        found = [[each.load_audio().size for each in manifest] for manifest in both]
    """
    assert run("lhotse", code) == [SIZES, SIZES[:2]]


def test_an_audio_folder(tmp_path, run):
    cleaned(manifests.audio_folder(tmp_path / "folder"))
    code = """
        import datasets
        rows = datasets.load_dataset("audiofolder", data_dir="clean")["train"]
        found = [len(row["audio"]["array"]) for row in rows]
    """
    assert run("transformers", code) == SIZES[:2]


def test_funasr(tmp_path, run):
    cleaned(manifests.funasr(tmp_path), "clean.jsonl")
    code = """
        from funasr.datasets.audio_datasets.index_ds import IndexDSJsonlRankFull
        rows = IndexDSJsonlRankFull("clean.jsonl").contents
        found = [[soundfile.info(row["source"]).frames, row["target"]] for row in rows]
    """
    assert run("funasr", code) == [[size, text] for _, size, text in manifests.CLIPS if size != 800]


def test_gigaspeechs_own_reader_and_lhotses_of_wenetspeech(tmp_path, run):
    """The second recording loses its only segment."""
    corpora.put(tmp_path / "a.wav", corpora.sound(48000))
    subsets = {"subsets": ["{XS}", "S"]}
    segments = [
        {"sid": name, "begin_time": 1, "end_time": 1 + size / 16000, "text": text} | subsets
        for name, size, text in CLIPS
    ]
    audios = [
        {"aid": str(number), "path": "a.wav", "duration": 3, "segments": part} | subsets
        for number, part in enumerate((segments[:2], segments[1:2], segments[2:]))
    ]
    (tmp_path / "all.json").write_text(json.dumps({"dataset": "x", "audios": audios}, indent=2))
    for name in ("GigaSpeech.json", "WenetSpeech.json"):
        cleaned(tmp_path / "all.json", name)
    code = """
        from lhotse.recipes import prepare_wenet_speech
        from speechcolab.datasets.gigaspeech import GigaSpeech
        giga = [[s["end_time"] - s["begin_time"], s["text"]] for s in GigaSpeech(".").segments("{XS}")]
        wenet = [[s.duration, s.text] for s in prepare_wenet_speech(".", ["S"])["S"]["supervisions"]]
        found = [[[round(16000 * seconds), text] for seconds, text in each] for each in (giga, wenet)]
    """
    assert run("lhotse", code, requirements=("speechcolab==0.0.6a0",)) == [LEFT] * 2


@pytest.mark.weekly
def test_deepspeechs_reader_as_coqui_stt_keeps_it(tmp_path):
    """Its own pins need Python 3.7, and its reader works without them."""
    cleaned(manifests.deepspeech(tmp_path), "clean.csv")
    install = [sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable, "--target", tmp_path]
    subprocess.run([*install, "tensorflow-cpu", "miniaudio", "pyogg", "semver"], check=True)
    subprocess.run([*install, "--no-deps", "coqui-stt-training==1.4.0"], check=True)
    code = (
        "import json; from coqui_stt_training.util.sample_collections import samples_from_source as read\n"
        "clips = [each.unpack() for each in read('clean.csv', labeled=True)]\n"
        "print(json.dumps([[round(each.duration * 16000), each.transcript] for each in clips]))"
    )
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert json.loads(found) == [[size, text] for _, size, text in manifests.CLIPS if size != 800]
