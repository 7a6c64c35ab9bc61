"""repro.py: the template beside this file, with one batch's settings filled in."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from oddclip.clips.clip import StagedClip
from oddclip.files.tables import Scalar

# A step's file within the folder, the name to import it under, and the function.
Entry = tuple[str, str, str]


@dataclass(frozen=True)
class Script:
    """Each field becomes a constant of the same name."""

    step: Entry
    setup: Entry | None
    options: Mapping[str, Scalar]
    device: str
    seed: int
    libraries: Sequence[str]  # those to seed
    variables: Mapping[str, str]
    import_from: Sequence[str]
    in_workdir: bool
    learns: bool
    must_update: bool
    time_limit: float | None
    memory: int | None


def render_script(script: Script, clips: Sequence[StagedClip]) -> str:
    rows = ({key: value for key, value in asdict(clip).items() if key != "extra"} for clip in clips)
    lines = ["CLIPS = [", *(f"    {row!r}," for row in rows), "]"]
    lines += [f"{name.upper()} = {_literal(value)}" for name, value in asdict(script).items()]
    template = Path(__file__).with_name("repro.py.in").read_text("utf-8")
    return template.replace("@SETTINGS@", "\n".join(lines))


def _literal(value: object) -> str:
    if isinstance(value, dict) and value:
        return "\n".join(["{", *(f"    {key!r}: {_literal(item)}," for key, item in value.items()), "}"])
    if isinstance(value, str) and value.startswith("~/"):
        return f"os.path.expanduser({value!r})"
    if isinstance(value, float) and repr(value).lstrip("-") in ("nan", "inf"):
        return f"float({repr(value)!r})"
    return repr(value)
