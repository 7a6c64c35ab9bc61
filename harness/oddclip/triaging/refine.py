"""From any batch that fails as reported to one that shows the cause: small, and beside its twin."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from oddclip.runner.pool import Pool
from oddclip.runner.result import Result
from oddclip.runner.running import Job
from oddclip.search.core import Stop
from oddclip.search.shrink import shrink
from oddclip.triaging.guesses import healthy_clip
from oddclip.triaging.hunt import Run
from oddclip.triaging.twin import Twin, find_twin, with_clips


@dataclass(frozen=True)
class Refined:
    run: Run
    twin: Twin | None = None
    stopped: str | None = None


def refine(pool: Pool, found: Run, seconds: float, progress: Callable[[str], None]) -> Refined:
    """The search for a twin gets `seconds`, and shrinking half. The batch returned was seen to fail."""
    results = {_key(found.trial): found.result}
    best = found.trial
    deadline = time.monotonic() + seconds

    def ask(trial: Job) -> Result:
        if _key(trial) not in results:
            if time.monotonic() > deadline:
                raise TimeoutError
            results[_key(trial)] = pool.run(trial)
        return results[_key(trial)]

    def fails_alike(trial: Job) -> bool:
        return ask(trial).signature == found.result.signature

    twin = stopped = None
    try:
        for name in found.trial.options:
            fewer = replace(best, options={key: value for key, value in best.options.items() if key != name})
            best = fewer if fails_alike(fewer) else best
        progress("shrinking the batch")
        unshrunk, shrunk = best, shrink(pool, best, seconds=seconds / 2)
        if shrunk.result.signature != found.result.signature or shrunk.stopped == Stop.INTERMITTENT:
            return Refined(found, stopped=Stop.INTERMITTENT)
        best = replace(best, clips=shrunk.clips)
        results[_key(best)] = shrunk.result
        if shrunk.stopped == Stop.INTERRUPTED:
            raise KeyboardInterrupt
        progress("looking for a twin")
        deadline = time.monotonic() + seconds
        # Where length plays no part, a tiny clip would only be a second oddity.
        ordinary = healthy_clip(best.step)
        restored = with_clips(
            best,
            lambda clip: replace(
                clip, samples=max(clip.samples, ordinary.samples * clip.rate // ordinary.rate)
            ),
        )
        best = restored if fails_alike(restored) else best
        for start in (best, unshrunk):
            moved, twin = find_twin(ask, start, fails_alike)
            if twin:
                best = moved
                break
    except TimeoutError:
        stopped = Stop.OUT_OF_TIME
    except KeyboardInterrupt:
        stopped = Stop.INTERRUPTED
    return Refined(Run(best, results[_key(best)]), twin, stopped)


def _key(trial: Job) -> object:
    return trial, tuple(sorted(trial.options.items()))
