"""Network meta-analysis: which of five invented treatments best prevents relapse?

The trials are simulated.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import pybugs

# A row for each arm of 18 trials. The first level is the one that the others are compared with.
TRUTH = {"Placebo": 0, "Alphex": -0.3, "Betanol": -0.9, "Gammarin": -0.85, "Deltacor": 0.1}
DESIGNS = [[0, 1], [0, 2], [0, 1, 3], [1, 2], [2, 3], [1, 4]] * 3
random, names = np.random.default_rng(1), list(TRUTH)
arms = pd.DataFrame(
    [(k + 1, names[t]) for k, design in enumerate(DESIGNS) for t in design],
    columns=["trial", "treatment"],
)
log_odds = random.normal(-0.5, 0.5, len(DESIGNS))[arms.trial - 1] + arms.treatment.map(TRUTH)
arms["n"] = random.integers(80, 300, len(arms))
arms["relapses"] = random.binomial(arms.n, 1 / (1 + np.exp(-random.normal(log_odds, 0.2))))
arms["treatment"] = pd.Categorical(arms.treatment, names)

# Each arm has half the variance of a contrast, which also suits trials with three arms.
MODEL = """model {
  for (i in 1:length(n)) {
    relapses[i] ~ dbin(p[i], n[i])
    logit(p[i]) <- baseline[trial[i]] + d[treatment[i]] + sd * z[i] / sqrt(2)
    z[i] ~ dnorm(0, 1)
  }
  for (k in 1:max(trial)) { baseline[k] ~ dnorm(0, 0.1) }
  d[1] <- 0
  for (t in 2:max(treatment)) { d[t] ~ dnorm(0, 0.1) }
  sd ~ dnorm(0, 4) T(0, )
}"""
fit = pybugs.run(MODEL, arms, seed=1)
common = pybugs.run(MODEL, [arms, {"sd": 0}], seed=1)
fit.derive("for (t in 1:5) { best[t] <- equals(d[t], min(d[])) }")
print(fit.summary("d, sd, best"))
print(fit.sensitivity("d, sd"))

figure, (left, right) = plt.subplots(
    1, 2, figsize=(9, 3.4), width_ratios=[2, 1], layout="constrained"
)
fits = {"random effects": fit, "common effect": common}
fit.plot.forest("d[2:5]", fits=fits, transform=np.exp, log=True, reference=1, sort=True, ax=left)
left.set_xlabel("odds ratio of relapse against placebo")
best = pd.Series(fit["best"].mean(axis=(0, 1)), names).sort_values()
right.bar_label(right.barh(best.index, best), fmt="{:.0%}", padding=3)
right.set(xlabel="probability of being best", xlim=(0, 1.15), xticks=[])
right.spines[["top", "right", "bottom"]].set_visible(False)
figure.savefig("network.png", dpi=200)
