"""The rule for modes: it searches in warm-up, and jumps only where that finds the need."""

from dataclasses import dataclass, replace

import numpy as np

from pybugs import thresholds
from pybugs.algebra.ragged import join
from pybugs.kernels.program import bind
from pybugs.native import WORK, run
from pybugs.posterior.concavity import is_log_concave
from pybugs.posterior.density import Density
from pybugs.rules.context import Context, Moving
from pybugs.rules.modes import jumps
from pybugs.rules.modes.atlas import Atlas, atlas_of
from pybugs.rules.modes.jumps import Proposals
from pybugs.rules.modes.landscape import Landscape, Terrain
from pybugs.rules.modes.scouting import Scouts
from pybugs.rules.modes.weighing import proposal_shares
from pybugs.rules.rule import Integrating, Pilot, Sighting, Survey, Update


def _search(density: Density, context: Context) -> list[Update]:
    memory, shared = density.space.memory, context.shared
    if context.crowded:  # below a cut there is no one density to search
        return []
    density = density.without(shared.bridged) if len(shared.bridged) else density
    if is_log_concave(density):
        return [
            Update("no search", "the density is log-concave, so it has one mode", density.cells)
        ]
    reduction = context.reduced(density, Integrating)
    cells = _searched_cells(reduction.density)
    if not len(cells) or (not reduction.collapses and is_log_concave(density.only(cells))):
        why = "given the discrete unknowns, the others have one mode or are drawn exactly"
        return [Update("no search", why, density.cells)]
    first = memory.size
    landscape = Landscape.of(reduction, cells, context)
    if not landscape.size:
        return []
    proposals = Proposals.allocated(memory, landscape.size)
    update = Update(
        "search for modes",
        "warm-up looks for other modes, spikes and plateaus, and jumps between those that it finds",
        cells,
        sweep=list(proposals.moves(memory, landscape)),
        enter=landscape.locate,
        leave=[*landscape.publish, bind(run, program=landscape.value)],
        chance=int(proposals.control[jumps.CHANCE]),
        explorer=_Explorer(cells, landscape, proposals, slice(first, memory.size)),
    )
    return [update, *reduction.redraws()]


def _searched_cells(density: Density) -> np.ndarray:
    """The continuous unknowns, and the smallest families of discrete ones."""
    whole = density.space.memory.integer
    families = [f.writes()[1] for f in density.unknown_families() if whole[f.cells[0]]]
    families.sort(key=len)
    kept = np.cumsum([len(cells) for cells in families]) <= thresholds.MOST_DISCRETE_SEARCHED
    return np.sort(join([density.cells[~whole[density.cells]], *families[: kept.sum()]]))


@dataclass(frozen=True, eq=False)
class _Explorer:
    watched: np.ndarray
    landscape: Landscape
    proposals: Proposals
    learnt: slice  # the cells of the rule, which the chains get from the search

    def explore(self, pilot: Pilot) -> Survey:
        terrain = Terrain(self.landscape, pilot.scratch)
        terrain.state[WORK] = 0
        with np.errstate(all="ignore"):
            draws = np.concatenate(pilot.draws)
            terrain.fit_coordinates(draws[:: len(draws) // 120 + 1])
            chains = [terrain.points_of(own) for own in pilot.draws]
            most = max(thresholds.RUGGED_SEARCH_WORK, thresholds.LARGE_SEARCH_SWEEPS * pilot.work)
            budget = min(max(thresholds.SEARCH_WORK, thresholds.SEARCH_SWEEPS * pilot.work), most)
            scouts = Scouts(terrain, chains, budget, pilot.random)
            scouts.search(terrain.points_of(pilot.starts))
            try:
                atlas = atlas_of(scouts, pilot, len(self.proposals.shares))
            except np.linalg.LinAlgError:
                return Survey("Given up: the density or the draws overflow")
        count = f"{scouts.sent:,} climbs from wide starts, and scans along each coordinate"
        survey = Survey(f"{count}, in {self.landscape.size:,} dimensions")
        doubt = max([atlas.doubt, *(scouts.lines[k].doubt for k in scouts.doubtful)])
        moves = doubt > thresholds.WORTH_JUMPS
        spare = pilot.slow and not moves and len(atlas.regions) > 1 and len(atlas.modes) < 2
        if moves or spare or atlas.stranded:
            self._arm(terrain, atlas, scouts, 1.0 if spare else doubt, pilot.work)
            for state in pilot.states:
                state[self.learnt] = terrain.state[self.learnt]
        return replace(
            survey,
            moves=moves,
            spare=spare,
            stranded=atlas.stranded,
            modes=[
                # Jumps could carry a chain out of a mode that was not weighed, and not back.
                Sighting(terrain.draws_of(one.draws), one.share, one.occupied and not moves)
                for one in atlas.modes
            ],
        )

    def _arm(
        self, terrain: Terrain, atlas: Atlas, scouts: Scouts, doubt: float, work: float
    ) -> None:
        """Where much mass is in doubt, the moves get about the `work` of a sweep, and else less."""
        # Among many such lines, another chain may well be on the wrong hill of any of the rest.
        leaping = scouts.lines if scouts.combinatorial else scouts.doubtful
        lines = {coordinate: scouts.lines[coordinate].edges() for coordinate in leaping}
        self.proposals.store(terrain.state, atlas.regions, proposal_shares(atlas.shares), lines)
        affordable = work / self.landscape.cost
        tries = np.clip(affordable, 4, 4 + 4 * min(atlas.unevenness, 10)) * (len(atlas.regions) > 1)
        leaps = min(2 * len(lines), max(4 * affordable, 4))
        chance = np.clip(doubt / thresholds.WORTH_FULL_EFFORT, 0.1, 1)
        control = self.proposals.control[[jumps.CHANCE, jumps.JUMPS, jumps.LEAPS]]
        terrain.state[control] = chance, round(tries), round(leaps)


MODE_SEARCH = Moving("search for modes", _search)
