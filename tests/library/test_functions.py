"""Every function, through model text: on data, as machine code, and differentiated."""

import math

import numpy as np
import pytest
from library_bench import Bench
from numpy.testing import assert_allclose
from scipy import linalg, optimize, special, stats

from pybugs import BugsError, Model
from pybugs.library import DISTRIBUTIONS, FUNCTIONS
from pybugs.library.function import broadcast
from pybugs.library.refused import REFUSED, refusal

V, W = np.array([0.3, 0.9, 0.1, 0.6]), np.array([2, -1, 0.5, 4])
P = np.array([[2, 0.6, -0.3], [0.6, 1, 0.2], [-0.3, 0.2, 3]])
A = np.array([[-4, 3, 0.5], [1, -2.5, 7], [0.2, -1.5, 1]])
GRID = np.linspace(0, 30, 3001) ** 1.5
CHAIN = ([0.5, 0.5, 0.5, 0.5], [2, 1, 3, 2], [1, 2, 1], [1, 1, 1])


class Fixed:
    """An argument that is data in every test, or in which the function is not smooth."""

    def __init__(self, value):
        self.value = value


def same(names, reference, *args):
    return [(name, args, reference) for name in names.split()]


SMOOTH = [
    *(
        (name, (0.4,), getattr(math, name))
        for name in "exp log sqrt sin cos tan sinh cosh tanh".split()
    ),
    *(
        (prefix + name, (1.4 if name == "cosh" else 0.4,), getattr(math, f"a{name}"))
        for name in "sin cos tan sinh cosh tanh".split()
        for prefix in ("a", "arc")
    ),
    ("abs", (W,), abs),
    ("pow", (V, W), np.power),
    ("weight", (V, Fixed(W)), lambda x, w: x),
    ("logit", (V,), special.logit),
    ("ilogit", (W,), special.expit),
    ("phi", (W,), special.ndtr),
    ("probit", (V,), special.ndtri),
    ("cloglog", (V,), lambda p: np.log(-np.log(1 - p))),
    ("icloglog", (W,), lambda x: 1 - np.exp(-np.exp(x))),
    ("softplus", (W,), lambda x: np.logaddexp(0, x)),
    ("loggam", (30 * V,), special.gammaln),
    ("logfact", (V,), lambda x: special.gammaln(x + 1)),
    ("ifelse", (Fixed([0, 1, 2, 0]), V, W), np.where),
    ("dsum", (V, W, 3), lambda a, b, c: a + b + c),
    ("gammap", (2.5, 10 * V), special.gammainc),
    ("kepler", (2.0, 0.7), lambda m, e: optimize.brentq(lambda u: u - e * np.sin(u) - m, 0, 4)),
    ("sum", (A, V, 2), lambda *x: sum(map(np.sum, x))),
    ("sum", (np.arange(400.0),), np.sum),
    ("prod", (1 + np.arange(40) / 50,), np.prod),
    ("max", (np.sin(np.arange(40)), 0.2), lambda v, x: v.max()),
    ("min", (V, W), lambda v, w: w.min()),
    ("mean", (A,), np.mean),
    ("sd", (W,), lambda v: v.std(ddof=1)),
    ("geometric.mean", (V,), stats.gmean),
    *same("inprod inprod2", np.dot, V, W),
    ("%*%", (A, P), np.matmul),
    ("sort", (W,), np.sort),
    ("ranked", (W, Fixed(3)), lambda v, k: 2),
    ("inverse", (P,), np.linalg.inv),
    ("inverse", (P, Fixed(1), Fixed(3)), lambda p, i, j: np.linalg.inv(p)[0, 2]),
    ("logdet", (P,), lambda p: np.linalg.slogdet(p)[1]),
    ("eigen.vals", (P,), np.linalg.eigvalsh),
    ("mexp", (A,), linalg.expm),
    ("mexp", (A / 100,), linalg.expm),
    ("matrix.pow", (A, Fixed(5)), lambda a, k: np.linalg.matrix_power(a, 5)),
    ("t", (A[:2],), np.transpose),
    ("c", (A, 2, V), lambda a, x, v: np.r_[a.T.ravel(), x, v]),
    ("rep", (V, Fixed(2)), lambda v, n: np.tile(v, 2)),
    ("rep", (V, Fixed([1, 0, 3, 2])), lambda v, n: np.repeat(v, [1, 0, 3, 2])),
    ("stick_breaking", ([0.5, 0.2, 0.25],), lambda v: [0.5, 0.1, 0.1, 0.3]),
    ("cubic_spline", (2.0, [1, 2, 3, 4, 5, 6], [1.5, 3]), lambda *_: 1 + 4 + 12 + 32 + 5 / 8),
    *(("interp.lin", (x, Fixed(GRID), Fixed(np.sin(GRID))), np.interp) for x in (-1, 77.7, 900)),
    *(("interp.lin", (x, np.sort(V), W), np.interp) for x in (-1, 0.45, 2)),
    *same("dnorm pdf.norm", lambda x, mu, tau: stats.norm.pdf(x, mu, tau**-0.5), W, 1, V),
    *same("pgamma cdf.gamma", lambda x, a, r: stats.gamma.cdf(x, a, 0, 1 / r), W, 2, 3),
    ("qbeta", (V, 2, 3), stats.beta.ppf),
    ("logdensity.dexp", (W, 1, 2), lambda x, mu, tau: stats.laplace.logpdf(x, mu, 1 / tau)),
    ("dev.pois", (Fixed(3), V), lambda x, m: -2 * stats.poisson.logpmf(x, m)),
    ("rel.gpz", (V, 2, 3), lambda x, a, t: np.exp(-t / a * np.expm1(a * x))),
    ("haz.gpz", (V, 2, 3), lambda x, a, t: t * np.exp(a * x)),
    ("pf", (V, 3, 4), stats.f.cdf),
    (
        "logdensity.mnorm",
        (V[:3], W[:3], P),
        lambda x, mu, p: stats.multivariate_normal(mu, np.linalg.inv(p)).logpdf(x),
    ),
]
STEPPED = [
    ("step", ([-1e-9, 0, 2],), [0, 1, 1]),
    ("round", ([-2.5, -0.6, 0.5, 2.5],), [-2, -1, 1, 3]),
    ("trunc", ([-2.7, 2.7],), [-2, 2]),
    ("equals", ([0.1 + 0.2, 1 + 1e-9], [0.3, 1]), [1, 0]),
    ("dround", ([0.5, 1.5, 1.26], [0, 0, 1]), [0, 2, 1.3]),
    ("dinterval", (2, [1, 2, 3]), 1),
    ("order", ([3, 1, 3, 2],), [2, 4, 1, 3]),
    ("rank", ([3, 1, 3, 2],), [3, 1, 4, 2]),
    ("rank", ([3, 1, 3, 2], 1), 4),
    ("length", (A,), 9),
    ("dim", (A[:2],), [2, 3]),
    ("pi", (), math.pi),
    ("%%", ([7, -7], 3), [1, 2]),
    ("%/%", ([7, -7], 3), [2, -3]),
    ("min.bound", tuple(map(Fixed, CHAIN)), -(2**0.5)),
    ("max.bound", tuple(map(Fixed, CHAIN)), 2**0.5),
    ("qbin", ([0, 0.25, 0.26, 0.75, 1, 1.1], 0.5, 2), [0, 0, 1, 1, 2, np.nan]),
    ("qnorm", ([0, 1], 0, 1), [-np.inf, np.inf]),
    ("dbern", ([0, 0.5, 1, 2], 0.3), [0.7, 0, 0.3, 0]),
    ("punif", ([-1, 0.5, 3, 1], 0, [2, 2, 2, -1]), [0, 0.25, 1, np.nan]),
    ("dhyper", (2, Fixed(6), Fixed(5), Fixed(20), 1), stats.hypergeom(20, 6, 5).pmf(2)),
]


def plain(args):
    return [np.asarray(arg.value if isinstance(arg, Fixed) else arg, float) for arg in args]


def on_unknowns(bench, name, args):
    """Two rows of the function, of cells where it takes them."""
    function = next(f for f in FUNCTIONS[name] if f.accepts(len(args)))
    makers = (bench.fixed if isinstance(arg, Fixed) else bench.unknown for arg in args)
    tensors = [make([value, value]) for make, value in zip(makers, plain(args))]
    if function.elementwise and tensors:
        spread = broadcast(tensors)
        result = spread[0].like(function.formula(*(one.expr for one in spread)))
    else:
        result = function.formula(*tensors)
    return tensors, bench.keep(result, 2)


def on_data(name, args):
    data = {f"a{k}": value for k, value in enumerate(plain(args))}
    call = f"{name}({', '.join(data)})" if name[0].isalpha() else f" {name} ".join(data)
    graph = Model(f"y <- {call}\nz ~ dnorm(0, 1)", data).graph
    return graph.memory.value[graph.variables["y"].cells]


def test_every_function_has_a_case():
    tried = {name for name, *_ in SMOOTH + STEPPED}
    written = {name for name, readings in FUNCTIONS.items() if not readings[0].derived}
    assert not {name for name in written - tried - {"negate"} if name[0].isalpha()}


@pytest.mark.parametrize(("name", "args", "reference"), SMOOTH, ids=[c[0] for c in SMOOTH])
def test_values_and_gradients(name, args, reference):
    wanted, bench, random = np.ravel(reference(*plain(args))), Bench(), np.random.default_rng(1)
    assert_allclose(on_data(name, args), wanted, rtol=1e-9)
    tensors, cells = on_unknowns(bench, name, args)
    assert_allclose(bench.compiled()()[cells], np.tile(wanted, 2), rtol=1e-9)
    directions = []
    for tensor, arg in zip(tensors, args):
        if not isinstance(arg, Fixed):
            direction = random.random((2, *np.shape(arg)))
            directions.append((tensor, direction + direction.mT if arg is P else direction))
    bench.check_gradient(cells, directions)


@pytest.mark.parametrize(("name", "args", "wanted"), STEPPED, ids=[c[0] for c in STEPPED])
def test_values(name, args, wanted):
    bench = Bench()
    cells = on_unknowns(bench, name, args)[1]
    assert_allclose(bench.compiled()()[cells], np.tile(wanted, 2))
    if not np.isnan(wanted).any():
        assert_allclose(on_data(name, args), np.ravel(wanted))


def test_refused_names_are_refused_with_advice():
    for name in " ".join(REFUSED).replace("*", "x").split():
        assert name not in FUNCTIONS and name not in DISTRIBUTIONS and refusal(name)
    with pytest.raises(BugsError, match="dcat2 is not supported; use dcat"):
        Model("x ~ dcat2(p[])", {"p": V})


def test_interpolation_warns_outside_its_grid_and_refuses_a_falling_one():
    text = "y ~ dnorm(interp.lin(5, xs[], ys[]), 1)"
    (warning,) = Model(text, {"xs": [1, 2], "ys": [3, 4]}).graph.scope.warnings
    assert "5 is outside the grid" in warning
    with pytest.raises(BugsError, match="must increase"):
        Model(text, {"xs": [2, 1], "ys": [3, 4]})


def test_many_rows_share_each_long_table():
    grid, x = np.arange(10_000.0), np.linspace(0, 9999, 6000)
    text = "for (i in 1:6000) { for (k in 1:2) { y[k, i] <- interp.lin(x[i], grid[], v[k, ]) } }"
    graph = Model(text + "z ~ dnorm(0, 1)", {"x": x, "grid": grid, "v": [2 * grid, -grid]}).graph
    assert_allclose(graph.memory.value[graph.variables["y"].cells], np.r_[2 * x, -x])
