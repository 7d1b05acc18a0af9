import pytest

from pybugs.errors import Source
from pybugs.syntax import parse

DOUBT = "s <- sum(x[2:n+1])"


@pytest.mark.parametrize(
    ("code", "dialect"),
    [
        ("a ~ dunif(-1, 1.0E-3)  # a^2 = b", None),
        ("a < - 2", None),
        ("a ~ dnorm(0, 1) I(0, )", None),
        ("a ~ dnorm(m + 1, 1)", "JAGS"),
        ("a = 2", "JAGS"),
        ("a <- b^2", "JAGS"),
        ("a <- mean(x)", "JAGS"),
        ("a <- ifelse(b, 1, 2)", "JAGS"),
        ("a ~ dflat()", "BUGS"),
        ("a ~ dnorm(0, 1) C(0, )", "BUGS"),
        ("a ~ dnorm(m, 1) I(0, )  m ~ dnorm(0, 1)", "BUGS"),
        ("a ~ dflat()  b <- a^2", None),
    ],
)
def test_constructs_show_the_dialect(code, dialect):
    assert parse(Source("model", f"{DOUBT}  {code}")).dialect == dialect


def test_the_classic_header_outweighs_its_declarations():
    code = f"model old; const n = 3; var x[4]; {{ {DOUBT} }}"
    assert parse(Source("model", code)).dialect == "BUGS"


def test_brackets_leave_no_doubt():
    assert parse(Source("model", "a <- x[2:(n+1)]  b <- x[(2:n)+1]  c <- 1:n+1")).as_jags is None
