"""The parts of the search for starting values; `engine.start` puts them together."""
