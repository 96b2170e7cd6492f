"""The Open Inference Protocol's REST routes (KServe V2)."""

from woodlot.server.api.inference.routes import SHORTCUT, probes, router

__all__ = ["SHORTCUT", "probes", "router"]
