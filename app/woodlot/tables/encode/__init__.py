"""Cells and a column spec to arrays, and back."""
