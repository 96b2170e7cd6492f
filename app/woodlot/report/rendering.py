"""Templates to HTML, under a policy that lets a browser run nothing but the page's own style and script."""

import base64
import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from markupsafe import Markup

from woodlot.report import wording
from woodlot.tables.cells import count_of, label_text

if TYPE_CHECKING:
    from jinja2 import Environment

_SHARED = Path(__file__).parent


@dataclass(frozen=True)
class Page:
    """Styles and scripts are written into the page and allowed by their digests."""

    template: str
    styles: tuple[str, ...] = ()
    scripts: tuple[str, ...] = ()  # joined into one module
    may_call_api: bool = False
    may_load_assets: bool = False
    folder: Path = _SHARED  # its templates/ and static/ are searched before the shared ones

    def render(self, **context: object) -> str:
        template = _environment(self.folder).get_template(self.template)
        return template.render(policy=self._policy, style=self._style, script=self._script, **context)

    @property
    def headers(self) -> dict[str, str]:
        return {
            "Content-Security-Policy": f"{self._policy}; frame-ancestors 'none'",
            "Cache-Control": "no-store",
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }

    def _static(self, name: str) -> str:
        own = self.folder / "static" / name
        return (own if own.exists() else _SHARED / "static" / name).read_text(encoding="utf-8")

    @cached_property
    def _style(self) -> Markup:
        return Markup("".join(map(self._static, self.styles)))

    @cached_property
    def _script(self) -> Markup:
        return Markup("".join(map(self._static, self.scripts)))

    @cached_property
    def _policy(self) -> str:
        """It also stands in the page, so that it still holds for a report that was saved and sent on."""
        assets = "'self' " if self.may_load_assets else ""
        rules = ["default-src 'none'", "base-uri 'none'", "form-action 'none'", "img-src data:"]
        rules.append(f"style-src {assets}{_digest(self._style)}")
        if self.scripts:
            rules.append(f"script-src {assets}{_digest(self._script)}")
        if self.may_call_api:
            rules.append("connect-src 'self'")
        return "; ".join(rules)


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


@cache
def _environment(folder: Path) -> Environment:
    import jinja2  # not needed to start the server

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder / "templates", _SHARED / "templates"]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(number=wording.number, percent=wording.percent, label_text=label_text)
    environment.globals.update(count_of=count_of)
    return environment
