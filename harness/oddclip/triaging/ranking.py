"""Which toolkits and steps a report points to, by its frames and by its words."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise

from oddclip.judge.frames import file_name, is_decoder, is_toolkit_code, locating_frame
from oddclip.judge.signature import place_of
from oddclip.known.failures import KnownFailures
from oddclip.logs.chain import Chain, Frame
from oddclip.toolkits.toolkit import Command, Step, Toolkit

_INSTALLED = re.compile(r"(?:site|dist)-?packages/")
_ENVIRONMENT = re.compile(r"(?<=/)[^/\s]{1,100}/(?:bin|lib)/(?:python|torchrun)")
_PYTHON = (".py", ".pyx", ">")


def in_frames(toolkit: Toolkit, chain: Chain) -> bool:
    """Whether the errors passed through the toolkit's code."""
    return any(_holds(toolkit, frame) for error in chain for frame in error.frames) or any(
        error.type.lower().startswith(toolkit.name) for error in chain
    )


def _holds(toolkit: Toolkit, frame: Frame) -> bool:
    """By its import path, or by a checkout's name. An environment that is named after it does not count."""
    path = _INSTALLED.split(frame.file.replace("\\", "/"))[-1]
    folders = map(_squashed, path.split("/")[:-1])
    if not is_toolkit_code(frame):
        return False
    module = f"/{(toolkit.module or toolkit.name).replace('.', '/')}/"
    if _is_installed(frame):  # one package may have a folder that is named after another
        return f"/{path}".startswith(module) or next(folders, "") in _names(toolkit)
    return module in f"/{path}" or not _names(toolkit).isdisjoint(folders)


def _is_installed(frame: Frame) -> bool:
    return bool(_INSTALLED.search(frame.file.replace("\\", "/")))


def _names(toolkit: Toolkit) -> set[str]:
    return {_squashed(name) for name in (toolkit.name, toolkit.package) if name}


def is_named(toolkit: Toolkit, text: str) -> bool:
    """Whether the text has the toolkit's name as a word, and not only in the path of an environment."""
    text = _ENVIRONMENT.sub(" ", text)
    names = ("[-_.]?".join(map(re.escape, name)) for name in _names(toolkit))
    return bool(re.search(rf"(?i)(?<![a-z])(?:{'|'.join(names)})(?![a-z])", text))


def could_raise(step: Step, chain: Chain, text: str) -> bool:
    """Whether a file and function that the log shares with the step are the same code, and not namesakes."""
    frames = [frame for error in chain for frame in error.frames]
    if not step.toolkit.bundled or in_frames(step.toolkit, chain):
        return True
    if not any(frame.file.endswith(_PYTHON) for frame in frames):
        # Native code and Lua print no package, but a program or a source file that is their own.
        return bool(frames) or any(error.program for error in chain)
    # A paste may have lost its folders.
    return not any("/" in frame.file.replace("\\", "/").lstrip("./…") for frame in frames) and is_named(
        step.toolkit, text
    )


def rank_steps(
    steps: Iterable[Step], chain: Chain, text: str, failing: Collection[str], known: KnownFailures
) -> list[Step]:
    """The likeliest first, without those that nothing points to. `failing` are steps known to fail so."""
    frames = [frame for error in chain for frame in error.frames]
    files = set(map(file_name, frames))
    places = {file_name(frame) for error in chain if (frame := locating_frame(error))}
    paths = _squashed(" ".join(f"{_INSTALLED.split(frame.file)[-1]} {frame.function}" for frame in frames))
    prose, steps = _squashed(text), list(steps)
    toolkits = {step.toolkit.name: step.toolkit for step in steps}
    depth = {name: _depth(toolkit, chain) for name, toolkit in toolkits.items()}
    # Where there are frames of Python, a toolkit that the text only mentions was not running.
    has_frames = any(frame.file.endswith(".py") and is_toolkit_code(frame) for frame in frames)
    named = {name for name, toolkit in toolkits.items() if not has_frames and is_named(toolkit, text)}

    def score(step: Step) -> tuple[int, ...]:
        words = [_squashed(word) for word in step.id.partition("/")[2].split("-")]
        function = None if step.toolkit.bundled else step.function
        own_file = function is not None and function.file.name in files
        if step.command and not step.toolkit.bundled:
            own_file = not files.isdisjoint(_scripts(step.command))
        recorded = {(place_of(each.signature) or "").partition(":")[0] for each in known.of(step)}
        return (
            own_file and function is not None and _squashed(function.name) in paths,
            own_file,
            step.id in failing,
            bool(depth[step.toolkit.name]),
            step.toolkit.name in named,
            not places.isdisjoint(recorded),
            depth[step.toolkit.name],
            sum(len(word) for word in words if word in paths),
            sum(len(word) for word in words if word in prose),
        )

    scores = {step: score(step) for step in steps}
    return sorted((step for step in scores if any(scores[step][:5])), key=scores.__getitem__, reverse=True)


def _depth(toolkit: Toolkit, chain: Chain) -> int:
    """How far in the toolkit's last frame lies. 0 if it has none, or only called the user's failing code."""
    frames = [frame for error in chain for frame in error.frames]
    inside = [number for number, frame in enumerate(frames, 1) if _holds(toolkit, frame)]
    if not inside:
        return int(in_frames(toolkit, chain))
    further = (frame for frame in frames[inside[-1] :] if is_toolkit_code(frame) and not is_decoder(frame))
    return inside[-1] if not toolkit.bundled or all(map(_is_installed, further)) else 0


def _scripts(command: Command) -> Iterator[str]:
    for before, word in pairwise(("", *command.words)):
        yield f"{word.rpartition('.')[2]}.py" if before == "-m" else word.rpartition("/")[2]


def _squashed(text: str) -> str:
    return re.sub(r"wav2vec2?", "w2v", re.sub(r"[-_.]", "", text.lower()))
