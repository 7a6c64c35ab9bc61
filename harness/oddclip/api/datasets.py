"""A session's check, and merging its shards."""

from oddclip.api.base import BaseSession


class DatasetChecks(BaseSession):
    pass
