"""The monitors of JAGS's dic module, which pool the chains."""

import numpy as np

from pybugs.criteria.observations import Observations
from pybugs.criteria.penalties import Penalties, check_penalties, penalties_of
from pybugs.draws import Draws
from pybugs.engine.built import BuiltModel

POOLED = (("pD", "trace"), ("pD", "mean"), ("popt", "mean"), ("deviance", "mean"))


def check_pooled(model: BuiltModel, node: str, chains: int) -> None:
    observations = Observations(model.posterior)
    observations.require_some()
    if node != "deviance":
        check_penalties(observations, chains)


class PooledFigures:
    """Each is taken over the draws at the positions `kept`."""

    def __init__(self, fit: Draws) -> None:
        self._fit, self._observations = fit, Observations(fit.model.posterior)
        self.labels = [self._observations.label(at) for at in range(len(self._observations))]
        self._found: dict[bytes, Penalties] = {}

    def _penalties(self, kept: np.ndarray) -> Penalties:
        if (key := kept.tobytes()) not in self._found:
            self._found[key] = penalties_of(self._fit, self._observations, kept)
        return self._found[key]

    def trace(self, kept: np.ndarray) -> np.ndarray:
        return self._penalties(kept).trace

    def means(self, node: str, kept: np.ndarray) -> np.ndarray:
        """A figure for each observation."""
        if node != "deviance":
            return self._penalties(kept).pd if node == "pD" else self._penalties(kept).popt
        observations, draws = self._observations, np.concatenate(self._fit.unknown_draws()[:, kept])
        blocks = (observations.log_likelihood(at, draws) for at in observations.blocks(len(draws)))
        return -2 * np.concatenate([block.mean(axis=1) for block in blocks])
