"""Drawing on an executor. A task takes a chain's position and returns the next one.

Tasks keep nothing that cannot be rebuilt, so one that is lost can run again anywhere.
"""

import logging
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from pybugs.engine.built import BuiltModel, Recipe
from pybugs.engine.chains import TICK_SECONDS, Chain, Position, Stopped, one_blas_thread
from pybugs.engine.record import StateLayout
from pybugs.engine.runner import Runner, rebuilt
from pybugs.errors import BugsError
from pybugs.extras import need
from pybugs.plan.plan import Plan

_CONNECT_SECONDS = 10
_BUILDING = threading.Lock()

log = logging.getLogger("pybugs")


@contextmanager
def executor_for(executor: Executor | None, scheduler: str | None) -> Iterator[Executor | None]:
    """The user's executor, or one for the Dask scheduler at an address, or None."""
    if scheduler is None:
        yield executor
        return
    if executor is not None:
        raise BugsError("give an executor or a scheduler, not both")
    distributed = need("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BugsError(f"no Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        if not client.nthreads():
            log.info("waiting for a worker to join %s", scheduler)
        yield client.get_executor(pure=False)


def gather[Result](
    futures: Sequence[Future[Result]], on_tick: Callable[[], None] = lambda: None
) -> list[Result]:
    """Wait for results, and withdraw the other tasks if anything goes wrong."""
    try:
        for future in futures:
            while wait([future], TICK_SECONDS).not_done:
                on_tick()
            future.result()
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


@dataclass(frozen=True)
class _Job:
    """What all tasks of a run share. Workers know it again by its key."""

    key: str
    recipe: Recipe = field(compare=False)
    layout: StateLayout = field(compare=False)
    cells: np.ndarray = field(compare=False)
    thin: int


@lru_cache(maxsize=2)
def _programs(job: _Job) -> tuple[Plan, np.ndarray, np.ndarray]:
    found = rebuilt(BuiltModel(job.recipe), job.layout)
    if found is None:
        raise BugsError("a worker builds other samplers than this process; install the same pybugs")
    plan, sweep = found
    output = plan.output(sweep, job.cells)
    plan.linker.link()
    return plan, sweep.program, output


def _draw(job: _Job, position: Position, draws: int) -> tuple[np.ndarray, Position]:
    with _BUILDING:
        plan, sweep, output = _programs(job)
    chain = Chain.at(position, plan.memory)
    with one_blas_thread():
        rows = chain.record(sweep, draws, job.cells, output, job.thin)
    return rows, chain.position(plan.memory)


class Remote:
    """Draws for a runner on an executor, or here once the executor has broken."""

    def __init__(self, runner: Runner, executor: Executor) -> None:
        record = runner.record
        assert record.layout
        self._runner, self._executor, self.working = runner, executor, True
        key, thin = secrets.token_hex(16), record.settings.thin
        self._job = _Job(key, record.recipe, record.layout, runner.ensemble.cells, thin)

    def __call__(self, draws: int) -> Sequence[np.ndarray]:
        runner = self._runner
        if not self.working:
            return runner.draw_here(draws)
        try:
            tasks = [
                self._executor.submit(_draw, self._job, p, draws)
                for p in runner.ensemble.positions()
            ]
            rows, positions = zip(*gather(tasks, runner.chains.on_tick))
        except Stopped, KeyboardInterrupt:  # Ctrl-C reaches a pool's processes too
            raise Stopped from None
        except Exception as error:  # each kind of executor fails in its own way
            log.warning("warning: the executor failed (%r); the chains go on here", error)
            self.working = False
            return runner.draw_here(draws)
        runner.ensemble.move_to(positions)
        return rows
