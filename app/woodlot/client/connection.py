"""Requests to one server. Passing trouble is sat out, and any other becomes a WoodlotError."""

import json
import time
import weakref
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any
from urllib.parse import quote

import httpx

from woodlot import errors
from woodlot.client.uploads import Upload, as_file
from woodlot.progress import ProgressBar

JSON = "application/json"
NO_TABLE: Any = object()

_CONNECT_SECONDS = 10
_LONGEST_QUERY = 4000  # proxies refuse long addresses, so more options than this go in a form
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 5
_PASSING_STATUSES = {429, 503}
_ERRORS: dict[int, type[errors.WoodlotError]] = {
    401: errors.DeniedError,
    403: errors.DeniedError,
    404: errors.NotFoundError,
    409: errors.ConflictError,
    412: errors.PreconditionFailedError,
    413: errors.TooLargeError,
    422: errors.InvalidInputError,
    429: errors.BusyError,
    502: errors.UnavailableError,
    503: errors.UnavailableError,
    504: errors.UnavailableError,
    507: errors.DiskFullError,
}


class Connection:
    def __init__(self, url: str, key: str | None, patience: float, timeout: float | None) -> None:
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise errors.InvalidInputError("invalid_key", "An API key is printable ASCII, and this one is not.")
        base_url = _parse_url(url)
        self.url = str(base_url.copy_with(userinfo=b""))
        self.patience = patience
        self._http = httpx.Client(
            base_url=base_url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(timeout, connect=_CONNECT_SECONDS),
            verify=base_url.scheme == "https",  # plain HTTP needs no certificates, and loading them is slow
            mounts={"all://localhost": None, "all://127.0.0.1": None},  # a proxy can't reach this machine's loopback
        )
        self.close = weakref.finalize(self, self._http.close)  # also when the last model that uses it goes

    def request(
        self,
        method: str,
        *segments: str,
        options: Mapping[str, Any] | None = None,
        table: Any = NO_TABLE,
        headers: Mapping[str, str] | None = None,
        bar: ProgressBar | None = None,
    ) -> httpx.Response:
        """The server's answer, if it is a success. An option that is None is left out."""
        given = {name: value for name, value in (options or {}).items() if value is not None}
        bar = bar or ProgressBar()  # which shows nothing, since it is not entered
        try:
            path = "/".join(quote(segment, safe="").replace(".", "%2E") for segment in segments)
            with nullcontext() if table is NO_TABLE else as_file(table) as file:
                upload = None if file is None else Upload(file, bar)
                reply = self._send_patiently(self._build(method, path, given, upload, headers or {}), upload, bar)
        except (UnicodeError, httpx.InvalidURL) as error:
            raise errors.InvalidInputError("invalid_argument", f"An argument can't be sent: {error}") from None
        if "x-request-id" not in reply.headers or reply.is_redirect:
            detail = f"{self.url} answered {reply.status_code}, but not as a Woodlot server does."
            raise errors.UnavailableError("not_woodlot", detail)
        if not reply.is_success:
            raise _refusal(reply)
        return reply

    def _build(
        self, method: str, path: str, options: dict[str, Any], upload: Upload | None, headers: Mapping[str, str]
    ) -> httpx.Request:
        headers = {"Accept": JSON, **headers}
        if upload is None and method in ("POST", "PUT"):
            headers["Content-Type"] = JSON
            return self._http.build_request(method, path, content=_as_text(options), headers=headers)
        texts = {name: _as_text(value) for name, value in options.items()}
        if upload and len(str(httpx.QueryParams(texts))) > _LONGEST_QUERY:
            files = {"file": ("", b"".join(upload))}
            return self._http.build_request(method, path, data=texts, files=files, headers=headers)
        if upload and upload.size is not None:  # so that the server can refuse a table too large before it is sent
            headers["Content-Length"] = str(upload.size)
        return self._http.build_request(method, path, params=texts, content=upload, headers=headers)

    def _send_patiently(self, request: httpx.Request, upload: Upload | None, bar: ProgressBar) -> httpx.Response:
        is_pipe = upload is not None and upload.size is None
        deadline, pause = time.monotonic() + (0 if is_pipe else self.patience), _FIRST_PAUSE_SECONDS
        # A GET or a POST may be repeated when its answer was lost: it changes nothing, or has an Idempotency-Key.
        may_repeat = request.method in ("GET", "POST") and not is_pipe
        while True:
            try:
                reply = self._http.send(request)
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                raise errors.UnavailableError("no_server", f"No server answers at {self.url} ({error}).") from None
            except httpx.TransportError as error:
                if may_repeat and not isinstance(error, httpx.TimeoutException):
                    may_repeat = False
                    continue
                detail = f"The connection to {self.url} broke ({error})."
                raise errors.UnavailableError("connection_lost", detail) from None
            asked = reply.headers.get("retry-after", "")
            seconds = max(int(asked) if asked.isdecimal() else 0, pause)
            # A Location names a job that has failed, and asking again would give the same one.
            is_passing = reply.status_code in _PASSING_STATUSES and "location" not in reply.headers
            if not is_passing or time.monotonic() + seconds > deadline:
                return reply
            bar.show("Waiting for a busy server")
            time.sleep(seconds)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=_as_json)


def _as_json(value: Any) -> Any:
    """NumPy's and pandas' values, sets and ranges."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "__iter__"):
        return list(value)
    raise errors.InvalidInputError("invalid_option", f"An option can't be a {type(value).__name__}.")


def _parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 1 << 16:
            return url
    except httpx.InvalidURL, UnicodeError:
        pass
    raise errors.InvalidInputError("invalid_url", "The server's URL should look like http://localhost:8000.")


def _refusal(reply: httpx.Response) -> errors.WoodlotError:
    kind = _ERRORS.get(reply.status_code, errors.ServerError)
    if reply.headers.get("content-type") != "application/problem+json":
        return kind("http_error", f"The server answered {reply.status_code} {reply.reason_phrase}.")
    return kind(reply.json()["code"], reply.json()["detail"])
