"""A model's report. The numbers come from the diagnostics; this package chooses, draws and explains them."""
