"""What an operator needs around the API: access control, metrics, logs and model export."""

from woodlot.server.api.operations.launch import launching
from woodlot.server.api.operations.logs import request_id
from woodlot.server.api.operations.middleware import wrap
from woodlot.server.api.operations.routes import router

__all__ = ["launching", "request_id", "router", "wrap"]
