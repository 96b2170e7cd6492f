"""What the database says of models and aliases."""

import re
import secrets
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from app.search.report import SearchReport
from app.tables.spec import ColumnType, IgnoredColumn, Label, Task

Status = Literal["queued", "training", "ready", "failed"]

ID_PATTERN = re.compile(r"[0-9a-f]{24}")
ALIAS_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


def new_model_id() -> str:
    return secrets.token_hex(12)


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class FeatureRecord(_Record):
    name: str
    type: ColumnType
    n_missing: int


class ModelRecord(_Record):
    """Stored as JSON, so a field added in a later release needs a default."""

    id: str
    name: str
    status: Status = "queued"
    progress: float = 0.0
    error: str | None = None
    error_code: str | None = None
    kind: str  # the job that makes the model: "train", "select-features", "tune" or "grow"
    task: Task
    target: str
    classes: tuple[Label, ...]
    n_rows: int
    features: tuple[FeatureRecord, ...]
    ignored: tuple[IgnoredColumn, ...]
    id_column: str | None = None
    weight_column: str | None = None
    group_column: str | None = None
    options: dict[str, Any]  # the training options as they were given
    params: dict[str, Any]  # the same with every default resolved
    oob: dict[str, Any] | None = None
    warnings: tuple[str, ...] = ()
    size_bytes: int = 0  # on disk: the trees and the training table
    tree_bytes: int = 0
    engine_version: int | None = None
    created_at: datetime
    timings: dict[str, float] = {}
    parent_id: str | None = None
    search: SearchReport | None = None

    @property
    def finished(self) -> bool:
        return self.status in ("ready", "failed")


class Alias(_Record):
    alias: str
    model_id: str
    updated_at: datetime
