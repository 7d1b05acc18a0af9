"""The release, which saved fits record."""

__version__ = "0.1.0"
