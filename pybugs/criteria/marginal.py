"""The marginal likelihood of a model, and the maximum of its likelihood."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from pybugs.algebra.expr import BELOW_ONE, TINY
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Cut, cells_read, cells_written
from pybugs.algebra.workspace import Workspace
from pybugs.criteria import estimators
from pybugs.criteria.chib import chib
from pybugs.criteria.estimators import Estimate, Integrand, LogDensity, Unavailable
from pybugs.criteria.evaluation import Evaluator
from pybugs.criteria.importance import efficiency, log_mean_error, log_mean_exp
from pybugs.criteria.observations import Observations, among, is_trick, names_of, owners_of
from pybugs.criteria.sample import MIXED, Sample, largest_rhat
from pybugs.engine.findings import Findings
from pybugs.engine.labels import mixtures, relabelling
from pybugs.graph import Family
from pybugs.library.distribution import UNBOUNDED
from pybugs.plan.registry import CENTRINGS, LEAVES, NORMAL_BLOCK, SUMS
from pybugs.posterior.coordinates import teach
from pybugs.posterior.density import Density
from pybugs.rules.centring.coordinates import free_coordinates
from pybugs.rules.reduction import Reduction, reduce

METHODS = ("bridge", "laplace", "gelfand_dey", "identity", "chib", "harmonic")
MOST_UNKNOWNS = 1000
MOST_FOR_NEWTON = 60
_FEWEST_DRAWS = 200
_MOST_DRAWS = 20_000
_LARGEST_ERROR = 0.2  # beyond it, the estimate of the error is itself too small
_LARGEST_GAP = 1.0  # between an approximation and bridge sampling
_MINOR = 0.02  # a share of the mass that the log of the whole can do without
_SWITCHING = 0.3  # sds between the means of two components, if chains swap them freely
_PRIOR_DRAWS = 200_000


class Free:
    """A density's unknowns in coordinates where the posterior is nearer to normal."""

    def __init__(self, reduction: Reduction, sample: Sample) -> None:
        density = self._density = reduction.density
        memory, cells, self._collapses = density.space.memory, density.cells, reduction.collapses
        whole = cells[memory.integer[cells]]
        self._ends = memory.low[whole], memory.high[whole]
        self._coordinates, learners = free_coordinates(
            density.without(whole), reduction.gone, CENTRINGS
        )
        self._inputs = join([whole, *self._coordinates.new])
        self.whole = np.arange(len(self._inputs)) < len(whole)
        steps = [*density.space.steps, *self._coordinates.inverse.steps]
        for learner in learners.values():
            probed, probes = learner.probed, learner.plates
            probe = Evaluator(Workspace(memory, [*steps, *probes]), sample.cells, cells=probed)
            found = probe.values(probed, sample.thinned(400).draws)
            with np.errstate(all="ignore"):
                teach([learner], memory.value, found.T)
        inverse = Evaluator(Workspace(memory, steps), sample.cells, cells=self._inputs)
        self.points = np.ascontiguousarray(inverse.values(self._inputs, sample.draws).T)

    def evaluator(self, jacobian: bool) -> Evaluator:
        terms = [*self._density.terms, *self._coordinates.jacobians * jacobian]
        return Evaluator(self._coordinates.space, self._inputs, terms, collapses=self._collapses)

    def within_range(self, log_density: LogDensity) -> LogDensity:
        """The compiled density takes the ranges of discrete unknowns for granted."""

        def guarded(points: np.ndarray) -> np.ndarray:
            whole = points[:, self.whole]
            inside = ((self._ends[0] <= whole) & (whole <= self._ends[1])).all(axis=1)
            found = np.full(len(points), -np.inf)
            found[inside] = log_density(points[inside])
            return found

        return guarded if self.whole.any() else log_density


class MarginalLikelihood:
    """All that can be integrated out exactly is; the estimators work on what remains."""

    def __init__(self, observations: Observations, sample: Sample, findings: Findings) -> None:
        self._observations, self._sample = observations, sample.thinned(_MOST_DRAWS)
        self._modes = findings.modes
        self._results: dict[str, Estimate | Unavailable] = {}
        self._found: Integrand | Unavailable | None = None

    def estimate(self, method: str) -> Estimate:
        if method not in self._results:
            try:
                self._results[method] = self._checked(method)
            except Unavailable as reason:
                self._results[method] = reason
        result = self._results[method]
        if isinstance(result, Unavailable):
            raise result
        return result

    def _checked(self, method: str) -> Estimate:
        self._require_normalised()
        mass, found = self._prior_mass, self._unnormalised(method)
        error = math.hypot(found.error, mass.error)
        found = Estimate(found.value - mass.value, error)
        if not math.isfinite(found.value):
            raise Unavailable("the density is not finite where the method needs it")
        if method == "harmonic":
            return found
        if error > _LARGEST_ERROR:
            raise Unavailable(f"its Monte Carlo error is at least {error:.2g}; take more draws")
        if method != "bridge":
            try:
                gap = abs(found.value - self.estimate("bridge").value)
            except Unavailable:
                raise Unavailable("bridge sampling failed, so nothing confirms it") from None
            if gap > _LARGEST_GAP:
                raise Unavailable(f"it is {gap:.2g} away from bridge sampling")
        return found

    def _unnormalised(self, method: str) -> Estimate:
        sample = self._sample
        if method == "harmonic":
            inverse = -self._observations.likelihood.total(sample.draws)[None]
            error = float(log_mean_error(inverse, sample.chains)[0])
            return Estimate(-float(log_mean_exp(inverse)[0]), error)
        target = self._target()
        size, elsewhere = target.points.shape[1], sum(mode.share or 0 for mode in self._modes)
        if method != "bridge" and (size or method == "chib") and elsewhere > _MINOR:
            raise Unavailable("it assumes one mode, and the posterior has several")
        if method == "chib" and len(sample.cells):
            return chib(self._observations, sample)
        if not size:
            return Estimate(float(target.values[0]), 0.0)
        if method == "laplace" and size > MOST_FOR_NEWTON:
            raise Unavailable(f"there are more than {MOST_FOR_NEWTON} unknowns")
        function = (
            estimators.normal_identity if method == "identity" else getattr(estimators, method)
        )
        return function(target)

    def _require_normalised(self) -> None:
        observations = self._observations
        if any(
            isinstance(step, Cut)
            for step in observations.space.needed_by(observations.posterior.sampled)
        ):
            raise Unavailable("with cut, the draws come from no joint distribution")
        if improper := [f for f in observations.priors if not f.distribution.proper]:
            raise Unavailable(f"the prior of {names_of(improper)} is improper")
        if tricks := [f for f in observations.exact if is_trick(f) or f.limits != UNBOUNDED]:
            raise Unavailable(f"the likelihood carried by {names_of(tricks)} is not normalised")
        if observations.constraints:
            names = names_of(observations.constraints)
            raise Unavailable(f"{names} constrains the unknowns, so the prior is not normalised")

    @cached_property
    def _prior_mass(self) -> Estimate:
        """The chance that the priors, drawn without their bounds, fall within them."""
        observations = self._observations
        space = observations.space.copy()
        bounded = [f.on(space) for f in observations.priors if f.limits != UNBOUNDED or f.mutual]
        if not bounded:
            return Estimate(0.0, 0.0)
        refusal = Unavailable(f"the bounds on {names_of(bounded)} leave its prior unnormalised")
        loose = [replace(family, limits=UNBOUNDED) for family in bounded]
        if not all(f.can_draw and all(p.expr.pure for p in f.parameters) for f in loose):
            raise refusal
        draws = [family.draw() for family in loose]
        space.steps += draws
        guards = [term for f in bounded for term in f.as_terms(f.guards("bound"))]
        others = np.setdiff1d(observations.posterior.cells, cells_written(bounded))
        if np.isin(cells_read([*guards, *space.needed_by(guards)]), others).any():
            raise refusal
        seed = [self._sample.seed, 6]
        inside = Evaluator(space, join([]), guards).total(np.empty((_PRIOR_DRAWS, 0)), seed) == 0
        if inside.sum() < 50:
            raise refusal
        return Estimate(math.log(inside.mean()), math.sqrt((1 - inside.mean()) / inside.sum()))

    def _target(self) -> Integrand:
        if self._found is None:
            try:
                self._found = self._reduced(normals=True)
            except Unavailable as reason:
                self._found = reason
        if isinstance(self._found, Unavailable):
            raise self._found
        return self._found

    def _reduced(self, normals: bool) -> Integrand:
        observations, sample = self._observations, self._sample
        rules = (*LEAVES, *SUMS, NORMAL_BLOCK) if normals else (*LEAVES, *SUMS)
        reduction = reduce(observations.density(observations.priors), rules)
        constant = sum(collapse.log_constant for collapse in reduction.collapses)
        self._require_enough(reduction.density)
        free = Free(reduction, sample)
        evaluator = free.evaluator(jacobian=True)
        if normals and not evaluator.is_accurate(free.points[:: len(sample) // 50 + 1]):
            return self._reduced(normals=False)
        points, share = free.points, 1.0
        if points.size:
            self._require_all_modes()
            self._require_all_labellings()
            rhat = largest_rhat(points.T, sample.chains)
            if rhat > MIXED:
                raise Unavailable(f"the chains have not converged (R-hat {rhat:.2f})")
            share = float(
                np.median(efficiency(points.T[:: len(points.T) // 16 + 1], sample.chains))
            )
        log_density = free.within_range(lambda points: evaluator.total(points) + constant)
        target = Integrand(log_density, points, free.whole, sample.chains, share, sample.seed)
        if not np.isfinite(target.values).all():
            raise Unavailable("the density overflows at some draws")
        return target

    def _require_enough(self, density: Density) -> None:
        size, sample, graph = len(density.cells), self._sample, self._observations.graph
        if size > MOST_UNKNOWNS:
            raise Unavailable(f"more than {MOST_UNKNOWNS:,} unknowns cannot be integrated out")
        if size and len(sample) < max(_FEWEST_DRAWS, 4 * size, 8 * sample.chains):
            raise Unavailable(f"it takes at least {max(_FEWEST_DRAWS, 4 * size):,} draws")
        draws = sample.of(density.cells)
        stuck = ((draws == TINY) | (draws == BELOW_ONE)).mean(axis=0) > 1e-3
        if stuck.any():
            names = graph.describe(density.cells[stuck])
            raise Unavailable(
                f"draws of {names} lie too near the end of its range to be told apart"
            )

    def _require_all_modes(self) -> None:
        """The estimators take the draws' word for how the mass is shared."""
        sample, variables = self._sample, self._observations.graph.variables
        for mode in self._modes:
            marker = mode.markers[0]
            if mode.share is None:
                raise Unavailable(
                    f"there are modes that were not weighed (in one, {mode.example});"
                    " order or bound the unknowns, so that one is left"
                )
            cell = variables[marker.variable].start + marker.position
            if mode.share > _MINOR and cell in sample.cells:
                draws = sample.of(np.array([cell]))
                if (abs(draws - marker.there) < abs(draws - marker.main)).mean() < mode.share / 3:
                    raise Unavailable(f"the draws miss a mode (in it, {mode.example})")

    def _require_all_labellings(self) -> None:
        """Where no search has led chains to relabel a mixture, each copy missed is lost mass."""
        observations, sample = self._observations, self._sample
        movable = observations.space.memory.mask(sample.cells)
        for kinds, labels in mixtures(observations.priors).items():
            order = relabelling(observations.graph, [1, 0, *range(2, kinds)], movable)
            columns, draw = np.searchsorted(sample.cells, order[sample.cells]), sample.draws[-1]
            means, swapped = sample.draws.mean(axis=0), draw[columns]
            if (abs(means - means[columns]) <= _SWITCHING * sample.draws.std(axis=0)).all():
                continue
            own = np.isin(sample.cells, owners_of(labels)) & (swapped <= 2)
            swapped[own] = 3 - swapped[own]
            terms = [term for prior in observations.priors for term in prior.terms()]
            joint = Evaluator(observations.space, sample.cells, [*terms, *observations.terms])
            before, after = joint.total(np.stack([draw, swapped]))
            if abs(before - after) < 1e-6:
                raise Unavailable(
                    f"the components that {names_of(labels)} picks can swap labels, and the"
                    " chains do not; order them"
                )


def maximum_likelihood(
    observations: Observations, sample: Sample, own: Sequence[Family], parents: np.ndarray,
    summed: np.ndarray,
) -> tuple[float, int]:  # fmt: skip
    """The largest log-likelihood, and the number of free parameters.

    `own` are the latent nodes that belong to single observations. The likelihood depends on
    `parents` once the states `summed` are summed out of it.
    """
    memory, graph = observations.space.memory, observations.graph
    if not len(parents) + len(summed):
        return float(observations.likelihood.total(sample.draws[:1])[0]), 0
    touched = memory.mask(parents)
    owners = [f.owner[f.layout.row[touched[f.cells]]] for f in observations.priors]
    priors = among(observations.priors, join(owners))
    latent = [
        family
        for family in priors
        if family.distribution.discrete
        or any(family.statement is other.statement for other in own)
        or not (
            family.mutual
            or all(memory.known_rows(p.expr, p.count).all() for p in family.parameters)
        )
    ]
    if latent or not np.isin(parents, cells_written(priors)).all():
        names = names_of(latent) or graph.describe(np.setdiff1d(parents, cells_written(priors)))
        raise Unavailable(f"{names} is latent, so the parameters cannot be counted")
    if len(parents) > MOST_FOR_NEWTON:
        raise Unavailable(f"there are more than {MOST_FOR_NEWTON} parameters")
    states = among(observations.priors, summed)
    density, kept = observations.density([*priors, *states]), join([observations.members, summed])
    terms = [term for term in density.terms if np.isin(term.owner[0], kept)]
    reduction = reduce(replace(density, terms=terms), SUMS)
    if not len(parents) or np.isin(summed, reduction.density.cells).any():
        raise Unavailable(f"{names_of(states)} is latent, so the parameters cannot be counted")
    free = Free(reduction, sample.thinned(1000))
    size = free.points.shape[1]
    if len(free.points) <= 2 * size:
        raise Unavailable("there are too few draws")
    return estimators.summit(free.evaluator(jacobian=False).total, free.points)[0], size
