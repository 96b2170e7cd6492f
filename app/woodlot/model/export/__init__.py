"""A model as an ONNX file. Needs the `onnx` extra."""
