"""What the database says of models and aliases."""

import re
import secrets
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from woodlot.search.report import SearchReport
from woodlot.tables.spec import ColumnType, IgnoredColumn, Label, Task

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


# Stored as JSON, so a field added in a later release needs a default.
class ModelRecord(_Record):
    """A model, finished or not."""

    id: str
    name: str
    status: Status = "queued"
    progress: float = Field(0.0, description="From 0 to 1.")
    error: str | None = Field(None, description="Why the model failed.")
    error_code: str | None = None
    kind: str = Field(description="The job that makes the model: train, select-features, tune or grow.")
    task: Task
    target: str
    classes: tuple[Label, ...] = Field(description="Sorted. Empty for regression.")
    n_rows: int
    features: tuple[FeatureRecord, ...]
    ignored: tuple[IgnoredColumn, ...]
    id_column: str | None = None
    weight_column: str | None = None
    group_column: str | None = None
    options: dict[str, Any] = Field(description="The training options as they were given.")
    params: dict[str, Any] = Field(description="The training options with every default resolved.")
    oob: dict[str, Any] | None = Field(None, description="Out-of-bag metrics. Null if no row is ever out of bag.")
    warnings: tuple[str, ...] = ()
    table_warnings: tuple[str, ...] = Field((), description="Those about the table, which descendants inherit.")
    size_bytes: int = Field(0, description="On disk: the trees and the training table.")
    tree_bytes: int = Field(0, description="On disk: the trees alone.")
    engine_version: int | None = Field(None, description="One version grows the same trees from the same seed.")
    created_at: datetime
    timings: dict[str, float] = Field({}, description="Seconds by stage. `oob` and `save` overlap.")
    parent_id: str | None = None
    search: SearchReport | None = None

    @property
    def finished(self) -> bool:
        return self.status in ("ready", "failed")


class Alias(_Record):
    alias: str
    model_id: str
    updated_at: datetime
