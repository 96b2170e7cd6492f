"""The fields in which a user tries a prediction."""

from dataclasses import dataclass

import numpy as np

from woodlot.forest.arrays import Floats
from woodlot.model.model import Model
from woodlot.tables.cells import label_text
from woodlot.tables.encode.decoding import decode_values
from woodlot.tables.spec import ColumnType, FeatureSpec

_ROWS_CONSULTED = 1_000
_MOST_CHOICES = 300  # a category with more levels is typed in


@dataclass(frozen=True)
class Field:
    name: str
    type: ColumnType
    value: str
    choices: list[str]


def prediction_fields(model: Model) -> list[Field]:
    """Each starts at a typical value, so that a model with thousands of features can be tried too."""
    x = model.dataset.examples.x
    columns = x[:: 1 + len(x) // _ROWS_CONSULTED].T
    return [
        Field(
            feature.name,
            feature.type,
            _typical(feature, column),
            list(map(label_text, feature.levels)) if len(feature.levels) <= _MOST_CHOICES else [],
        )
        for feature, column in zip(model.spec.features, columns, strict=True)
    ]


def _typical(feature: FeatureSpec, column: Floats) -> str:
    """The commonest level, or the middle value."""
    seen = np.sort(column[~np.isnan(column)])
    if not len(seen):
        return ""
    value = np.bincount(seen.astype(np.int64)).argmax() if feature.type == "category" else seen[len(seen) // 2]
    (decoded,) = decode_values(feature, np.array([value], np.float64))
    return "" if decoded is None else label_text(decoded)
