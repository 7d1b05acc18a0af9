"""One kernel: a loop over the rows of a plate, as LLVM text.

The text is already vectorised, with common parts shared and row-independent parts moved before
the loop, so LLVM need only choose instructions; its optimiser would take ten times as long.
Addresses and data are arguments, so plates of one form share their machine code.
"""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from pybugs.algebra.compound import NOWHERE
from pybugs.algebra.expr import IN_ORDER, PRIMITIVES, Expr
from pybugs.algebra.logic import TESTS
from pybugs.algebra.traverse import MAX_FOLD_STEPS, expanded, walk
from pybugs.kernels.tiles import ADJACENT, ONE_CELL, RUN, SCATTERED, Tiles, best_tiles
from pybugs.kernels.writer import Writer
from pybugs.native import MIRROR, External, Routine
from pybugs.native.machine import publish

WIDEST = 8  # lanes; the state is padded by this much, since the last tile reads past its rows
_FEWEST_VECTORISED = 3  # rows
_COMPARISONS = {"less": "olt", "at_most": "ole", "equal": "oeq"}


@dataclass(frozen=True)
class Output:
    """Store `value` in the cells that `target` reads, or add it to them.

    Without a target, the sum over the rows is the kernel's result. With `mirrored`, the target is
    the gradient of those cells.
    """

    value: Expr
    target: Expr | None = None
    adds: bool = False
    mirrored: bool = False


@dataclass(frozen=True)
class Emitted:
    body: str
    declarations: dict[str, str]
    arguments: np.ndarray
    tables: tuple[np.ndarray, np.ndarray]  # the arguments point into these
    row_cost: float
    call_cost: float  # of what does not depend on the row


def emit(outputs: list[Output], count: int, listed: bool) -> Emitted:
    """A kernel over all `count` rows, or if `listed`, over those that each call lists."""
    one_by_one = listed or count < _FEWEST_VECTORISED
    values = expanded(
        [o.value for o in outputs], lambda op: one_by_one and bool(PRIMITIVES[op].native)
    )
    # Expanding must not touch a target's own form, only the indices inside it.
    targets = [output.target for output in outputs if output.target is not None]
    indices = expanded([arg for target in targets for arg in target.args])
    parts = walk(*values, *indices)
    sequential = one_by_one or any(p.op == "fold" or p.op.startswith("draw_") for p in parts)
    lanes = 1 if sequential else WIDEST if count >= 48 and len(parts) < 250 else 4
    leaves = [part for part in (*parts, *targets) if part.op in ("load", "slope") and part.varies]
    any_order = all(output.adds or output.target is None for output in outputs)
    tiles = best_tiles(count, lanes, [leaf.data for leaf in leaves if any_order], len(parts))
    kernel = _Kernel(tiles, count, listed, _deciding(parts))
    for output, value in zip(outputs, values):
        arity = 0 if output.target is None else len(output.target.args)
        kernel.output(output, value, indices[:arity])
        indices = indices[arity:]
    return kernel.finish()


def _deciding(parts: list[Expr]) -> set[Expr]:
    """Logarithms and exponentials whose last digit may decide a test, a rounding or an index.

    They come from the C library, so that every kernel agrees on `trunc(log(k) / log(10))`.
    """
    deciders = (*_COMPARISONS, "floor", "pick")
    roots = [arg for part in parts if part.op in deciders for arg in part.args]
    below = walk(*roots, enter=lambda part: not part.range.continuous)
    return {part for part in below if part.op in ("exp", "log") and part.args[0].range.finite}


class _Kernel:
    def __init__(self, tiles: Tiles, count: int, listed: bool, deciding: set[Expr]) -> None:
        self.tiles, self.count, self.listed, self.deciding = tiles, count, listed, deciding
        self.lanes = lanes = tiles.rows.shape[1]
        self.live = ""
        self.declarations: dict[str, str] = {}
        self.before = Writer(1, "before", self.declarations)
        self.loop = Writer(lanes, "loop", self.declarations)
        self.after = Writer(1, "after", self.declarations)
        self.words = [0, 0]  # the two tables come first
        self.data: list[np.ndarray] = []
        self.addresses: dict[bytes, int] = {}
        self.address_columns: list[np.ndarray] = []
        self.values: dict[Expr, str] = {}
        self.truths: dict[Expr, str] = {}
        self.looped: set[Expr] = set()  # folds and what reads them: the entry block cannot branch
        self.sums: list[str] = []
        self.result = "0.0"

    def writer(self, expr: Expr) -> Writer:
        return self.loop if expr.varies or expr.free or expr in self.looped else self.before

    def word(self, value: int) -> str:
        self.words.append(int(value))
        place = self.before(f"getelementptr i64, ptr %args, i64 {len(self.words) - 1}")
        return self.before(f"load i64, ptr {place}")

    def base(self, mirrored: bool) -> str:
        if not mirrored:
            return "%state"
        distance = self.before(f"load i64, ptr {self.before(_cell('%state', MIRROR))}")
        return self.before(_cell("%state", distance))

    def splat(self, scalar: str, value: str) -> str:
        return self.before.splat(self.lanes, scalar, value)

    def value(self, expr: Expr, out: Writer) -> str:
        if expr.op == "const" and not expr.varies:
            return out.number(expr.data)
        own = self.writer(expr)
        if expr in self.truths:
            held = own.select(self.truths[expr], own.number(1.0), own.number(0.0))
        else:
            held = self.values[expr]
        return held if own is out else self.splat("double", held)

    def truth(self, expr: Expr, out: Writer) -> str:
        if expr not in self.truths:
            return out.compare("une", self.value(expr, out), out.number(0.0))
        return (
            self.truths[expr] if self.writer(expr) is out else self.splat("i1", self.truths[expr])
        )

    def compute(self, root: Expr) -> None:
        for part in walk(root, enter=lambda p: p not in self.values and p not in self.truths):
            if part.op == "fold" or any(arg in self.looped for arg in part.args):
                self.looped.add(part)
            if all(name in self.values for name in part.free):
                register = self._instruction(part, self.writer(part))
                (self.truths if part.op in TESTS else self.values)[part] = register

    def _instruction(self, part: Expr, out: Writer) -> str:
        op = part.op
        if op == "const":
            return self._datum(part.data) if part.varies else ""
        if op in ("load", "slope", "pick"):
            return self._load(out, *self._place(part, list(part.args), op == "slope", out))
        if op == "fold":
            return self._fold(part)
        if op in ("add", "mul"):
            return self._chain(part, out)
        if op == "where":
            test, a, b = part.args
            return out.select(self.truth(test, out), self.value(a, out), self.value(b, out))
        if op in ("both", "either", "negation"):
            tests = [*(self.truth(arg, out) for arg in part.args), out.literal("i1", "true")]
            name = {"both": "and", "either": "or", "negation": "xor"}[op]
            return out(f"{name} {out.truth} {tests[0]}, {tests[1]}")
        args = [self.value(arg, out) for arg in part.args]
        return out.call(op, args) if part in self.deciding else _elementwise(part, args, out)

    def _chain(self, part: Expr, out: Writer) -> str:
        name = f"f{part.op}"
        if part.data == IN_ORDER or (part.op == "add" and part.args[1].equals(1)):
            # A fused product is not rounded, so a * b - a * b or 1 - a / a could be negative.
            subtracts = any(x.op == "mul" and x.args[-1].equals(-1) for x in part.args)
            step = partial(out.arithmetic, name, fused=not subtracts)
            return reduce(step, [self.value(x, out) for x in part.args])
        fixed = [arg for arg in part.args if self.writer(arg) is not out]
        operands = [self.value(arg, out) for arg in part.args if self.writer(arg) is out]
        if len(fixed) == 1:
            operands.insert(0, self.value(fixed[0], out))
        elif fixed:
            total = _combine(self.before, name, [self.value(arg, self.before) for arg in fixed])
            operands.insert(0, self.splat("double", total))
        return _combine(out, name, operands)

    def _datum(self, values: np.ndarray) -> str:
        self.data.append(values)
        place = self.loop(_cell("%data", (len(self.data) - 1) * self.lanes))
        return self.loop(f"load {self.loop.double}, ptr {place}, align 8")

    def _address_column(self, addresses: np.ndarray, lane: int) -> str:
        column = self.addresses.setdefault(addresses.tobytes(), len(self.addresses))
        if column == len(self.address_columns):
            self.address_columns.append(addresses)
        place = self.loop(f"getelementptr i32, ptr %addresses, i64 {column * self.lanes + lane}")
        return self.loop(f"zext i32 {self.loop(f'load i32, ptr {place}')} to i64")

    def _place(
        self, leaf: Expr, args: list[Expr], mirrored: bool, out: Writer
    ) -> tuple[int, list[str]]:
        """How the lanes' cells lie, and a pointer to the first or, if scattered, to each."""
        base, lanes = self.base(mirrored), range(out.lanes)
        held = leaf.data[0] if leaf.op == "pick" else leaf.data
        if not isinstance(held, np.ndarray):
            offsets = [self.word(held)] * out.lanes
        elif leaf.op == "pick" or (pattern := self.tiles.pattern(held)) == SCATTERED:
            offsets = [self._address_column(held, lane) for lane in lanes]
        elif pattern == RUN:
            return ADJACENT, [out(_cell(self.before(_cell(base, self.word(held[0]))), "%row"))]
        else:
            return pattern, [out(_cell(base, self._address_column(held, 0)))]
        if leaf.op == "pick":
            valid, jump = self._jump(leaf, args, out)
            for lane in lanes:
                step = out(f"sext i32 {out.lane('i32', jump, lane)} to i64")
                moved = out(f"add i64 {offsets[lane]}, {step}")
                inside = out.lane("i1", valid, lane)
                offsets[lane] = out(f"select i1 {inside}, i64 {moved}, i64 {NOWHERE}")
        return SCATTERED, [out(_cell(base, offset)) for offset in offsets]

    def _jump(self, leaf: Expr, args: list[Expr], out: Writer) -> tuple[str, str]:
        """Unknown indices are checked whatever their range is said to be: memory is at stake."""
        valid, jump = out.literal("i1", "true"), out.number(-float(sum(leaf.data[1])))
        for stride, index, extent in zip(leaf.data[1], args[::2], args[1::2]):
            x = self.value(index, out)
            tests = [out.compare("oge", x, out.number(1.0))]
            tests.append(out.compare("ole", x, self.value(extent, out)))
            if not index.range.integer:
                tests.append(out.compare("oeq", x, out.intrinsic("floor", x)))
            for test in tests:
                valid = out(f"and {out.truth} {valid}, {test}")
            jump = out.intrinsic("fmuladd", x, out.number(stride), jump)
        jump = out.select(valid, jump, out.number(0.0))
        return valid, out(f"fptosi {out.double} {jump} to {out.index}")

    def _load(self, out: Writer, pattern: int, places: list[str]) -> str:
        if pattern == ONE_CELL:
            return out.splat(out.lanes, "double", out.fresh(f"load double, ptr {places[0]}"))
        if pattern == ADJACENT:
            return out.fresh(f"load {out.double}, ptr {places[0]}, align 8")
        return out.by_lane(lambda lane: out.fresh(f"load double, ptr {places[lane]}"))

    def _fold(self, part: Expr) -> str:
        out, (count, start, body, counter, carried) = self.loop, part.args
        limit = self.value(count, out)
        limit = out.intrinsic("minnum", limit, out.number(MAX_FOLD_STEPS))
        limit = out.select(out.compare("ord", self.value(count, out), limit), limit, "0.0")
        first, name, entry = self.value(start, out), f"fold{len(out.lines)}", out.block
        saved = dict(self.values), dict(self.truths), dict(out.known), out.cost
        out.lines += [
            f"br label %{name}", f"{name}:",
            f"%{name}.k = phi double [0.0, %{entry}], [%{name}.k1, %{name}.end]",
            f"%{name}.x = phi double [{first}, %{entry}], [%{name}.x1, %{name}.end]",
            f"%{name}.go = fcmp olt double %{name}.k, {limit}",
            f"br i1 %{name}.go, label %{name}.body, label %{name}.done", f"{name}.body:",
        ]  # fmt: skip
        out.block = f"{name}.body"
        self.values |= {counter: f"%{name}.k", carried: f"%{name}.x"}
        self.compute(body)
        result = self.value(body, out)
        out.lines += [
            f"%{name}.x1 = fadd double {result}, -0.0", f"%{name}.k1 = fadd double %{name}.k, 1.0",
            f"br label %{name}.end", f"{name}.end:", f"br label %{name}", f"{name}.done:",
        ]  # fmt: skip
        self.values, self.truths, out.known, cost_before = saved
        out.block = f"{name}.done"
        out.cost += int(min(count.range.high, 100)) * (out.cost - cost_before)
        return f"%{name}.x"

    def _live(self, value: str, otherwise: str) -> str:
        """`value`, but `otherwise` in the lanes that only fill a tile."""
        if self.tiles.live.all():
            return value
        if not self.live:
            self.live = self.loop.compare(
                "une", self._datum(self.tiles.live), self.loop.number(0.0)
            )
        return self.loop.select(self.live, value, otherwise)

    def _total(self, value: Expr) -> str:
        """The sum over the rows, as it stands after the loop."""
        out, name = self.loop, f"%sum{len(self.sums)}"
        new = out.arithmetic("fadd", name, self._live(self.value(value, out), out.number(0.0)))
        self.sums.append(f"{name} = phi {out.double} [zeroinitializer, %before], [{new}, %next]")
        return self.after.sum_of_lanes(self.lanes, new)

    def output(self, output: Output, value: Expr, indices: list[Expr]) -> None:
        for root in (value, *indices):
            self.compute(root)
        target, out = output.target, self.loop
        if target is None:
            self.result = self.after.arithmetic("fadd", self.result, self._total(value))
            return
        if output.adds and not target.varies and self.count > 1:
            (place,) = self._place(target, indices, output.mirrored, self.before)[1]
            old = self.after.fresh(f"load double, ptr {place}")
            new = self.after.arithmetic("fadd", old, self._total(value))
            self.after.lines.append(f"store double {new}, ptr {place}")
            return
        pattern, places = self._place(target, indices, output.mirrored, out)
        new = self.value(value, out)
        if pattern == ADJACENT:
            if output.adds or not self.tiles.live.all():
                old = self._load(out, ADJACENT, places)
                new = self._live(out.arithmetic("fadd", old, new) if output.adds else new, old)
            out.lines.append(f"store {out.double} {new}, ptr {places[0]}, align 8")
            return
        if output.adds:
            new = self._live(new, out.number(0.0))
        # Lanes past the end repeat the last address; going backwards lets the true row win.
        for lane, place in reversed(list(enumerate(places))):
            together = output.adds and pattern == ONE_CELL
            one = out.sum_of_lanes(out.lanes, new) if together else out.lane("double", new, lane)
            if output.adds:
                one = out.fresh(f"fadd double {out.fresh(f'load double, ptr {place}')}, {one}")
            out.lines.append(f"store double {one}, ptr {place}")

    def finish(self) -> Emitted:
        tables = (
            self.tiles.table(self.data, float),
            self.tiles.table(self.address_columns, np.int32),
        )
        self.words[:2] = [table.ctypes.data for table in tables]
        row = ["%row = add i64 %k, 0"]
        end = "%count" if self.listed else self.word(self.tiles.rows.size)
        if self.listed:
            row = ["%listed = getelementptr i64, ptr %rows, i64 %k", "%row = load i64, ptr %listed"]
        lines = [
            "before:",
            "%data.first = load ptr, ptr %args",
            "%addresses.word = getelementptr i64, ptr %args, i64 1",
            "%addresses.first = load ptr, ptr %addresses.word",
            *self.before.lines,
            "br label %loop",
            "loop:",
            "%k = phi i64 [0, %before], [%k.next, %next]",
            *self.sums,
            *row,
            f"%data.offset = mul i64 %row, {len(self.data)}",
            "%data = getelementptr double, ptr %data.first, i64 %data.offset",
            f"%addresses.offset = mul i64 %row, {len(self.address_columns)}",
            "%addresses = getelementptr i32, ptr %addresses.first, i64 %addresses.offset",
            *self.loop.lines,
            "br label %next",
            "next:",
            f"%k.next = add i64 %k, {self.lanes}",
            f"%more = icmp slt i64 %k.next, {end}",
            "br i1 %more, label %loop, label %after",
            "after:",
            *self.after.lines,
            f"ret double {self.result}",
        ]
        costs = self.loop.cost / min(self.lanes, 4), self.before.cost + self.after.cost
        arguments = np.array(self.words, np.int64)
        return Emitted("\n".join(lines), self.declarations, arguments, tables, *costs)


def _cell(base: str, offset: object) -> str:
    return f"getelementptr double, ptr {base}, i64 {offset}"


def _combine(out: Writer, name: str, operands: list[str]) -> str:
    step = partial(out.arithmetic, name)
    if name == "fadd" and len(operands) > 12:  # four short chains of additions beat one long one
        operands = [reduce(step, operands[at::4]) for at in range(4)]
    return reduce(step, operands)


def _elementwise(part: Expr, args: list[str], out: Writer) -> str:
    op = part.op
    if op in _COMPARISONS:
        return out.compare(_COMPARISONS[op], *args)
    if op == "valid":
        return out.compare("ord", *args, *args)
    if op in ("exp", "log"):
        return out.exp(*args) if op == "exp" else out.log(*args)
    if op == "power":
        return _power(args[0], part.data, out)
    if op == "rounded_product":
        return out.arithmetic("fmul", *args, fused=False)
    if op == "divide":
        return out.arithmetic("fdiv", *args)
    if intrinsic := {"abs": "fabs", "floor": "floor", "multiply_add": "fmuladd"}.get(op):
        return out.intrinsic(intrinsic, *args)
    native = PRIMITIVES[op].native
    if isinstance(native, External):
        native.publish()
        return out.call(native.symbol, args, after="i32 0")
    if isinstance(native, Routine):
        publish(f"call_{native.symbol}", native.address)
        state = "ptr %state" if PRIMITIVES[op].random else ""
        return out.call(f"call_{native.symbol}", args, state)
    return out.call(native, args)


def _power(x: str, exponent: float, out: Writer) -> str:
    if exponent < 0:
        return out.arithmetic("fdiv", out.number(1.0), _power(x, -exponent, out))
    if exponent == 1:
        return x
    if exponent == 0.5:
        out.cost += 8
        return out.intrinsic("sqrt", x)
    if exponent > 32 or not (2 * exponent).is_integer():
        return out.call("pow", [x, out.number(exponent)])
    half = max(exponent // 2, 1.0)
    return out.arithmetic("fmul", _power(x, half, out), _power(x, exponent - half, out))
