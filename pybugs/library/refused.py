"""Names that other BUGS programs know and pybugs refuses, each with what to use instead."""

from fnmatch import fnmatchcase

_BY_HAND = "write its log density and use dloglik, or define it with pybugs.custom"
_GENOTYPES = "use dcat with a table of genotype probabilities"

# Each key lists names, in which * stands for anything.
REFUSED = {
    "dcat2": "use dcat",
    "dHalfT": "use dt(0, tau, k) T(0,)",
    "dHazard": "write the log hazard less the cumulative hazard, and use dloglik",
    "dweibPH": "use dweib(shape, rate) with log(rate) as the linear predictor",
    "dflex.wish": "use dwish or dscaled.wishart",
    "dlike.emp dprior.emp": "fit both stages as one model, with cut() if need be",
    "founder mendelian recessive pdf.founder pdf.mendelian pdf.recessive": _GENOTYPES,
    "rand.walk": "use drw1 or car.normal",
    "stoch.trend": "write x[t] ~ dnorm(2 * x[t-1] - x[t-2], tau)",
    "re.normal": "use dnorm in a loop",
    "re.normal.cons": "use dnorm in a loop and subtract the mean",
    "GPexp": "use spatial.exp with y all 0, or dmnorm.vcov",
    "line.pred line.unipred": "use spatial.pred or spatial.unipred with y all 0",
    "dSystem dweib_dexp": _BY_HAND,
    "dexp.ext cdf.exp.ext pdf.exp.ext rel.exp.ext haz.exp.ext": _BY_HAND,
    "dgampois": "use dnegbin(r / (r + mean), r)",
    "co.selection* jump.*": "multiply each coefficient by an indicator from dbern",
    "*.spline.c *.spline.d spline.pred.*": (
        "fix the knots and use cubic_spline, or inprod with a basis given as data"
    ),
    "pk*": "write the compartment model's formula, or its equations with ode",
    "diffLC diffLCFD diffLCmapFD diffFD": "remove it; it only probes MultiBUGS's derivatives",
    "diff LC classify map": "remove it, or write out the formula that you mean",
}


def refusal(name: str) -> str | None:
    """The reason to give, if an unknown name is one that is refused on purpose."""
    for patterns, instead in REFUSED.items():
        if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
            return f"{name} is not supported; {instead}"
    return None
