"""The release, which saved fits record."""

__version__ = "0.2.0"
