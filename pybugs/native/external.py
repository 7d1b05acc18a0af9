"""C functions of numpy and scipy that routines and kernels call."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pybugs.native import machine


@dataclass(frozen=True)
class External:
    """A C function. Types are LLVM's: double, i64, i32 or ptr."""

    symbol: str
    result: str
    parameters: tuple[str, ...]
    locate: Callable[[], int] | None

    def publish(self) -> None:
        if self.locate:
            machine.publish(self.symbol, self.locate())

    @property
    def _numba_type_(self) -> Any:
        from pybugs.native import compiler

        return compiler.external_type(self.symbol, self.result, self.parameters)

    def __call__(self, *args: Any) -> Any:
        raise TypeError(f"{self.symbol} can be called from compiled code only")


def numpy_random(name: str, *parameters: str, result: str = "double") -> External:
    """A function of numpy's C interface to random numbers; it takes a bit generator first."""

    def locate() -> int:
        library = ctypes.CDLL(np.random._generator.__file__)  # type: ignore[attr-defined]
        return ctypes.cast(library[f"random_{name}"], ctypes.c_void_p).value or 0

    return External(f"pybugs_random_{name}", result, ("i64", *parameters), locate)


def scipy_special(name: str, arity: int) -> External:
    """A real function of `scipy.special`. Its last argument is Cython's, and must be 0."""

    def locate() -> int:
        from scipy.special import cython_special

        api = ctypes.pythonapi
        name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", api)
        )
        wanted = f"double ({'double, ' * arity}int __pyx_skip_dispatch)".encode()
        # Fused functions are exported once for each type, numbered in no dependable order.
        exports = cython_special.__pyx_capi__  # type: ignore[attr-defined]
        variants = [name, *(f"__pyx_fuse_{number}{name}" for number in range(4))]
        capsules = (exports[variant] for variant in variants if variant in exports)
        return int(pointer_of(next(c for c in capsules if name_of(c) == wanted), wanted))

    return External(f"pybugs_scipy_{name}", "double", ("double",) * arity + ("i32",), locate)


def c_math(name: str) -> External:
    """A function of one real number from the C library, which LLVM finds by itself."""
    return External(name, "double", ("double",), None)
