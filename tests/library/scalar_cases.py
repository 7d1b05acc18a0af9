"""For each scalar distribution, an independent reference and the parameters to try."""

import numpy as np
from scipy import integrate, linalg, special
from scipy import stats as st


class Survival:
    """A law given by its survival function; the density is that function's complex-step slope."""

    def __init__(self, survival):
        self.sf = survival

    def cdf(self, x):
        return 1 - self.sf(x)

    def logpdf(self, x):
        return np.log(-self.sf(x + 1e-40j).imag / 1e-40)


class Stable:
    """By inverting the characteristic function."""

    def __init__(self, alpha, beta, location, scale):
        self.alpha, self.eta = alpha, beta * min(alpha, 2 - alpha) * np.pi / 2
        self.location, self.scale = location, scale

    def _integral(self, x, part):
        """Along a ray, turned by `arc` into the half plane in which the integrand decays."""
        z = (x - self.location) / self.scale
        arc = np.sign(z) * min((np.pi / 2 - np.sign(z) * self.eta) / self.alpha / 2, 1)

        def integrand(u):
            t = np.exp(u - 1j * arc)
            return part(t, np.exp(-1j * t * z - t**self.alpha * np.exp(-1j * self.eta)))

        return integrate.quad(integrand, -80, 25, points=range(-20, 9), limit=500)[0], arc

    def pdf(self, x):
        return self._integral(x, lambda t, value: (t * value).real)[0] / np.pi / self.scale

    def logpdf(self, x):
        return np.log(self.pdf(x))

    def cdf(self, x):
        total, arc = self._integral(x, lambda t, value: value.imag)
        return 0.5 + (arc - total) / np.pi


class Mixture:
    def __init__(self, mu, tau, w):
        self.parts, self.w = st.norm(mu, np.power(tau, -0.5)), np.divide(w, sum(w))

    def logpdf(self, x):
        return np.log(self.w @ self.parts.pdf(x))

    def cdf(self, x):
        return self.w @ self.parts.cdf(x)


def table(weights):
    return st.rv_discrete(values=(np.arange(len(weights)) + 1, np.divide(weights, sum(weights))))


def ordered(cdf):
    return lambda mu, c: table(np.diff([0, *cdf(np.subtract(c, mu)), 1]))


SHAPES = [(0.4, 2.5), (1, 1), (3.5, 0.6)]
PLACES = [(0, 1), (-3, 0.04), (12, 30)]
CUTS = [(0.3, [-1, 0.5, 2]), (-2, [-3, -2.5, 4])]
RATES = [[-0.5, 0.3, 0.2], [1, -3, 2], [0.1, 0.2, -0.3]]
EXTREMES = [(1, 2, 0.3), (-1, 0.5, -0.4), (0, 1, 0), (0, 1, 1e-10)]

# "name", or "name/arity" where a name has several: (reference, parameter sets)
SCALARS = {
    "dbern": (st.bernoulli, [(0.3,), (0.9,)]),
    "dbin": (lambda p, n: st.binom(n, p), [(0.3, 10), (0.98, 2000), (0.5, 1), (0.4, 0)]),
    "dcat": (table, [([0.2, 0.5, 0.3],), ([3, 1, 6],)]),
    "dpois": (st.poisson, [(0.2,), (7,), (5000,)]),
    "dnegbin": (lambda p, r: st.nbinom(r, p), [(0.3, 4), (0.9, 0.3), (0.02, 150.5)]),
    "dgeom0": (lambda p: st.geom(p, loc=-1), [(0.3,), (0.001,)]),
    "dgeom1": (st.geom, [(0.3,), (0.95,)]),
    "dhyper.bugs": (
        lambda n, m, total, psi: st.nchypergeom_fisher(total, n, m, psi),
        [(6, 5, 20, 2), (70, 50, 100, 0.3)],
    ),
    "dhyper.jags": (
        lambda n1, n2, m, psi: st.nchypergeom_fisher(n1 + n2, n1, m, psi),
        [(6, 14, 5, 2), (70, 30, 50, 1)],
    ),
    "dzipf": (st.zipf, [(2.5,), (6,)]),
    "dbetabin": (lambda a, b, n: st.betabinom(n, a, b), [(0.4, 2, 10), (30, 20, 100)]),
    "dordered.logit": (ordered(special.expit), CUTS),
    "dordered.probit": (ordered(special.ndtr), CUTS),
    "dmstate": (
        lambda start, t, q: table(linalg.expm(t * np.array(q))[start - 1]),
        [(1, 0.7, RATES), (2, 15, RATES)],
    ),
    "dpois.conv": (lambda m: st.poisson(sum(m)), [([1, 2.5, 0.1],), ([40, 3, 9],)]),
    "dnorm": (lambda mu, tau: st.norm(mu, tau**-0.5), PLACES),
    "dlnorm": (lambda mu, tau: st.lognorm(tau**-0.5, scale=np.exp(mu)), PLACES),
    "dt": (lambda mu, tau, k: st.t(k, mu, tau**-0.5), [(0, 1, 1), (2, 0.3, 4.5), (-1, 9, 1e4)]),
    "dnt": (
        lambda mu, tau, k: st.nct(k, mu * tau**0.5, scale=tau**-0.5),
        [(1, 1, 1), (-2, 4, 6), (0.5, 0.3, 300), (12, 1, 3)],
    ),
    "dlogis": (lambda mu, tau: st.logistic(mu, 1 / tau), PLACES),
    "ddexp": (lambda mu, tau: st.laplace(mu, 1 / tau), PLACES),
    "dexp": (lambda r: st.expon(scale=1 / r), [(0.01,), (3,)]),
    "dgamma": (lambda a, r: st.gamma(a, scale=1 / r), [*SHAPES, (4000, 10)]),
    "dgen.gamma": (lambda a, r, b: st.gengamma(a, b, scale=1 / r), [(0.5, 2, 3), (4, 0.3, 0.7)]),
    "dchisqr": (st.chi2, [(1,), (2,), (30.5,)]),
    "dnchisqr": (st.ncx2, [(1, 0.5), (4, 10), (30, 400)]),
    "df/2": (st.f, [(1, 3), (2, 7), (40, 25)]),
    "df/4": (lambda n, m, mu, tau: st.f(n, m, mu, tau**-0.5), [(3, 3, -1, 4), (9, 7, 2, 0.1)]),
    "dbeta": (st.beta, [*SHAPES, (900, 300)]),
    "dunif": (lambda a, b: st.uniform(a, b - a), [(0, 1), (-30, 4)]),
    "dpar": (lambda a, c: st.pareto(a, scale=c), SHAPES),
    "dweib": (lambda v, r: st.weibull_min(v, scale=r ** (-1 / v)), SHAPES),
    "dweib3": (
        lambda v, r, x0: st.weibull_min(v, x0, r ** (-1 / v)),
        [(1.5, 2, 3), (4, 0.1, -2)],
    ),
    "dgev": (lambda mu, sigma, eta: st.genextreme(-eta, mu, sigma), EXTREMES),
    "dgpar": (lambda mu, sigma, eta: st.genpareto(eta, mu, sigma), EXTREMES),
    "dtriang": (lambda a, b, c: st.triang((b - a) / (c - a), a, c - a), [(0, 1, 3), (-4, 1.9, 2)]),
    "dtrap": (
        lambda a, b, c, d: st.trapezoid((b - a) / (d - a), (c - a) / (d - a), a, d - a),
        [(0, 1, 3, 7), (-4, 0.1, 1, 2)],
    ),
    "dstable": (
        Stable,
        [
            (1.5, 0.5, 1, 2), (1.1, -0.8, 0, 1), (1.97, 0.2, -3, 0.1), (0.6, 0.3, 0, 1),
            (1.01, 0.4, 0, 1), (0.95, -0.5, 0, 1),
        ],
    ),
    "dpolygene": (
        lambda a, b, tau: st.norm((a + b) / 2, (2 * tau) ** -0.5),
        [(1, 4, 0.3), (-2, 0, 5)],
    ),
    "dscaled.gamma": (lambda a, k: st.f(k, 1, scale=a**-2), [(5, 1), (0.3, 4)]),
    "dnormmix": (Mixture, [([-2, 0, 5], [1, 9, 0.2], [1, 2, 1]), ([1, 2, 3], [4] * 3, [5, 1, 1])]),
    "dbs": (lambda a, b: st.fatiguelife(a, scale=b), SHAPES),
    "dburrX": (lambda a, r: st.exponweib(a, 2, scale=1 / r), SHAPES),
    "dburrXII": (lambda a, b: st.burr12(b, a), SHAPES),
    "dexp.power": (lambda a, r: st.exponpow(a, scale=1 / r), SHAPES),
    "dexp.weib": (lambda a, t: st.exponweib(t, a), SHAPES),
    "dext.exp": (lambda a, r: Survival(lambda x: a / (np.exp(r * x) - 1 + a)), SHAPES),
    "dext.weib": (lambda a, r: Survival(lambda x: r / (np.exp(x**a) - 1 + r)), SHAPES),
    "dflex.weib": (lambda a, b: Survival(lambda x: np.exp(-np.exp(a * x - b / x))), SHAPES),
    "dgen.exp": (lambda a, r: st.exponweib(a, 1, scale=1 / r), SHAPES),
    "dgp.weib": (lambda a, t: Survival(lambda x: np.exp(1 - (1 + x**a) ** t)), SHAPES),
    "dgpz": (lambda a, t: st.gompertz(t / a, scale=1 / a), SHAPES),
    "dgumbel": (lambda a, tau: st.gumbel_r(a, 1 / tau), PLACES),
    "dinv.gauss": (lambda mu, r: st.invgauss(mu / r, scale=r), SHAPES),
    "dinv.weib": (lambda b, r: st.invweibull(b, scale=r), SHAPES),
    "dlin.fr": (lambda a, b: Survival(lambda x: np.exp(-a * x - b * x**2 / 2)), SHAPES),
    "dlogistic.exp": (lambda a, r: Survival(lambda x: 1 / (1 + np.expm1(r * x) ** a)), SHAPES),
    "dlog.logis": (lambda b, t: st.fisk(b, scale=t), SHAPES),
    "dlog.weib": (st.gumbel_l, PLACES),
    "dweib.modified": (
        lambda a, b, r: Survival(lambda x: np.exp(-a * x**b * np.exp(r * x))),
        [(0.5, 0.6, 0.2), (2, 3, 0.01)],
    ),
}  # fmt: skip
