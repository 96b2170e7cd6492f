"""What a model knows of its table's columns. It is inferred once, at training, and stored with the model."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Label = bool | int | float | str
ColumnType = Literal["number", "category", "datetime"]
Task = Literal["classification", "regression", "unsupervised"]
DecimalMark = Literal[".", ","]


class _Spec(BaseModel):
    model_config = ConfigDict(frozen=True)


@dataclass(slots=True, unsafe_hash=True, kw_only=True)  # never changed, but freezing triples the time to make one
class FeatureSpec:
    """A number is encoded as itself, a datetime as seconds since 1970 UTC, a category as its level's position."""

    name: str
    type: ColumnType
    n_missing: int
    levels: tuple[Label, ...] = ()  # sorted
    gap_level: Label | None = None  # a level such as NA, which other programs send as a gap; training had no gaps
    decimal: DecimalMark | None = None  # None where training gave no reason to expect one mark
    thousands_points: bool = False  # training saw numbers such as 1.200,5
    unit: str | None = None  # written after the numbers, as in 12 kg; or minutes:seconds
    sign: str | None = None  # a currency, %, h:mm or h:mm:ss
    date_format: str | None = None  # None where training needed none, as with ISO dates
    extent: tuple[float, float] | None = None  # training's lowest and highest; None for a category, and in format 1
    plausible: tuple[float, float] | None = None  # beyond these a number is far outside; None if it was constant


class IgnoredColumn(_Spec):
    name: str
    reason: str


class TableSpec(_Spec):
    target: str | None  # None if the task is unsupervised
    task: Task
    classes: tuple[Label, ...]  # sorted; empty unless the task is classification
    features: tuple[FeatureSpec, ...]  # in the order of the encoded matrix
    ignored: tuple[IgnoredColumn, ...]
    id_column: str | None = None
    weight_column: str | None = None
    group_column: str | None = None  # the id column, if its values repeat and no other was named
    time_column: str | None = None
    time_is_named: bool = False  # by the option, rather than found among the features
    n_rows: int = 0  # in training; 0 in format 1
    columns: tuple[str, ...] = ()  # every column of the upload, in its order
    missing_values: tuple[str, ...] = ()  # the option of that name
    target_spec: FeatureSpec | None = None  # how a regression's target was written
    target_decimal: DecimalMark | None = None  # format 1 has only these two of `target_spec`
    target_unit: str | None = None
    numeric_ids: bool = False

    def n_levels(self) -> NDArray[np.int64]:
        """(n_features,) 0 for a number or a datetime."""
        return np.array([len(feature.levels) for feature in self.features], np.int64)
