"""What an operator needs around the API: access control, metrics, logs and model export."""

from woodlot.server.api.operations.middleware import Operations as wrap  # noqa: N813
from woodlot.server.api.operations.routes import router

__all__ = ["router", "wrap"]
