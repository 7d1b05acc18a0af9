"""The model-choice figures of one fit, and how they are shown."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pybugs.criteria.observations import Observations
from pybugs.criteria.pointwise import Pointwise
from pybugs.errors import BugsError
from pybugs.results.table import Table, Tabular

_MEANINGS = {
    "dbar": "mean deviance",
    "dhat": "deviance at the posterior means",
    "pd": "effective parameters: dbar - dhat",
    "pv": "effective parameters: var(deviance) / 2",
    "dic": "smaller is better",
    "aic": "at the maximum likelihood",
    "bic": "at the maximum likelihood",
    "waic": "smaller is better",
    "p_waic": "its effective parameters",
    "elpd_loo": "leave-one-out by PSIS; larger is better",
    "p_loo": "its effective parameters",
    "pareto_k_max": "largest Pareto k",
    "lpml": "sum of log CPO",
    "laud_ibrahim": "predictive loss C; smaller is better",
    "gelfand_ghosh": "predictive loss under {loss}",
    "log_ml": "log marginal likelihood, by bridge sampling",
    "log_ml_laplace": "by Laplace's approximation",
    "log_ml_gelfand_dey": "by Gelfand and Dey's method",
    "log_ml_identity": "by the identity, with a normal approximation",
    "log_ml_chib": "by Chib's method",
    "log_ml_harmonic": "by the harmonic mean",
}
USUAL = tuple(_MEANINGS)[: tuple(_MEANINGS).index("log_ml_laplace") + 1]
_OUTLYING = 0.01  # the chance of a replicate as far out on the same side
_INFLUENTIAL = 0.5  # nats: as if a fair coin were given a chance of 0.9


def key_of(method: str) -> str:
    return "log_ml" if method == "bridge" else f"log_ml_{method}"


def decimals(value: float | None) -> str:
    if value is None or math.isnan(value):
        return ""
    return f"{value:.2f}" if abs(value) < 1e9 else f"{value:.3g}"


def error_text(value: float | None) -> str:
    return f"{value:.3f}" if value is not None and value < 0.1 else decimals(value)


class Criteria(Tabular, Mapping[str, float | None]):
    """Figures by name or as attributes; None where `reasons` says why there is none."""

    def __init__(self, observations: Observations, largest_k: float) -> None:
        self.observations, self.largest_k = observations, largest_k
        self.figures: dict[str, float] = {}
        self.errors: dict[str, float] = {}
        self.reasons: dict[str, str] = {}
        self.notes: list[str] = []
        self.conditional: Pointwise | None = None
        self.marginal: Pointwise | None = None
        self.tail = np.full(len(observations), np.nan)
        self.latent, self.summed, self.loss = "", "", "squared error or deviance"

    def add(self, name: str, value: float, error: float = math.nan) -> None:
        self.figures[name] = float(value)
        if not math.isnan(error):
            self.errors[name] = float(error)

    def __iter__(self) -> Iterator[str]:
        names = [*_MEANINGS, *(f"{name}_marginal" for name in _MEANINGS)]
        return (name for name in names if name in self.figures or name in self.reasons)

    def __len__(self) -> int:
        return len(self.figures | self.reasons)

    def __getitem__(self, name: str) -> float | None:
        return None if name in self.reasons else self.figures[name]

    def __getattr__(self, name: str) -> float | None:
        if name.removesuffix("_marginal") in _MEANINGS and name in self:
            return self[name]
        raise AttributeError(name)

    @property
    def best(self) -> Pointwise:
        """The better estimates of each observation's leave-one-out density."""
        found = self.marginal or self.conditional
        if found is None:
            raise BugsError(f"there are no pointwise figures: {self.reasons['elpd_loo']}")
        return found

    @property
    def labels(self) -> list[str]:
        return [self.observations.label(at) for at in range(len(self.observations))]

    @property
    def cpo(self) -> np.ndarray:
        return np.exp(self.best.log_cpo)

    @property
    def pareto_k(self) -> np.ndarray:
        return self.best.pareto_k

    def _flags(self) -> tuple[np.ndarray, np.ndarray]:
        influential = (self.best.influence > _INFLUENTIAL) | (self.pareto_k > self.largest_k)
        return self.tail < _OUTLYING, influential

    def cases(self, most: int | None = None, *, every: bool = False) -> list[dict[str, Any]]:
        """Outlying and influential observations, the most influential first; or `every` one."""
        best, (outlying, influential) = self.best, self._flags()
        order = np.argsort(-best.influence, kind="stable")
        order = np.arange(len(order)) if every else order[(outlying | influential)[order]]
        return [
            {
                "node": self.observations.label(at),
                "log_cpo": float(best.log_cpo[at]),
                "tail": float(self.tail[at]),
                "influence": float(best.influence[at]),
                "pareto_k": float(best.pareto_k[at]),
                "outlying": bool(outlying[at]),
                "influential": bool(influential[at]),
                "refitted": bool(best.refitted[at]),
            }
            for at in order[:most]
        ]

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            **self,
            **{f"{name}_se": error for name, error in self.errors.items()},
            "observations": len(self.observations),
            "cases": self.cases(100) if self.conditional else [],
            "reasons": self.reasons,
            "notes": self.notes,
        }

    def _case_notes(self, most: int = 8) -> Iterator[str]:
        for word, flags in zip(("outlying", "influential"), self._flags()):
            order = np.argsort(self.tail if word == "outlying" else -self.best.influence)
            names = [self.observations.label(at) for at in order[flags[order]][:most]]
            if names:
                more = f" and {flags.sum() - most:,} more" if flags.sum() > most else ""
                yield f"{word}: {', '.join(names)}{more}"

    def table(self) -> Table:
        rows, missing = [], dict[str, list[str]]()
        for name, value in self.items():
            if name.endswith("_marginal") and self.marginal is self.conditional:
                continue
            if value is None:
                missing.setdefault(self.reasons[name], []).append(name)
                continue
            meaning = _MEANINGS.get(name, f"with {self.latent} integrated out")
            error = error_text(self.errors.get(name))
            rows.append([name, meaning.replace("{loss}", self.loss), decimals(value), error])
        notes = [f"no {', '.join(names)}: {reason}" for reason, names in missing.items()]
        notes += [*self.notes, *(self._case_notes() if self.conditional else ())]
        return Table(["figure", "meaning", "value", "error"], rows, notes, 2)
