"""Unknowns that constraints tie, so that none can move alone."""
