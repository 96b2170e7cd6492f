"""Typical values for each class."""

from typing import TYPE_CHECKING, Any

from pydantic import Field

from woodlot.diagnostics.proximity import prototypes as typical
from woodlot.forest.arrays import Floats
from woodlot.model.operations.replies import (
    Reply,
    RowLabels,
    check_reply_cells,
    row_labels,
)
from woodlot.options import Options
from woodlot.results import Result
from woodlot.tables.dataset import Dataset
from woodlot.tables.encode.decoding import decode_values
from woodlot.tables.spec import FeatureSpec, Label

if TYPE_CHECKING:
    from woodlot.model.model import Model

_CELLS_PER_FEATURE = 4


class PrototypeOptions(Options):
    k: int = Field(20, ge=1, le=500, description="Nearest neighbours among which classmates are counted.")


class TypicalNumber(Reply):
    name: str
    median: float | str | None
    lower_quartile: float | str | None
    upper_quartile: float | str | None


class TypicalLevel(Reply):
    name: str
    mode: Label | None
    share: float | None = Field(description="Of the classmates that have a value.")


class ClassPrototype(Reply):
    label: Label
    row: int = Field(description="The row of this class with most classmates among its neighbours.")
    id: Label | None = None
    classmates: RowLabels = Field(description="Those classmates, nearest first.")
    features: list[TypicalNumber | TypicalLevel] = Field(description="Their values; the row's own if there are none.")


class PrototypesReply(Reply):
    prototypes: list[ClassPrototype]
    k: int
    n_reference_rows: int = Field(description="Rows among which the neighbours were sought.")
    sampled: bool = Field(description="Whether those are a seeded sample of the training rows.")


def prototypes(model: "Model", options: PrototypeOptions) -> Result:
    n_cells = len(model.spec.classes) * len(model.spec.features) * _CELLS_PER_FEATURE
    check_reply_cells(n_cells, model.limits, "Select fewer features first.")
    found = typical.prototypes(model.trained, options.k)
    sampling = {"n_reference_rows": found.n_reference_rows, "sampled": found.n_reference_rows < model.info.n_rows}
    return Result(
        {"prototypes": [_describe(model.dataset, each) for each in found.by_class], "k": options.k, **sampling}
    )


def _describe(dataset: Dataset, prototype: typical.Prototype) -> dict[str, Any]:
    return {
        "label": dataset.spec.classes[prototype.class_number],
        "row": dataset.row_numbers[prototype.position],
        **({} if dataset.ids is None else {"id": dataset.ids[prototype.position].as_py()}),
        "classmates": row_labels(dataset, prototype.classmates),
        "features": list(map(_typical, dataset.spec.features, prototype.quartiles, prototype.shares)),
    }


def _typical(feature: FeatureSpec, quartiles: Floats, share: float) -> dict[str, Any]:
    lower, middle, upper = decode_values(feature, quartiles)
    if feature.type == "category":
        return {"name": feature.name, "mode": middle, "share": share}
    return {"name": feature.name, "median": middle, "lower_quartile": lower, "upper_quartile": upper}
