"""A session's sweep, shrink and bisect."""

from oddclip.api.base import BaseSession


class Searches(BaseSession):
    pass
