"""Every rule, in the order in which they are asked, and the strategies made of them."""

from pybugs import thresholds
from pybugs.plan.strategy import Fallback, Policy, Strategy
from pybugs.rules.binomial_sizes.rule import BINOMIAL_SIZES
from pybugs.rules.censoring import CENSORING
from pybugs.rules.centring.effects import EFFECT_CENTRING
from pybugs.rules.centring.joint import JOINT_CENTRING
from pybugs.rules.centring.spatial import SPATIAL_CENTRING
from pybugs.rules.context import AnyRule
from pybugs.rules.gibbs.arrays import ARRAY_SLICES, CONJUGATE_ARRAYS
from pybugs.rules.gibbs.conjugate import CONJUGATE_SCALARS
from pybugs.rules.gibbs.enumeration import ENUMERATION
from pybugs.rules.gibbs.slicing import SLICES
from pybugs.rules.labels.rule import LABELS
from pybugs.rules.leaves import BETA_LEAVES, DIRICHLET_LEAVES, GAMMA_LEAVES
from pybugs.rules.modes.rule import MODE_SEARCH
from pybugs.rules.normal.rule import NORMAL_BLOCK
from pybugs.rules.ordering import ORDERING
from pybugs.rules.rule import Trouble
from pybugs.rules.selection.rule import CLUSTER_SELECTION, FLIP_SELECTION, PAPER_SELECTION
from pybugs.rules.smooth.rule import SMOOTH_BLOCK
from pybugs.rules.ties.rule import TIED_COUNTS, TIED_REALS

LEAVES = (GAMMA_LEAVES, BETA_LEAVES, DIRICHLET_LEAVES)
SUMS = (BINOMIAL_SIZES, LABELS)
COLLAPSES = (CENSORING, *LEAVES, ORDERING, *SUMS, NORMAL_BLOCK)
CENTRINGS = (SPATIAL_CENTRING, EFFECT_CENTRING)
GIBBS = (TIED_COUNTS, CONJUGATE_ARRAYS, ARRAY_SLICES, CONJUGATE_SCALARS, ENUMERATION, SLICES)
SINGLE_MOVES = (TIED_REALS, *GIBBS)  # they fit any model, and need no tuner

FALLBACKS = (
    Fallback("no normal block", Trouble.UNSOUND, lambda own: own.without(NORMAL_BLOCK), 0),
    Fallback(
        "joint centring",
        Trouble.LABOURING | Trouble.DIVERGING,
        lambda own: own.adding(JOINT_CENTRING),
        thresholds.RIVAL_MARGIN,
    ),
    Fallback(
        "Gibbs instead",
        Trouble.UNSOUND | Trouble.DIVERGING | Trouble.SLOW,
        lambda own: own.without(SMOOTH_BLOCK, JOINT_CENTRING, *COLLAPSES),
        thresholds.GIBBS_MARGIN,
    ),
    Fallback("Gibbs as well", Trouble.DIVERGING, lambda own: own.then(*SINGLE_MOVES), 0),
)


def _automatic(selection: AnyRule) -> Policy:
    rules = (*COLLAPSES, *CENTRINGS, selection, TIED_REALS, SMOOTH_BLOCK, *GIBBS)
    return Policy(Strategy((rules,)), FALLBACKS, repeats=True, search=MODE_SEARCH)


SAMPLERS = {
    "auto": _automatic(CLUSTER_SELECTION),
    "gibbs": Policy(Strategy((SINGLE_MOVES,))),
    "selection-paper": _automatic(PAPER_SELECTION),
    "selection-flips": _automatic(FLIP_SELECTION),
}
RULES = {MODE_SEARCH.name: MODE_SEARCH} | {
    rule.name: rule
    for policy in SAMPLERS.values()
    for strategy in (policy.strategy, *(one.change(policy.strategy) for one in policy.fallbacks))
    for rules in strategy.passes
    for rule in rules
}


def strategy_from(text: str) -> Strategy:
    """The inverse of `str`, for saved runs. A `LookupError` if this release lacks a rule."""
    return Strategy(tuple(tuple(RULES[n] for n in one.split(", ")) for one in text.split("; ")))
