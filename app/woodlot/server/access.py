"""Who may call the server, and what it logs about them."""

import ipaddress
import os
import re
import secrets
import tempfile
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, SecretStr, field_validator
from pydantic_settings import NoDecode

from woodlot.errors import InvalidInputError

KEY_FILE = "api-key"
_KEY_PATTERN = re.compile(r"[!-~]+")
_KEY_RULE = "a key must be printable ASCII without spaces, so that it fits in an HTTP header"
_LIST = BeforeValidator(lambda items: items.replace(",", " ").split() if isinstance(items, str) else items)
_LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(lambda level: str(level).lower())]


class AccessSettings(BaseModel):
    host: str = Field("127.0.0.1", description="The address that the server listens on.")
    api_key: SecretStr | None = Field(None, description="The key that clients send as a bearer token.")
    allow_anonymous: bool = Field(False, description="With no key set, serve anyone who can reach the port.")
    allowed_hosts: Annotated[tuple[str, ...], _LIST, NoDecode] = Field(
        (), description="Names besides loopback that the Host header may hold, separated by commas."
    )
    log_level: _LogLevel = Field("info", description="The least level logged.")
    access_log: bool = Field(True, description="Log a line for each request.")

    @field_validator("api_key")
    @classmethod
    def _check_key(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and not _KEY_PATTERN.fullmatch(key.get_secret_value().strip()):
            raise ValueError(_KEY_RULE)
        return key

    @property
    def generates_key(self) -> bool:
        """Whether the server would otherwise be open to the network without having been told to be."""
        return self.api_key is None and not self.allow_anonymous and not is_loopback(self.host)


def is_loopback(host: str) -> bool:
    """Whether a name or an address means this machine. Names are never looked up: their owners can repoint them."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def required_key(settings: AccessSettings, data_dir: Path) -> str | None:
    """The key that requests must carry, if any."""
    if settings.api_key is not None:
        return settings.api_key.get_secret_value().strip()
    return _stored_key(data_dir / KEY_FILE) if settings.generates_key else None


def _stored_key(path: Path) -> str:
    if not path.exists():
        _generate_key(path)
    key = path.read_text("latin-1").strip()
    if not _KEY_PATTERN.fullmatch(key):
        raise InvalidInputError("bad_key_file", f"{path} holds no usable key: {_KEY_RULE}. Delete it for a new one.")
    return key


def _generate_key(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # The draft is readable by its owner only. Linking never overwrites, so replicas that start together agree.
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=f".{KEY_FILE}-") as draft:
        print(secrets.token_urlsafe(32), file=draft, flush=True)
        os.fsync(draft.fileno())
        try:
            os.link(draft.name, path)
        except FileExistsError:
            return
