"""Small requests, answered in a callback of the event loop. A task, an event and a timer cost as much as a forest."""

import re
from collections import deque
from typing import Any, ClassVar

from starlette.types import Message
from uvicorn.protocols.http.httptools_impl import STATUS_LINE

from woodlot.server.api.connection import Connection
from woodlot.server.api.intake import SMALL_BODY_BYTES

WHOLE_BODY = "woodlot.whole_body"  # the scope's key, in a request that must be answered without waiting or not at all

_match_url = re.compile(rb"(/[\w./~-]+/(?:predict|infer|explain))(?:\?([^#]*))?").fullmatch
_MOST_REPLIES_HELD = 16


class QuickConnection(Connection):
    _complete: ClassVar[deque[QuickConnection]] = deque()  # those whose requests came in this turn of the loop

    _url_parts: re.Match[bytes] | None = None  # while a request is held back from Uvicorn
    _body = b""
    _is_complete = False
    _stays_open = True

    def on_message_begin(self) -> None:
        self._send(self._answer())  # the client did not wait for its last reply
        super().on_message_begin()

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
        if not self._url_parts:
            super().on_message_complete()
            return
        self._is_complete = True
        self._stays_open = self.parser.should_keep_alive() and self.parser.get_http_version() == "1.1"
        if not self._stays_open:  # the parser is about to forget that, and Uvicorn may yet need it
            self._send(self._answer())
            return
        if not self._complete:
            self.loop.call_soon(self._answer_complete)
        self._complete.append(self)

    def eof_received(self) -> None:
        self._send(self._answer())

    def shutdown(self) -> None:
        self._send(self._answer())
        if self._url_parts:  # Uvicorn would take the connection for idle, and close it
            self._hand_over()
        super().shutdown()

    def _answer_complete(self) -> None:
        """A system call leaves the processor's caches cold, so requests run in a row and their replies follow."""
        waiting = [self._complete.popleft() for _ in range(min(len(self._complete), _MOST_REPLIES_HELD))]
        if self._complete:
            self.loop.call_soon(self._answer_complete)
        for connection, reply in [(connection, connection._answer()) for connection in waiting]:
            connection._send(reply)

    def _hand_over(self) -> None:
        self._url_parts = None
        super().on_headers_complete()
        super().on_body(self._body)

    def _may_hold_back(self) -> bool:
        parser = self.parser
        return (
            parser.get_method() == b"POST"
            and (self.cycle is None or self.cycle.response_complete)
            and not (self.expect_100_continue or self.flow.write_paused or parser.should_upgrade())
            and [name for name, _ in self.headers].count(b"host") == 1  # or else Uvicorn may refuse it
            and 0 < int(dict(self.headers).get(b"content-length", 0)) <= SMALL_BODY_BYTES
        )

    def _answer(self) -> bytes | None:
        """The reply to a complete request that is held back. If there is none to be had at once, Uvicorn takes it."""
        if not (self._is_complete and self._url_parts) or self.transport.is_closing():
            return None
        self._is_complete = False
        if not (sent := self._run_app(*self._url_parts.groups(b""))):
            self._hand_over()
            super().on_message_complete()
            return None
        self._url_parts, (start, body) = None, sent
        headers = b"\r\n".join(map(b": ".join, self.server_state.default_headers + start["headers"]))
        ending = b"\r\n\r\n" if self._stays_open else b"\r\nconnection: close\r\n\r\n"
        return b"".join((STATUS_LINE[start["status"]], headers, ending, body["body"]))

    def _run_app(self, path: bytes, query: bytes) -> list[Message]:
        """The whole application, access rules and all. It doesn't suspend, since `send` doesn't."""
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
        return sent

    def _send(self, reply: bytes | None) -> None:
        if reply is None:
            return
        self.transport.write(reply)
        if self._stays_open:
            self.become_idle()
        else:
            self.transport.close()
