"""Indicators and regression coefficients together: cluster moves and reversible jumps."""
