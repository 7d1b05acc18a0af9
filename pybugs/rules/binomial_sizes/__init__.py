"""Summing out Poisson counts that are seen only through binomials."""
