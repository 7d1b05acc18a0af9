"""The settings that decide the draws of a run."""

import numbers
import secrets
from dataclasses import dataclass
from typing import Any

from pybugs.errors import BugsError

MAX_CHAINS = 1024
MAX_SWEEPS = 10**12


def whole(name: str, value: Any, least: int, most: int = MAX_SWEEPS) -> int:
    """A setting as an int; 1e4 will do."""
    if not isinstance(value, numbers.Real) or value % 1 != 0 or not least <= int(float(value)):
        raise BugsError(f"{name} must be a whole number, {least} or more, not {value!r}")
    if (count := int(value)) > most:  # type: ignore[call-overload]
        raise BugsError(f"{name} may be {most:,} at most, not {count:,}")
    return int(count)


def seed_from(given: Any) -> int:
    return secrets.randbelow(10**9) if given is None else whole("seed", given, 0, 2**128)


@dataclass(frozen=True)
class Settings:
    draws: int | None  # a chain; None: until convergence
    warmup: int
    chains: int
    thin: int
    seed: int
    sampler: str
    monitor: list[str] | None
    criteria: bool  # whether all unknowns are recorded, whatever is monitored
