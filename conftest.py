"""A bare `pytest` runs tests/ and transformers' cases; `--toolkit NAME|all` widens it."""

import pytest

from oddclip.plugin.flags import add_flags

DEFAULT_TOOLKIT = "transformers"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("oddclip")
    group.addoption(
        "--toolkit", action="append", default=[], metavar="NAME", help="also run this toolkit's cases, or all"
    )
    group.addoption("--toolkit-tests", action="store_true", help="also run the tests marked `toolkit`")
    # Here the plugin's flags need no prefix, except where pytest or its plugins have the name.
    add_flags(group, "--", without=("strict", "only", "html", "timeout"))


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    is_bare = config.args_source != pytest.Config.ArgsSource.ARGS
    named = [*(config.option.oddclip_steps or ()), *config.option.toolkit]
    config.option.oddclip_steps = [DEFAULT_TOOLKIT] * is_bare + named


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.option.toolkit_tests:
        for item in items:
            if item.get_closest_marker("toolkit"):
                item.add_marker(pytest.mark.skip(reason="builds another toolkit; give --toolkit-tests"))
