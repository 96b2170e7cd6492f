"""Signing in from a browser, which can't add a header to a link. A cookie holds a signed expiry, never the key."""

import hashlib
import hmac
import time
from pathlib import Path

from starlette.requests import cookie_parser
from starlette.responses import HTMLResponse

COOKIE = "woodlot_session"
LIFETIME_SECONDS = 12 * 3600
CHALLENGE = {"WWW-Authenticate": "Bearer"}


class Sessions:
    """Those of one key. Stateless, so every replica with the key accepts a cookie, and removing it ends them all."""

    def __init__(self, key: str) -> None:
        # Stretched, because other servers on the same host name are sent the cookie and could guess at a weak key.
        self._secret = hashlib.pbkdf2_hmac("sha256", key.encode(), COOKIE.encode(), 100_000)
        self.key_fingerprint = hashlib.sha256(self._secret).hexdigest()[:8]

    def issue(self, lifetime_seconds: int = LIFETIME_SECONDS) -> str:
        expiry = str(int(time.time()) + lifetime_seconds)
        return f"{expiry}.{self._signature(expiry)}"

    def accepts(self, cookie_header: bytes) -> bool:
        expiry, _, signature = cookie_parser(cookie_header.decode("latin-1")).get(COOKIE, "").partition(".")
        return hmac.compare_digest(signature.encode(), self._signature(expiry).encode()) and time.time() < int(expiry)

    def _signature(self, expiry: str) -> str:
        return hmac.new(self._secret, expiry.encode(), "sha256").hexdigest()


def sign_in_page(root_path: str) -> HTMLResponse:
    headers = CHALLENGE | {"Cache-Control": "no-store", "X-Frame-Options": "DENY"}
    page = Path(__file__).with_name("sign_in.html").read_text("utf-8")
    return HTMLResponse(page.replace('"/session"', f'"{root_path}/session"'), 401, headers)
