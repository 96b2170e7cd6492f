"""Bytes to typed columns to arrays, and the column spec that travels with a model."""
