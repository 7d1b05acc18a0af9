"""Coordinates in which random effects are nearly independent of their hyperparameters."""
