"""The files and forms in which a run's results are wanted."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from oddclip.errors import UsageError
from oddclip.files.paths import at_home
from oddclip.files.writing import check_outputs, write_text
from oddclip.reports.documents import write_object
from oddclip.reports.results_file import read_results, run_object
from oddclip.runner.result import Result


@dataclass(frozen=True)
class Outputs:
    results: Path | None = None
    html: Path | None = None
    github: bool = False
    earlier: Mapping[str, Result] = field(default_factory=dict)  # by test

    @classmethod
    def from_flags(cls, given: Mapping[str, Any], base: Path, kept: Iterable[Path | None] = ()) -> Self:
        results, html, junit, against = (
            base / at_home(given[name]) if given.get(name) else None
            for name in ("results", "html", "junitxml", "against")
        )
        if html and html.resolve() in [path.resolve() for path in (results, against) if path]:
            raise UsageError(f"{html}: holds results, which the page would replace; give --html another name")
        check_outputs({"--results": results, "--html": html, "--junitxml": junit}, kept)
        earlier = {result.test_id: result for result in read_results(against)} if against else {}
        return cls(results, html, bool(given.get("github")), earlier)

    def write(
        self, results: Sequence[Result], shard: str | None = None, *, cut_short: bool = False
    ) -> list[str]:
        """Returns lines to print."""
        # A mistyped -k must not cost an earlier run's results. A shard may well be empty.
        has_news = bool(results or shard)
        if self.results and (has_news or not self.results.exists()):
            write_object(self.results, run_object(results, shard, cut_short=cut_short))
        if self.html and (has_news or not self.html.exists()):
            from oddclip.reports.run_page import run_page

            write_text(self.html, run_page(results, self.earlier))
        lines = []
        if self.earlier and results and not any(each.test_id in self.earlier for each in results):
            lines.append("--against: its file has none of these tests, so nothing was compared")
        if not self.github:
            return lines
        from oddclip.reports.github import annotations, append_summary

        append_summary(results)
        return lines + annotations(results, Path(os.environ.get("GITHUB_WORKSPACE") or Path.cwd()))
