"""What a model knows of its table's columns. It is inferred once, at training, and stored with the model."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Label = bool | int | float | str
ColumnType = Literal["number", "category", "datetime"]
Task = Literal["classification", "regression"]


class _Spec(BaseModel):
    model_config = ConfigDict(frozen=True)


class FeatureSpec(_Spec):
    """A number is encoded as itself, a datetime as seconds since 1970 UTC, a category as its level's position."""

    name: str
    type: ColumnType
    n_missing: int
    levels: tuple[Label, ...] = ()


class IgnoredColumn(_Spec):
    name: str
    reason: str


class TableSpec(_Spec):
    target: str
    task: Task
    classes: tuple[Label, ...]  # sorted; empty for regression
    features: tuple[FeatureSpec, ...]  # in the order of the encoded matrix
    ignored: tuple[IgnoredColumn, ...]
    id_column: str | None = None
    weight_column: str | None = None
    group_column: str | None = None
