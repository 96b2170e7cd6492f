"""What the database says of models and aliases."""

import re
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from woodlot.model.info import ModelInfo
from woodlot.tables.spec import Label

Status = Literal["queued", "training", "ready", "failed"]

ID_PATTERN = re.compile(r"[0-9a-f]{24}")
ALIAS_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


class ModelRecord(ModelInfo):
    """A model, finished or not."""

    status: Status = "queued"
    progress: float = Field(0.0, description="From 0 to 1.")
    error: str | None = Field(None, description="Why the model failed.")
    error_code: str | None = None
    size_bytes: int = Field(0, description="On disk: the trees and the training table.")
    tree_bytes: int = Field(0, description="On disk: the trees alone.")
    table_checksum: str | None = Field(None, description="Of the encoded training table.")
    imported_from: str | None = Field(None, description="For an imported model, the id that its bundle had.")
    aliases: tuple[str, ...] = Field((), description="The aliases that name this model.")

    @property
    def finished(self) -> bool:
        return self.status in ("ready", "failed")

    @property
    def is_format_1(self) -> bool:
        return "splitter" not in self.params

    @property
    def is_damaged(self) -> bool:
        """It was ready once."""
        return self.status == "failed" and self.tree_bytes > 0


class _AliasState(BaseModel, frozen=True):
    threshold: float | None = Field(None, description="What predictions by this alias use, unless they give their own.")
    positive: Label | None = Field(None, description="The class that `threshold` is for.")
    updated_at: datetime
    version: int = Field(description="It rises with every change. In quotes, it is the ETag.")


class Alias(_AliasState, frozen=True):
    alias: str
    model_id: str


class AliasChange(_AliasState, frozen=True):
    model_id: str | None = Field(description="Null where the alias was deleted.")
    updated_by: str | None = Field(description="The role of the caller's key, and a short digest of it.")


class AliasWithHistory(Alias, frozen=True):
    history: list[AliasChange] = Field(description="The last 100 changes, newest first: the first is in force.")
