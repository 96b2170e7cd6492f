"""Woodlot: a REST service for random forests."""

__version__ = "0.1.0"
