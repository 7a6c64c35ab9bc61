"""What is swept: which clip changes, in what, and what stands beside it."""

from dataclasses import dataclass, replace

from oddclip.clips.clip import ClipSpec, SyntheticClip, check_batch, check_clip
from oddclip.errors import UsageError
from oddclip.search.sweep.explore import Plan
from oddclip.units import parse_length

_HOP_MULTIPLES = (2, 3, 4, 6, 8, 16)  # subsampling factors, and NeMo's patches
_ROUND_LENGTHS = (160, 200, 256, 320, 400, 512, 1000, 1024, 2048, 4096)


@dataclass(frozen=True)
class Subject:
    clip: SyntheticClip
    vary: str = "length"  # or chars
    count: int = 1
    beside: tuple[ClipSpec, ...] = ()

    @property
    def unit(self) -> str:
        return "samples" if self.vary == "length" else "characters"

    @property
    def default_last(self) -> int:
        return 30 * self.clip.rate if self.vary == "length" else 1000

    def batch(self, length: int) -> tuple[ClipSpec, ...]:
        if self.vary == "length":
            clip = replace(self.clip, samples=length)
        else:
            clip = replace(self.clip, text=None, chars=length)
        return (clip,) * self.count + self.beside

    def check(self, length: int) -> None:
        batch = self.batch(length)
        check_clip(batch[0])
        check_batch(batch)

    def parse(self, text: str) -> int:
        if self.vary == "length":
            return parse_length(text, self.clip.rate)
        if not (text.isdecimal() and len(text) < 19):
            raise UsageError(f"{text!r:.60} is not a number of characters; write one such as 500")
        return int(text)

    def plan(self) -> Plan:
        if self.vary == "chars":
            return Plan(window=16, window_offset=0)
        rate = self.clip.rate
        hop = rate // 100
        periods = {hop * multiple for multiple in _HOP_MULTIPLES} | {*_ROUND_LENGTHS, rate // 2, rate}
        landmarks = (*_ROUND_LENGTHS, rate, 2 * rate, 3 * rate, 10 * rate)
        return Plan(window_offset=2 * rate, periods=tuple(sorted(periods)), landmarks=landmarks)
