"""Summing out labels and hidden Markov chains."""
