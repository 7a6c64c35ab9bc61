"""The same three clips in every form of data set. Each writer returns the path that a user would name."""

import gzip
import json
from pathlib import Path

import numpy as np
import soundfile

CLIPS = [("one", 16000, "un café très serré"), ("two", 800, "no, thanks"), ("three", 24000, 'say "when" now')]


def audio(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, samples, _ in CLIPS:
        soundfile.write(folder / f"{name}.wav", np.full(samples, 0.1), 16000)


def save(path: Path, lines) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    content = "".join(f"{line}\n" for line in lines).encode()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def dumps(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


def quoted(text):
    return '"{}"'.format(text.replace('"', '""'))


def nemo(folder):
    audio(folder / "audio")
    rows = ({"audio_filepath": f"audio/{i}.wav", "duration": n / 16000, "text": t} for i, n, t in CLIPS)
    return save(folder / "train.json", map(dumps, rows))


def funasr(folder):
    audio(folder)
    rows = ({"key": i, "source": f"{i}.wav", "source_len": n // 160, "target": t} for i, n, t in CLIPS)
    return save(folder / "train.jsonl", map(dumps, rows))


def kaldi(folder):
    audio(folder / "audio")
    data = folder / "data/train"
    save(data / "wav.scp", (f"{i} audio/{i}.wav" for i, _, _ in CLIPS))
    save(data / "text", (f"{i} {t}" for i, _, t in CLIPS))
    save(data / "utt2spk", ("one s1", "two s1", "three s2"))
    save(data / "spk2utt", ("s1 one two", "s2 three"))
    return data


def kaldi_segments(folder):
    data = kaldi(folder)
    save(data / "wav.scp", (f"r{i} audio/{i}.wav" for i, _, _ in CLIPS))
    save(data / "segments", (f"{i} r{i} 0.0 {n / 16000}" for i, n, _ in CLIPS))
    return data


def _recording(name, samples):
    source = {"type": "file", "channels": [0], "source": f"{name}.wav"}
    return {"id": f"r{name}", "sources": [source], "sampling_rate": 16000, "duration": samples / 16000}


def _span(name, samples):
    return {"id": name, "start": 0, "duration": samples / 16000, "channel": 0}


def lhotse_cuts(folder):
    audio(folder)
    rows = (_span(i, n) | {"supervisions": [{"text": t}], "recording": _recording(i, n)} for i, n, t in CLIPS)
    return save(folder / "cuts.jsonl.gz", map(dumps, rows))


def lhotse_supervisions(folder):
    audio(folder)
    save(folder / "recordings_train.jsonl", (dumps(_recording(i, n)) for i, n, _ in CLIPS))
    rows = (_span(i, n) | {"recording_id": f"r{i}", "text": t} for i, n, t in CLIPS)
    return save(folder / "supervisions_train.jsonl", map(dumps, rows))


def speechbrain_json(folder):
    audio(folder)
    rows = {i: {"wav": f"{{data_root}}/{i}.wav", "length": n / 16000, "words": t} for i, n, t in CLIPS}
    return save(folder / "train.json", [dumps(rows, indent=2)])


def speechbrain_csv(folder):
    audio(folder)
    rows = (f"{i},{n / 16000},$data_root/{i}.wav,s1,{quoted(t)}" for i, n, t in CLIPS)
    return save(folder / "train.csv", ["ID,duration,wav,spk_id,wrd", *rows])


def deepspeech(folder):
    audio(folder)
    rows = (f"{i}.wav,{44 + 2 * n},{quoted(t)}" for i, n, t in CLIPS)
    return save(folder / "train.csv", ["wav_filename,wav_filesize,transcript", *rows])


def common_voice(folder):
    audio(folder / "clips")
    rows = (f"c1\t{i}.wav\t{t}\t2" for i, _, t in CLIPS)
    return save(folder / "train.tsv", ["client_id\tpath\tsentence\tup_votes", *rows])


def ljspeech(folder):
    audio(folder / "wavs")
    return save(folder / "metadata.csv", (f"{i}|{t.upper()}|{t}" for i, _, t in CLIPS))


def ljspeech_folder(folder):
    return ljspeech(folder).parent


def fairseq(folder):
    audio(folder / "audio")
    save(folder / "train.wrd", (t for _, _, t in CLIPS))
    save(folder / "train.ltr", (" ".join(t.replace(" ", "|")) + " |" for _, _, t in CLIPS))
    return save(folder / "train.tsv", [folder / "audio", *(f"{i}.wav\t{n}" for i, n, _ in CLIPS)])


def audio_folder(folder):
    audio(folder / "train")
    rows = (f"{i}.wav,{quoted(t)}" for i, _, t in CLIPS)
    save(folder / "train/metadata.csv", ["file_name,transcription", *rows])
    return folder


def parquet(folder):
    import pyarrow
    import pyarrow.parquet

    audio(folder)
    files = [folder / f"{name}.wav" for name, _, _ in CLIPS]
    cells = [{"bytes": file.read_bytes(), "path": file.name} for file in files]
    for file in files:
        file.unlink()
    table = pyarrow.table({"file": list(map(str, files)), "audio": cells, "text": [t for _, _, t in CLIPS]})
    pyarrow.parquet.write_table(table, folder / "train.parquet", row_group_size=2)
    return folder / "train.parquet"


def parquet_folder(folder):
    return parquet(folder / "data").parent.parent


def plain_folder(folder):
    audio(folder)
    save(folder / "one.txt", [CLIPS[0][2]])
    save(folder / "book.trans.txt", (f"{i} {t}" for i, _, t in CLIPS[1:]))
    return folder


FORMS = {
    nemo: "NeMo manifest",
    funasr: "FunASR JSON lines",
    kaldi: "Kaldi data directory",
    kaldi_segments: "Kaldi data directory",
    lhotse_cuts: "lhotse cuts",
    lhotse_supervisions: "lhotse supervisions",
    speechbrain_json: "SpeechBrain JSON",
    speechbrain_csv: "SpeechBrain CSV",
    deepspeech: "DeepSpeech CSV",
    common_voice: "Common Voice TSV",
    ljspeech: "LJSpeech",
    ljspeech_folder: "LJSpeech",
    fairseq: "fairseq TSV",
    audio_folder: "Hugging Face audio folder",
    parquet: "Hugging Face Parquet",
    parquet_folder: "Hugging Face Parquet",
    plain_folder: "folder of audio",
}
