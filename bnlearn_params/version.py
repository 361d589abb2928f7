"""The version of this release. The build reads it from here."""

__version__ = "0.3.0"
