"""`Model`, and the calls that give a fit: `run`, `load` and `resume`."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pybugs.algebra.memory import KNOWN, UNKNOWN
from pybugs.data import inits_by_chain, load_data, read_source
from pybugs.data.entry import EmptyRows
from pybugs.engine.built import BuiltModel, Recipe, measures_data, simulates_data
from pybugs.engine.monitors import listed_names
from pybugs.engine.remote import executor_for, gather
from pybugs.engine.settings import MAX_CHAINS, Settings, seed_from, whole
from pybugs.errors import BugsError, Source, suggestion
from pybugs.fit import Fit, Names
from pybugs.graph.observed import is_prior_only, unread_rows
from pybugs.plan.registry import SAMPLERS
from pybugs.results import storage
from pybugs.results.outline import Outline, outline_of
from pybugs.results.storage import PathLike
from pybugs.sampling import Resources, new_record

if TYPE_CHECKING:
    from pybugs.criteria.replicates import Predictive
    from pybugs.criteria.units import By
    from pybugs.criteria.validation import Validation

type Coords = Mapping[str, Any] | None

_PROGRAM = re.compile(r"[{\n]|<-|\S\s*~")
_MOST_LISTED = 12

log = logging.getLogger("pybugs")


def _source_of(model: str | PathLike | Source) -> Source:
    if isinstance(model, Source):
        return model
    if not isinstance(model, str | os.PathLike):
        raise BugsError(f"a model is a BUGS program or the path of one, not {type(model).__name__}")
    if isinstance(model, str) and _PROGRAM.search(model) and not os.path.isfile(model):
        return Source("model", model)
    return read_source(Path(model).expanduser())


def _checked_sampler(name: str) -> str:
    if name not in SAMPLERS:
        raise BugsError(f"there is no sampler {name!r}; choose among {', '.join(SAMPLERS)}")
    return name


def _with_levels(error: BugsError, recipe: Recipe) -> BugsError:
    """An index that is out of range may be a level, whose number the user never saw."""
    found = re.search(r"\(([\w.]+)\[[^]]*\] is (\d+)\)", error.reason)
    levels = recipe.labels.levels.get(found[1], []) if found else []
    if not found or not 0 < int(found[2]) <= len(levels):
        return error
    hint = f"; {found[1]} has {len(levels)} levels, of which this is {levels[int(found[2]) - 1]!r}"
    return BugsError(error.reason + hint, error.place, error.note)


def _fits_exactly(recipe: Recipe) -> bool:
    try:
        return not any(unread_rows(BuiltModel(recipe).graph))
    except BugsError:
        return False


class Model(BuiltModel):
    """A program with its data, compiled once and sampled as often as wanted.

    `model` is the text of a program, or its path. `data` is a mapping, a data frame, a path, or a
    list of those. `data_seed` matters only to a data block that draws random numbers.
    `coords` labels positions: `{"b": ["base", "dose"]}`, a list of labels for each axis of a
    matrix, or the levels of an index such as `{"site": ["north", "south"]}`.
    """

    def __init__(
        self, model: str | PathLike | Source, data: Any = None, *, data_seed: int = 0,
        coords: Coords = None,
    ) -> None:  # fmt: skip
        self._build(Recipe(_source_of(model), {}, seed_from(data_seed)), data, coords)

    def _build(self, base: Recipe, given: Any, coords: Coords) -> None:
        """Compile the recipe with these data added, and refuse data that would go unnoticed."""
        try:
            data = base.read(given)
        except EmptyRows:
            readings = (base.read(given, gaps) for gaps in ("missing", "spacing"))
            fitting = [data for data in readings if _fits_exactly(base.matching(data, coords))]
            if len(fitting) != 1 or measures_data(base.source):
                raise
            (data,) = fitting
        recipe = base.matching(data, coords)
        try:
            super().__init__(recipe)
        except BugsError as error:
            raise _with_levels(error, recipe) from None
        for name in (
            (coords or {}).keys() & self.recipe.labels.coords.keys() & self.graph.variables.keys()
        ):
            for own, size in zip(self.recipe.labels.coords[name], self.graph.variables[name].shape):
                if own and len(own) != size:
                    raise BugsError(f"coords has {len(own)} labels where {name} has size {size}")
        if data.idle and is_prior_only(self.graph):
            entries = data.idle[0]
            names = ", ".join([*dict.fromkeys(entry.name for entry in entries)][:_MOST_LISTED])
            outcomes = ", ".join(self._outcomes({})[:_MOST_LISTED]) or "a random node"
            raise entries[0].refusal(
                f"nothing is observed, and the model uses none of these data: {names}. To observe"
                f" {outcomes}, give data of that name; to draw from the prior, leave these out"
            )

    def with_data(self, data: Any, *, coords: Coords = None) -> Model:
        """The same program with some or all of its data replaced. Sizes may change.

        Levels keep their numbers, and new ones come after them.
        """
        model = Model.__new__(Model)
        model._build(self.recipe, data, coords)
        return model

    def _recipe_with(self, data: Any) -> Recipe:
        try:
            return self.recipe.matching(self.recipe.read(data))
        except EmptyRows:  # only a built model can settle them
            return self.with_data(data).recipe

    @cached_property
    def _with_deviance(self) -> Model:
        return Model.from_recipe(replace(self.recipe, deviance=True))

    def _numbered(self, names: str | Sequence[str]) -> list[str]:
        known = list(self.graph.variables)
        return [self.recipe.labels.numbered(name, known) for name in listed_names(names)]

    def sample(
        self, draws: int | None = None, *, warmup: int = 1000, chains: int = 4, thin: int = 1,
        monitor: Names = None, inits: Any = None, seed: int | None = None,
        sampler: str = "auto", criteria: bool = False, out: PathLike | None = None,
        jobs: int | None = None, executor: Executor | None = None, scheduler: str | None = None,
        progress: bool = True, quiet: bool = False,
    ) -> Fit[Model]:  # fmt: skip
        """Run chains, by default until they converge. Ctrl-C returns the draws so far.

        draws, warmup, thin: for each chain; `draws` are those kept after thinning.
        monitor: variables or slices, such as ["b", "u[1:3]"]; by default all unobserved nodes.
        inits: starting values, or a list of them that chains take in turn.
        criteria: record all unknowns too, so that `Fit.criteria` need not run the chains again.
        out: a .nc, .npz or .csv file to write, with checkpoints on the way.
        jobs, executor, scheduler: where chains run; this does not change the draws.
        progress, quiet: whether to show a bar; whether to show neither bar nor warnings.
        """
        monitor = None if monitor is None else self._numbered(monitor)
        starts = inits_by_chain(inits, self.graph.variables)
        if seed is None and (seeds := [one.seed for one in starts if one.seed is not None]):
            seed = int(np.random.SeedSequence(seeds).generate_state(1)[0])
        settings = Settings(
            draws=None if draws is None else whole("draws", draws, 1),
            warmup=whole("warmup", warmup, 0),
            chains=whole("chains", chains, 1, MAX_CHAINS),
            thin=whole("thin", thin, 1),
            seed=seed_from(seed),
            sampler=_checked_sampler(sampler),
            monitor=monitor,
            criteria=bool(criteria),
        )
        jobs = None if jobs is None else whole("jobs", jobs, 1)
        path = None if out is None else storage.check_out(out)
        lacks_deviance = "deviance" in (monitor or ()) and "deviance" not in self.graph.variables
        model = self._with_deviance if lacks_deviance else self
        fit = Fit(new_record(model, settings, [dict(one) for one in starts]), model)
        with executor_for(executor, scheduler) as pool:
            if path:
                storage.set_aside_checkpoint(path)
            return fit.complete(Resources(jobs, pool, path, progress and not quiet), quiet)

    def sample_each(
        self, datasets: Iterable[Any], *, draws: int | None = None, warmup: int = 1000,
        chains: int = 4, thin: int = 1, monitor: Names = None, inits: Any = None,
        seed: int | None = None, sampler: str = "auto", criteria: bool = False,
        jobs: int | None = None, executor: Executor | None = None, scheduler: str | None = None,
        progress: bool = True, quiet: bool = False,
    ) -> list[Fit[Model]]:  # fmt: skip
        """A fit for each data set, as `with_data` takes them. Fit k has the seed `seed + k`.

        The settings are those of `sample`, but an executor is given whole fits, and none has a bar.
        """
        first, recipes = seed_from(seed), [self._recipe_with(data) for data in datasets]
        sample = partial(
            Model.sample, draws=draws, warmup=warmup, chains=chains, thin=thin, monitor=monitor,
            inits=inits, sampler=sampler, criteria=criteria, quiet=True,
            jobs=1 if jobs is None and (executor or scheduler) else jobs,
        )  # fmt: skip
        tasks = [(recipe, partial(sample, seed=first + at)) for at, recipe in enumerate(recipes)]
        with executor_for(executor, scheduler) as pool:
            if pool is None:
                fits = [_sample_one(*task) for task in tasks]
            else:
                fits = gather([pool.submit(_sample_one, *task) for task in tasks])
        if not quiet and (failed := [str(at) for at, f in enumerate(fits) if not f.converged]):
            log.warning("warning: not converged: fits %s (counted from 0)", ", ".join(failed))
        return fits

    def simulate(
        self, parameters: Any = None, *, nodes: Sequence[str] | None = None, seed: int | None = None
    ) -> dict[str, np.ndarray]:
        """This model's data with `nodes` drawn anew, given `parameters` and priors for the rest.

        By default `nodes` are the observed variables or, if there are none, the random variables
        that nothing else depends on. Cells that were missing stay missing.
        """
        given, fixed = self.recipe.data, load_data(parameters)
        for name in [*fixed, *(nodes or ())]:
            if name not in self.graph.variables:
                raise BugsError(
                    f"{name} is not in the model{suggestion(name, self.graph.variables)}"
                )
        wanted = list(nodes or self._outcomes(fixed))
        blank = {name: np.full_like(given[name], np.nan) for name in wanted if name in given}
        forward = self.with_data({**fixed, **blank})
        if len(forward.posterior.cells):
            raise BugsError(
                f"{forward.graph.describe(forward.posterior.cells)} cannot be drawn from a prior"
                " (it is improper, or has bounds or data below it); give values as parameters"
            )
        fit = forward.sample(1, warmup=0, chains=1, monitor=wanted, seed=seed, quiet=True)
        drawn = {name: np.array(fit[name][0, 0]) for name in wanted}
        for name in blank:
            if not (missing := np.isnan(given[name])).all():
                drawn[name] = np.where(missing, np.nan, drawn[name].reshape(missing.shape))
        return {**{name: array.copy() for name, array in given.items()}, **drawn}

    def _outcomes(self, fixed: Mapping[str, np.ndarray]) -> list[str]:
        graph = self.graph
        random = [one for one in graph.placed if one.statement.random]

        def having(kind: int) -> list[str]:
            found = (one for one in random if (graph.memory.kind[one.cells] == kind).any())
            names = dict.fromkeys(one.statement.target.name for one in found)
            return [name for name in names if name not in fixed]

        if observed := having(KNOWN):
            if computed := [name for name in observed if name not in self.recipe.data]:
                raise BugsError(
                    f"{computed[0]} cannot be simulated: the program computes its values"
                )
            return observed
        return [name for name in having(UNKNOWN) if set(graph.digraph.successors(name)) <= {name}]

    def check(self, sampler: str = "auto") -> Outline:
        """The variables, and the sampler for each unknown, without sampling."""
        with self.lock:
            return outline_of(self, _checked_sampler(sampler))

    def draw(self, *, ax: Any = None) -> Any:
        """A matplotlib figure of the graph, with its plates; or the axes `ax`, drawn on."""
        from pybugs.pictures.drawing import draw_graph

        return draw_graph(self.graph, ax)

    def validate(
        self, method: str | None = None, *, folds: int | None = None, repeats: int | None = None,
        groups: Any = None, nodes: Names = None, draws: int = 2000, warmup: int = 500,
        chains: int = 2, thin: int = 1, inits: Any = None, seed: int | None = None,
        sampler: str = "auto", jobs: int | None = None, executor: Executor | None = None,
        scheduler: str | None = None, progress: bool = True, by: "By" = None,
    ) -> "Validation":  # fmt: skip
        """Refit without some observations, and score the fit on those.

        `method` is loo, psis (which refits only where importance sampling is unreliable), kfold,
        half or repeated. `groups` has a label for each observation, or names such a variable of
        the data, and makes the folds. `by` is that of `Fit.criteria`. The settings of `sample` hold
        for each refit.
        """
        from pybugs.criteria.sample import Effort
        from pybugs.criteria.validation import validate

        effort, seed = Effort(draws, warmup, chains, thin, sampler), seed_from(seed)
        sample = partial(
            self.sample, **vars(effort), inits=inits, monitor=[], seed=seed, jobs=jobs,
            criteria=True, quiet=True,
        )  # fmt: skip
        with executor_for(executor, scheduler) as pool:
            return validate(
                self, sample, effort, method=method, folds=folds, repeats=repeats, groups=groups,
                nodes=nodes, by=by, seed=seed, jobs=jobs, executor=pool, progress=progress,
            )  # fmt: skip

    def prior_predictive(
        self, nodes: Names = None, *, draws: int = 1000, seed: int | None = None
    ) -> "Predictive":
        """One chain of draws from the prior: by default, of every random node, observed or not."""
        from pybugs.criteria.replicates import prior_predictive

        return prior_predictive(self, nodes, draws, seed)

    def __repr__(self) -> str:
        unknowns = np.flatnonzero(self.graph.memory.kind == UNKNOWN)
        names = self.graph.describe(unknowns) if len(unknowns) else "none"
        return f"<pybugs.Model {self.recipe.source.name}; unknowns: {names}>"


def _sample_one(recipe: Recipe, sample: Callable[[Model], Fit]) -> Fit[Model]:
    fit = sample(Model.from_recipe(recipe))
    if fit.interrupted:
        raise KeyboardInterrupt
    return Fit(fit.record, Model)  # without its machine code, which would pile up in a long batch


def run(
    model: str | PathLike | Source, data: Any = None, *, draws: int | None = None,
    warmup: int = 1000, chains: int = 4, thin: int = 1, monitor: Names = None, inits: Any = None,
    seed: int | None = None, sampler: str = "auto", criteria: bool = False,
    out: PathLike | None = None, jobs: int | None = None, executor: Executor | None = None,
    scheduler: str | None = None, progress: bool = True, quiet: bool = False,
    coords: Coords = None,
) -> Fit[Model]:  # fmt: skip
    """Compile a model and sample it. See `Model` and `Model.sample` for the arguments."""
    source, data_seed = _source_of(model), 0
    if out is not None:
        storage.check_apart(out, [model, data, inits])
    if simulates_data(source):
        seed = data_seed = seed_from(seed)
    return Model(source, data, data_seed=data_seed, coords=coords).sample(
        draws, warmup=warmup, chains=chains, thin=thin, monitor=monitor, inits=inits, seed=seed,
        sampler=sampler, criteria=criteria, out=out, jobs=jobs, executor=executor,
        scheduler=scheduler, progress=progress, quiet=quiet,
    )  # fmt: skip


def load(path: PathLike) -> Fit[Model]:
    """Read a `.nc` file, or the checkpoint of a run that never got to write its file."""
    file = Path(path).expanduser()
    checkpoint = storage.checkpoint_of(file)
    whole_fit = file.exists() and storage.is_netcdf(file)
    if whole_fit and checkpoint.exists():
        log.warning("warning: a later run for %s is unfinished; it is in %s", file, checkpoint)
    record = storage.read(checkpoint if checkpoint.exists() and not whole_fit else file)
    if not record.length:
        raise BugsError(
            f"the run for {file} ended before its first draw; `pybugs resume` starts it again"
        )
    return Fit(record, Model)


def resume(
    path: PathLike, draws: int | None = None, *, out: PathLike | None = None,
    jobs: int | None = None, executor: Executor | None = None, scheduler: str | None = None,
    progress: bool = True, quiet: bool = False,
) -> Fit[Model]:  # fmt: skip
    """Go on with the run that was writing to `path`, and write it there or to `out`.

    `draws` is the number that each chain should have in the end. The rest are as in `Model.sample`.
    """
    file = Path(path).expanduser()
    file = file.with_suffix("") if file.suffix == storage.CHECKPOINT else file
    checkpoint = storage.checkpoint_of(file)
    fit = Fit(storage.read(checkpoint if checkpoint.exists() else file), Model)
    if draws is not None and whole("draws", draws, 1) <= fit.length:
        raise BugsError(f"{file} has {fit.length:,} draws a chain already; ask for more than that")
    if draws is None and not fit.interrupted and not checkpoint.exists():
        log.info("%s is complete; give a number of draws to add to it", file)
        return fit
    return fit.extend(
        None if draws is None else draws - fit.length, out=out or file, jobs=jobs,
        executor=executor, scheduler=scheduler, progress=progress, quiet=quiet,
    )  # fmt: skip
