"""A disease map: where is the risk raised, beyond chance? The cases are simulated."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import LogNorm

import pybugs

# 144 districts on a grid, with one hot spot. Districts that share a side are neighbours.
SIDE = 12
random = np.random.default_rng(1)
row, column = np.divmod(np.arange(SIDE**2), SIDE)
true_risk = np.exp(-0.2 + np.exp(-((row - 3) ** 2 + (column - 8) ** 2) / 10))
expected = random.uniform(3, 15, SIDE**2)
touching = abs(row[:, None] - row) + abs(column[:, None] - column) == 1
data = {
    "N": SIDE**2,
    "cases": random.poisson(expected * true_risk),
    "expected": expected,
    "adj": touching.nonzero()[1] + 1,
    "weights": np.ones(touching.sum()),
    "num": touching.sum(axis=1),
}

MODEL = """model {
  for (i in 1:N) {
    cases[i] ~ dpois(expected[i] * risk[i])
    log(risk[i]) <- a + u[i]
  }
  u[1:N] ~ car.normal(adj[], weights[], num[], tau)
  a ~ dflat()
  tau <- pow(sd, -2)
  sd ~ dnorm(0, 1) T(0, )
}"""
fit = pybugs.run(MODEL, data, seed=1)
fit.derive("for (i in 1:N) { raised[i] <- step(risk[i] - 1) }")
print(fit.summary("a, sd"))

crude, smoothed = data["cases"] / expected, np.median(fit["risk"], axis=(0, 1))
raised = fit["raised"].mean(axis=(0, 1))

figure, panels = plt.subplots(1, 3, figsize=(9, 3.8), layout="constrained")
scale = {"cmap": "RdBu_r", "norm": LogNorm(1 / 3, 3)}
panels[0].imshow(crude.clip(1 / 3).reshape(SIDE, SIDE), **scale)
risks = panels[1].imshow(smoothed.reshape(SIDE, SIDE), **scale)
chances = panels[2].imshow(raised.reshape(SIDE, SIDE), cmap="Purples", vmin=0, vmax=1)
for axes, title in zip(
    panels, ["Cases over expected", "Smoothed risk", "Probability of raised risk"]
):
    axes.set(title=title, xticks=[], yticks=[])
bar = figure.colorbar(risks, ax=panels[:2], location="bottom", aspect=40, extend="both")
bar.set_ticks([0.5, 1, 2], labels=["0.5", "1", "2"])
bar.minorticks_off()
figure.colorbar(chances, ax=panels[2], location="bottom")
figure.savefig("disease_map.png", dpi=200)
