"""Measures a step's limits on one clip: its length, then its rate and channels, then its transcript."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from msgspec.structs import replace as changed

from oddclip.clips.alteration import END_LETTERS, END_SECONDS
from oddclip.clips.clip import SyntheticClip
from oddclip.errors import HarnessError
from oddclip.judge.verdict import Reason, Verdict
from oddclip.runner.fitting import Fit
from oddclip.runner.job import Job
from oddclip.runner.result import Result
from oddclip.search.core import Search, Stop, Stopped, find_boundary
from oddclip.search.guard.limits import Frames, Limits, Recurring, Rounding, resampled
from oddclip.search.sweep.chart import Chart, Span, Stretch
from oddclip.search.sweep.explore import SweptBatch, sweep
from oddclip.units import describe_time

RATES = (8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000)
CHANNELS = (1, 2, 3, 4, 6, 8)
MOST_CHARS = 1500
_MOST_SWEEP_RUNS = 2500
_ROUNDINGS: tuple[Rounding, ...] = ("down", "up", "nearest")


@dataclass
class Gauge:
    """Runs one clip at a time, in the smallest batch of equal clips that the step can train on."""

    search: Search
    fit: Fit
    probes: bool
    count: int = 1
    # What the limits leave open: sentences for the guard's reader, and what a verification must keep out of.
    caveats: list[str] = field(default_factory=list)
    unsure_lengths: list[Span] = field(default_factory=list)
    unsure_chars: range = range(0)
    slack: int = 0  # samples by which a limit at another rate may be off

    def clip(self, samples: int, **keys: int | str | None) -> SyntheticClip:
        return replace(SyntheticClip(samples, rate=self.fit.rate, chars=1), **keys)  # type: ignore[arg-type]

    def job(self, clip: SyntheticClip, seed: int | None = None) -> Job:
        return Job(self.fit.step, (clip,) * self.count, seed=seed, probes=self.probes)

    def run(self, clip: SyntheticClip) -> Result:
        return self.search.run(self.job(clip))

    def trains(self, clip: SyntheticClip) -> bool:
        return trained(self.run(clip))

    def last_that_trains(self, build: Callable[[int], SyntheticClip], inside: int, outside: int) -> int:
        return self.search.boundary(lambda number: self.job(build(number)), trained, inside, outside)


def trained(result: Result) -> bool:
    """Raises HarnessError for a run that showed nothing, on which no limit may rest."""
    if not result.verdict.is_conclusive:
        raise HarnessError(f"{result.step}: {result.reason.rstrip('.')}. `{result.rerun}` shows more")
    return result.verdict == Verdict.TRAINED


def measure_limits(gauge: Gauge, last: int, ranks: int) -> Limits:
    """Lengths are measured up to `last` samples. Raises HarnessError if no length trains."""
    usual = gauge.clip(gauge.fit.clip().samples)
    gauge.count = ranks * gauge.fit.step.smallest_batch
    if not gauge.trains(usual):
        gauge.count = gauge.fit.count
    swept, chart = _lengths(gauge, usual, last)
    limits = _without_the_cut(gauge, _at_the_safe_ends(gauge, swept, chart))
    gauge.search.stage = "rates and channels"
    usual = replace(usual, samples=limits.allowed_from(usual.samples))
    rates = _rates(gauge, usual)
    channels = _unless_all(CHANNELS, lambda channels: gauge.trains(replace(usual, channels=channels)))
    limits = changed(
        limits, rates=rates, channels=channels, resampling=_resampling(gauge, swept, rates or RATES)
    )
    if "text" in gauge.fit.step.ignores:
        return limits
    gauge.search.stage = "transcripts"
    limits = _transcripts(gauge, limits, min(last, 30 * limits.rate))
    if gauge.trains(replace(usual, chars=0)):
        return limits
    takes_spaces = gauge.trains(replace(usual, chars=None, text="   "))
    return changed(limits, empty="fails" if takes_spaces else "fails, as do spaces")


def _lengths(gauge: Gauge, usual: SyntheticClip, last: int) -> tuple[Limits, Chart]:
    swept = SweptBatch(usual, count=gauge.count)
    strategy = swept.strategy()
    strategy = replace(strategy, landmarks=(*strategy.landmarks, usual.samples))
    pool, step = gauge.search.pool, gauge.fit.step
    found = sweep(pool, step, swept, 0, last, strategy, _MOST_SWEEP_RUNS, probes=gauge.probes)
    if found.stopped == Stop.INTERRUPTED:
        raise Stopped(Stop.INTERRUPTED)
    for example in found.examples:
        trained(example)
    chart = found.chart
    good = [each for each in chart.ranges if each.verdict == Verdict.TRAINED]
    if not good:
        raise HarnessError(f"{step.id}: no clip of up to {last:,} samples trains; raise --max")
    shortest, longest = good[0].first, good[-1].last
    inner = [each for each in chart.stretches if each.last >= shortest and each.first <= longest]
    limits = Limits(
        usual.rate,
        shortest,
        None if inner[-1].last == last else longest,
        holes=[(each.first, each.last) for each in inner if each.kind == "uniform" and _fails(each)],
        recurring=[_recurring(each, last) for each in inner if each.kind == "periodic" and _fails(each)],
    )
    for each in inner:
        if each.kind == "unresolved" or (each.kind == "scattered" and _fails(each)):
            share = sum(part.share for part in each.shares if part.verdict != Verdict.TRAINED)
            what = (
                f"{share:.0%} of the lengths fail, by no rule that was found"
                if each.shares
                else "not measured"
            )
            gauge.caveats.append(f"From {each.first} to {each.last} samples: {what}.")
            gauge.unsure_lengths.append((each.first, each.last))
    return limits, chart


def _fails(stretch: Stretch) -> bool:
    return any(share.verdict != Verdict.TRAINED for share in stretch.shares)


def _recurring(stretch: Stretch, last: int) -> Recurring:
    period = stretch.period or 1
    blocks = [(each.first, each.last) for each in stretch.cycle if each.verdict != Verdict.TRAINED]
    pieces = [(first, min(end, period - 1)) for first, end in blocks]
    pieces += [(0, end - period) for _, end in blocks if end >= period]
    joined: list[Span] = []
    for first, end in sorted(pieces):
        joined.append((joined.pop()[0] if joined and joined[-1][1] + 1 == first else first, end))
    return Recurring(period, joined, stretch.first, None if stretch.last == last else stretch.last)


def _at_the_safe_ends(gauge: Gauge, limits: Limits, chart: Chart) -> Limits:
    """Augmentation moves a limit with the seed."""
    for band in chart.bands:
        if band.limit == limits.shortest:
            limits = changed(limits, shortest=band.highest)
        elif band.limit - 1 == limits.longest:
            limits = changed(limits, longest=band.lowest - 1)
        else:
            continue
        gauge.unsure_lengths.append((band.lowest, band.highest - 1))
        gauge.caveats.append(
            f"From {band.lowest} to {band.highest - 1} samples the seed decides, so those are refused."
        )
    return limits


def _without_the_cut(gauge: Gauge, limits: Limits) -> Limits:
    """A probe sees a cut only once all of the end that it changes lies beyond it."""
    if limits.longest is None or gauge.run(gauge.clip(limits.longest + 1)).reason_code != Reason.AUDIO_CUT:
        return limits
    kept = limits.longest + 1 - int(END_SECONDS * limits.rate)
    gauge.unsure_lengths.append((kept + 1, limits.longest))
    gauge.caveats.append(f"Audio beyond {describe_time(kept, limits.rate)} is cut off, so it is refused.")
    return changed(limits, longest=kept)


def _rates(gauge: Gauge, usual: SyntheticClip) -> list[int] | None:
    """A step that does not resample holds the count of samples against its limits, and not the time."""

    def trains_at(rate: int) -> bool:
        return gauge.trains(usual.at_rate(rate)) or gauge.trains(replace(usual, rate=rate))

    return _unless_all(sorted({*RATES, usual.rate}), trains_at)


def _unless_all(values: Sequence[int], trains: Callable[[int], bool]) -> list[int] | None:
    good = list(filter(trains, values))
    return None if len(good) == len(values) else good


def _resampling(gauge: Gauge, swept: Limits, rates: Sequence[int]) -> Rounding | None:
    """How the limits on length carry over to another rate. `swept` has them as this seed shows them."""
    others = [rate for rate in rates if rate != swept.rate]
    if not others:
        return None
    rate = 44100 if 44100 in others else others[-1]  # whose lengths fall between samples in many ways
    if swept.shortest <= 1 and swept.longest is None:
        return "up"
    limit, outward = (swept.shortest, -1) if swept.shortest > 1 else (swept.longest or 0, 1)

    def trains(samples: int) -> bool:
        return gauge.trains(gauge.clip(samples, rate=rate))

    def edge(rounding: Rounding | None) -> int:
        def is_inside(samples: int) -> bool:
            return (resampled(samples, rate, swept.rate, rounding) - limit) * outward <= 0

        return find_boundary(is_inside, *(-1, 50 * limit + 50)[::outward])

    for rounding in (*_ROUNDINGS, None):
        if trains(edge(rounding)) and not trains(edge(rounding) + outward):
            return rounding
    expected = edge("nearest")
    reach = expected // 10 + 10
    if not trains(inside := max(0, expected - outward * reach)):
        return None
    found = find_boundary(trains, inside, max(-1, expected + outward * reach))
    gauge.slack = abs(found - expected) + rate // swept.rate + 1
    gauge.caveats.append(f"At other rates, a limit may be off by {gauge.slack} samples.")
    return "nearest"


def _transcripts(gauge: Gauge, limits: Limits, last: int) -> Limits:
    longest = min(last, limits.longest or last)

    def clip(samples: int, chars: int) -> SyntheticClip:
        return gauge.clip(limits.allowed_from(samples), chars=chars)

    def room(samples: int, least: int, most: int = MOST_CHARS) -> int:
        """The most characters that train, where `least` do."""
        return find_boundary(
            lambda chars: gauge.trains(clip(samples, chars)), least, most + 1, stride=8, growth=4
        )

    short = min(longest, max(limits.shortest, limits.rate // 4))
    long = min(longest, short + 4 * limits.rate)
    if (few := room(short, 1)) == MOST_CHARS:
        return limits
    most = room(long, few)
    if most - few >= 2:
        start = gauge.last_that_trains(lambda samples: clip(samples, few + 1), long, short)
        end = gauge.last_that_trains(lambda samples: clip(samples, most), long, start)
        whole, rest = divmod(end - start, most - few - 1)
        stride = round((end - start) / (most - few - 1), 2) if rest else whole
        letter = next(each for each in gauge.fit.step.alphabet if not each.isspace())
        repeats = not gauge.trains(replace(clip(end, 0), chars=None, text=letter * most))
        frames = Frames(round(start - few * stride), max(stride, 0.01), repeats)
        limits = changed(limits, frames=frames)
        expected = min(MOST_CHARS, frames.of(longest))
        if expected <= most or gauge.trains(clip(longest, expected)):
            return limits
        short, few = longest, room(longest, most, expected - 1)
    if gauge.run(clip(short, few + 1)).reason_code == Reason.TRANSCRIPT_CUT:
        gauge.unsure_chars = range(few - END_LETTERS + 2, few + 1)  # as with the audio's end
        few -= len(gauge.unsure_chars)
    return changed(limits, most_characters=few)
