"""Runs actionlint from conda-forge, which oddclip's own installer can fetch."""

import subprocess
import sys
from pathlib import Path

from oddclip.environments.environment import prepare_environment
from oddclip.toolkits.toolkit import Release, Toolkit

HERE = Path(__file__).resolve().parent
release = Release("1", HERE / "no-lock", python="3.12", conda=("actionlint",))
environment = prepare_environment(Toolkit("actionlint", HERE, releases=(release,)), release)
sys.exit(subprocess.run([environment.python.with_name("actionlint")], cwd=HERE.parent).returncode)
