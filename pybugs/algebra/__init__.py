"""Expressions over the rows of a plate, and the steps that compute them into a state vector."""
