"""Model-independent machine code: Python functions compiled by numba once and kept on disk."""

from pybugs.native.external import External, scipy_special
from pybugs.native.routine import (
    Cells,
    Floats,
    Ints,
    Program,
    Routine,
    RowCount,
    Rows,
    State,
    routine,
)
from pybugs.native.runtime import (
    ADAPTING,
    ENTRY_WORDS,
    GENERATOR,
    HEADER,
    MIRROR,
    WORK,
    invoke,
    mirror,
    run,
    shift,
)

__all__ = [
    "ADAPTING", "ENTRY_WORDS", "GENERATOR", "HEADER", "MIRROR", "WORK", "Cells", "External",
    "Floats", "Ints", "Program", "Routine", "RowCount", "Rows", "State", "invoke", "mirror",
    "routine", "run", "scipy_special", "shift",
]  # fmt: skip
