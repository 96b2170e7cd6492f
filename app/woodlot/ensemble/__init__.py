"""A model's arithmetic: forests, a linear trend and a calibration. Arrays in, arrays out."""
