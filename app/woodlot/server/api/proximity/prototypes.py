"""GET /proximity/prototypes."""

from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import Field

from woodlot.diagnostics.proximity.prototypes import Prototype, prototypes
from woodlot.forest.arrays import Floats
from woodlot.options import Options
from woodlot.server.api.dependencies import AppServices
from woodlot.server.api.intake import from_query
from woodlot.server.api.proximity.shared import Lookup
from woodlot.server.api.replies import Reply, RowLabels, check_reply_cells, json_reply, row_labels
from woodlot.tables.dataset import Dataset
from woodlot.tables.encode.decoding import decode_values
from woodlot.tables.spec import FeatureSpec, Label

router = APIRouter()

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


@router.get("/proximity/prototypes", response_model=PrototypesReply)
async def get_prototypes(
    lookup: Lookup, services: AppServices, options: Annotated[PrototypeOptions, from_query(PrototypeOptions)]
) -> Response:
    """Typical values for each class: medians, quartiles and modes in its densest neighbourhood."""

    def reply() -> Response:
        dataset = lookup.model.dataset
        n_cells = len(dataset.spec.classes) * len(dataset.spec.features) * _CELLS_PER_FEATURE
        check_reply_cells(n_cells, lookup.limits, "Use a model with fewer features: see POST /select-features.")
        found = prototypes(lookup, options.k)
        return json_reply(
            {
                "prototypes": [_describe(dataset, prototype) for prototype in found.by_class],
                "k": options.k,
                "n_reference_rows": found.n_reference_rows,
                "sampled": found.n_reference_rows < dataset.examples.n_rows,
            }
        )

    return await services.offload(reply)


def _describe(dataset: Dataset, prototype: Prototype) -> dict[str, Any]:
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
