"""What the cases and the fixture of one pytest process share: settings, and one runner."""

import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from oddclip.released.adapters import Runner
from oddclip.runner.settings import load_settings

_RUNNER = pytest.StashKey[Runner]()


def given_flags(config: pytest.Config) -> dict[str, Any]:
    options = vars(config.option).items()
    return {name.removeprefix("oddclip_"): value for name, value in options if name.startswith("oddclip_")}


def runner_of(config: pytest.Config) -> Runner:
    if _RUNNER not in config.stash:
        worker = getattr(config, "workerinput", {}).get("workerid", "0")
        settings = load_settings(given_flags(config), Path(config.invocation_params.dir), "--oddclip-")
        number = int("".join(filter(str.isdecimal, worker)) or 0)

        def progress(line: str) -> None:
            capture = config.pluginmanager.getplugin("capturemanager")
            with capture.global_and_fixture_disabled() if capture else nullcontext():
                print(line, file=sys.stderr, flush=True)

        runner = config.stash[_RUNNER] = Runner(replace(settings, worker=number), progress, many_steps=True)
        config.add_cleanup(runner.close)
    return config.stash[_RUNNER]
