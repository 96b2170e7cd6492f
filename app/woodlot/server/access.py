"""Who may call the server, and what it logs about them."""

import ipaddress
import os
import re
import secrets
import tempfile
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, BeforeValidator, Field, PositiveFloat, SecretStr, ValidationInfo, field_validator
from pydantic_settings import NoDecode

from woodlot.errors import InvalidInputError

Role = Literal["predict", "train", "admin"]  # each may do what those before it may
ROLES: tuple[Role, ...] = get_args(Role)

KEY_FILE = "api-key"
_KEY_PATTERN = re.compile(r"[!-~]+")
_KEY_RULE = "a key must be printable ASCII without spaces, so that it fits in an HTTP header"
_LIST = BeforeValidator(lambda items: items.replace(",", " ").split() if isinstance(items, str) else items)
_LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(lambda level: str(level).lower())]


class AccessSettings(BaseModel):
    host: str = Field("127.0.0.1", description="The address that the server listens on.")
    api_key: SecretStr | None = Field(None, description="An admin's key, which clients send as a bearer token.")
    api_keys: SecretStr | None = Field(None, description="Keys with roles: `predict:KEY,train:KEY,admin:KEY`.")
    allow_anonymous: bool = Field(False, description="With no key set, serve anyone who can reach the port.")
    allowed_hosts: Annotated[tuple[str, ...], _LIST, NoDecode] = Field(
        (), description="Names besides loopback that the Host header may hold, separated by commas."
    )
    root_path: str = Field("", description="The path prefix that a proxy adds.")
    client_timeout_seconds: PositiveFloat = Field(30, description="How long a client may stall a request or a reply.")
    log_level: _LogLevel = Field("info", description="The least level logged.")
    access_log: bool = Field(True, description="Log a line for each request.")

    @field_validator("api_key")
    @classmethod
    def _check_key(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and not _KEY_PATTERN.fullmatch(key.get_secret_value().strip()):
            raise ValueError(_KEY_RULE)
        return key

    @field_validator("api_keys")
    @classmethod
    def _check_keys(cls, keys: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        _roles_by_key(info.data.get("api_key"), keys)
        return keys

    @field_validator("root_path")
    @classmethod
    def _check_root_path(cls, path: str) -> str:
        if not re.fullmatch(r"(/?[\w~-][\w.~-]*(/[\w~-][\w.~-]*)*)?/?", path, re.ASCII):
            raise ValueError("it must be a path such as /woodlot")
        return f"/{path.strip('/')}".rstrip("/")

    @property
    def generates_key(self) -> bool:
        """Whether the server would otherwise be open to the network without having been told to be."""
        return not (self.api_key or self.api_keys or self.allow_anonymous or is_loopback(self.host))


def is_loopback(host: str) -> bool:
    """Whether a name or an address means this machine. Names are never looked up: their owners can repoint them."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def accepted_keys(settings: AccessSettings, data_dir: Path) -> dict[str, Role]:
    """Requests must carry one of these, unless there are none."""
    if settings.generates_key:
        return {_stored_key(data_dir / KEY_FILE): "admin"}
    return _roles_by_key(settings.api_key, settings.api_keys)


def _roles_by_key(admin_key: SecretStr | None, listed: SecretStr | None) -> dict[str, Role]:
    roles: dict[str, Role] = {admin_key.get_secret_value().strip(): "admin"} if admin_key else {}
    for number, entry in enumerate(listed.get_secret_value().strip(", \n").split(",") if listed else (), 1):
        role, _, key = entry.strip().partition(":")
        if role not in ROLES or not _KEY_PATTERN.fullmatch(key):
            raise ValueError(f"entry {number} must be predict:KEY, train:KEY or admin:KEY, and {_KEY_RULE}")
        if roles.setdefault(key, role) != role:
            raise ValueError(f"entry {number} gives a second role to one key")
    return roles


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
