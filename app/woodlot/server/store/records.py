"""What the database says of models and aliases."""

import re
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from woodlot.model.info import ModelInfo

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

    @property
    def finished(self) -> bool:
        return self.status in ("ready", "failed")


class Alias(BaseModel, frozen=True):
    alias: str
    model_id: str
    updated_at: datetime
