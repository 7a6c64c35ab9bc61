"""What every bundled toolkit owes its readers, checked without building it."""

import pytest

from oddclip.known.failures import read_failures
from oddclip.runner.selection import all_cases, applies, select_trials
from oddclip.runner.settings import Settings
from oddclip.toolkits.catalogue import Catalogue

CATALOGUE = Catalogue.open()


@pytest.fixture(scope="module")
def cases():
    return {case.id: case for case in all_cases(Settings())}


@pytest.mark.parametrize("name", CATALOGUE.folders)
def test_steps_cite_a_recipe_and_releases_are_locked(name):
    for step in CATALOGUE.steps_named([name]):
        assert step.description
        assert step.recipe.startswith("https://")
    for release in CATALOGUE.toolkit(name).releases:
        assert "://" not in release.lock.read_text()


@pytest.mark.parametrize("name", CATALOGUE.folders)
def test_known_failures_have_a_cause_and_real_cases(name, cases):
    for failure in read_failures(CATALOGUE.toolkit(name).known):
        assert failure.cause, failure.signature
        assert failure.cases, failure.signature
        assert all(applies(cases[case], CATALOGUE.step(failure.step)) for case in failure.cases)


def test_every_report_runs_and_has_a_twin_and_a_way_out(cases):
    running = {trial.case.id for trial in select_trials(["all"], Settings())}
    twinned = {case.twin_of for case in cases.values()}
    for case in cases.values():
        if case.report and not case.twin_of:
            assert case.id in running
            assert case.id in twinned or case.expect  # one that shows the fix needs no twin
            assert case.report.cause
            assert case.report.way_out
