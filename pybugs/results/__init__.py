"""Summaries, diagnostics and exports of draws."""
