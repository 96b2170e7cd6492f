"""Cells to a column spec."""
