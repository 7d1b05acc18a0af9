"""Finding the modes, spikes and plateaus of a posterior, and jumping between them."""
