"""Rules that integrate nodes out of a density, and draw them again afterwards."""
