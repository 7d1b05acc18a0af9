"""Variable selection: indicators that switch the coefficients of a regression."""
