"""Optional dependencies."""

import importlib
from typing import Any

from pybugs.errors import BugsError


def need(module: str, extra: str) -> Any:
    """Import a module, or say which extra of pybugs brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        advice = f"install pybugs with its [{extra}] extra, or run: pip install {module}"
        raise BugsError(
            f"this needs {module}, which cannot be imported ({error}); {advice}"
        ) from None
