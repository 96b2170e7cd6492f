"""Small predictions, answered inside the parser's callback. A task, an event and a timer cost as much as a forest."""

import re
from typing import Any

from starlette.types import Message
from uvicorn.protocols.http.httptools_impl import STATUS_LINE

from woodlot.server.api.connection import Connection
from woodlot.server.api.intake import SMALL_BODY_BYTES

WHOLE_BODY = "woodlot.whole_body"  # the scope's key, in a request that must be answered without waiting or not at all

_match_url = re.compile(rb"(/[\w./~-]+/(?:predict|infer))(?:\?([^#]*))?").fullmatch


class QuickConnection(Connection):
    _url_parts: re.Match[bytes] | None = None  # while a request is held back from Uvicorn
    _body = b""

    def on_headers_complete(self) -> None:
        if (url_parts := _match_url(self.url)) and self._may_hold_back():
            self._url_parts, self._body = url_parts, b""
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._url_parts:
            self._body += body
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if url_parts := self._url_parts:
            self._url_parts = None
            if self._answer(*url_parts.groups(b"")):
                return
            self._hand_over()
        super().on_message_complete()

    def shutdown(self) -> None:
        if self._url_parts:  # Uvicorn would take the connection for idle, and close it
            self._url_parts = None
            self._hand_over()
        super().shutdown()

    def _hand_over(self) -> None:
        super().on_headers_complete()
        super().on_body(self._body)

    def _may_hold_back(self) -> bool:
        parser = self.parser
        return (
            parser.get_method() == b"POST"
            and (self.cycle is None or self.cycle.response_complete)
            and not (self.expect_100_continue or self.flow.write_paused or parser.should_upgrade())
            and 0 < int(dict(self.headers).get(b"content-length", 0)) <= SMALL_BODY_BYTES
        )

    def _answer(self, path: bytes, query: bytes) -> bool:
        """Run the whole application, access rules and all. It doesn't suspend, since `send` doesn't."""
        sent: list[Message] = []

        async def send(message: Any) -> None:
            sent.append(message)

        scope: Any = {
            **self.scope,
            "method": "POST",
            "path": path.decode(),
            "query_string": query,
            WHOLE_BODY: self._body,
        }
        for _ in self.app(scope, None, send).__await__():
            raise RuntimeError("A shortcut may not wait.")
        if not sent:
            return False
        start, body = sent
        stays_open = self.parser.should_keep_alive() and self.parser.get_http_version() == "1.1"
        headers = b"\r\n".join(map(b": ".join, self.server_state.default_headers + start["headers"]))
        ending = b"\r\n\r\n" if stays_open else b"\r\nconnection: close\r\n\r\n"
        self.transport.write(b"".join((STATUS_LINE[start["status"]], headers, ending, body["body"])))
        if stays_open:
            self.become_idle()
        else:
            self.transport.close()
        return True
