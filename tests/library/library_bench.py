"""Evaluate library formulas by numpy and as machine code, and differentiate them."""

import numpy as np

from pybugs.algebra.derivative import gradient
from pybugs.algebra.expr import Range, const, slope, wrap
from pybugs.algebra.memory import UNKNOWN
from pybugs.algebra.steps import Call
from pybugs.algebra.tensor import Tensor
from pybugs.algebra.workspace import Workspace
from pybugs.kernels.emit import Output
from pybugs.kernels.program import Linker, Loop
from pybugs.kernels.state import gradient_of, new_state
from pybugs.native import run


class Bench:
    """Arrays go in with the rows as their first axis; results come out flat."""

    def __init__(self):
        self.space, self.linker, self.bits = Workspace(), Linker(), np.random.PCG64(1)

    def fixed(self, values):
        values = np.asarray(values, float)
        return Tensor(self.space, const(values.ravel()), len(values)).shaped(*values.shape[1:])

    def unknown(self, values):
        memory, values = self.space.memory, np.asarray(values, float)
        cells = memory.allocate(values.size, UNKNOWN, values.ravel())
        memory.set_range(cells, Range())
        return self.fixed(values).like(memory.read(cells))

    def keep(self, result, count):
        """The cells of a formula's result."""
        if isinstance(result, Tensor):
            result, count = result.expr, result.count
        return self.space.store(wrap(result), count)

    def state(self):
        return new_state(self.space.memory, self.bits)

    def compiled(self, steps=None):
        """A function that runs all steps so far on a state, as machine code."""
        program = self.linker.program(self.space.steps if steps is None else steps)
        self.linker.link()

        def running(state=None):
            state = self.state() if state is None else state
            run(state, program)
            return state

        return running

    def by_numpy(self):
        state = self.state()
        for step in self.space.steps:
            step.runner()(state, np.arange(step.count))
        return state

    def slopes(self, state, cells, seeds):
        """The gradient of seeds · state[cells] with respect to every cell."""
        backward = []
        for step in reversed(self.space.steps):
            if isinstance(step, Call):
                backward += [step.backward()] if step.function.adjoint else []
            elif flows := gradient(step.expr, slope(step.target), lambda _: True):
                outputs = [Output(v, leaf, adds=True, mirrored=True) for leaf, v in flows.items()]
                backward.append(Loop(outputs, step.count))
        gradient_of(state)[cells] = seeds
        return gradient_of(self.compiled(backward)(state))

    def check_gradient(self, cells, directions):
        """Compare with central differences along each (tensor, direction), row by row."""
        compute, rows = self.compiled(), directions[0][0].rows
        seeds = np.random.default_rng(1).uniform(0.5, 1.5, len(cells))
        slopes = self.slopes(compute(), cells, seeds)
        for tensor, direction in directions:
            ends = []
            for step in (1e-6, -1e-6):
                state = self.state()
                state[tensor.cells()] += step * np.ravel(direction)
                ends.append((seeds * compute(state)[cells]).reshape(rows, -1).sum(1))
            found = np.bincount(tensor.row, slopes[tensor.cells()] * np.ravel(direction))
            np.testing.assert_allclose(found, (ends[0] - ends[1]) / 2e-6, rtol=2e-4, atol=2e-4)


def arguments(tensors):
    return [tensor if tensor.shape else tensor.expr for tensor in tensors]
