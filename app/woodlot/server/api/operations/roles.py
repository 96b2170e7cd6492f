"""Which role each request needs. One that is not listed needs an admin, so a new route is closed until it is."""

import re

from starlette.types import Scope

from woodlot.server.access import Role

_MODEL = "/models/[^/]+"
_DIAGNOSTICS = "oob|importance|partial-dependence|trees|proximity|imputed|report"
_ON_NEW_ROWS = "evaluate|compare|drift|proximity|impute"
_JOBS = "select-features|tune|grow|retrain"

_REQUESTS: dict[Role, tuple[str, ...]] = {
    "predict": (
        f"POST {_MODEL}/(predict|explain)",
        f"POST /v2{_MODEL}(/versions/[^/]+)?/infer",
        "GET /v2(/.*)?",
        r"GET /(docs|openapi\.json|assets/[^/]+)",
        "(POST|DELETE) /session",
    ),
    "train": (
        "GET /(metrics|models|aliases|aliases/[^/]+)?",
        f"GET {_MODEL}(/({_DIAGNOSTICS})(/.*)?)?",
        "POST /(models|columns|pages/.*)",
        f"POST {_MODEL}/({_ON_NEW_ROWS}|{_JOBS})(/.*)?",
    ),
}
_MATCHERS = {role: re.compile("|".join(requests)).fullmatch for role, requests in _REQUESTS.items()}


def least_role(scope: Scope) -> Role:
    method = "GET" if scope["method"] == "HEAD" else scope["method"]
    request = f"{method} {scope['path'].removesuffix('/') or '/'}"  # a last slash only leads to a redirect
    for role, matches in _MATCHERS.items():
        if matches(request):
            return role
    return "admin"
