"""The BUGS modelling language for Python.

Names are imported on first use, so that the command line can prepare the process before numpy.
"""

import importlib
import logging
import sys
from typing import TYPE_CHECKING, Any

from pybugs.errors import BugsError
from pybugs.version import __version__

if TYPE_CHECKING:
    from pybugs.api import Model, load, resume, run
    from pybugs.criteria.comparison import compare
    from pybugs.fit import Fit

__all__ = ["BugsError", "Fit", "Model", "__version__", "compare", "load", "resume", "run"]

_HOMES = {"Fit": "fit", "compare": "criteria.comparison"}  # the others are in api


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'pybugs' has no attribute {name!r}")
    return getattr(importlib.import_module(f"pybugs.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext pybugs` brings the `%%bugs` magic."""
    from pybugs.notebook import register

    register(shell)


class _Messages(logging.Handler):
    """Writes to standard error, until the application sets up logging of its own."""

    def emit(self, record: logging.LogRecord) -> None:
        if not logging.getLogger().handlers:
            print(record.getMessage(), file=sys.stderr, flush=True)


_log = logging.getLogger("pybugs")
_log.addHandler(_Messages())
_log.setLevel(_log.level or logging.INFO)
