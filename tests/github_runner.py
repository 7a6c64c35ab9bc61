"""Executes the action's steps as GitHub's runner does. Other actions are only noted, with their inputs."""

import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
ACTION = ROOT / ".github/actions/oddclip"


@dataclass
class Job:
    status: int = 0
    log: str = ""
    summary: str = ""
    used: dict = field(default_factory=dict)


class Runner:
    def __init__(self, temporary, environment="github-hosted", fetched_python=None):
        temporary.mkdir(exist_ok=True)
        self.temporary = temporary
        self.environment = environment
        self.fetched_python = fetched_python

    def use_the_action(self, project, inputs, variables=None):
        action = yaml.safe_load((ACTION / "action.yml").read_text())
        assert set(inputs) <= set(action["inputs"])
        context = {
            f"inputs.{name}": inputs.get(name, each["default"]) for name, each in action["inputs"].items()
        }
        context |= {"runner.environment": self.environment, "runner.temp": str(self.temporary)}
        job = Job()
        for step in action["runs"]["steps"]:
            place = f"steps.{step.get('id')}"
            if not holds(step.get("if", ""), context, job):
                context[f"{place}.outcome"] = "skipped"
                continue
            context[f"{place}.outcome"] = "success"
            if "run" in step:
                outputs = self.run(
                    step, filled(step.get("env", {}), context) | (variables or {}), project, job
                )
            else:
                name = step["uses"].partition("@")[0]
                job.used[name] = filled(step["with"], context)
                outputs = {"python-path": str(self.fetched_python)} if name == "actions/setup-python" else {}
            context |= {f"{place}.outputs.{name}": value for name, value in outputs.items()}
        return job

    def run(self, step, variables, project, job):
        assert "${{" not in step["run"]
        output, summary = self.temporary / "output", self.temporary / "summary"
        for file in (output, summary):
            file.write_text("")
        usual = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")} | {
            "GITHUB_ACTION_PATH": str(ACTION),
            "GITHUB_WORKSPACE": str(project.folder),
            "GITHUB_OUTPUT": str(output),
            "GITHUB_STEP_SUMMARY": str(summary),
            "RUNNER_TEMP": str(self.temporary),
            "RUNNER_OS": "Linux",
            "RUNNER_ARCH": "X64",
        }
        command = ["/bin/bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(
            command, cwd=project.folder, env=usual | variables, capture_output=True, text=True
        )
        job.status = done.returncode
        job.log += done.stdout + done.stderr
        job.summary += summary.read_text()
        return dict(line.split("=", 1) for line in output.read_text().splitlines())


def filled(table, context):
    return {
        name: re.sub(r"\${{ (\S+) }}", lambda found: context.get(found[1], ""), str(text))
        for name, text in table.items()
    }


def holds(condition, context, job):
    """For comparisons joined by &&. Without a status function, a step runs only while the job is green."""
    terms = [term.strip() for term in condition.strip("${} ").split("&&") if term]
    if job.status and "!cancelled()" not in terms:
        return False
    comparisons = (term.split() for term in terms if term != "!cancelled()")
    return all(
        (context.get(name, "") == value.strip("'")) == (sign == "==") for name, sign, value in comparisons
    )
