"""SQL records and model files."""
