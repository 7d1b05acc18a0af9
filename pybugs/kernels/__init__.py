"""Expressions to machine code, and tables of calls to it."""
