"""Routines: Python functions over raw pointers that run as machine code.

A routine allocates nothing and raises nothing, so its object code needs no numba at run time,
and a run with a warm cache never imports it. The annotations say how arguments are passed.
"""

import ctypes
import hashlib
import logging
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from pybugs.native import cache as disk
from pybugs.native import machine
from pybugs.native.external import External

type State = Any  # double*: the state vector of a chain
type Cells = Any  # double* into the state; bound as an address
type Floats = Any  # double* to an array that all chains share
type Ints = Any  # int64* to an array that all chains share
type Program = Any  # int64* to a table of calls, for `run`
type Rows = Any  # int64*: the rows that the calling program entry lists, if any
type RowCount = int  # how many rows that entry lists

_C_TYPES: dict[str, Any] = {
    "int": ctypes.c_int64,
    "RowCount": ctypes.c_int64,
    "float": ctypes.c_double,
}
_ARRAY_TYPES = {"Ints": np.int64, "Program": np.int64, "Rows": np.int64}

log = logging.getLogger("pybugs")


@cache
def _announce_compiling() -> None:
    log.info("compiling the samplers that this model needs (first use only)")


class Routine:
    """A function that other routines, programs and Python can all call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.symbol = f"{function.__module__}.{function.__name__}".replace(".", "_")
        self.kinds = {
            name: kind.__name__
            for name, kind in function.__annotations__.items()
            if name != "return"
        }

    @machine.once
    def _numba_type_(self) -> Any:
        from pybugs.native import compiler

        return compiler.function_type(self.function, list(self.kinds.values()))

    def _globals(self, seen: set[Routine]) -> Iterator[Any]:
        """This routine and every global that it reaches."""
        seen.add(self)
        yield self
        names = self.function.__code__.co_names
        direct = [self.function.__globals__.get(name) for name in names]
        modules = [vars(found) for found in direct if isinstance(found, ModuleType)]
        for found in [*direct, *(module.get(name) for module in modules for name in names)]:
            if not isinstance(found, Routine):
                yield found
            elif found not in seen:
                yield from found._globals(seen)

    @machine.once
    def _loaded(self) -> machine.Loaded:
        digest = hashlib.sha256(machine.fingerprint().encode() + _toolchain())
        for used in self._globals(set()):
            if isinstance(used, External):
                used.publish()
            elif isinstance(used, Routine):
                code = used.function.__code__
                digest.update(repr((code.co_code, code.co_consts, code.co_names)).encode())
                digest.update(repr(used.kinds).encode())
            elif isinstance(used, int | float | tuple):
                digest.update(repr(used).encode())
        key = f"{self.symbol}-{digest.hexdigest()[:24]}"
        stored = disk.read(key)
        if stored is None:
            _announce_compiling()
            from pybugs.native import compiler

            stored = compiler.build(self._numba_type_, self.symbol, list(self.kinds.values()))
            disk.write(key, stored)
        return machine.Loaded(stored)

    @machine.once
    def address(self) -> int:
        """The entry with C's convention; it returns a double."""
        return self._loaded.address(self.symbol)

    @machine.once
    def step_address(self) -> int:
        """The entry that a program calls, with its arguments in a table."""
        return self._loaded.address(f"{self.symbol}_step")

    @machine.once
    def _from_python(self) -> Any:
        types = (_C_TYPES.get(kind, ctypes.c_void_p) for kind in self.kinds.values())
        return ctypes.CFUNCTYPE(ctypes.c_double, *types)(self.address)

    def __call__(self, *args: Any) -> Any:
        """Run without the GIL, with arrays for pointers."""
        pairs = zip(args, self.kinds.values(), strict=True)
        return self._from_python(
            *(arg if kind in _C_TYPES else pointer(arg, kind) for arg, kind in pairs)
        )


def pointer(array: np.ndarray, kind: str) -> int:
    if array.dtype != _ARRAY_TYPES.get(kind, np.float64) or not array.flags.c_contiguous:
        raise TypeError(f"an array of {array.dtype} with strides {array.strides} is no {kind}")
    return array.ctypes.data


routine = Routine  # as a decorator


@cache
def _toolchain() -> bytes:
    return Path(__file__).with_name("compiler.py").read_bytes()
