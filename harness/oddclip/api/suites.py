"""A session's runs of many cases, and merging their shards."""

from oddclip.api.base import BaseSession


class Suites(BaseSession):
    pass
