"""Plots, the drawing of the graph, and the report. They need matplotlib."""
