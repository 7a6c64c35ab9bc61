"""A session's runs of many cases, and merging their shards."""

import hashlib
import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oddclip import progress
from oddclip.api.base import BaseSession, ClipName, FileName, StepName
from oddclip.cases.case import EDITION, Case
from oddclip.errors import OddclipError, UsageError, from_system, located
from oddclip.files.paths import at_home, bundled
from oddclip.files.tables import Scalar
from oddclip.files.writing import check_outputs, check_writable, write_text
from oddclip.judge.verdict import Verdict
from oddclip.known.assessment import assess, is_edge
from oddclip.known.failures import Scope, read_baseline
from oddclip.known.recording import (
    Extent,
    Observation,
    as_filed,
    as_pruned,
    as_recorded,
    observe,
    prune,
    record,
    record_path,
    spelling_in,
)
from oddclip.runner.job import Job
from oddclip.runner.options import takes
from oddclip.runner.result import Result
from oddclip.runner.selection import MOST_TESTS, CaseTest, Shard, applies, select_trials, tests_of
from oddclip.runner.settings import MOST_SEED, flags_to_repeat, option_flags
from oddclip.toolkits.toolkit import Step
from oddclip.units import counted, parse_count

if TYPE_CHECKING:
    from oddclip.reports.results_file import Run


@dataclass(frozen=True)
class Assessed:
    """A result as its test sees it, and what --record makes of it."""

    result: Result
    observation: Observation | None = None


class Suites(BaseSession):
    """What `oddclip run`, `oddclip merge` and the pytest plugin do."""

    def run_cases(self, *names: StepName, **flags: Any) -> "Run":
        """Runs the cases of toolkits, steps or ids such as "train.py:step::stereo", as `oddclip run` does.

        Without names it runs what [tool.oddclip] names. It takes the keywords of `Suite`: record, prune,
        shard, repeat, results, html, github and against. What could not be recorded, compared or written is
        told in the run's `error`, so that its results are never lost.
        """
        suite = Suite(self, **flags)
        tests = suite.select([name if isinstance(name, str) else self.step(name).id for name in names])
        span, selection = suite.divide(
            [test.id for test in tests], [test.step.toolkit.name for test in tests]
        )
        return suite.conclude(suite.run_all(tests[span.start : span.stop]), selection=selection)

    def merge(
        self,
        *files: FileName,
        partial: bool = False,
        results: FileName | None = None,
        html: FileName | None = None,
        github: bool = False,
        against: FileName | None = None,
    ) -> "Run":
        """Joins the result files of a run's shards. Its `exit_status` is that of the whole run.

        Unless `partial`, a shard that is missing, cut short, or of other tests or settings raises UsageError.
        """
        from oddclip.reports.documents import read_object
        from oddclip.reports.results_file import Run, merge_runs

        paths = [self.settings.base / at_home(Path(file)) for file in files]
        if not paths:
            raise UsageError("give the files to merge, which --results or --json wrote")
        suite = Suite(self, results=results, html=html, github=github, against=against, kept=paths)
        run = merge_runs({path: Run.from_json(read_object(path), path) for path in paths}, partial=partial)
        if suite.earlier:
            run.results[:] = [suite.earlier.judge(each, suite.folder_of(run)) for each in run.results]
        return suite.publish(run)


class Suite:
    """One run of cases in a session, from choosing its tests to writing its files.

    Processes that share a run each have one. They run tests, and one of them concludes.
    """

    def __init__(
        self,
        session: BaseSession,
        *,
        record: bool = False,
        prune: bool = False,
        shard: str | None = None,
        repeat: str | int | None = None,
        results: FileName | None = None,
        html: FileName | None = None,
        github: bool = False,
        against: FileName | None = None,
        junitxml: FileName | None = None,
        kept: Sequence[Path] = (),
    ) -> None:
        """Checks the flags of `oddclip run` before anything starts. No output may replace one of `kept`.

        `junitxml` is only checked, since pytest writes it.
        """
        from oddclip.reports.results_file import EarlierRun

        self.session, self.settings = session, session.settings
        self.record, self.prune, self.github = record, prune, github
        if prune and (record or self.settings.no_known):
            other = "--record also adds to them" if record else "--no-known ignores them"
            raise UsageError(f"--prune only removes known failures, and {other}; leave one of the two out")
        if record:
            session.expect_record()
        self.shard = Shard.parse(shard) if shard else None
        with located("--repeat"):
            self.repeats = 1 if repeat is None else parse_count(repeat, 1, MOST_TESTS)
        self._results, self._html, junit, earlier = (
            self.settings.base / at_home(Path(name)) if name else None
            for name in (results, html, junitxml, against)
        )
        self._outputs = {"--results": self._results, "--html": self._html, "--junitxml": junit}
        check_outputs(self._outputs, [self.settings.known, *kept], force=self.settings.force)
        check_outputs({"--html": self._html, "--junitxml": junit}, [earlier], force=True)
        self.earlier = EarlierRun(earlier) if earlier else None
        self._steps: dict[str, Step] = {}

    def select(self, names: Sequence[str]) -> list[CaseTest]:
        """The tests of toolkits, steps, `all` and ids. Without names, those that the project asks for."""
        return self._prepared(select_trials(names, self.settings, self.repeats))

    def tests_of(self, name: StepName) -> list[CaseTest]:
        """The tests of one toolkit or step, among others that may take other options."""
        session = self.session
        steps = session.catalogue.steps_named([name]) if isinstance(name, str) else [session.step(name)]
        return self._prepared(tests_of(steps, session.cases, self.settings, self.repeats))

    def divide(self, ids: Sequence[str], toolkits: Sequence[str]) -> tuple[range, str | None]:
        """This shard's positions among the tests `ids`, and the digest by which merge knows its siblings."""
        if not self.shard or not ids:
            return range(len(ids)), None
        return self.shard.span(toolkits), hashlib.sha256(ascii(list(ids)).encode()).hexdigest()[:16]

    def run(self, test: CaseTest, test_id: str | None = None) -> Assessed:
        """Runs one case, and holds it against the known failures and the earlier run."""
        return self._assess_run(test, partial(self.session.pool.run, self._job(test)), test_id)

    def run_each(
        self, tests: Sequence[CaseTest]
    ) -> Generator[tuple[int, Callable[[], Assessed], float], None, None]:
        """On all the session's workers. As each test ends, yields its index, a call and its seconds.

        The call returns or raises what `run` would, so one test's error does not end the others.
        """
        with closing(self.session.pool.run_stretches([self._job(test) for test in tests])) as running:
            for index, ended in running:
                yield index, partial(self._assess_run, tests[index], ended.result), ended.seconds

    def run_all(self, tests: Sequence[CaseTest]) -> list[Assessed]:
        """As `run_each`, in order, except that wrong input raises."""
        done = {}
        with progress.task("running", len(tests), "cases") as task:
            for index, ended in self.session.pool.run_stretches([self._job(test) for test in tests]):
                done[index] = self._assess_case(tests[index], replace(ended.result(), test=tests[index].id))
                task.advance()
        return [done[index] for index in sorted(done)]

    def run_batch(
        self,
        step: StepName,
        clips: Sequence[ClipName],
        test_id: str,
        *,
        options: Mapping[str, Scalar] | None = None,
        release: str | None = None,
        seed: int | None = None,
        phase: str | None = None,
        ranks: int | None = None,
        repeat: int = 0,
    ) -> Assessed:
        """Runs a batch that is no case. It is recorded and compared under its words on the command line."""
        found = self._prepare(self.session.step(step))
        own = option_flags(options or {}) + (["--release", release] if release else [])
        for name, value in (("--seed", seed), ("--phase", phase), ("--ranks", ranks)):
            own += [] if value is None else [name, str(value)]
        if repeat:
            seed = self._seed(seed, repeat)
        ran = self.session.run(
            found, *clips, options=options, release=release, seed=seed, phase=phase, ranks=ranks
        )
        case = Case(shlex.join([*ran.clips, *own]), "", (), Path())
        return self._assess(CaseTest(found, case, repeat=repeat), replace(ran, test=test_id))

    def conclude(
        self, assessed: Sequence[Assessed], *, selection: str | None = None, cut_short: bool = False
    ) -> "Run":
        """Records, and writes each output. One that fails costs no other, and is told in `error`."""
        from oddclip.reports.results_file import Run

        settings, errors = self.settings, list[str]()
        notes = self._record([each.observation for each in assessed if each.observation], errors)
        if not self.record and self._lacks_passes():
            notes.append(f"{settings.known}: is of format 1, and remembers no passes until --record")
        # Shards run on several machines, each with the project in a place of its own.
        flags = flags_to_repeat(replace(settings, toolkit_folders=()), settings.options, settings.release)
        flags = [word.replace(f"{settings.base}", ".", 1) if word.startswith("/") else word for word in flags]
        run = Run(
            edition=EDITION,
            shard=str(self.shard) if self.shard else None,
            cut_short=cut_short,
            folder=str(settings.base),
            flags=[*flags, "--no-known"] if settings.no_known else flags,
            selection=selection,
            notes=notes,
            error="\n".join(errors) or None,
            results=[each.result for each in assessed],
        )
        return self.publish(run)

    def publish(self, run: "Run") -> "Run":
        """Writes the outputs of a finished run, and returns it with what went wrong in `error`."""
        from msgspec.structs import replace as changed

        from oddclip.reports.documents import write_object

        errors = [run.error] if run.error else []
        earlier: dict[str, Result] = {}
        with _collecting(errors):
            earlier = self._counterparts(run)
        run = changed(run, error="\n".join(errors) or None)

        def write(path: Path | None, how: Callable[[Path], None]) -> None:
            # A mistyped -k must not cost an earlier run's results. A shard may well be empty.
            if path and (run.results or run.shard or not path.exists()):
                with _collecting(errors):
                    how(path)

        def write_results(path: Path) -> None:
            is_baseline = self.earlier and self.earlier.path.resolve() == path.resolve()
            if is_baseline and any(each.grace for each in run.results):
                run.notes.append(f"{path}: is left as it was, until --record accepts what the upgrade found")
                return
            if (
                is_baseline
                and self.earlier
                and not self.earlier.is_upheld_by(run.results, self.folder_of(run))
            ):
                raise UsageError(
                    f"{path}: is left as it was, since not all that trained in it has trained again; "
                    "to replace it, run without --against"
                )
            write_object(path, run.to_json())

        def write_page(path: Path) -> None:
            from oddclip.reports.run_page import run_page

            write_text(path, run_page(run.results, earlier))

        write(self._results, write_results)
        write(self._html, write_page)
        if self.github:
            from oddclip.reports.github import append_summary

            with _collecting(errors):
                append_summary(run.results)
        return changed(run, error="\n".join(errors) or None)

    def folder_of(self, run: "Run") -> Path:
        """The folder from which the run's steps are named."""
        return Path(run.folder) if run.folder and os.path.isdir(run.folder) else self.settings.base

    def _counterparts(self, run: "Run") -> dict[str, Result]:
        """The earlier run's results, by this run's tests."""
        ran = [each for each in run.results if each.verdict != Verdict.SKIPPED]
        if not self.earlier or not ran:
            return {}
        pairs = ((each, self.earlier.counterpart(each, self.folder_of(run))) for each in ran)
        found = {each.test_id: earlier for each, earlier in pairs if earlier}
        if not found:
            raise UsageError(
                f"--against: {self.earlier.path} has none of these tests, so nothing was compared; "
                "give the results of the same steps and cases"
            )
        if left := [each.test_id for each in ran if each.test_id not in found]:
            run.notes.append(
                f"--against: {counted(len(left), 'test')} had no earlier result, such as {left[0]}"
            )
        return found

    def _prepared(self, tests: list[CaseTest]) -> list[CaseTest]:
        for test in tests:
            self._prepare(test.step)
        return tests

    def _prepare(self, step: Step) -> Step:
        """A wrong file is better found before the wait."""
        if step.id not in self._steps:
            self.session.known.of(step)
            if self.record or self.prune:
                path = self._record_path(step)
                read_baseline(path)
                check_writable(path)
                check_outputs(self._outputs, [path], force=True)
            self._steps[step.id] = step
        return step

    def _seed(self, own: int | None, repeat: int) -> int:
        return ((self.settings.seed if own is None else own) + repeat) % (MOST_SEED + 1)

    def _job(self, test: CaseTest) -> Job:
        job = Job.of(test.step, test.case, test.release)
        seed, ranks = self._seed(job.seed, test.repeat), test.ranks(self.settings)
        return replace(job, seed=seed, phase=test.phase, ranks=ranks)

    def _options(self, step: Step) -> dict[str, Scalar]:
        return {name: value for name, value in self.settings.options.items() if takes(step, name)}

    def _assess_run(self, test: CaseTest, run: Callable[[], Result], test_id: str | None = None) -> Assessed:
        try:
            ran = run()
        except OddclipError as error:
            ran = Result(Verdict.ERROR, str(error), step=test.step.id)
        return self._assess_case(test, replace(ran, test=test_id or test.id))

    def _assess_case(self, test: CaseTest, ran: Result) -> Assessed:
        case, settings = test.case, self.settings
        # `try` would give a case's options to the control too, and knows nothing of what a case demands.
        if case.options or case.expect or case.match:
            flags = flags_to_repeat(settings, self._options(test.step), settings.release)
            if not case.source.is_relative_to(bundled("cases")):
                flags += ["--cases", os.path.relpath(case.source, settings.base)]
            ran = replace(ran, rerun=shlex.join(["oddclip", "run", test.id, *flags]))
        return self._assess(test, ran)

    def _assess(self, test: CaseTest, ran: Result) -> Assessed:
        step, case, known = test.step, test.case, self.session.known
        scope = Scope.of(ran, self._options(step), self.settings.seed + test.repeat)
        probes = not self.settings.no_probes
        result = assess(replace(ran, known=False), case, known.baselines(step), scope, probes=probes)
        is_listed = result.recorded or any(case.id in entry.cases for entry in known.of(step))
        if ran.known and not is_listed:  # known by its signature
            result = replace(result, known=True, objection=None, grace=None)
        seen = None
        if (self.record or self.prune) and not test.repeat:
            seen = observe(replace(ran, step=step.id), case, scope, probed=probes)
        if seen:
            files = [each for each in known.baselines(step) if each.path == self._record_path(step)]
            held = [entry for each in files for entry in each.failures]
            result = (as_recorded if self.record else as_pruned)(result, seen, held)
        return Assessed(self.earlier.judge(result, self.settings.base) if self.earlier else result, seen)

    def _lacks_passes(self) -> bool:
        own = self.settings.known
        with suppress(UsageError):  # which the tests that use the file have told
            held = read_baseline(own) if own and not self.settings.no_known else None
            return bool(held and held.edition == 1 and not held.upgrades)
        return False

    def _record_path(self, step: Step) -> Path:
        return record_path(step, self.settings.known, "--prune" if self.prune else "--record")

    def _record(self, observations: Sequence[Observation], errors: list[str]) -> list[str]:
        by_step: dict[str, list[Observation]] = defaultdict(list)
        for seen in observations:
            by_step[seen.step].append(seen)
        by_file: dict[Path, list[Observation]] = defaultdict(list)
        steps: dict[Path, list[Step]] = defaultdict(list)
        for name, of_step in by_step.items():
            with _collecting(errors):
                step = self._steps.get(name) or self.session.step(name)  # one that another process ran
                path = self._record_path(step)
                filed = as_filed(step, of_step, path)
                by_file[path] += filed
                steps[path].append(step)
        notes = []
        for path, filed in by_file.items():
            with _collecting(errors):
                if self.record:
                    entries, done = record(path, filed, self._extent(path, steps[path])), "recorded in"
                else:
                    entries, done = prune(path, filed), "left in"
                parts = [f"{done} {path}: {counted(len(entries), 'entry', 'entries')}"]
                if unexplained := sum(not entry.cause for entry in entries):
                    parts.append(f"{unexplained} still without a cause")
                if idle := sum(not entry.cases for entry in entries):
                    parts.append(f"{idle} kept only for a written cause (delete those that are fixed)")
                notes.append(", ".join(parts))
                self.session.expect_record()
        return notes

    def _extent(self, path: Path, ran: Sequence[Step]) -> Extent:
        """A toolkit's file is for its steps, and a user's for those that the project names."""
        catalogue, cases = self.session.catalogue, self.session.cases
        names = self.settings.steps if self.settings.known else [ran[0].toolkit.name]
        meant: list[Step] = []
        with suppress(UsageError):  # a wrong name is no fault of a run that did not use it
            meant = list(catalogue.steps_named(names)) if names else []
        edge = [case for case in cases if is_edge(case) and not case.twin_of]
        return Extent(
            {
                spelling_in(step, path): {case.id for case in edge if applies(case, step)}
                for step in [*meant, *ran]
            },
            [spelling_in(step, path) for step in meant],
        )


@contextmanager
def _collecting(errors: list[str]) -> Iterator[None]:
    try:
        yield
    except (OddclipError, OSError) as error:
        message = str(from_system(error) if isinstance(error, OSError) else error)
        if message not in errors:
            errors.append(message)
