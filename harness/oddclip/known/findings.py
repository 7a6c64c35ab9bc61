"""Findings: each is one missing guard or wrong line, described in findings.toml beside a baseline."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from oddclip.files.tables import Table, read_table

FILE = "findings.toml"


@dataclass(frozen=True)
class Finding:
    """A table `[findings.NAME]`. The baseline's entries with `finding = "NAME"` are what show it."""

    name: str
    summary: str  # one sentence, in plain words
    file: str  # in the default release, from site-packages or from the root of the checkout
    line: int
    symbol: str  # a name on that line, by which a line that has moved is noticed
    # The smallest batch: `clips` as on the command line, or else a case's id.
    step: str
    clips: tuple[str, ...] = ()
    case: str | None = None
    flags: tuple[str, ...] = ()

    @property
    def source(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def command(self) -> str:
        """What shows it."""
        words = ["run", self.step, "-k", self.case] if self.case else ["try", self.step, *self.clips]
        return shlex.join(["oddclip", *words, *self.flags])

    def as_told(self, *, is_current: bool) -> dict[str, str]:
        """For `Result.finding`. The line and the batch hold only in the release that was traced."""
        keys = ("name", "summary", "source", "step", "command") if is_current else ("name", "summary")
        return {key: getattr(self, key) for key in keys}


def read_findings(folder: Path, toolkit: str) -> dict[str, Finding]:
    """Those of the toolkit in `folder`, by name. A missing file has none; a wrong one raises UsageError."""
    if not (folder / FILE).exists():
        return {}
    table = read_table(folder / FILE)
    table.check_format(1)
    table.allow("format", "findings")
    return {name: _finding(name, each, toolkit) for name, each in table.named_tables("findings").items()}


def _finding(name: str, table: Table, toolkit: str) -> Finding:
    table.allow("summary", "source", "symbol", "step", "clips", "case", "flags")
    place = re.fullmatch(r"(.+):([1-9][0-9]{0,8})", table.require("source", str))
    if not place:
        table.fail("source", 'write the file and its line, such as "package/data.py:12"')
    if bool(table.strings("clips")) == ("case" in table.values):
        table.fail("clips", "give the smallest batch either as clips or as a case")
    return Finding(
        name=name,
        summary=table.require("summary", str),
        file=place[1],
        line=int(place[2]),
        symbol=table.require("symbol", str),
        step=f"{toolkit}/{table.require('step', str).removeprefix(f'{toolkit}/')}",
        clips=table.strings("clips"),
        case=table.optional("case", str),
        flags=table.strings("flags"),
    )
