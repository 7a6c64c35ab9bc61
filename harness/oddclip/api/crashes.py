"""A session's way from a crash log to a case, and from a case to a folder for upstream."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oddclip.api.base import BaseSession, ClipName, FileName, StepName
from oddclip.cases.case import Case, Report
from oddclip.clips.clip import Recording, SyntheticClip
from oddclip.clips.spec import format_clips
from oddclip.errors import UsageError
from oddclip.files.paths import bundled
from oddclip.files.writing import check_outputs
from oddclip.judge.verdict import Verdict
from oddclip.progress import log as logger
from oddclip.runner.job import Job
from oddclip.runner.options import check_options, takes
from oddclip.runner.result import Result
from oddclip.runner.settings import FLAGS, flags_to_repeat, load_settings, project_file
from oddclip.toolkits.catalogue import release_named
from oddclip.toolkits.commands import filed_name
from oddclip.toolkits.file_steps import is_file_step
from oddclip.toolkits.toolkit import DEFAULT_CONTROL, Step
from oddclip.units import parse_budget

if TYPE_CHECKING:
    from oddclip.reports.crashes import Draft, Repro, Triage
    from oddclip.triaging.reproducing import Hunt
    from oddclip.triaging.triage import Diagnosis

MOST_STEPS = 3


def triage(text: str, **settings: Any) -> Triage:
    """Says what the text of a log means, and which cases fail in the same way. Nothing in it is run.

    The attributes are the keys of `oddclip triage --json`; `verdict` is None if the text holds no error.
    The project's [tool.oddclip] counts, with `toolkits`, `cases`, `known` and `no_known` laid over it.
    """
    if unused := sorted(set(settings) - {"folder", "toolkits", "cases", "known", "no_known"}):
        raise UsageError(f"triage has no use for {unused[0]}; it takes toolkits, cases, known and no_known")
    return Crashes(**settings).triage(text=text)


class Crashes(BaseSession):
    """`triage`, `new`, `repro` and `try --save`."""

    def triage(self, log: FileName | None = None, *more: FileName, text: str | None = None) -> Triage:
        """Judges the first cause in `log` (a file, or "-" for standard input) or in `text`. It runs nothing.

        `more` are the logs of the run's other ranks or jobs.
        """
        from oddclip.logs.read import excerpt_of, read_logs
        from oddclip.reports.crashes import Triage
        from oddclip.triaging.advice import advise
        from oddclip.triaging.triage import diagnose

        if log is None and isinstance(text, str):
            name, excerpt = "-", excerpt_of(text)
        elif log is not None and text is None and "\n" not in os.fspath(log):
            name, excerpt = read_logs([self._log_name(each) for each in (log, *more)])
        else:
            raise UsageError("give a log's text as a str, as in oddclip.triage(text), or a session its file")
        steps = self._all_steps()
        found = diagnose(excerpt, steps, self.cases, self.known)
        likeliest = found.likeliest(steps, excerpt.text, self.known) if found else []
        own = [step for step in steps if not step.toolkit.bundled]
        advice = advise(found, excerpt.text, name, likeliest, own, self._record_flags())
        return Triage.of(found, excerpt.text, name if more else None, advice)

    def new(
        self,
        source: FileName,
        *,
        step: StepName | Sequence[StepName] = (),
        out: FileName | None = None,
        url: str | None = None,
        budget: str | float = 60,
    ) -> Draft:
        """Searches for a batch that fails as a report does, and writes it and its twin as a case file.

        `source` is a file, "-" or an issue's address; `url` is the address of a saved report. `step` names
        steps or toolkits, in place of the three likeliest. Each is searched for `budget`, and one is then
        fuzzed for as long. A file is written even if nothing is found, or after Ctrl-C, and replaces another
        only at `out` and with `force`.
        """
        from oddclip.reports.crashes import Draft, DraftTwin
        from oddclip.triaging.drafts import describe_hunts, write_case, write_up
        from oddclip.triaging.guesses import read_clues
        from oddclip.triaging.reproducing import reproduce
        from oddclip.triaging.source import read_source
        from oddclip.triaging.triage import diagnose

        seconds = parse_budget(budget)
        log = self._log_name(source)
        if out is not None:
            self.check_case_file(out, Path(log))
        elif self.settings.force:
            raise UsageError("--force replaces the file at --out; give --out too, or leave it out")
        named = self._steps_named(step if isinstance(step, list | tuple) else [step])  # type: ignore[list-item]
        report = read_source(log, url)
        text = report.log.text
        found = diagnose(report.log, self._all_steps(named), self.cases, self.known)
        if found is None:
            raise UsageError(f"{report.url or log}: no error found in it; give text that holds the traceback")
        steps, runs_before = self._steps_to_search(named, found, text), self.pool.runs
        hunts = reproduce(self.pool, steps, found, text, self.cases, self.settings, seconds)
        hit = hunts[-1].found if hunts else None

        likeliest = hit.job.step if hit else next(iter(steps), None)
        path, name = self._destination(out, report.name, likeliest)
        clues = read_clues(text, "", likeliest)
        clips = tuple(map(SyntheticClip, clues.lengths)) or DEFAULT_CONTROL
        filed = (filed_name(likeliest) or likeliest.id) if likeliest else None
        blank = Case(name, "", clips, path, filed, options=clues.options)
        # Of the report, only its address and its signature go in, and a signature holds no path.
        reported = Report(url=report.url, signature=found.judgement.signature)
        tried = describe_hunts(hunts, found)
        case, twin, comments = write_up(hunts, tried, blank, reported, self.settings)
        write_case(case, twin, comments, force=self.settings.force)
        return Draft(
            reproduced=hit is not None,
            path=str(path),
            case=name,
            step=case.step,
            clips=format_clips(case.clips),
            options=dict(case.options),
            twin=DraftTwin(format_clips(twin.clips), dict(twin.options), twin.why) if twin else None,
            signature=reported.signature,
            report=report.url,
            known=found.case_ids,
            similar=found.similar_ids,
            tried=tried,
            runs=self.pool.runs - runs_before,
            stopped=hunts[-1].stopped if hunts else None,
            rerun=hit.result.rerun if hit else None,
            next=self._command_for(hit.job.step, case)
            if hit
            else self._after_a_draft(found, text, log, case, hunts),
        )

    def repro(self, subject: StepName, *clips: ClipName, out: FileName, seed: int | None = None) -> Repro:
        """Writes a folder that shows a failure without oddclip, and runs its script once to see that it does.

        It takes a case's id or file, a step and a case's id, or a step and clips. `out` must be new or
        empty; with `force`, files of the same names in it are replaced and the rest stay. A batch that
        trains is a UsageError.
        """
        from oddclip.reports.crashes import Repro
        from oddclip.repro.exhibit import Exhibit
        from oddclip.repro.folder import check_free, write_repro

        step, case = self._subject(subject, clips, seed)
        folder = self._file(out)
        check_free(folder, force=self.settings.force)
        release = release_named(step, next(iter(case.releases), None))
        self.known.of(step)  # a wrong file is better found before the wait
        job = Job.of(step, case, release)
        result = self.known.recognise(step, replace(self.pool.run(job), case=case.id or None))
        if result.verdict == Verdict.TRAINED:
            raise UsageError(f"{step.id} trains on this batch: there is nothing to show; name one that fails")
        repro = Repro(**{each.name: getattr(result, each.name) for each in fields(result)})
        if result.verdict in (Verdict.ERROR, Verdict.SKIPPED):
            return repro
        files, verified, output = write_repro(folder, Exhibit(step, case, release, self.settings, result))
        recorded = any(isinstance(clip, Recording) for clip in case.clips)
        return replace(
            repro, out=str(folder), files=files, verified=verified, output=output, has_recordings=recorded
        )

    def save_case(self, result: Result, path: FileName) -> Path | None:
        """Writes the batch of a result from `run` as a case file, with its options, seed, phase and so on.

        A verdict that passes becomes the case's `expect`. Returns the file, or None for an error or a skip,
        which showed nothing. Another file is replaced only with `force`.
        """
        from oddclip.triaging.drafts import id_for, write_case, write_up_run

        path = self.check_case_file(path)
        if result.verdict in (Verdict.ERROR, Verdict.SKIPPED):
            logger.warning("no case was saved, since the run showed nothing")
            return None
        job = Job(self.step(result.step), self._clips(result.clips), result.options, result.lock)
        case_file = write_up_run(job, result, self.settings, path, id_for(path, self.cases))
        write_case(*case_file, force=self.settings.force)
        logger.info("wrote %s", path)
        return path

    def check_case_file(self, path: FileName, *inputs: Path) -> Path:
        """The file, or UsageError if a case cannot be written there: for use before a long run."""
        from oddclip.triaging.drafts import id_for

        file = self._file(path)
        if os.path.lexists(file) and not self.settings.force:
            raise UsageError(
                f"{file}: already exists, and is left as it is; name a new file, or give --force"
            )
        if file.suffix.lower() != ".toml":
            example = f"{file.name or 'case'}.toml"
            raise UsageError(f"{file}: a case file's name ends in .toml; name one such as {example}")
        needed = [*inputs, self.settings.known, project_file(self.settings.base)]
        check_outputs({"the case": file}, needed, force=True)
        id_for(file, self.cases)  # a wrong file among the cases shows now
        return file

    def _log_name(self, log: FileName) -> str:
        name = os.fspath(log)
        return name if name == "-" or "://" in name else str(self._file(name))

    def _steps_named(self, names: Iterable[StepName]) -> list[Step]:
        groups = (self.catalogue.steps_named([n]) if isinstance(n, str) else [self.step(n)] for n in names)
        return [step for group in groups for step in group]

    def _all_steps(self, named: Sequence[Step] = ()) -> list[Step]:
        own = self.catalogue.steps_named(name for name in self.settings.steps if is_file_step(name))
        return list({step.id: step for step in (*named, *own, *self.catalogue.steps.values())}.values())

    def _steps_to_search(self, named: list[Step], found: Diagnosis, text: str) -> list[Step]:
        if found.fault and not named:
            return []
        ranked = found.likeliest(named or self._all_steps(), text, self.known)
        chosen = list(dict.fromkeys(ranked + named)) if named else ranked[:MOST_STEPS]
        check_options(chosen, self.settings.options)
        return [step for step in chosen if all(takes(step, name) for name in self.settings.options)]

    def _after_a_draft(self, found: Diagnosis, text: str, log: str, case: Case, hunts: Sequence[Hunt]) -> str:
        """Runs a draft that comes near, or goes on where time ran out, or else tries the user's command."""
        from oddclip.search.core import Stop
        from oddclip.triaging.advice import advise
        from oddclip.triaging.source import public_url

        if near := next((hunt for hunt in hunts if hunt.near), None):
            return self._command_for(near.step, case)
        log = public_url(log) if "://" in log else log
        if cut := next((hunt for hunt in hunts if hunt.can_match and hunt.stopped == Stop.OUT_OF_TIME), None):
            settings = replace(self.settings, toolkit_folders=())
            flags = [*flags_to_repeat(settings, settings.options, None), "--budget", "10m"]
            return shlex.join(["oddclip", "new", log, "--step", cut.step.id, *flags, *self._record_flags()])
        return advise(replace(found, matches=()), text, log, [], [], self._record_flags()).command

    def _destination(self, out: FileName | None, name: str, step: Step | None) -> tuple[Path, str]:
        from oddclip.triaging.drafts import free_id, id_for

        if out is not None:
            return self._file(out), id_for(self._file(out), self.cases)
        toolkit = Path(step.toolkit.name).stem if step else "report"
        base = self.settings.base
        folder = next(filter(Path.is_dir, [*self.settings.case_paths, base / "cases" / "reports"]), base)
        name = free_id(name if name.startswith(toolkit) else f"{toolkit}-{name}", self.cases, folder)
        return self._file(os.path.relpath(folder / f"{name}.toml", base)), name

    def _record_flags(self) -> list[str]:
        """The flags that say where toolkits, cases and known failures are, less what the project says."""
        base = self.settings.base
        project, words = load_settings({}, base), []
        for flag in FLAGS:
            value, usual = getattr(self.settings, flag.field), getattr(project, flag.field)
            if flag.name not in ("toolkits", "cases", "known", "no-known") or value == usual:
                continue
            if flag.metavar is None:
                words.append(f"--{flag.name}")
                continue
            for path in value[len(usual) :] if flag.repeats else [value]:
                words += [f"--{flag.name}", str(path).removeprefix(f"{base}/")]
        return words

    def _command_for(self, step: Step, case: Case) -> str:
        """Runs a case that was just written, with the flags that its file cannot hold."""
        settings = self.settings
        trusted = {name: value for name, value in settings.options.items() if name in step.trusted_options}
        rest = replace(settings, seed=0, toolkit_folders=(), phase="train", ranks=None)
        if step.command is None:
            rest = replace(rest, row=None, loss=None, updates=None)
        flags = flags_to_repeat(rest, trusted, None)
        folders = [bundled("cases"), *settings.case_paths]
        if not any(case.source.resolve().is_relative_to(folder.resolve()) for folder in folders):
            flags += ["--cases", str(case.source)]
        return shlex.join(["oddclip", "run", step.id, "-k", case.id, *flags, *self._record_flags()])
