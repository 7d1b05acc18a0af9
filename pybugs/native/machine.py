"""LLVM text to object code, and object code to addresses in this process."""

import threading
from functools import cache, cached_property
from typing import Any

import llvmlite
import llvmlite.binding as llvm

LOCK = threading.RLock()  # LLVM's global context serves one thread at a time


class once[Value](cached_property[Value]):
    """A cached property that threads cannot compute twice, which would free code that is in use.

    `cached_property` has no lock of its own.
    """

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        with LOCK:
            return super().__get__(instance, owner)


@cache
def _host() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def fingerprint() -> str:
    """What object code depends on besides its source."""
    return " ".join([llvmlite.__version__, llvm.get_process_triple(), *_host()])


def _target(effort: int) -> llvm.TargetMachine:
    cpu, features = _host()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    reloc = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(cpu, features, opt=effort, reloc=reloc, jit=True)


def assemble(*texts: str, effort: int = 2, exports: tuple[str, ...] = ()) -> bytes:
    """Link modules into one object. If `exports` is given, all else stays private to it."""
    with LOCK:
        target = _target(effort)
        modules = [llvm.parse_assembly(text) for text in texts]
        for module in modules:
            module.triple, module.data_layout = target.triple, str(target.target_data)
        for module in modules[1:]:
            modules[0].link_in(module)
        if exports:
            for symbol in [*modules[0].functions, *modules[0].global_variables]:
                if not symbol.is_declaration and symbol.name not in exports:
                    symbol.linkage = "internal"
        modules[0].verify()
        return bytes(target.emit_object(modules[0]))


class Loaded:
    """Object code in memory, for as long as this object lives."""

    def __init__(self, code: bytes) -> None:
        with LOCK:
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target(0))
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()

    def address(self, symbol: str) -> int:
        with LOCK:
            return int(self._engine.get_function_address(symbol))


def publish(symbol: str, address: int) -> None:
    """Let code that is loaded later call `address` as `symbol`."""
    llvm.add_symbol(symbol, address)
