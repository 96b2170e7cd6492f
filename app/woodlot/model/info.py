"""What a model says about itself. It is stored as JSON, so a field added in a later release needs a default."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from woodlot.diagnostics.expected_error import ExpectedError
from woodlot.hyperparameters import Preset
from woodlot.model.options import columns_of_format_1, reading_of_format_1
from woodlot.search.report import SearchReport, stored_expected_error
from woodlot.tables.spec import ColumnType, IgnoredColumn, Label, TableSpec, Task


@dataclass(slots=True, unsafe_hash=True)  # as light as `FeatureSpec`
class FeatureInfo:
    name: str
    type: ColumnType
    n_missing: int


class Trial(BaseModel, frozen=True):
    part: Literal["forest", "residual forest", "linear trend"] = "forest"
    params: dict[str, int | str] = Field(
        {}, description="A forest's `max_features`, `min_samples_leaf` and `splitter`."
    )
    loss: float | None = Field(description="On rows that it did not see: the Brier score, or the RMSE.")
    chosen: bool = Field(description="Whether it is in the model.")
    weight: float | None = Field(None, description="Its weight in the blend of `best`.")


class ModelInfo(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str = Field(default_factory=lambda: secrets.token_hex(12))
    name: str
    kind: str = Field(description="What made the model: train, retrain, select-features, tune or grow.")
    task: Task
    target: str | None = Field(description="Null if the task is unsupervised.")
    classes: tuple[Label, ...] = Field(description="Sorted. Empty for regression.")
    class_counts: tuple[int, ...] = Field((), description="Training rows in each class.")
    n_rows: int
    features: tuple[FeatureInfo, ...]
    ignored: tuple[IgnoredColumn, ...]
    id_column: str | None = None
    weight_column: str | None = None
    group_column: str | None = None
    time_column: str | None = None
    preset: Preset = "classic"
    trials: tuple[Trial, ...] = Field((), description="What the preset tried.")
    options: dict[str, Any] = Field(
        description="The options as given, with the preset, task and seed. They train this model again."
    )
    params: dict[str, Any] = Field(
        description="The same, with the forest's defaults and the preset's choices filled in."
    )
    oob: dict[str, Any] | None = Field(None, description="Out-of-bag metrics. Null if no row is ever out of bag.")
    expected_error: ExpectedError | None = Field(None, description="The error to expect on new rows.")
    warnings: tuple[str, ...] = ()
    table_warnings: tuple[str, ...] = Field((), description="Those about the table, which descendants inherit.")
    engine_version: int | None = Field(None, description="One version grows the same trees from the same seed.")
    created_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    timings: dict[str, float] = Field({}, description="Seconds by stage.")
    parent_id: str | None = None
    search: SearchReport | None = None

    @model_validator(mode="after")
    def _fill_in_format_1(self) -> Self:
        if self.expected_error is None and (found := stored_expected_error(self.oob, self.search)):
            vars(self)["expected_error"] = found
        if "preset" not in self.params:
            columns = columns_of_format_1(vars(self))
            vars(self)["options"] = self.options | columns | {"random_state": self.params.get("random_state")}
            vars(self)["params"] = self.params | columns
        return self

    def completed_by(self, spec: TableSpec) -> Self:
        """With the options on reading, which format 1 kept only in the spec."""
        if spec.n_rows or not (reading := reading_of_format_1(spec)):
            return self
        return self.model_copy(update={"options": reading | self.options, "params": reading | self.params})
