"""Woodlot: a REST service for random forests."""
