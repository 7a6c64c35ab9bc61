"""A sweep of a real step."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from oddclip.judge.verdict import Verdict
from oddclip.runner.explanation import summary_of
from oddclip.runner.pool import Pool, raise_if_it_showed_nothing
from oddclip.runner.result import Result
from oddclip.runner.running import Job
from oddclip.search.sweep.chart import Chart, draw_chart
from oddclip.search.sweep.explore import Plan, explore
from oddclip.search.sweep.findings import Behaviour
from oddclip.search.sweep.subject import Subject
from oddclip.search.sweep.survey import OutOfRuns, Survey
from oddclip.search.ticker import Ticker
from oddclip.toolkits.toolkit import Step

MOST_RUNS = 1000
INTERRUPTED = "interrupted"
OUT_OF_RUNS = "out of runs"


@dataclass(frozen=True)
class Request:
    step: Step
    subject: Subject
    first: int
    last: int
    plan: Plan
    seed: int = 0
    most_runs: int = MOST_RUNS


@dataclass(frozen=True)
class Sweep:
    subject: Subject
    chart: Chart
    control: Result  # says what ran, and where
    stopped: str | None = None  # why it is not complete


def sweep(pool: Pool, request: Request, progress: Callable[[str], None]) -> Sweep:
    """On Ctrl-C, gives what it has."""
    control = pool.run(Job(request.step, request.step.control, seed=request.seed))
    raise_if_it_showed_nothing(control)
    tick = Ticker(progress)
    stages: list[str] = []

    def oracle(lengths: Sequence[int], seed_offset: int) -> Iterator[tuple[int, Behaviour]]:
        seed = (request.seed + seed_offset) % 2**32
        trials = [Job(request.step, request.subject.batch(length), seed=seed) for length in lengths]
        for index, result in pool.run_each(trials):
            yield lengths[index], _behaviour(result)
            tick(f"{survey.runs} runs of at most {request.most_runs}: {stages[-1]}")

    survey = Survey(oracle, request.first, request.last, request.most_runs)
    stopped = None
    try:
        explore(survey, request.plan, stages.append)
    except OutOfRuns:
        stopped = OUT_OF_RUNS
    except KeyboardInterrupt:
        stopped = INTERRUPTED
    return Sweep(request.subject, draw_chart(survey), control, stopped)


def _behaviour(result: Result) -> Behaviour:
    message = "" if result.verdict == Verdict.TRAINED else summary_of(result)[:300]
    return Behaviour(result.verdict, result.signature, message)
