"""A bare `pytest` runs tests/ and two steps' cases; `--toolkit` widens it, and `--quick` narrows it."""

import pytest

from oddclip.plugin.flags import add_flags

DEFAULT_STEPS = ["transformers/wav2vec2-ctc", "transformers/whisper"]  # on waveforms, and on features
NOT_QUICK_MARKS = {"slow", "toolkit", "docker"}
NOT_QUICK_FILES = {"test_ssh.py", "test_pages.py"}  # they need sshd and a browser
# These start oddclip or pytest anew for most tests. `--quick` runs them only when it is given paths.
END_TO_END = [
    "check/test_command",
    "check/test_search",
    "ci/test_github",
    "cli/test_slips",
    "commands/test_saved_cases",
    "commands/test_searches",
    "environments/test_faults",
    "environments/test_with",
    "gpu/test_machine",
    "known/test_known_failures",
    "known/test_other_folders",
    "known/test_upgrades",
    "logs/test_pasting",
    "plugin/test_items",
    "plugin/test_plugin",
    "reports/test_outputs",
    "reports/test_result_files",
    "repro/test_launched",
    "repro/test_repro",
    "runner/test_answers",
    "runner/test_containment",
    "runner/test_fitting",
    "search/test_bisect_command",
    "search/test_fuzz",
    "search/test_sweep_and_shrink_commands",
    "triage/test_new",
]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("oddclip")
    group.addoption(
        "--toolkit", action="append", default=[], metavar="NAME", help="also run this toolkit's cases, or all"
    )
    group.addoption("--toolkit-tests", action="store_true", help="also run the tests marked `toolkit`")
    group.addoption("--quick", action="store_true", help="only fast tests that need nothing else installed")
    # Here the plugin's flags need no prefix, except where pytest or its plugins have the name.
    add_flags(group, "--", without=("strict", "only", "html", "timeout"))


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    is_bare = config.args_source != pytest.Config.ArgsSource.ARGS
    named = [*(config.option.oddclip_steps or ()), *config.option.toolkit]
    config.option.oddclip_steps = [*DEFAULT_STEPS, *named] if is_bare and not config.option.quick else named


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.option.quick:
        config.hook.pytest_deselected(items=[item for item in items if not _is_quick(item)])
        items[:] = filter(_is_quick, items)
    if not config.option.toolkit_tests:
        for item in items:
            if item.get_closest_marker("toolkit"):
                item.add_marker(pytest.mark.skip(reason="builds another toolkit; give --toolkit-tests"))


def _is_quick(item: pytest.Item) -> bool:
    marks = {mark.name for mark in item.iter_markers()}
    needs_torch = {"torch_python", "gpu_of_toolkit"} & set(getattr(item, "fixturenames", ()))
    is_bare = item.config.args_source != pytest.Config.ArgsSource.ARGS
    if is_bare and f"{item.path.parent.name}/{item.path.stem}" in END_TO_END:
        return False
    return not needs_torch and not marks & NOT_QUICK_MARKS and item.path.name not in NOT_QUICK_FILES
