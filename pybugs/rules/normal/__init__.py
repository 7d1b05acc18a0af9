"""Integrating out the cells that are jointly normal."""
