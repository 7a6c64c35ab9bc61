"""The answer of `sweep` as a document, which holds all that is needed to draw it or to repeat it."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec

from oddclip.clips.clip import MOST_CLIPS, SyntheticClip
from oddclip.clips.spec import describe_clip, format_clips, parse_clips
from oddclip.errors import UsageError
from oddclip.files.tables import Scalar
from oddclip.judge.verdict import Verdict
from oddclip.reports.documents import FORMAT, as_document, read_object
from oddclip.search.boundary import Limit
from oddclip.search.core import Stop
from oddclip.search.sweep.chart import ChangedRange, ChangeKind, Chart, Range, Stretch, compare
from oddclip.search.sweep.lengths import Band, Block
from oddclip.search.sweep.run import Swept, SweptBatch
from oddclip.units import counted


class Advice(msgspec.Struct, frozen=True):
    """The setting that a sweep suggests."""

    text: str
    first: int | None = None  # the widest range that trains, under every seed that was tried
    last: int | None = None


class SweepComparison(msgspec.Struct, frozen=True):
    """What changed since an earlier sweep."""

    clean: bool  # every failure is guarded or fixed, and nothing that trained is refused
    conclusion: str
    compared: int  # how many lengths both sweeps know
    changes: list[ChangedRange]

    @classmethod
    def of(cls, earlier: Chart, later: Chart) -> Self:
        changes, compared = compare(earlier, later)
        widths: Counter[ChangeKind] = Counter()
        for each in changes:
            widths[each.change] += each.last - each.first + 1
        faults = [
            f"{kind} at {counted(widths[kind], 'length')}"
            for kind in ChangeKind
            if kind.is_fault and widths[kind]
        ]
        if not compared:
            conclusion = "the two sweeps have no length in common"
        elif faults:
            conclusion = f"not mended exactly: {', '.join(faults)}"
        elif widths[ChangeKind.GUARDED]:
            conclusion = "the guard fires only where the step failed, and no failure is left"
        else:
            conclusion = (
                "no failure is left, and nothing that trained is refused" if changes else "nothing changed"
            )
        return cls(compared > 0 and not faults, conclusion, compared, changes)


class SweepReport(msgspec.Struct, frozen=True, kw_only=True):
    """Where a step's verdict changes. Attributes are the keys of `--json`; ends are inclusive, in `unit`."""

    format: int = FORMAT  # first, since by it oddclip knows a file as its own
    kind: Literal["sweep"] = "sweep"
    step: str
    release: str | None
    runtime: str
    device: str
    options: dict[str, Scalar]
    seed: int
    vary: Literal["length", "chars"]
    unit: str
    rate: int
    clip: str
    count: Annotated[int, msgspec.Meta(ge=1, le=MOST_CLIPS)]
    beside: list[str]
    description: str
    first: int
    last: int
    runs: int
    stopped: Stop | None
    advice: Advice
    stretches: list[Stretch]
    bands: list[Band]
    ranges: list[Range]
    seen: list[Block]
    against: SweepComparison | None = None
    known: list[str] = []  # the signatures that are on record as known failures
    unwritten: str | None = None  # why the HTML report could not be written

    @classmethod
    def of(cls, found: Swept, swept: SweptBatch, earlier: Chart | None, known: list[str]) -> Self:
        control = found.control
        return cls(
            step=control.step,
            release=control.release,
            runtime=control.runtime,
            device=control.device,
            options=control.options,
            seed=control.seed,
            vary=swept.vary,
            unit=swept.unit,
            rate=swept.clip.rate,
            clip=format_clips([swept.clip])[0],
            count=swept.count,
            beside=format_clips(swept.beside),
            description=_describe_batch(swept),
            stopped=found.stopped,
            advice=advise(found.chart, swept),
            against=SweepComparison.of(earlier, found.chart) if earlier else None,
            known=known,
            **msgspec.structs.asdict(found.chart),
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        """What `--json` printed, in this release or an earlier one. Any other file raises UsageError."""
        try:
            values = read_object(path)
        except UsageError as error:
            if path.suffix == ".json" or not path.is_file():
                raise
            raise _no_sweep(path) from error
        if values.get("kind") != "sweep":
            raise _no_sweep(path)
        return as_document(values, cls, path)

    @property
    def chart(self) -> Chart:
        """The part that says what each length does."""
        return Chart(self.first, self.last, self.runs, self.stretches, self.bands, self.ranges, self.seen)

    def swept_batch(self) -> SweptBatch:
        """What was swept, to sweep it again."""
        clip = parse_clips([self.clip])[0]
        if not isinstance(clip, SyntheticClip):
            raise UsageError("its clip is not one that a sweep writes; sweep again")
        return SweptBatch(clip, self.vary, self.count, parse_clips(self.beside))

    @property
    def exit_status(self) -> int:
        """1 for a failure or a faulty change, 2 for an unwritten report, 3 for an error, 130 after Ctrl-C."""
        if self.stopped == Stop.INTERRUPTED:
            return 130
        if any(block.verdict == Verdict.ERROR for block in self.seen):
            return 3
        if self.unwritten:
            return 2
        is_clean = self.against is None or self.against.clean
        return 0 if is_clean and all(block.behaviour.passes for block in self.seen) else 1

    def to_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        values: dict[str, Any] = msgspec.to_builtins(self)
        return values


def _no_sweep(path: Path) -> UsageError:
    return UsageError(f"{path}: is not a saved sweep; make one with `oddclip sweep STEP --json > FILE`")


def _describe_batch(swept: SweptBatch) -> str:
    described = describe_clip(swept.clip)
    clips = "one clip" if swept.count == 1 else f"{swept.count} equal clips"
    if swept.vary == "length":
        text = f"the length of {clips} ({described.partition(', ')[2]})"
    else:
        text = f"the transcript of {clips} of {described}"
    return f"{text}, beside {' '.join(format_clips(swept.beside))}" if swept.beside else text


def advise(chart: Chart, swept: SweptBatch) -> Advice:
    """The widest range that trains, or why there is none."""

    def limit(side: Literal["least", "most"], length: int) -> str:
        if swept.vary != "length":
            return f"{length} {swept.unit}"
        return f"{length} samples, {Limit(side, length, rate=swept.clip.rate).seconds:.12g} s"

    if any(stretch.kind == "unresolved" for stretch in chart.stretches):
        return Advice("no setting yet, since some limits are unresolved")
    training = [stretch for stretch in chart.stretches if _training_share(stretch)]
    if not training:
        hint = (
            "; if the step needs more than one clip, add --batch smallest" if len(swept.batch(0)) == 1 else ""
        )
        return Advice(f"nothing in this range trains{hint}")
    best = max(training, key=lambda stretch: stretch.width * _training_share(stretch))
    if best.kind != "uniform":
        return Advice(
            f"trains from {limit('least', training[0].first)}, but no limit avoids the failures: "
            f"{100 - 100 * _training_share(best):.3g}% of the lengths from {best.first} to {best.last} "
            "do not train"
        )
    first = next((band.highest for band in chart.bands if band.limit == best.first), best.first)
    last = next((band.lowest - 1 for band in chart.bands if band.limit == best.last + 1), best.last)
    if first > last:
        return Advice("no length trains under every seed that was tried")
    limits = []
    if first > chart.first:
        limits.append(f"from {limit('least', first)}")
    if last < chart.last:
        limits.append(f"up to {limit('most', last)}")
    text = f"trains {', '.join(limits) or 'over the whole range'}"
    if (first, last) != (best.first, best.last):
        text += ", under every seed that was tried"
    if len(training) > 1:
        text += f", and in {counted(len(training) - 1, 'narrower range')}"
    return Advice(text, first, last)


def _training_share(stretch: Stretch) -> float:
    return sum(each.share for each in stretch.shares if each.verdict == Verdict.TRAINED)
