"""Uvicorn's HTTP connection, taught to decline upgrades and to deal with clients that stall or leave."""

import asyncio
from typing import ClassVar, cast

import httptools
from starlette.requests import ClientDisconnect
from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from woodlot.errors import UnavailableError, WoodlotError
from woodlot.server.jobs.stopping import stop_signal

# The scope's key for a function that takes the rest of a body as it arrives. Uvicorn would copy each piece twice, and
# stop reading until the route has had its turn.
BODY_SINK = "woodlot.body_sink"
SECONDS_TO_DRAIN = 25  # after SIGTERM. Kubernetes allows 30 before it kills

_STALL_SECONDS_WHILE_DRAINING = 3
_LEAST_PROGRESS_BYTES = 1024  # so that a byte now and then doesn't hold a request open
_CHECKS_PER_TIMEOUT = 6


class StalledError(WoodlotError):
    """The client stopped sending in the middle of its request."""


class Connection(HttpToolsProtocol):
    stall_seconds: ClassVar[float] = 30

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._is_draining = False
        self._checked: object = None  # the request that the last check saw
        self._n_received = self._n_unsent = 0  # bytes, since and at the last progress
        self._progress_time = self.loop.time()
        self._next_check = self.loop.call_later(self.stall_seconds / _CHECKS_PER_TIMEOUT, self._check_progress)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        self._stop_request(ClientDisconnect())
        super().connection_lost(exc)

    def shutdown(self) -> None:
        super().shutdown()
        self._is_draining = True
        self._next_check.cancel()
        self._check_progress()
        self.loop.call_later(SECONDS_TO_DRAIN, self._stop_request, stopping())

    def data_received(self, data: bytes | memoryview) -> None:
        self._n_received += len(data)
        self._unset_keepalive_if_required()
        while data:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserError:
                self.send_400_response("Invalid HTTP request received.")
                return
            except httptools.HttpParserUpgrade as upgrade:
                if self.scope["method"] == "CONNECT":
                    self.send_400_response("This server is not a proxy.")
                    return
                data = self._without_upgrade() + data[upgrade.args[0] :]
                self.parser = httptools.HttpRequestParser(self)

    def on_body(self, body: bytes) -> None:
        (self.scope.get(BODY_SINK) or super().on_body)(body)  # type: ignore[operator]

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if not self.pipeline:
            self.flow.resume_reading()  # or the client's leaving would go unnoticed

    def become_idle(self) -> None:
        """After a reply that went past Uvicorn: as a new connection, which `_check_progress` will close in time."""
        self.scope = self.cycle = None  # type: ignore[assignment]
        self._checked = self

    def _should_upgrade(self) -> bool:
        """Makes Uvicorn pass over a request that offers an upgrade, until `data_received` has parsed it again."""
        return True

    def _without_upgrade(self) -> bytes:
        """The request's head. Java's client and `curl --http2` offer h2c, and the parser then skips the body."""
        lines = [b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())]
        lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([*lines, b"", b""])

    def _check_progress(self) -> None:
        allowed = min(self.stall_seconds, _STALL_SECONDS_WHILE_DRAINING) if self._is_draining else self.stall_seconds
        self._next_check = self.loop.call_later(allowed / _CHECKS_PER_TIMEOUT, self._check_progress)
        now, n_unsent = self.loop.time(), self.transport.get_write_buffer_size()
        has_moved = self._n_received >= _LEAST_PROGRESS_BYTES or n_unsent != self._n_unsent
        is_same_request, self._checked = self._checked is self.scope, self.scope
        if has_moved or not is_same_request or not (n_unsent or self._awaits_request()):
            self._progress_time, self._n_received, self._n_unsent = now, 0, n_unsent
        elif now - self._progress_time >= (allowed if self.scope else self.timeout_keep_alive):
            detail = f"The request stalled for {allowed:g} seconds (WOODLOT_CLIENT_TIMEOUT_SECONDS). Send it again."
            error = stopping() if self._is_draining else StalledError("request_timeout", detail)
            if n_unsent or not self._stop_request(error):
                self.transport.abort()

    def _awaits_request(self) -> bool:
        """Whether it is the client's turn: it owes a first request, or the rest of one."""
        cycle = self.cycle
        if self.flow.read_paused:
            return False
        if cycle is None or cycle.scope is not self.scope:
            return True
        is_idle = self.timeout_keep_alive_task is not None
        return not is_idle and (cycle.response_complete or (cycle.more_body and not cycle.waiting_for_100_continue))

    def _stop_request(self, error: Exception) -> bool:
        """Whether a route was waiting, and will now answer with the error."""
        if self.cycle is None or self.cycle.response_started:
            return False
        self.cycle.keep_alive = False
        return stop_signal(cast(Scope, self.cycle.scope)).set(error)


def stopping() -> UnavailableError:
    return UnavailableError("server_stopping", "The server is shutting down. Send the request again.")
