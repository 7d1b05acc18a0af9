import numpy as np
from building import assert_mean, build, computed, refusal, sample
from numpy.testing import assert_allclose
from scipy import stats


def test_density_cumulative_and_deviance_of_a_node():
    code = """
        for (i in 1:2) {
            y[i] ~ dnorm(m * i, 4) T(0,)
            f[i] <- density(y[i], y[i]);  F[i] <- cumulative(y[i], 0.5);  d[i] <- deviance(y[i], 2)
        }
        outside <- density(y[1], -1) + cumulative(y[1], -1)
        v[1:2] ~ ddirch(c(2, 3));  joint <- density(v[], c(0.3, 0.7))
        m ~ dnorm(0, 1)"""
    found = computed(code, {"y": [1, 2]}, at={"m": 0.6, "v": [0.5, 0.5]})
    law = stats.truncnorm(np.array([-1.2, -2.4]), np.inf, [0.6, 1.2], 0.5)
    assert_allclose(found["f"], law.pdf([1, 2]))
    assert_allclose(found["F"], law.cdf(0.5))
    assert_allclose(found["d"], -2 * law.logpdf(2))
    assert found["outside"] == 0
    assert_allclose(found["joint"], stats.beta(2, 3).pdf(0.3))


def test_replicates_and_p_values():
    code = """
        for (i in 1:2) {
            m[i] ~ dnorm(0, 1);  twice[i] <- 2 * m[i];  y[i] ~ dnorm(twice[i], 0.25)
            post[i] <- replicate.post(y[i]);  prior[i] <- replicate.prior(y[i])
            p[i] <- post.p.value(y[i]);  q[i] <- prior.p.value(y[i])
        }
        n[1:3] ~ dmulti(c(1, 1, 2), 8);  again[1:3] <- replicate.postM(n[])"""
    fit = sample(code, {"y": [4, -2], "n": [2, 2, 4]})
    for i, y in enumerate([4, -2]):
        assert_mean(fit["post"][..., i], y / 2, effective=2000)
        assert_mean(fit["prior"][..., i] ** 2, 8)
        assert_mean(fit["p"][..., i], stats.norm(y / 2, 6**0.5).cdf(y), effective=2000)
        assert_mean(fit["q"][..., i], stats.norm(0, 8**0.5).cdf(y))
    assert (fit["again"].sum(axis=-1) == 8).all()
    assert_mean(fit["again"][..., 2], 4)


def test_a_replicate_needs_a_node_and_feeds_no_distribution():
    assert "a, which has none" in refusal("a <- 1  b <- replicate.post(a)")
    assert "cannot draw a from dflat" in refusal("a ~ dflat()  b <- replicate.post(a)")
    assert "for output only" in refusal("a ~ dexp(1)  b ~ dexp(replicate.post(a))")


def test_deviance_counts_observations_and_censored_intervals():
    code = "r ~ dexp(1)  for (i in 1:3) { t[i] ~ dexp(r) C(c[i],) }"
    data = {"t": [1, 2, np.nan], "c": [0, 0, 4]}
    wanted = -2 * (2 * np.log(0.5) - 0.5 * 7)
    assert "deviance" not in build(code, data).variables
    assert_allclose(computed(code, data, {"r": 0.5}, deviance=True)["deviance"], wanted)
    assert_allclose(computed(code + "half <- deviance / 2", data, {"r": 0.5})["half"], wanted / 2)
    assert computed(code + "deviance <- 3", data, deviance=True)["deviance"] == 3
    assert "for output only" in refusal(code + "z ~ dnorm(deviance, 1)", data)
