"""JSON replies, written straight from arrays."""

from collections.abc import Mapping
from typing import Any

from fastapi import Response

from woodlot.model.operations.replies import Reply
from woodlot.results import to_json

__all__ = ["Reply", "json_reply", "to_json"]


def json_reply(content: Any, status_code: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(content), status_code, headers, "application/json")
