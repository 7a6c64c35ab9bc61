"""A run's failures as defects: each once, in words, and the worst first."""

import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from packaging.version import InvalidVersion, Version

from oddclip.clips.clip import SyntheticClip
from oddclip.clips.spec import parse_clips
from oddclip.errors import UsageError
from oddclip.files.paths import bundled
from oddclip.judge.verdict import Verdict
from oddclip.runner.result import Result
from oddclip.units import counted, describe_time, is_length, listed

LABELS = ("ERROR", "FAILED", "UPGRADE", "KNOWN")
# The worst first: what spoils a model in silence, then what wastes a machine, then what stops at once.
EFFECTS = {
    Verdict.NONFINITE: "put NaN or infinity into training",
    Verdict.MISREAD: "are learnt as if they were at the step's own rate",
    Verdict.DROPPED: "are not learnt from, and nothing says so",
    Verdict.HUNG: "make the step hang",
    Verdict.OOM: "use up the memory",
    Verdict.CRASHED: "crash the step",
}
SHORT, LONG = "short clips", "long clips"
_ODDITIES: dict[str, Callable[[SyntheticClip], object]] = {
    "damaged files": lambda clip: clip.damage,
    "samples that are not finite": lambda clip: clip.signal in ("nan", "inf"),
    "silent clips": lambda clip: clip.signal == "silence",
    "clips that are not speech": lambda clip: clip.signal not in ("speech", "silence", "nan", "inf"),
    "clips with several channels": lambda clip: clip.channels > 1,
    "empty transcripts": lambda clip: clip.chars == 0 or (clip.text is not None and not clip.text.strip()),
    "long transcripts": lambda clip: (clip.chars or 0) > 20 * max(1, clip.samples / clip.rate),
    "unusual transcripts": lambda clip: (clip.text or "").strip(),
    SHORT: lambda clip: clip.samples < clip.rate,
    "clips at another sample rate": lambda clip: clip.rate != SyntheticClip.rate,
    LONG: lambda clip: clip.samples > 15 * clip.rate,
    "other formats of file": lambda clip: clip.format != "wav" or clip.encoding,
    "very loud or quiet clips": lambda clip: clip.gain,
    "rows without audio": lambda clip: clip.omit == "audio",
    "rows without a transcript": lambda clip: clip.omit == "text",
    "segments of longer recordings": lambda clip: {"offset", "within"} & {*clip.row_keys},
    "unusual rows of a dataset": lambda clip: clip.row_keys,
}
# What `oddclip guard` measures.
_GUARDED = {
    SHORT, LONG, "clips with several channels", "clips at another sample rate", "empty transcripts",
    "long transcripts",
}  # fmt: skip


@dataclass(frozen=True)
class Defect:
    """Failures with one finding, one written cause or else one signature."""

    results: tuple[Result, ...]

    @cached_property
    def example(self) -> Result:
        """The one with the smallest and plainest batch, among those of the worst verdict."""

        def size(result: Result) -> tuple[int, ...]:
            clips = clips_of(result)
            samples = sum(clip.size for clip in clips)
            oddities = len(_oddities_of(result))
            return _severity(result), not clips, len(clips), oddities, samples, len(result.rerun)

        return min(self.results, key=size)

    @property
    def label(self) -> str:
        return _label(self.example)

    @property
    def steps(self) -> list[str]:
        return list(dict.fromkeys(result.step for result in self.results))

    @property
    def cases(self) -> list[str]:
        return list(dict.fromkeys(result.case or "" for result in self.results))

    @property
    def which_cases(self) -> str:
        return f"{len(self.cases)} cases" if len(self.cases) > 1 else self.cases[0]

    @property
    def headline(self) -> str:
        """The defect in a sentence: as someone wrote it down, or else from what its cases have in common."""
        example = self.example
        if example.finding:
            return example.finding.get("summary", "")
        if example.verdict == Verdict.ERROR:
            return "The step could not be tested."
        if example.verdict not in EFFECTS:
            return f"{_capitalized(example.objection or example.reason)}."
        if example.cause:
            return example.cause
        kinds = [self._with_lengths(kind) for kind in self._oddities]
        kinds[3:] = ["others"] if kinds[3:] else []
        subject = " and ".join(filter(None, (", ".join(kinds[:-1]), kinds[-1])))
        return f"{_capitalized(subject)} {EFFECTS[example.verdict]}{setting_of(example)}."

    @property
    def place(self) -> str:
        """The finding's line, or the innermost line of the user's own code."""
        if source := (self.example.finding or {}).get("source"):
            return source
        errors = [each for each in self.example.errors if each["type"] == self.example.error_type]
        frames = [frame for error in errors[:1] or self.example.errors for frame in error["frames"]]
        for frame in (each for each in reversed(frames) if each["toolkit"]):
            file = Path(frame["file"])
            if not re.search("(site|dist)-packages", str(file)) and not file.is_relative_to(
                bundled("fixtures")
            ):
                name = os.path.relpath(file) if file.is_relative_to(Path.cwd()) else file
                return f"{name}:{frame['line'] or '?'}  {frame['source']}".strip()
        return ""

    @property
    def extent(self) -> str:
        """Its steps and its cases, and any verdicts and phases beside the example's."""
        named = [step for step in self.steps if step != subject_of(step)]  # a command is in the heading
        steps = [step.removeprefix(f"{subject_of(step)}/") for step in named]
        ways = dict.fromkeys(each.verdict + setting_of(each) for each in (self.example, *self.results))
        cases = counted(len(self.results), "case") if len(self.results) > 1 else self.cases[0]
        told = ", ".join(ways) if list(ways) != [self.example.verdict] else ""
        return "; ".join(filter(None, (listed(steps, 6), cases, told)))

    @property
    def command(self) -> str:
        """What shows it on the smallest batch that is known."""
        finding, example = self.example.finding or {}, self.example
        is_plain = (example.device, example.runtime) == ("cpu", "local")
        return finding["command"] if is_plain and finding.get("step") in self.steps else example.rerun

    @property
    def fix(self) -> str:
        """The command that writes a guard, if one clip is at fault, for an oddity that a guard can see."""
        for result in (self.example, *self.results):
            kinds, words = _oddities_of(result), shlex.split(result.rerun)
            flags = [word for word in words[3 + len(result.clips) :] if word != "--strict"]
            # A case with options of its own is rerun with `run`, and a guard would be measured without them.
            is_plain = words[1:2] == ["try"] and not setting_of(result) and "--guard" not in flags
            is_measured = is_plain and result.verdict in EFFECTS and kinds
            # A crash among unequal clips may be the batch's fault. A clip that is lost is lost by itself.
            is_alone = len(set(clips_of(result))) == 1 or result.verdict in (Verdict.DROPPED, Verdict.MISREAD)
            if is_measured and is_alone and _GUARDED.issuperset(kinds):
                return shlex.join(["oddclip", "guard", result.step, "--out", "guard.py", *flags])
        return ""

    @property
    def _oddities(self) -> list[str]:
        """The fewest kinds of clip that account for its cases, the commonest first."""
        left, found = [_oddities_of(result) for result in self.results], []
        while counts := Counter(kind for kinds in left for kind in kinds):
            found.append(counts.most_common(1)[0][0])
            left = [kinds for kinds in left if found[-1] not in kinds]
        return [*found, "other batches" if found else "some batches"] if left else found

    def _with_lengths(self, kind: str) -> str:
        if kind not in (SHORT, LONG):
            return kind
        pick = min if kind == SHORT else max
        batches = (clips_of(result) for result in self.results if kind in _oddities_of(result))
        lengths = [pick(clip.at_rate(SyntheticClip.rate).samples for clip in clips) for clips in batches]
        least, most = min(lengths), max(lengths)
        if kind == LONG:
            return f"{kind} (from {describe_time(least)})"
        return f"{kind} ({f'{least:,} to ' if least < most else ''}{counted(most, 'sample')})"


@dataclass(frozen=True)
class Section:
    """The defects of one toolkit, file or command that have one of the LABELS."""

    label: str
    title: str
    defects: list[Defect]


def sections_of(results: Sequence[Result]) -> list[Section]:
    """Errors first, then new failures, then known ones. Within each, the worst and then the largest."""
    gathered: dict[object, list[Result]] = defaultdict(list)
    for result in results:
        if result.known or result.objection:
            gathered[_label(result), heading_of(result), _key(result)].append(result)
    defects: dict[tuple[str, str], list[Defect]] = defaultdict(list)
    for defect in (Defect(tuple(each)) for each in gathered.values()):
        defects[defect.label, heading_of(defect.example)].append(defect)
    totals = Counter(map(heading_of, results))
    older, sections = _of_older_releases(results), []
    for label, heading in sorted(defects, key=lambda key: (LABELS.index(key[0]), key[1] in older)):
        each, name = defects[label, heading], f"{heading}, an older release" if heading in older else heading
        noun = {"ERROR": "error", "FAILED": "new defect"}.get(label, "defect")
        failing = sum(len(defect.results) for defect in each)
        title = f"{name}: {counted(len(each), noun)} ({failing:,} of {counted(totals[heading], 'case')})"
        each.sort(key=lambda defect: (_severity(defect.example), -len(defect.results)))
        sections.append(Section(label, title, each))
    return sections


def general_notes(results: Sequence[Result]) -> list[str]:
    """Notes that are about a step and not about one defect, and so are told once."""
    seen_with: dict[str, set[object]] = defaultdict(set)
    for result in results:
        for note in result.notes:
            seen_with[note].add(_key(result) if result.known or result.objection else None)
    return [note for note, keys in seen_with.items() if len(keys) > 1]


def subject_of(step: str) -> str:
    """A step's toolkit or file. A command is its own."""
    found = re.fullmatch(r"([\w.-]+)/[\w.-]+|([^{]+):\w+", step)
    return found[1] or found[2] if found else step


def heading_of(result: Result) -> str:
    return " ".join(filter(None, (subject_of(result.step), result.release)))


def setting_of(result: Result) -> str:
    """To follow a verdict, where it is not of training in one process."""
    phase = " in validation" if result.phase == "valid" else ""
    return phase + (f" on {result.ranks} ranks" if result.ranks > 1 else "")


@lru_cache(maxsize=4096)
def synthetic(spec: str) -> tuple[SyntheticClip, ...]:
    """The clips that a result's `spec` stands for. None for a real file, which is not opened."""
    try:
        clips = parse_clips([spec]) if is_length(spec.partition(",")[0]) else ()
    except UsageError:
        return ()
    return tuple(clip for clip in clips if isinstance(clip, SyntheticClip))


def clips_of(result: Result) -> list[SyntheticClip]:
    return [clip for spec in result.clips for clip in synthetic(spec)]


def _of_older_releases(results: Sequence[Result]) -> set[str]:
    """The headings of releases that ran beside a newer one."""
    versions: dict[str, dict[str, Version]] = defaultdict(dict)
    for result in {heading_of(each): each for each in results}.values():
        with suppress(InvalidVersion):
            versions[subject_of(result.step)][heading_of(result)] = Version(result.release or "")
    return {name for each in versions.values() for name in each if each[name] < max(each.values())}


def _oddities_of(result: Result) -> list[str]:
    clips = set(clips_of(result))
    return [kind for kind, is_so in _ODDITIES.items() if any(map(is_so, clips))]


def _label(result: Result) -> str:
    if result.verdict == Verdict.ERROR:
        return "ERROR"
    return "UPGRADE" if result.grace else "KNOWN" if result.known else "FAILED"


def _key(result: Result) -> object:
    if result.known and not result.grace and (result.finding or result.cause):
        return result.finding.get("name") if result.finding else result.cause
    objection = result.objection if result.objection != result.reason else None
    what = result.signature or result.reason
    report = (
        None if result.verdict == Verdict.ERROR else result.report
    )  # what could not be tested has one cause
    return result.verdict, what, objection, report, result.grace, setting_of(result)


def _severity(result: Result) -> int:
    return [*EFFECTS, result.verdict].index(result.verdict)


def _capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
