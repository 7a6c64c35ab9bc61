"""A session's environments, doctor and init."""

from oddclip.api.base import BaseSession


class Machine(BaseSession):
    pass
