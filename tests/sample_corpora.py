"""The same four clips in each form that large corpora are kept in. Each writer returns what a user names."""

import io
import json
import tarfile

import numpy as np
import pyarrow
import pyarrow.parquet
import soundfile

from sample_datasets import dumps, save

CLIPS = [
    ("one", 16000, "un café"),
    ("two", 800, "no, thanks"),
    ("three", 24000, '"when"'),
    ("four", 12000, "好"),
]
SHARDS = [CLIPS[:2], CLIPS[2:]]


def sound(samples, format="WAV"):
    stream = io.BytesIO()
    soundfile.write(stream, np.random.default_rng(0).uniform(-0.3, 0.3, samples), 16000, format=format)
    return stream.getvalue()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def tar(path, members, **options):
    with tarfile.open(
        put(path, b""), "w" + path.name.partition(".tar")[2].replace(".", ":"), **options
    ) as file:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            file.addfile(member, io.BytesIO(content))
    return path


def pairs(clips):
    return [each for i, n, t in clips for each in ((f"{i}.txt", t.encode()), (f"{i}.wav", sound(n)))]


def webdataset(folder):
    for number, clips in enumerate(SHARDS):
        tar(folder / f"data/shard-{number:03}.tar", pairs(clips))
    save(folder / "data/sizes.json", [dumps({"shard-000.tar": 2, "shard-001.tar": 2})])
    return folder


def one_shard(folder):
    return tar(folder / "shard.tar", pairs(CLIPS))


def compressed_shards(folder):
    for number, clips in enumerate(SHARDS):
        notes = {i: dumps({"text": t, "start": 30, "wav": "/gone.wav"}).encode() for i, _, t in clips}
        members = (((f"en/{i}.flac", sound(n, "FLAC")), (f"en/{i}.json", notes[i])) for i, n, _ in clips)
        tar(folder / f"{number}.tar.gz", [each for both in members for each in both])
    return folder


def wenet_list(folder):
    return save(folder / "data.list", sorted(webdataset(folder).rglob("*.tar")))


def nemo_tarred(folder):
    lines = []
    for number, clips in enumerate(SHARDS):
        tar(folder / f"audio_{number}.tar", [(f"_{i}.wav", sound(n)) for i, n, _ in clips])
        rows = [{"audio_filepath": f"_{i}.wav", "duration": n / 16000, "text": t} for i, n, t in clips]
        lines.append([dumps(row | {"shard_id": number}) for row in rows])
        save(folder / f"sharded_manifests/manifest_{number}.json", lines[-1])
    save(folder / "tarred_audio_manifest.json", lines[0] + lines[1])
    return folder


def nemo_manifest(folder):
    return nemo_tarred(folder) / "tarred_audio_manifest.json"


def nemo_input_cfg(folder):
    tarred = nemo_tarred(folder / "tarred")
    lines = [
        "- type: nemo_tarred",
        f"  manifest_filepath: {tarred}/sharded_manifests/manifest__OP_0..1_CL_.json",
        f"  tarred_audio_filepaths: {tarred}/audio__OP_0..1_CL_.tar",
    ]
    return save(folder / "input_cfg.yaml", lines)


def cut(name, samples, text):
    span = {"id": name, "start": 0, "duration": samples / 16000, "channel": 0}
    recording = {"id": name, "sources": [{"type": "shar", "channels": [0], "source": ""}]}
    recording |= {"sampling_rate": 16000, "num_samples": samples, "duration": samples / 16000}
    supervision = span | {"recording_id": name, "text": text}
    return span | {"supervisions": [supervision], "recording": recording, "type": "MonoCut"}


def shar(folder):
    for number, clips in enumerate(SHARDS):
        save(folder / f"cuts.{number:06}.jsonl.gz", (dumps(cut(*clip)) for clip in clips))
        save(folder / f"size.{number:06}.jsonl.gz", (dumps({"cut_id": i, "size": n}) for i, n, _ in clips))
        members = []
        for i, n, t in clips:
            members += [
                (f"{i}.flac", sound(n, "FLAC")),
                (f"{i}.json", dumps(cut(i, n, t)["recording"]).encode()),
            ]
        tar(folder / f"recording.{number:06}.tar", members)
    return folder


def shar_input_cfg(folder):
    return save(folder / "input_cfg.yaml", [f"- {{type: lhotse_shar, shar_path: {shar(folder / 'shar')}}}"])


def table(clips):
    return pyarrow.Table.from_pylist(
        [{"audio": {"bytes": sound(n), "path": f"{i}.wav"}, "text": t} for i, n, t in clips]
    )


def deep_parquet(folder):
    for split, clips in zip(("train", "dev"), SHARDS, strict=True):
        pyarrow.parquet.write_table(table(clips), put(folder / f"data/en/v1/{split}/0000.parquet", b""), 1)
    return folder


def arrow(folder):
    for write, clips in zip((pyarrow.ipc.new_stream, pyarrow.ipc.new_file), SHARDS, strict=True):
        with write(put(folder / f"train/{write.__name__}.arrow", b""), table(clips).schema) as file:
            file.write(table(clips))
    return folder


def kaldi_archive(folder):
    archive, lines = b"", []
    for number, (name, samples, _) in enumerate(CLIPS):
        archive += f"{name} ".encode()
        lines.append(f"{name} {folder}/wav.ark:{len(archive)}")
        flac = sound(samples, "FLAC")
        archive += b"AUDIO\2" + len(flac).to_bytes(2, "little") + flac if number % 2 else sound(samples)
    put(folder / "wav.ark", archive)
    save(folder / "wav.scp", lines)
    save(folder / "text", (f"{i} {t}" for i, _, t in CLIPS))
    return folder


def mls(folder):
    for split, clips in (("train", CLIPS[:2]), ("dev", CLIPS[2:3]), ("test", CLIPS[3:])):
        here = folder / "mls_german" / split
        for name, samples, _ in clips:
            put(here / f"audio/7/9/7_9_{name}.flac", sound(samples, "FLAC"))
        save(here / "transcripts.txt", (f"7_9_{i}\t{t}" for i, _, t in clips))
        save(here / "segments.txt", (f"7_9_{i}\tbook.mp3\t0\t1" for i, _, _ in clips))
        save(here / "limited_supervision/9hr/handles.txt", (f"7_9_{i}" for i, _, _ in clips))
    save(folder / "mls_german/metainfo.txt", ["SPEAKER | GENDER", "7 | F"])
    return folder


def common_voice(folder):
    for name, samples, _ in CLIPS:
        put(folder / f"en/clips/{name}.mp3", sound(samples, "MP3"))
    header = "client_id\tpath\tsentence\tup_votes\tdown_votes\tage\tgender\taccents\tvariant\tlocale"
    for split, clips in (("validated", CLIPS), ("train", CLIPS[:3]), ("dev", CLIPS[3:])):
        save(
            folder / f"en/{split}.tsv", [header, *(f"c\t{i}.mp3\t{t}\t2\t0\t\t\t\t\ten" for i, _, t in clips)]
        )
    save(
        folder / "en/clip_durations.tsv",
        ["clip\tduration[ms]", *(f"{i}.mp3\t{n // 16}" for i, n, _ in CLIPS)],
    )
    return folder


def gigaspeech(folder):
    put(folder / "audio/a.wav", sound(48000))
    segments = [{"sid": i, "begin_time": 1, "end_time": 1 + n / 16000, "text_tn": t} for i, n, t in CLIPS]
    audios = [{"path": "audio/a.wav", "segments": part} for part in (segments[:1], segments[1:])]
    return save(
        folder / "GigaSpeech.json", [json.dumps({"dataset": "x", "audios": audios, "end": [1]}, indent=2)]
    )


def fairseq_slices(folder):
    put(folder / "talk.wav", sound(48000))
    rows = (f"{i}\ttalk.wav:9000:{n}\t{n}\t{t}" for i, n, t in CLIPS)
    return save(folder / "train.tsv", ["id\taudio\tn_frames\ttgt_text", *rows])


CORPORA = {
    webdataset: "WebDataset",
    one_shard: "WebDataset",
    compressed_shards: "WebDataset",
    wenet_list: "WeNet shard list",
    nemo_tarred: "NeMo tarred set",
    nemo_manifest: "NeMo tarred set",
    nemo_input_cfg: "NeMo input_cfg",
    shar: "Lhotse Shar",
    shar_input_cfg: "NeMo input_cfg",
    deep_parquet: "Hugging Face Parquet",
    arrow: "Hugging Face Arrow",
    kaldi_archive: "Kaldi data directory",
    mls: "MLS",
    common_voice: "Common Voice TSV",
    gigaspeech: "GigaSpeech JSON",
    fairseq_slices: "fairseq speech-to-text TSV",
}
