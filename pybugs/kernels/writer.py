"""Lines of LLVM text over one number or a vector of them."""

import math
import struct
from collections.abc import Callable

# Sums and products may fuse. Nothing may be assumed finite: minus infinity is a log density.
_FLAGS = "contract nsz"
_FREE = ("getelementptr", "zext", "bitcast")  # they become parts of other instructions


class Writer:
    """Each method adds instructions and returns the register that holds the result."""

    def __init__(self, lanes: int, prefix: str, declarations: dict[str, str]) -> None:
        self.lanes, self.prefix, self.declarations = lanes, prefix, declarations
        self.lines: list[str] = []
        self.block = prefix
        self.cost = 0  # of running the lines once, in units of work
        self.double, self.truth = self.type("double"), self.type("i1")
        self.word, self.index = self.type("i64"), self.type("i32")
        self.known: dict[str, str] = {}

    def type(self, scalar: str) -> str:
        return scalar if self.lanes == 1 else f"<{self.lanes} x {scalar}>"

    def fresh(self, instruction: str) -> str:
        register = f"%{self.prefix}{len(self.lines)}"
        self.lines.append(f"{register} = {instruction}")
        self.cost += not instruction.startswith(_FREE)
        return register

    def __call__(self, instruction: str) -> str:
        """An instruction without effects, written once however often it is asked for."""
        if instruction not in self.known:
            self.known[instruction] = self.fresh(instruction)
        return self.known[instruction]

    def literal(self, scalar: str, text: object) -> str:
        return str(text) if self.lanes == 1 else f"splat ({scalar} {text})"

    def number(self, value: float) -> str:
        return self.literal("double", "0x" + struct.pack(">d", value).hex())

    def arithmetic(self, name: str, a: str, b: str, *, fused: bool = True) -> str:
        self.cost += 4 * (name == "fdiv")
        return self(f"{name} {_FLAGS * fused} {self.double} {a}, {b}")

    def compare(self, name: str, a: str, b: str) -> str:
        return self(f"fcmp {name} {self.double} {a}, {b}")

    def select(self, test: str, a: str, b: str) -> str:
        return self(f"select {self.truth} {test}, {self.double} {a}, {self.double} {b}")

    def integer(self, name: str, a: str, b: int) -> str:
        return self(f"{name} {self.word} {a}, {self.literal('i64', b)}")

    def bits(self, value: str) -> str:
        return self(f"bitcast {self.double} {value} to {self.word}")

    def from_bits(self, bits: str) -> str:
        return self(f"bitcast {self.word} {bits} to {self.double}")

    def intrinsic(self, name: str, *args: str) -> str:
        full = f"llvm.{name}.{'' if self.lanes == 1 else f'v{self.lanes}'}f64"
        types = ", ".join([self.double] * len(args))
        self.declarations[full] = f"declare {self.double} @{full}({types})"
        return self(f"call {self.double} @{full}({', '.join(f'{self.double} {a}' for a in args)})")

    def lane(self, scalar: str, vector: str, lane: int) -> str:
        if self.lanes == 1:
            return vector
        return self(f"extractelement {self.type(scalar)} {vector}, i32 {lane}")

    def splat(self, lanes: int, scalar: str, value: str) -> str:
        if lanes == 1:
            return value
        vector, mask = f"<{lanes} x {scalar}>", f"<{lanes} x i32> zeroinitializer"
        first = self(f"insertelement {vector} poison, {scalar} {value}, i32 0")
        return self(f"shufflevector {vector} {first}, {vector} poison, {mask}")

    def sum_of_lanes(self, lanes: int, value: str) -> str:
        if lanes == 1:
            return value
        name, vector = f"llvm.vector.reduce.fadd.v{lanes}f64", f"<{lanes} x double>"
        self.declarations[name] = f"declare double @{name}(double, {vector})"
        return self(f"call reassoc double @{name}(double -0.0, {vector} {value})")

    def by_lane(self, value: Callable[[int], str]) -> str:
        if self.lanes == 1:
            return value(0)
        vector = "poison"
        for lane in range(self.lanes):
            vector = self(f"insertelement {self.double} {vector}, double {value(lane)}, i32 {lane}")
        return vector

    def call(self, symbol: str, args: list[str], before: str = "", after: str = "") -> str:
        """Call a scalar function on each lane; `before` and `after` are further typed arguments."""
        types = [before.partition(" ")[0], *["double"] * len(args), after.partition(" ")[0]]
        self.declarations[symbol] = f"declare double @{symbol}({', '.join(filter(None, types))})"
        self.cost += 50 * self.lanes

        def one(lane: int) -> str:
            typed = [before, *(f"double {self.lane('double', a, lane)}" for a in args), after]
            return self.fresh(f"call double @{symbol}({', '.join(filter(None, typed))})")

        return self.by_lane(one)

    def polynomial(self, x: str, coefficients: list[float]) -> str:
        terms = [self.number(c) for c in coefficients]
        while len(terms) > 1:
            paired = [self.intrinsic("fmuladd", b, x, a) for a, b in zip(terms[::2], terms[1::2])]
            terms = paired + terms[2 * len(paired) :]
            x = self.arithmetic("fmul", x, x) if len(terms) > 1 else x
        return terms[0]

    def exp(self, x: str) -> str:
        """2^k exp(r) with |r| ≤ log(2)/2. Results below 3e-308 are 0."""
        if self.lanes == 1:
            return self.call("exp", [x])
        rounder = 1.5 * 2.0**52 + 1022  # leaves k - 1, biased, in the low bits
        shifted = self.intrinsic("fmuladd", x, self.number(1 / math.log(2)), self.number(rounder))
        k = self(f"fsub {self.double} {shifted}, {self.number(rounder)}")
        r = self.intrinsic("fmuladd", k, self.number(-_LOG_TWO_HIGH), x)
        r = self.intrinsic("fmuladd", k, self.number(-_LOG_TWO_LOW), r)
        series = self.polynomial(r, [2 / math.factorial(n) for n in range(13)])
        scale = self.from_bits(self.integer("shl", self.bits(shifted), 52))
        value = self(f"fmul {self.double} {series}, {scale}")
        value = self.select(self.compare("olt", x, self.number(-708.0)), self.number(0.0), value)
        overflows = self.compare("ogt", x, self.number(709.782712893384))
        return self.select(overflows, self.number(math.inf), value)

    def log(self, x: str) -> str:
        """k log(2) + 2 atanh((m - 1)/(m + 1)) with m near 1. Arguments below 3e-308 count as 0."""
        if self.lanes == 1:
            return self.call("log", [x])
        moved = self.integer("add", self.bits(x), 0x3FF0000000000000 - _ROOT_HALF_BITS)
        exponent = self.integer("or", self.integer("lshr", moved, 52), 0x4330000000000000)
        k = self(f"fsub {self.double} {self.from_bits(exponent)}, {self.number(2.0**52 + 1023)}")
        m = self.from_bits(
            self.integer("add", self.integer("and", moved, 2**52 - 1), _ROOT_HALF_BITS)
        )
        one = self.number(1.0)
        s = self.arithmetic(
            "fdiv", self.arithmetic("fsub", m, one), self.arithmetic("fadd", m, one)
        )
        series = self.polynomial(self.arithmetic("fmul", s, s), [2 / n for n in range(1, 20, 2)])
        value = self.intrinsic(
            "fmuladd", k, self.number(math.log(2)), self.arithmetic("fmul", s, series)
        )
        small = self.select(
            self.compare("olt", x, self.number(0.0)), self.number(math.nan), self.number(-math.inf)
        )
        value = self.select(self.compare("olt", x, self.number(2.0**-1022)), small, value)
        return self.select(self.compare("olt", x, self.number(math.inf)), value, x)


_LOG_TWO_HIGH, _LOG_TWO_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
