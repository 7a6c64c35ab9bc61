"""A session's triage, new and repro."""

from oddclip.api.base import BaseSession


class Crashes(BaseSession):
    pass
