"""Runs guesses until one fails as the report does."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oddclip.judge.verdict import Judgement, Verdict
from oddclip.runner.pool import Pool
from oddclip.runner.result import Result
from oddclip.runner.running import Job
from oddclip.search.ticker import Ticker
from oddclip.triaging.guesses import Guess
from oddclip.triaging.matching import Likeness, likeness


@dataclass(frozen=True)
class Run:
    trial: Job
    result: Result


@dataclass(frozen=True)
class Hunt:
    tried: str  # in a sentence
    found: Run | None = None
    near: Run | None = None  # the same message, from other code
    interrupted: bool = False


def hunt(
    pool: Pool, guesses: Sequence[Guess], wanted: Judgement, seconds: float, progress: Callable[[str], None]
) -> Hunt:
    """The guesses are for one step. `seconds` count once it has started, which may take a download."""
    step = guesses[0].trial.step
    tick = Ticker(progress)
    origins: Counter[str] = Counter()
    near = None

    def ended(how: str = "", found: Run | None = None) -> Hunt:
        counts = ", ".join(f"{origin} ({count})" for origin, count in origins.items())
        return Hunt(f"{step.id}: {'; '.join(filter(None, (counts, how)))}", found, near, how == "interrupted")

    deadline = None
    try:
        # In waves, so that the same guess wins on any machine.
        for start in range(0, len(guesses), pool.size):
            wave = guesses[start : start + pool.size]
            results = pool.run_all([guess.trial for guess in wave])
            deadline = deadline or time.monotonic() + seconds
            for guess, result in zip(wave, results, strict=True):
                if result.verdict == Verdict.SKIPPED or (result.verdict == Verdict.ERROR and not origins):
                    return ended(f"it could not run ({result.verdict}; `oddclip try {step.id} 3s` says why)")
                origins[guess.origin] += 1
                alike = _likeness(wanted, result)
                if alike >= Likeness.SAME:
                    return ended(found=Run(guess.trial, result))
                if alike == Likeness.ELSEWHERE and near is None:
                    near = Run(guess.trial, result)
            left = len(guesses) - origins.total()
            if left and time.monotonic() > deadline:
                return ended(f"out of time with {left} batches to go")
            tick(f"{step.id}: {origins.total()} of {len(guesses)} batches tried")
    except KeyboardInterrupt:
        return ended("interrupted")
    return ended()


def _likeness(wanted: Judgement, result: Result) -> Likeness:
    if not wanted.signature or not result.signature:
        return Likeness.NONE
    return (
        Likeness.IDENTICAL
        if wanted.signature == result.signature
        else likeness(wanted.signature, result.signature)
    )
