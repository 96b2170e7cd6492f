"""The forest engine: arrays in, arrays out."""
