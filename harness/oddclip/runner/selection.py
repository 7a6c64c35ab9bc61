"""Which case runs on which step, on which release, and in which shard."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from oddclip.cases.case import PHASES, Case
from oddclip.cases.load import load_cases
from oddclip.errors import UsageError, located, suggest
from oddclip.files.paths import bundled
from oddclip.runner.options import check_command_flags, check_options, takes
from oddclip.runner.settings import Settings
from oddclip.toolkits.catalogue import Catalogue, release_named
from oddclip.toolkits.commands import is_filed_name, unsayable_key
from oddclip.toolkits.file_steps import is_file_step, names_step
from oddclip.toolkits.toolkit import DEFAULT_CONTROL, Step

MOST_TESTS = 1_000_000


@dataclass(frozen=True)
class CaseTest:
    """One test: a case on a step."""

    step: Step
    case: Case
    release: str | None = None  # None: the step's default, or the one that the settings name
    repeat: int = 0  # added to the seed
    phase: str = "train"

    @property
    def name(self) -> str:
        phase = None if self.phase == (self.case.phase or "train") else self.phase
        variant = [self.release, phase, f"repeat{self.repeat + 1}" if self.repeat else None]
        return self.case.id + (f"[{'-'.join(filter(None, variant))}]" if any(variant) else "")

    def ranks(self, settings: Settings) -> int | None:
        """An edge case about ranks takes as many as the run has."""
        own = self.case.ranks
        return own if own and self.case.step else settings.ranks or own

    @property
    def id(self) -> str:
        """What a run prints, and takes back as an argument. Bytes that are no UTF-8 are escaped."""
        return f"{self.step.id}::{self.name}".encode("utf-8", "backslashreplace").decode()


def all_cases(settings: Settings) -> list[Case]:
    """The bundled cases, then the project's."""
    return load_cases([bundled("cases"), *settings.case_paths])


def default_steps(catalogue: Catalogue, settings: Settings) -> list[str]:
    """What a project names, else its own commands and toolkits, else everything."""
    own = [name for name, folder in catalogue.folders.items() if folder.parent != bundled("fixtures")]
    return list(settings.steps) or [*settings.commands, *own] or ["all"]


def select_trials(names: Sequence[str], settings: Settings, repeats: int = 1) -> list[CaseTest]:
    """The tests of toolkits, steps, `all`, and ids such as `step::case`. Neighbours share a worker."""
    catalogue = Catalogue.open(settings.toolkit_folders, settings.base, settings.commands)
    cases = all_cases(settings)
    for case in cases:
        if not case.source.is_relative_to(bundled("cases")):
            _check_step_exists(case, catalogue)
    steps: list[Step] = []
    tests: list[CaseTest] = []
    for name in names or default_steps(catalogue, settings):
        if found := split_id(name, catalogue, cases):
            steps.append(found[0])
            tests += _tests_named(*found, cases, settings, repeats)
        else:
            steps += (named := catalogue.steps_named([name]))
            tests += tests_of(named, cases, settings, repeats)
    check_options({step.id: step for step in steps}.values(), settings.options)
    check_command_flags(steps, settings)
    if settings.phase != "all" and not any(settings.phase in (step.phases or PHASES) for step in steps):
        raise UsageError(f"--phase: none of these steps has the phase {settings.phase}; name one that has it")
    if settings.release:
        release_named(steps[0], settings.release)
    return _in_order(list({test.id: test for test in tests}.values()))


def tests_of(
    steps: Sequence[Step], cases: Sequence[Case], settings: Settings, repeats: int = 1
) -> list[CaseTest]:
    """Each case on each step that it applies to, in each of its releases."""
    runs = [
        CaseTest(step, case, release, phase=phase)
        for step in steps
        for phase in PHASES
        for case in cases
        if _runs_in(phase, step, case, settings)
        for release in _releases(step, case, settings)
    ]
    if len(runs) * repeats > MOST_TESTS:
        raise UsageError(f"that makes {len(runs) * repeats:,} tests, over the limit of {MOST_TESTS:,}")
    return _in_order([replace(run, repeat=repeat) for run in runs for repeat in range(repeats)])


def split_id(name: str, catalogue: Catalogue, cases: Sequence[Case]) -> tuple[Step, str] | None:
    """The step and the test's name in an id that a run printed. None for anything else."""
    head, _, test = name.rpartition("::")
    step = _step_or_none(
        re.sub(r"\\u(dc[89a-f][\da-f])", lambda byte: chr(int(byte[1], 16)), head), catalogue
    )
    is_case = any(case.id == test.partition("[")[0] for case in cases)
    # A step's own name may hold `::`.
    return (step, test) if step and (is_case or not _step_or_none(name, catalogue)) else None


def _step_or_none(name: str, catalogue: Catalogue) -> Step | None:
    try:
        return catalogue.step(name) if name else None
    except UsageError:
        return None


def _tests_named(
    step: Step, name: str, cases: Sequence[Case], settings: Settings, repeats: int
) -> list[CaseTest]:
    # An id says all that is needed to run it again.
    phase = "all" if re.search(r"[-\[]valid[-\]]", name) else settings.phase
    tests = tests_of([step], cases, replace(settings, phase=phase))
    tests += [
        CaseTest(step, case, phase=case.phase or "train")
        for case in cases
        if (case.phase or case.ranks) and applies(case, step) and all(test.case != case for test in tests)
    ]
    repeated = re.fullmatch(r"(.*)(?:\[|(-))repeat([2-9]|[1-9]\d{1,6})\]", name)
    plain = repeated[1] + ("]" if repeated[2] else "") if repeated else name
    chosen = [test for test in tests if test.name == plain] or [
        test for test in tests if test.case.id == plain
    ]
    if not chosen:
        raise UsageError(f"{step.id} has no case {name!r}; {suggest(plain, [test.name for test in tests])}")
    numbers = [int(repeated[3]) - 1] if repeated else range(repeats)
    return [replace(test, repeat=number) for test in chosen for number in numbers]


def _in_order(tests: Sequence[CaseTest]) -> list[CaseTest]:
    toolkits = list(dict.fromkeys(test.step.toolkit.name for test in tests))
    return sorted(tests, key=lambda test: (toolkits.index(test.step.toolkit.name), test.release or ""))


def _runs_in(phase: str, step: Step, case: Case, settings: Settings) -> bool:
    """An edge case about validation or ranks waits for a run that asks for those."""
    if phase not in (step.phases or PHASES) or (
        case.step is None and case.ranks and (settings.ranks or 1) < 2
    ):
        return False
    if case.phase:
        return phase == case.phase and (case.step is not None or phase in settings.phases)
    # What a case expects, it expects of training.
    return phase in settings.phases and (phase == "train" or not (case.report or case.expect))


def applies(case: Case, step: Step) -> bool:
    """Whether a run of `step` includes the case."""
    if case.step is not None:
        return names_step(case.step, step, case.source)
    useless = step.reports_only or any(aspect in step.ignores for aspect in case.about)
    # A bundled step without a control of its own is known to suit the catalogue as it is.
    is_repeated = case.variant == "fitted" and step.toolkit.bundled and step.control == DEFAULT_CONTROL
    if is_repeated or unsayable_key(step, case.clips):
        return False
    return not useless and all(takes(step, name) for name in case.options)


def check_case(case: Case, step: Step) -> None:
    """Raises UsageError for an option or a release that the case may not ask of the step."""
    place = f"{case.source}: case {case.id}"
    for name in case.options:
        if name in step.trusted_options:
            raise UsageError(
                f"{place}: options.{name}: can load code, so no case file may set it; give it with -o"
            )
    check_options([step], case.options, f"{place}: options")
    for name in case.releases if case.step else ():
        with located(f"{place}: releases"):
            release_named(step, name)


def _check_step_exists(case: Case, catalogue: Catalogue) -> None:
    # A case never brings a file's code into a run: only naming the step on the command line does.
    if case.step and not is_file_step(case.step) and not is_filed_name(case.step):
        with located(f"{case.source}: case {case.id}: step"):
            catalogue.step(case.step)


def _releases(step: Step, case: Case, settings: Settings) -> Iterator[str | None]:
    if not applies(case, step):
        return
    check_case(case, step)
    default = step.releases[0].name if step.releases else None
    if settings.release:
        if settings.release in (case.releases or [each.name for each in step.toolkit.releases]):
            yield None
        return
    names = case.releases if case.step else [name for name in case.releases if name == default]
    if not case.releases:
        yield None
    # What the user puts in a lock's place is one release, so the case runs once.
    replaced = settings.python or settings.image or settings.requirements
    for name in sorted(names, key=lambda name: name != default)[: 1 if replaced else None]:
        yield None if name == default else name


# A cut moves to the edge of a toolkit when that changes a shard by no more than this share.
LEEWAY = 0.1


@dataclass(frozen=True)
class Shard:
    """One of `count` parts of a run."""

    index: int  # from 1
    count: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise UsageError(f"--shard: {text!r} is no shard; write I/N with I from 1 to N, such as 2/4")
        return cls(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"

    def span(self, groups: Sequence[Hashable]) -> range:
        """This shard's positions in a run whose tests belong to `groups`, which are costly to split."""
        return range(self._cut(groups, self.index - 1), self._cut(groups, self.index))

    def _cut(self, groups: Sequence[Hashable], number: int) -> int:
        even = -(-len(groups) * number // self.count)
        reach = int(LEEWAY * len(groups) / self.count)
        near = (
            range(max(1, even - reach), min(len(groups), even + reach + 1)) if 0 < number < self.count else ()
        )
        edges = [at for at in near if groups[at - 1] != groups[at]]
        return min(edges, key=lambda at: abs(at - even), default=even)
