"""Numerical routines over a function that the model's text defines: ODEs, integrals and roots."""
