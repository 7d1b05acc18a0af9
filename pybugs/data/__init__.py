"""Files and Python objects to named arrays."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pybugs.errors import Source


def read_source(path: Path) -> Source:
    return Source(str(path), path.read_text(encoding="utf-8-sig", errors="replace"))


def load_data(given: Any) -> dict[str, np.ndarray]:
    """Float arrays, with NaN where a value is missing, from a mapping, a path or a list of them."""
    if given is None:
        return {}
    if isinstance(given, list | tuple):
        return {name: array for part in given for name, array in load_data(part).items()}
    if not isinstance(given, Mapping):
        given = json.loads(read_source(Path(given)).text)
    return {name: np.array(values, float) for name, values in given.items()}
