"""What an operator needs around the API: access control, metrics, logs and model export."""

from app.api.operations.launch import launching
from app.api.operations.logs import request_id
from app.api.operations.middleware import wrap
from app.api.operations.routes import router

__all__ = ["launching", "request_id", "router", "wrap"]
