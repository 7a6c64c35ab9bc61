"""The one object through which oddclip is used."""

from oddclip.api.crashes import Crashes
from oddclip.api.datasets import DatasetChecks
from oddclip.api.discovery import Discovery
from oddclip.api.machine import Machine
from oddclip.api.searches import Searches
from oddclip.api.suites import Suites


class Session(Searches, Discovery, DatasetChecks, Crashes, Suites, Machine):
    """Runs steps under one set of settings, on workers that stay warm until it is closed.

        with oddclip.Session(python=".venv/bin/python") as session:
            session.run("train.py:step", "120ms", "3s,count=8").verdict

    A method does what the command of its name does, and returns an object whose attributes are the keys
    of that command's --json; `run` is `oddclip try`. Progress goes to the `oddclip` logger. Use a session
    from one thread.
    """
