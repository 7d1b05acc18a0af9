"""Strategies: which rules a sweep is planned with."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pybugs.rules.context import AnyRule, Moving
from pybugs.rules.rule import Trouble


@dataclass(frozen=True)
class Strategy:
    """Each pass offers all the unknowns to its rules, in order. Later passes mend the first."""

    passes: tuple[tuple[AnyRule, ...], ...]

    def __str__(self) -> str:
        return "; ".join(", ".join(rule.name for rule in rules) for rules in self.passes)

    def adding(self, rule: AnyRule) -> Strategy:
        """With a rule ahead of the others in the first pass."""
        return replace(self, passes=((rule, *self.passes[0]), *self.passes[1:]))

    def without(self, *unwanted: AnyRule) -> Strategy:
        """With these taken out of the first pass."""
        kept = tuple(rule for rule in self.passes[0] if rule not in unwanted)
        return replace(self, passes=(kept, *self.passes[1:]))

    def then_instead(self, rule: Moving) -> Strategy:
        """With a further pass, in which this is the only rule of the first that moves unknowns."""
        return self.then(*(own for own in self.passes[0] if not isinstance(own, Moving)), rule)

    def then(self, *rules: AnyRule) -> Strategy:
        return replace(self, passes=(*self.passes, rules))


@dataclass(frozen=True)
class Fallback:
    """A change of strategy that warm-up tries when it meets certain troubles."""

    name: str
    answers: Trouble
    change: Callable[[Strategy], Strategy]
    margin: float  # it is kept if it is this many times as efficient; with 0, if it works at all


@dataclass(frozen=True)
class Policy:
    """What a name given to `--sampler` stands for."""

    strategy: Strategy
    fallbacks: tuple[Fallback, ...] = ()
    repeats: bool = False  # whether a draw may be several sweeps
    search: Moving | None = None  # a rule with an explorer, for a pass of its own
