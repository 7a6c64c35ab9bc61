"""A few lines of code, run in a bundled toolkit's own environment."""

import json
import os
import subprocess
import textwrap

from oddclip.environments.environment import prepare_environment
from oddclip.toolkits.catalogue import Catalogue


def run_in(toolkit, path, code, folder, release=0, requirements=()):
    """Runs `code` in `folder`, with `path` set, and returns its value `found`."""
    chosen = Catalogue.open().toolkit(toolkit)
    environment = prepare_environment(chosen, chosen.releases[release], requirements=requirements)
    source = (
        f"import json, sys\npath = sys.argv[1]\n{textwrap.dedent(code)}\nprint('\\n' + json.dumps(found))"
    )
    offline = {"HF_HOME": str(folder / "hub"), "HF_HUB_OFFLINE": "1"}
    variables = {**os.environ, **environment.variables, **offline}
    done = subprocess.run(
        [environment.python, "-c", source, path], env=variables, cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert not (folder / "made").exists()
    return json.loads(done.stdout.splitlines()[-1])
