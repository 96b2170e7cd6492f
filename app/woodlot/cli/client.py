"""Calls to the server. Whatever goes wrong becomes a CommandError."""

from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote

import httpx

from woodlot.cli.failure import CommandError, Exit

_TIMEOUT = httpx.Timeout(None, connect=10)  # a report or a large prediction takes as long as it takes
_PAGE_SIZE = 1000
_EXIT_CODES = {
    401: Exit.DENIED,
    403: Exit.DENIED,
    404: Exit.NOT_FOUND,
    409: Exit.REJECTED,
    413: Exit.REJECTED,
    422: Exit.REJECTED,
    429: Exit.UNAVAILABLE,
    502: Exit.UNAVAILABLE,
    503: Exit.UNAVAILABLE,
    504: Exit.UNAVAILABLE,
}


class Client:
    def __init__(self, url: str, key: str | None) -> None:
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise CommandError(Exit.USAGE, "invalid_key", "An API key is printable ASCII, and this one is not.")
        self._url = _parse_url(url)
        self._http = httpx.Client(
            base_url=self._url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=_TIMEOUT,
            mounts={"all://localhost": None, "all://127.0.0.1": None},  # a proxy can't reach this machine's loopback
        )

    def request(
        self,
        method: str,
        *segments: str,
        options: Sequence[tuple[str, str]] = (),
        accept: str = "application/json",
        upload: Iterable[bytes] | None = None,
        size: int | None = None,
        json: Any = None,
    ) -> httpx.Response:
        """Told the `size` of an upload, the server can refuse one that is too large before it is sent."""
        headers = {"Accept": accept} | ({} if size is None else {"Content-Length": str(size)})
        try:
            path = "/".join(quote(segment, safe="").replace(".", "%2E") for segment in segments)
            reply = self._http.request(method, path, params=list(options), headers=headers, content=upload, json=json)
        except (UnicodeError, httpx.InvalidURL) as error:
            raise CommandError(Exit.USAGE, "invalid_argument", f"An argument can't be sent: {error}") from None
        except httpx.TransportError as error:
            raise self._unreachable(error) from None
        if "x-request-id" not in reply.headers or reply.is_redirect:
            detail = f"{self._address} answered {reply.status_code}, but not as a Woodlot server does."
            raise CommandError(Exit.UNAVAILABLE, "not_woodlot", detail, "Check --url or WOODLOT_URL.")
        if not reply.is_success:
            raise _refusal(reply)
        return reply

    def get(self, *segments: str, **options: object) -> Any:
        return self.request("GET", *segments, options=[(name, str(value)) for name, value in options.items()]).json()

    def get_all(self, route: str) -> list[dict[str, Any]]:
        items, offset = [], 0
        while offset is not None:
            page = self.get(route, offset=offset, limit=_PAGE_SIZE)
            items += page["items"]
            offset = page["next_offset"]
        return items

    @property
    def _address(self) -> str:
        return str(self._url.copy_with(userinfo=b""))

    def _unreachable(self, error: httpx.TransportError) -> CommandError:
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            hint = "Start one with `woodlot serve`, or name a running one with --url or WOODLOT_URL."
            return CommandError(Exit.UNAVAILABLE, "no_server", f"No server answers at {self._address} ({error}).", hint)
        return CommandError(Exit.UNAVAILABLE, "connection_lost", f"The connection to {self._address} broke ({error}).")


def _parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 1 << 16:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise CommandError(Exit.USAGE, "invalid_url", "--url should look like http://localhost:8000.")


def _refusal(reply: httpx.Response) -> CommandError:
    exit_code = _EXIT_CODES.get(reply.status_code, Exit.FAILED)
    if reply.headers.get("content-type") != "application/problem+json":
        return CommandError(exit_code, "http_error", f"The server answered {reply.status_code} {reply.reason_phrase}.")
    hint = "Give the key with WOODLOT_API_KEY or --key." if reply.status_code == 401 else ""
    return CommandError(exit_code, reply.json()["code"], reply.json()["detail"], hint)
