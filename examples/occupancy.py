"""Occupancy: where does a bird live, if a visit can miss it? The data are simulated."""

import matplotlib.pyplot as plt
import numpy as np

import pybugs

# 150 sites, each visited 4 times. A visit finds a bird that is there 35% of the time.
random = np.random.default_rng(1)
forest = random.uniform(0, 100, 150)
occupied = random.random(150) < 1 / (1 + np.exp(-0.4 - 1.2 * (forest - 50) / 25))
seen = random.binomial(1, 0.35 * occupied[:, None], (150, 4))
data = {"sites": 150, "visits": 4, "forest": forest, "seen": seen}

MODEL = """model {
  for (i in 1:sites) {
    logit(psi[i]) <- a + b * (forest[i] - 50) / 25
    z[i] ~ dbern(psi[i])
    for (j in 1:visits) { seen[i, j] ~ dbern(z[i] * p) }
  }
  a ~ dnorm(0, 0.4)
  b ~ dnorm(0, 0.4)
  p ~ dbeta(1, 1)
}"""
fit = pybugs.run(MODEL, data, seed=1)
fit.derive("occupied <- sum(z[])")
print(fit.summary("a, b, p, occupied"))
print(f"The bird was seen at {seen.any(axis=1).sum()} sites.")

# Does forest help to predict a new site? Whole sites are left out, not single visits.
constant = pybugs.run(MODEL.replace("b ~ dnorm(0, 0.4)", "b <- 0"), data, seed=1)
print(pybugs.compare({"forest": fit, "constant": constant}, by="i"))

cover = np.linspace(0, 100, 41)
predicted = fit.predict({"forest": cover}, "psi")

figure, (left, right) = plt.subplots(
    1, 2, figsize=(9, 3.4), width_ratios=[3, 2], layout="constrained"
)
fit.plot.curve(predicted["psi"], cover, observed=(forest, seen.any(axis=1)), ax=left)
left.set(
    title="Occupancy, and whether a bird was seen", xlabel="forest cover (%)", ylabel="probability"
)
fit.plot.prior_posterior("p", ax=right)
right.set(title="Detection", xlabel="probability at one visit")
figure.savefig("occupancy.png", dpi=200)
