"""Decide whether a request may go on to the API."""

import functools
import hmac
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import Scope

from woodlot.server.access import ROLES, AccessSettings, Role, is_loopback
from woodlot.server.api.operations.roles import least_role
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


@dataclass(frozen=True)
class Caller:
    """Routes find it in `request.state.caller`. As text it is fit for a log: it says which key, but is no secret."""

    role: Role
    sessions: Sessions | None = None  # None on a server without keys

    def __str__(self) -> str:
        return f"{self.role}:{self.sessions.key_fingerprint}" if self.sessions else "anonymous"


_ANONYMOUS = Caller("admin")


class Guard:
    def __init__(self, settings: AccessSettings, keys: Mapping[str, Role]) -> None:
        self._callers = {key.encode(): Caller(role, Sessions(key)) for key, role in keys.items()}
        self._root_path = settings.root_path
        self._local_only = not keys and not settings.allow_anonymous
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
        if (caller := self._caller(headers) if self._callers else _ANONYMOUS) is None:
            return _unauthorized(scope, headers, self._root_path)
        scope["state"]["caller"] = caller
        sent_key = self._callers and b"authorization" in headers  # which a page from another site can't do
        if not sent_key and scope["method"] not in _READING_METHODS and _is_cross_site(headers):
            return _forbidden(scope, "cross_site_request")
        if caller.role != "admin" and ROLES.index(caller.role) < ROLES.index(role := least_role(scope)):
            detail = f"This needs a key with the role `{role}`, and this key's role is `{caller.role}`."
            return problem_reply(scope, 403, "role_too_low", detail)
        return None

    def _caller(self, headers: Headers) -> Caller | None:
        if b"authorization" not in headers:
            cookie = headers.get(b"cookie", b"")
            return next((one for one in self._callers.values() if one.sessions and one.sessions.accepts(cookie)), None)
        scheme, _, token = headers[b"authorization"].partition(b" ")
        for key, caller in self._callers.items():
            if hmac.compare_digest(token.strip(), key) and scheme.lower() == b"bearer":
                return caller
        return None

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


def _unauthorized(scope: Scope, headers: Headers, root_path: str) -> Response:
    if scope["method"] == "GET" and b"text/html" in headers.get(b"accept", b""):
        return sign_in_page(root_path)
    detail = (
        "The API key is missing or wrong. Send `Authorization: Bearer KEY`, where KEY is the server's "
        "WOODLOT_API_KEY, one of its WOODLOT_API_KEYS, or the content of the file api-key in its data folder."
    )
    return problem_reply(scope, 401, "unauthorized", detail, CHALLENGE)
