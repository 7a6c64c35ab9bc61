"""How fast `oddclip check` reads a corpus in each form, against reading its bytes, and in how much memory.

    python benchmarks/check_shards.py --clips 2854 28540 --forms webdataset shar

Clips have 8 to 16 s, as FLAC; 2,854 are 10 hours, and 28,540 as many as LibriSpeech's train-clean-100. One in
a thousand is too short for the step. Each form is written, timed and deleted in turn: 6 GB at that size.
"Cold" is from the disk, with the files dropped from the page cache, and "warm" is from memory.

One reader is held against one plain loop over the bytes, through gzip where they are gzipped. Time spent
waiting for a core is left out of both, so that a busy machine gives the same. Last comes a whole process with
a reader for each core, by the clock, with the most memory that they had together.
"""

import argparse
import gzip
import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet
import soundfile
from check_speed import TEXT, memory_of

from oddclip.datasets.dataset import Hints, Share
from oddclip.datasets.recognition import open_dataset
from oddclip.datasets.scan import scan_entries

SHARD = 1000
JOBS = min(8, len(os.sched_getaffinity(0)))
SCAN = f"""
import sys
from pathlib import Path
from oddclip.datasets.dataset import Hints, Share
from oddclip.datasets.recognition import open_dataset
from oddclip.datasets.scan import scan_entries

scan = scan_entries(Share(open_dataset(Path(sys.argv[1]), Hints()), None), deep=False, jobs={JOBS})
print(len(scan), (scan.samples == 160).sum(), sum(kind.flaw != "" for kind in scan.kinds))
"""

Clip = tuple[str, bytes, float]  # name, file, seconds


@cache
def flac(samples: int) -> bytes:
    stream = io.BytesIO()
    soundfile.write(stream, np.random.default_rng(samples).normal(0, 0.003, samples), 16000, format="FLAC")
    return stream.getvalue()


def shards(count: int) -> Iterator[tuple[int, list[Clip]]]:
    for first in range(0, count, SHARD):
        sizes = {n: 160 if n % 1000 == 7 else 128_000 + n % 101 * 1280 for n in range(first, count)[:SHARD]}
        yield first // SHARD, [(f"1_{first}_{n}", flac(size), size / 16000) for n, size in sizes.items()]


def write_tar(path: Path, members: Iterable[tuple[str, bytes]]) -> None:
    with (
        gzip.open(path, "wb", 1) if path.suffix == ".gz" else path.open("wb") as file,
        tarfile.open(fileobj=file, mode="w") as tar,
    ):
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


def append(path: Path, lines: Iterable[object]) -> None:
    with path.open("a") as file:
        file.writelines(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines)


def with_notes(clips: list[Clip], ending: str, note: str) -> Iterator[tuple[str, bytes]]:
    for name, content, _ in clips:
        yield from ((f"{name}.flac", content), (f"{name}.{ending}", note.encode()))


def webdataset(folder: Path, number: int, clips: list[Clip], suffix: str = "") -> None:
    write_tar(folder / f"{number:06}.tar{suffix}", with_notes(clips, "txt", TEXT[:180]))


def nemo(folder: Path, number: int, clips: list[Clip]) -> None:
    write_tar(folder / f"audio_{number}.tar", ((f"{name}.flac", content) for name, content, _ in clips))
    rows = ({"audio_filepath": f"{name}.flac", "duration": seconds} for name, _, seconds in clips)
    append(
        folder / "tarred_audio_manifest.json",
        (row | {"text": TEXT[:180], "shard_id": number} for row in rows),
    )


def shar(folder: Path, number: int, clips: list[Clip]) -> None:
    recording = {"sources": [{"type": "shar", "channels": [0], "source": ""}], "sampling_rate": 16000}
    write_tar(folder / f"recording.{number:06}.tar", with_notes(clips, "json", json.dumps(recording)))
    rest = {"start": 0, "channel": 0, "supervisions": [{"text": TEXT[:180]}], "recording": recording}
    append(folder / f"cuts.{number:06}.jsonl", ({"id": name, "duration": s} | rest for name, _, s in clips))


def table(clips: list[Clip]) -> Any:
    rows = [{"audio": {"bytes": content, "path": name}, "text": TEXT[:180]} for name, content, _ in clips]
    return pyarrow.Table.from_pylist(rows)


def parquet(folder: Path, number: int, clips: list[Clip]) -> None:
    # In groups of 100 rows, as `datasets` writes audio. A dictionary would fold the repeated clips.
    pyarrow.parquet.write_table(table(clips), folder / f"{number:06}.parquet", 100, use_dictionary=False)


def arrow(folder: Path, number: int, clips: list[Clip]) -> None:
    with pyarrow.ipc.new_stream(folder / f"{number:06}.arrow", table(clips[:1]).schema) as file:
        file.write(table(clips))


def kaldi(folder: Path, number: int, clips: list[Clip]) -> None:
    lines = []
    with (folder / f"{number}.ark").open("wb") as file:
        for name, content, _ in clips:
            file.write(f"{name} ".encode())
            lines.append(f"{name} {file.name}:{file.tell()}")
            file.write(b"AUDIO\4" + len(content).to_bytes(4, "little") + content)
    append(folder / "wav.scp", lines)
    append(folder / "text", (f"{name} {TEXT[:180]}" for name, _, _ in clips))


def mls(folder: Path, number: int, clips: list[Clip]) -> None:
    (book := folder / f"audio/1/{number * SHARD}").mkdir(parents=True)
    for name, content, _ in clips:
        (book / f"{name}.flac").write_bytes(content)
    append(folder / "transcripts.txt", (f"{name}\t{TEXT[:180]}" for name, _, _ in clips))


FORMS: dict[str, Callable[[Path, int, list[Clip]], None]] = {
    **{write.__name__: write for write in (webdataset, nemo, shar, parquet, arrow, kaldi, mls)},
    "gzipped": partial(webdataset, suffix=".gz"),
}


def drop_from_cache(files: list[Path]) -> None:
    for file in files:
        with file.open("rb") as stream:
            os.fsync(stream.fileno())
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def unhindered_seconds() -> float:
    return time.monotonic() - int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9


def read_bytes(files: list[Path]) -> None:
    block = bytearray(1 << 20)
    for file in files:
        with gzip.open(file) if file.suffix == ".gz" else file.open("rb", buffering=0) as stream:
            while stream.readinto(block):
                pass


def scan(folder: Path) -> None:
    scan_entries(Share(open_dataset(folder, Hints()), None), deep=False, jobs=1)


def scan_side_by_side(folder: Path, count: int) -> str:
    start, memory = time.monotonic(), 0
    with subprocess.Popen([sys.executable, "-c", SCAN, folder], stdout=subprocess.PIPE, text=True) as process:
        while process.returncode is None:
            memory = max(memory, memory_of(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
        if process.communicate()[0].split() != [str(count), str(len(range(7, count, 1000))), "0"]:
            raise SystemExit("the scan did not find the clips that were written")
    return f"{JOBS} readers {time.monotonic() - start:.1f} s, {memory / 1e6:.0f} MB"


def compare(form: str, count: int, rounds: int) -> str:
    with tempfile.TemporaryDirectory(prefix="oddclip-shards-") as name:
        for number, clips in shards(count):
            FORMS[form](Path(name), number, clips)
        files = [file for file in Path(name).rglob("*") if file.is_file()]
        jobs = {"bytes": partial(read_bytes, files), "check": partial(scan, Path(name))}
        times: dict[str, list[float]] = {}
        for what in ["cold check", "cold bytes", "warm bytes", "warm check"] * rounds:
            if what.startswith("cold"):
                drop_from_cache(files)
            start = unhindered_seconds()
            jobs[what.split()[1]]()
            times.setdefault(what, []).append(unhindered_seconds() - start)
        size = sum(file.stat().st_size for file in files)
        said = ", ".join(f"{what} {statistics.median(each):.2f} s" for what, each in sorted(times.items()))
        return f"{form}, {count:,} clips, {size / 1e9:.1f} GB: {said}; {scan_side_by_side(Path(name), count)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clips", type=int, nargs="+", default=[2854, 28540])
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for form in arguments.forms:
        for count in arguments.clips:
            print(compare(form, count, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
