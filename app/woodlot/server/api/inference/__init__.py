"""The Open Inference Protocol's REST routes (KServe V2)."""
