"""Timed requests go through the standard library's client, which adds the least time of its own."""

import http.client
import json
from typing import Any

from benchmarks.server import Server

CSV, JSON, PARQUET = "text/csv", "application/json", "application/vnd.apache.parquet"


class Connection:
    def __init__(self, server: Server) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", server.port)
        self._connection.connect()

    def post(self, path: str, body: bytes, media_type: str, accept: str | None = None) -> bytes:
        """By default, the reply is asked for in the body's format."""
        self._connection.request("POST", path, body, {"Content-Type": media_type, "Accept": accept or media_type})
        reply = self._connection.getresponse()
        content = reply.read()
        if reply.status not in (200, 201):
            raise RuntimeError(content)
        return content

    def post_for_json(self, path: str, body: bytes, media_type: str) -> Any:
        return json.loads(self.post(path, body, media_type, JSON))
