"""Which rules a sweep is made of, and linking their updates into it."""
