"""Survival: how many months does an invented treatment add? The trial is simulated."""

import matplotlib.pyplot as plt
import numpy as np

import pybugs

# 240 patients, followed for 18 to 36 months. The true hazard ratio is 0.6.
random = np.random.default_rng(1)
treated = np.arange(240) % 2
months = (random.exponential(size=240) / (0.012 * 0.6**treated)) ** (1 / 1.4)
followed = random.uniform(18, 36, 240)
died = months < followed
data = {
    "treated": treated,
    "months": np.where(died, months, np.nan),
    "alive_at": np.where(died, 0, followed),
}

MODEL = """model {
  for (i in 1:length(months)) {
    months[i] ~ dweib(shape, exp(a + b * treated[i])) C(alive_at[i], )
  }
  a ~ dnorm(0, 0.01)
  b ~ dnorm(0, 0.25)
  shape ~ dlnorm(0, 1)
}"""
fit = pybugs.run(MODEL, data, seed=1)
fit.derive("""
  hazard.ratio <- exp(b)
  for (arm in 1:2) {
    rate[arm] <- exp(a + b * (arm - 1))
    median[arm] <- pow(log(2) / rate[arm], 1 / shape)
    for (k in 1:61) { alive[arm, k] <- exp(-rate[arm] * pow(k - 1, shape)) }
  }
  gain <- median[2] - median[1]
""")
print(fit.summary("hazard.ratio, median, gain"))

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
for arm, name in enumerate(["control", "treated"], 1):
    fit.plot.curve(f"alive[{arm}, ]", np.arange(61), label=name, ax=left)
left.axvline(followed.max(), color="0.5", linewidth=0.8, linestyle=":")
left.text(followed.max() + 1, 0.6, "beyond follow-up", color="0.4", size=8)
left.set(title="Fitted survival", xlabel="months", ylabel="share surviving", xlim=(0, 60))
fit.plot.survival(ax=right)
right.set(title="Both arms against replicated trials", xlabel="months", ylabel="")
figure.savefig("survival.png", dpi=200)
