"""The only module that imports numba; needed only when a routine is not in the cache."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pybugs.native import machine

_DOUBLES, _INTS = types.CPointer(types.float64), types.CPointer(types.int64)
_KINDS = {
    "State": (_DOUBLES, "ptr"), "Cells": (_DOUBLES, "ptr"), "Floats": (_DOUBLES, "ptr"),
    "Ints": (_INTS, "ptr"), "Program": (_INTS, "ptr"), "Rows": (_INTS, "ptr"),
    "int": (types.int64, "i64"), "RowCount": (types.int64, "i64"),
    "float": (types.float64, "double"),
}  # fmt: skip
_SCALARS = {"double": types.float64, "i64": types.int64, "i32": types.int32, "ptr": _DOUBLES}


@contextmanager
def _compiling_enabled() -> Iterator[None]:
    """NUMBA_DISABLE_JIT is for debugging a user's own code; routines cannot run as Python."""
    disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = disabled


@_compiling_enabled()
def function_type(function: Callable[..., Any], kinds: list[str]) -> Any:
    compile_lazily = numba.njit(
        error_model="numpy",
        # Sums may be reordered, but minus infinity and NaN are ordinary log densities.
        fastmath={"contract", "reassoc", "nsz"},
        _nrt=False,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )
    dispatcher = compile_lazily(function)
    # One signature, or numba would compile again for every literal argument.
    dispatcher.compile(tuple(_KINDS[kind][0] for kind in kinds))
    dispatcher.disable_compile()
    _ALIVE.append(dispatcher)
    return numba.typeof(dispatcher)


_ALIVE: list[Any] = []  # numba's types refer to dispatchers weakly


def external_type(symbol: str, result: str, parameters: tuple[str, ...]) -> Any:
    return types.ExternalFunction(symbol, _SCALARS[result](*(_SCALARS[p] for p in parameters)))


def build(function: Any, symbol: str, kinds: list[str]) -> bytes:
    """Return object code with two entries: `symbol` for C, and `symbol_step` for programs."""
    (compiled,) = function.dispatcher.overloads.values()
    result = {types.float64: "double", types.int64: "i64"}.get(compiled.signature.return_type)
    inner = compiled.fndesc.mangled_name
    typed = ", ".join(f"{_KINDS[kind][1]} %a{i}" for i, kind in enumerate(kinds))
    finish = {
        "double": "%value = load double, ptr %result",
        "i64": "%whole = load i64, ptr %result\n%value = sitofp i64 %whole to double",
        None: "%value = fadd double 0.0, 0.0",
    }[result]
    entries = f"""
        declare i32 @"{inner}"(ptr, ptr, {typed})
        define double @{symbol}({typed}) {{
            %result = alloca i64
            %raised = alloca ptr
            call i32 @"{inner}"(ptr %result, ptr %raised, {typed})
            {finish}
            ret double %value
        }}
        define double @{symbol}_step(ptr %state, ptr %table, ptr %rows, i64 %count) {{
            {_unpack(kinds)}
            %value = call double @{symbol}({typed})
            ret double %value
        }}"""
    body = compiled.library.get_llvm_str()
    return machine.assemble(body, entries, effort=3, exports=(symbol, f"{symbol}_step"))


def _unpack(kinds: list[str]) -> str:
    given = {
        "State": "getelementptr i8, ptr %state, i64 0",
        "Rows": "getelementptr i8, ptr %rows, i64 0",
        "RowCount": "add i64 %count, 0",
    }
    lines, word = [], 0
    for i, kind in enumerate(kinds):
        if kind in given:
            lines.append(f"%a{i} = {given[kind]}")
            continue
        lines.append(f"%word{i} = getelementptr i64, ptr %table, i64 {word}")
        word += 1
        if kind == "Cells":
            lines.append(f"%offset{i} = load i64, ptr %word{i}")
            lines.append(f"%a{i} = getelementptr double, ptr %state, i64 %offset{i}")
        else:
            lines.append(f"%a{i} = load {_KINDS[kind][1]}, ptr %word{i}")
    return "\n".join(lines)


@intrinsic
def shift(_: Any, pointer: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [args[1]])

    return pointer(pointer, types.int64), emit


@intrinsic
def word_at(_: Any, pointer: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.load(builder.gep(args[0], [args[1]])), ir.IntType(64))

    return types.int64(pointer, types.int64), emit


@intrinsic
def invoke(_: Any, function: Any, state: Any, table: Any, rows: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kernel = ir.FunctionType(ir.DoubleType(), [arg.type for arg in args[1:]])
        return builder.call(builder.inttoptr(args[0], kernel.as_pointer()), args[1:])

    return types.float64(types.int64, state, table, types.int64, types.int64), emit


def intrinsic_type(name: str) -> Any:
    context = numba.core.registry.cpu_target.typing_context
    context.refresh()
    return context.resolve_value_type(globals()[name])
