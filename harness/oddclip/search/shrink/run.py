"""Shrinks a batch on a real step."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from oddclip.clips.clip import ClipSpec, SyntheticClip
from oddclip.clips.recordings import measure
from oddclip.judge.verdict import Verdict
from oddclip.runner.pool import Pool, raise_if_it_showed_nothing
from oddclip.runner.result import Result
from oddclip.runner.running import Job
from oddclip.search.shrink.passes import shrink_fully
from oddclip.search.shrink.search import Batch, Search
from oddclip.search.ticker import Ticker

DEFAULT_SECONDS = 120.0
INTERRUPTED = "interrupted"
OUT_OF_TIME = "out of time"
INTERMITTENT = "intermittent"


@dataclass(frozen=True)
class Shrunk:
    clips: Batch
    result: Result  # of these clips
    runs: int
    stopped: str | None = None  # why a smaller batch may exist


def shrink(
    pool: Pool,
    trial: Job,
    *,
    seconds: float = DEFAULT_SECONDS,
    progress: Callable[[str], None] = lambda line: None,
) -> Shrunk:
    """The smallest batch found with the verdict and signature of `trial`; one that trains stays as it is.

    `seconds` count from the end of the first run. On Ctrl-C it returns what it has, and says so in `stopped`.
    """
    runs_before = pool.runs
    original = pool.run(trial)
    raise_if_it_showed_nothing(original)
    if original.verdict == Verdict.TRAINED:
        return Shrunk(trial.clips, original, 1)
    deadline = time.monotonic() + seconds
    tick = Ticker(progress)
    results = {trial.clips: original}

    def oracle(batches: Sequence[Batch]) -> list[bool]:
        if time.monotonic() > deadline:
            raise TimeoutError
        found = pool.run_all([replace(trial, clips=batch) for batch in batches], deadline)
        same = [(each.verdict, each.signature) == (original.verdict, original.signature) for each in found]
        results.update(
            (batch, result) for batch, result, kept in zip(batches, found, same, strict=True) if kept
        )
        tick(f"{pool.runs - runs_before} runs: down to {describe_size(search.best)}")
        return same

    search = Search(trial.clips, oracle, pool.size)
    try:
        shrink_fully(search)
        stopped = None if oracle([search.best])[0] else INTERMITTENT
    except TimeoutError:
        stopped = OUT_OF_TIME
    except KeyboardInterrupt:
        stopped = INTERRUPTED
    return Shrunk(search.best, results[search.best], pool.runs - runs_before, stopped)


def samples_of(clip: ClipSpec) -> int:
    return clip.samples if isinstance(clip, SyntheticClip) else measure(clip).samples


def describe_size(clips: Batch) -> str:
    samples = sum(map(samples_of, clips))
    return f"{len(clips)} clip{'s' * (len(clips) != 1)} with {samples} sample{'s' * (samples != 1)}"
