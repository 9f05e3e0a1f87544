"""An offline knowledge-graph pipeline, and a reader that is trained on its output."""

from typing import TYPE_CHECKING

from . import api
from .base.errors import KgebertError as KgebertError

if TYPE_CHECKING:
    from .api import *  # noqa: F403
else:
    __all__ = ["KgebertError", *api.NAMES]
    __getattr__, __dir__ = api.__getattr__, __all__.copy
