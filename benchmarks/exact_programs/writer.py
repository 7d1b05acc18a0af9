"""A program in the writing: its random choices, its statements and its data."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .grid import Draws, Likelihood, integrate, regression
from .priors import Continuous, Prior, gamma, normal, rounded, uniform


class Writer:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.lines: list[str] = []
        self.data: dict[str, Any] = {}
        self.axes: dict[str, Prior] = {}

    def one[T](self, *options: T) -> T:
        return options[self.rng.integers(len(options))]

    def chance(self, p: float) -> bool:
        return self.rng.random() < p

    def between(self, low: float, high: float) -> float:
        """Uniform on the log scale."""
        return rounded(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def say(self, *lines: str, **data: Any) -> None:
        self.lines += lines
        self.data |= data

    def rows(self, *lines: str, **data: Any) -> None:
        """Statements about each `y[i]`."""
        self.say("for (i in 1:N) {", *(f"  {line}" for line in lines), "}", **data)
        self.say(N=len(data["y"]))

    def unknown(self, name: str, prior: Prior) -> None:
        """A node that is an axis of the grid. Likelihoods take these in the order of the calls."""
        self.say(f"{name} ~ {prior}")
        self.axes[name] = prior

    def solve(self, likelihood: Likelihood) -> Draws:
        return integrate(self.axes, likelihood, self.rng)

    def noisy(self, means: np.ndarray, sd: float) -> np.ndarray:
        return self.rng.normal(means, sd).round(2 - int(np.floor(np.log10(sd))))

    def precision(self, sd: float, known: bool) -> Callable[..., Any]:
        """Defines `tau`. Returns it as a function of the axis that this adds, if it adds one."""
        if known:
            self.say(tau=(tau := rounded(sd**-2)))
            return lambda: tau
        if self.chance(0.5):
            small = self.one(0.001, 0.01, 0.1, 1)
            self.unknown("tau", gamma(small, small * min(1, sd**2)))
            return lambda tau: tau
        prior = uniform(0, self.one(10, 100) * 10 ** np.ceil(np.log10(sd)))
        self.unknown("sigma", prior.marked(sd * np.geomspace(0.05, 50, 15)))
        self.say(f"tau <- {self.one('1 / (sigma * sigma)', 'pow(sigma, -2)')}")
        return lambda sigma: sigma**-2

    def regress(
        self, mean: str, y: np.ndarray, sd: float, priors: dict[str, Continuous],
        columns: Callable[..., list[Any]], known: bool,
    ) -> Draws:  # fmt: skip
        """Normal data about `mean`, which is linear in the nodes that have the normal `priors`.

        `columns` gives their factors as a function of the unknowns so far.
        """
        count, precision = len(self.axes), self.precision(sd, known)
        self.say(*(f"{name} ~ {prior}" for name, prior in priors.items()))
        if self.chance(0.5):
            self.rows(f"y[i] ~ dnorm({mean}, tau)", y=y)
        else:
            self.rows("y[i] ~ dnorm(mu[i], tau)", f"mu[i] <- {mean}", y=y)
        means, sds = np.transpose([prior.law.args for prior in priors.values()])
        return self.solve(
            lambda *axes: regression(
                y, dict(zip(priors, columns(*axes[:count]))), means, sds, precision(*axes[count:])
            )
        )

    def coefficients(self, names: str, scale: float) -> dict[str, Continuous]:
        return dict.fromkeys(names.split(), normal(0, scale * self.one(2, 10, 100, 1000)))
