"""One pass over the unknowns: rewrite the density, then offer what is left to each moving rule."""

from dataclasses import dataclass

import numpy as np

from pybugs.algebra.ragged import join
from pybugs.kernels.program import Item
from pybugs.rules.context import Context, Moving
from pybugs.rules.rule import Rewriting, Update


@dataclass(frozen=True)
class Pass:
    updates: list[Update]
    fired: frozenset[str]  # the names of the rules that made them

    @property
    def refresh(self) -> list[Item]:
        distinct = {id(update.refresh): update.refresh for update in self.updates}
        return [item for items in distinct.values() for item in items]

    @property
    def enter(self) -> list[Item]:
        return [*(item for update in self.updates for item in update.enter), *self.refresh]

    @property
    def sweep(self) -> list[Item]:
        moving, items = [update for update in self.updates if update.sweep], list[Item]()
        for before, update in zip([*moving[-1:], *moving], moving):
            if update.refresh is not before.refresh:
                items += update.refresh
            items += update.sweep
        return items

    @property
    def leave(self) -> list[Item]:
        return [item for update in self.updates for item in update.leave]


def plan_pass(context: Context) -> Pass:
    shared = context.shared
    rewritten = context.reduced(shared.density, Rewriting)
    density, updates = rewritten.density, list[Update]()
    for rule in context.of(Moving):
        if len(density.cells) and (own := rule.claim(density, context)):
            taken = np.setdiff1d(join([u.cells for u in own]), join([u.passed_on for u in own]))
            density, context.crowded = density.without(taken), True
            context.fired.add(rule.name)
            updates += own
            shared.bridged = join([shared.bridged, *(u.cells for u in own if u.bridges)])
    return Pass([*updates, *rewritten.redraws()], frozenset(context.fired | rewritten.fired))
