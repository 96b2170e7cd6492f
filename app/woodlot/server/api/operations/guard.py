"""Decide whether a request may go on to the API."""

import functools
import hmac
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import Scope

from woodlot.server.access import AccessSettings, is_loopback
from woodlot.server.api.operations.sessions import CHALLENGE, Sessions, sign_in_page
from woodlot.server.api.problems import problem_reply

Headers = dict[bytes, bytes]

PROBES = {"/health", "/ready", "/v2/health/live", "/v2/health/ready"}
_READING_METHODS = {"GET", "HEAD", "OPTIONS"}
_REFUSALS = {
    "loopback_only": "With no key, this server answers its own machine only. "
    "Set WOODLOT_API_KEY, or WOODLOT_ALLOW_ANONYMOUS=true if something in front of it checks callers.",
    "foreign_host": "The Host header does not name this server. "
    "Call it as localhost, or add the name to WOODLOT_ALLOWED_HOSTS.",
    "cross_site_request": "A page from another site may not write to this server. "
    "Use the server's own page, or call it from code.",
}
_is_local_client = functools.lru_cache(maxsize=256)(is_loopback)


class Guard:
    def __init__(self, settings: AccessSettings, key: str | None) -> None:
        self.sessions = Sessions(key) if key else None
        self._key = (key or "").encode()
        self._local_only = key is None and not settings.allow_anonymous
        self._checks_host = self._local_only or bool(settings.allowed_hosts)
        self._allowed_hosts = {_host_name(host) for host in settings.allowed_hosts}
        self._knows_host = functools.lru_cache(maxsize=256)(self._is_allowed_host)

    def refusal(self, scope: Scope, headers: Headers) -> Response | None:
        if self._local_only:
            # The client is a remote one when a proxy on this machine forwards for it.
            if scope["client"] and not _is_local_client(scope["client"][0]):
                return _forbidden(scope, "loopback_only")
        elif scope["path"] in PROBES:
            return None
        if self._checks_host and not self._knows_host(headers.get(b"host", b"localhost")):
            return _forbidden(scope, "foreign_host")
        if self.sessions:
            if self._has_key(headers):
                return None
            if b"authorization" in headers or not self.sessions.accepts(headers.get(b"cookie", b"")):
                return _unauthorized(scope, headers)
        if scope["method"] not in _READING_METHODS and _is_cross_site(headers):
            return _forbidden(scope, "cross_site_request")
        return None

    def _has_key(self, headers: Headers) -> bool:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        return scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), self._key)

    def _is_allowed_host(self, header: bytes) -> bool:
        """A page whose name was repointed at this machine (DNS rebinding) still sends its own name as the host."""
        name = _host_name(header.decode("latin-1"))
        return bool(name) and (is_loopback(name) or name in self._allowed_hosts)


def _host_name(authority: str) -> str:
    """Lower case and without the port. Empty if malformed."""
    try:
        parts = urlsplit(f"//{authority}")
    except ValueError:
        return ""
    return (parts.hostname or "") if parts.netloc == authority and "@" not in authority else ""


def _is_cross_site(headers: Headers) -> bool:
    """Browsers say where a request comes from, and pages can't forge that. Other clients send neither header."""
    if b"sec-fetch-site" in headers:
        return headers[b"sec-fetch-site"] not in (b"same-origin", b"none")
    return b"origin" in headers and headers[b"origin"].partition(b"://")[2] != headers.get(b"host")


def _forbidden(scope: Scope, code: str) -> Response:
    return problem_reply(scope, 403, code, _REFUSALS[code])


def _unauthorized(scope: Scope, headers: Headers) -> Response:
    if scope["method"] == "GET" and b"text/html" in headers.get(b"accept", b""):
        return sign_in_page()
    detail = (
        "The API key is missing or wrong. Send `Authorization: Bearer KEY`, where KEY is the server's "
        "WOODLOT_API_KEY or the content of the file api-key in its data folder."
    )
    return problem_reply(scope, 401, "unauthorized", detail, CHALLENGE)
