"""The density of a model, and what can be learnt of it without choosing a sampler."""
