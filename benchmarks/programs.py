"""Small valid programs made at random: hierarchies, links, mixtures, bounds and missing cells.

Priors are proper and moderately tight, so that every sampler mixes and all moments exist.
"""

import numpy as np
from measure import Case

import pybugs

ROWS, GROUPS = 12, 3

REALS = [
    "dnorm(0, 1)", "dnorm(0.3, 2)", "dt(0, 2, 8)", "dlogis(0, 2)", "ddexp(0, 2)",
    "dunif(-1.5, 1.5)", "dnorm(0, 1) T(-0.5, )", "dnorm(0, 1) T(, 0.7)",
]  # fmt: skip
POSITIVES = [
    "dgamma(4, 3)", "dgamma(3, 2) T(0.4, )", "dlnorm(0, 5)", "dunif(0.4, 3)", "dweib(3, 0.6)",
    "dnorm(1.2, 4) T(0.2, )", "dchisqr(6)", "dgamma(5, 3) T(, 2.5)",
]  # fmt: skip
SHARES = ["dbeta(2, 2)", "dunif(0, 1)", "dbeta(3, 1.5)", "dunif(0.2, 0.9)", "dbeta(2, 3) T(0.1, )"]


class Writer:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.top: list[str] = []
        self.rows: list[str] = []
        self.monitor: list[str] = []
        self.observed: list[str] = []
        self.latent: list[str] = []

    def one(self, *options: str) -> str:
        return options[self.rng.integers(len(options))]

    def name(self, stem: str) -> str:
        return f"{stem}{len(self.top) + len(self.rows)}"

    def scalar(self, stem: str, priors: list[str]) -> str:
        earlier = [name for name in self.monitor if name[0] == stem and name[1:].isdigit()]
        if earlier and self.rng.random() < 0.15:  # a node in two roles is a near miss of conjugacy
            return self.one(*earlier)
        name = self.name(stem)
        self.top.append(f"{name} ~ {self.one(*priors)}")
        self.monitor.append(name)
        return name

    def real(self) -> str:
        return self.scalar("b", REALS[:2] if self.rng.random() < 0.5 else REALS)

    def positive(self) -> str:
        return self.scalar("s", POSITIVES[:1] if self.rng.random() < 0.4 else POSITIVES)

    def share(self) -> str:
        return self.scalar("p", SHARES)

    def precision(self) -> str:
        form = self.one("{}", "{}", "2 * {}", "pow({}, 2)", "{} + 0.5", "{} * w[i]", "sqrt({})")
        return form.format(self.positive())

    def row(self, stem: str, right: str) -> str:
        name = self.name(stem)
        self.rows.append(f"{name}[i] ~ {right}")
        self.latent.append(name)
        return f"{name}[i]"

    def array(self, stem: str, statements: str) -> str:
        name = self.name(stem)
        self.top.append(statements.replace("@", name).replace("; ", "\n"))
        self.monitor.append(name)
        return name

    def summand(self) -> str:
        each = f"for (k in 1:{GROUPS})"
        match self.rng.integers(13):
            case 0 | 1:
                return f"{self.real()} * x[i]"
            case 2 | 3:
                prior = f"dnorm({self.one('0', self.real())}, 2 * {self.positive()})"
                return self.array("us", f"{each} {{ @[k] ~ {prior} }}") + "[g[i]]"
            case 4:
                return self.row("e", f"dnorm(0, 3 * {self.positive()})")
            case 5:
                return f"{self.real()} * {self.row('z', f'dbern({self.share()})')}"
            case 6:
                weights = self.array("ws", f"@[1:{GROUPS}] ~ ddirch(alpha[])")
                means = self.array("ms", f"{each} {{ @[k] ~ dnorm(k - 2, 4) }}")
                return f"{means}[{self.row('c', f'dcat({weights}[])')}]"
            case 7:
                step = f"@[t] ~ dnorm({self.share()} * @[t - 1], 3 * {self.positive()})"
                return self.array("ar", f"@[1] ~ dnorm(0, 2); for (t in 2:N) {{ {step} }}") + "[i]"
            case 8:
                step = f"@.r[t] ~ dnorm(0, 12 * {self.positive()}); @[t] <- @[t - 1] + @.r[t]"
                return self.array("rw", f"@[1] ~ dnorm(0, 2); for (t in 2:N) {{ {step} }}") + "[i]"
            case 9:
                step = f"@[t] ~ dbern(ifelse(@[t - 1], {self.share()}, {self.share()}))"
                return self.array("hm", f"@[1] ~ dbern(0.5); for (t in 2:N) {{ {step} }}") + "[i]"
            case 10:
                form = self.one("{} * {} * x[i]", "{} * step(x[i] - {})", "{} * abs(x[i] - {})")
                return "0.5 * " + form.format(self.real(), self.real())
            case 11:
                name = self.name("mv")
                self.top.append(f"{name}.P[1:2, 1:2] ~ dwish(R[, ], 6)")
                self.top.append(f"{each} {{ {name}[k, 1:2] ~ dmnorm(zero[], {name}.P[, ]) }}")
                self.monitor += [name, f"{name}.P"]
                return f"{name}[g[i], 1] + {name}[g[i], 2] * x[i]"
            case _:
                pair = self.array(
                    "so", "for (k in 1:2) { @.raw[k] ~ dnorm(0, 1) }; @[1:2] <- sort(@.raw[])"
                )
                return f"{pair}[1 + step(x[i])]"

    def likelihood(self, eta: str) -> None:
        match self.rng.integers(14):
            case 0 | 1 | 2:
                right = f"dnorm({eta}, {self.precision()})"
            case 3:
                right = f"dt({eta}, {self.precision()}, 5)"
            case 4:
                right = f"dnorm({eta}, {self.precision()}) T(-1, )"
            case 5:
                right = f"dpois(w[i] * exp({eta}))"
            case 6:
                right = f"dbin({self.one('ilogit', 'phi')}({eta}), 5)"
            case 7:
                shape = self.positive()
                right = f"dpois({self.row('r', f'dgamma(2 * {shape}, 2)')} * exp({eta}))"
            case 8:
                total = f"3 * {self.positive()}"
                right = (
                    f"dbin({self.row('q', f'dbeta(1 + {total} * ilogit({eta}), 1 + {total})')}, 6)"
                )
            case 9:
                size = self.row("n", f"dpois(3 * exp(0.5 * ({eta})))")
                right = f"dbin({self.share()}, {size})"
            case 10:
                right = f"dbin({self.row('o', f'dbern(ilogit({eta}))')} * {self.share()}, 4)"
            case 11:
                law = self.one(f"dweib(1.5, exp({eta}))", f"dlnorm({eta}, {self.precision()})")
                right = f"dinterval({self.row('t', law)}, cuts[])"
            case 12:
                right = f"dnegbin(1 / (1 + exp({eta})), 1 + {self.positive()})"
            case _:
                right = f"dgamma(2 + {self.positive()}, exp({eta}))"
        self.observed.append(self.name("y"))
        self.rows.append(f"{self.observed[-1]}[i] ~ {right}")


def random_case(seed: int) -> Case:
    """A program with data simulated from it, and the true values as starting values for JAGS."""
    writer = Writer(seed)
    rng = writer.rng
    parts = [writer.real(), *(writer.summand() for _ in range(rng.integers(0, 3)))]
    writer.rows.append(f"eta[i] <- {' + '.join(parts)}")
    for _ in range(1 + (rng.random() < 0.25)):
        writer.likelihood("eta[i]")
    text = "\n".join(["model {", *writer.top, "for (i in 1:N) {", *writer.rows, "}", "}"])
    data = dict(N=ROWS, x=rng.normal(0, 1, ROWS).round(2), w=rng.uniform(0.5, 2, ROWS).round(2))
    data |= dict(g=np.arange(ROWS) % GROUPS + 1, alpha=[2, 2, 2], cuts=[0.5, 1.5])
    data |= dict(R=2 * np.eye(2), zero=[0, 0])
    prior = pybugs.Model(text, data)
    truth = prior.sample(1, chains=1, warmup=100, seed=seed, quiet=True)
    for name in writer.observed:
        data[name] = np.where(rng.random(ROWS) < 0.12, np.nan, truth[name][0, 0])
    computed = {s.target.name for s in prior.text.model if not s.random}
    random = {s.target.name for s in prior.text.model} - computed - set(writer.observed)
    inits = {name: truth[name][0, 0] for name in sorted(random)}
    return Case(f"program {seed}", text, data, writer.monitor + writer.latent, inits)
