"""Which toolkit and which step a log came from."""

import re
from collections.abc import Collection, Iterable

from oddclip.judge.frames import file_name
from oddclip.logs.chain import Chain
from oddclip.toolkits.toolkit import Step, Toolkit


def in_frames(toolkit: Toolkit, chain: Chain) -> bool:
    folder = f"/{toolkit.module or toolkit.name}/".lower()
    paths = ("/" + frame.file.replace("\\", "/").lower() for error in chain for frame in error.frames)
    return any(folder in path for path in paths) or any(
        error.type.lower().startswith(toolkit.name) for error in chain
    )


def rank_steps(steps: Iterable[Step], chain: Chain, text: str, known: Collection[str]) -> list[Step]:
    """The likeliest first, without those that nothing points to. `known` are steps known to fail so."""
    files = {file_name(frame) for error in chain for frame in error.frames}
    frames = _squashed(
        " ".join(f"{_tail(frame.file)} {frame.function}" for error in chain for frame in error.frames)
    )
    prose = _squashed(text)

    def score(step: Step) -> tuple[int, ...]:
        toolkit, _, name = step.id.partition("/")
        words = [_squashed(word) for word in name.split("-")]
        own_file = not step.toolkit.bundled and step.function.file.name in files
        return (
            own_file and _squashed(step.function.name) in frames,
            own_file or in_frames(step.toolkit, chain),
            step.id in known,
            _squashed(toolkit) in prose,
            sum(len(word) for word in words if word in frames),
            sum(len(word) for word in words if word in prose),
        )

    scores = {step: score(step) for step in steps}
    ranked = sorted((step for step in scores if any(scores[step][:4])), key=scores.__getitem__, reverse=True)
    # A toolkit that the text only mentions counts when there is nothing better.
    return [step for step in ranked if any(scores[step][:3])] or ranked


def _tail(path: str) -> str:
    return re.split(r"(?:site|dist)-packages", path)[-1]


def _squashed(text: str) -> str:
    return re.sub(r"[-_.]", "", text.lower())
