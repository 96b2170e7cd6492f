"""The training rows in outline: laid out by their proximities, grouped, and typified class by class."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic import Field

from woodlot.diagnostics.proximity import clusters as clustering
from woodlot.diagnostics.proximity import embedding as scaling
from woodlot.diagnostics.proximity import prototypes as typical
from woodlot.diagnostics.proximity.landmarks import MapKind
from woodlot.forest.arrays import Floats
from woodlot.model.operations.replies import Page, Paged, PageOptions, Reply, RowLabels, check_reply_cells, row_labels
from woodlot.options import Options
from woodlot.results import Result
from woodlot.tables.dataset import Dataset
from woodlot.tables.encode.decoding import decode_values
from woodlot.tables.spec import FeatureSpec, Label

if TYPE_CHECKING:
    from woodlot.model.model import Model


_CELLS_PER_FEATURE = 4


class _MapOptions(PageOptions):
    kind: MapKind = Field(
        "gap",
        description="`gap` places each row by the trees that did not draw it. "
        "`all` is the classical picture, which shows classes apart even when the labels are random.",
    )


class EmbeddingOptions(_MapOptions):
    dimensions: int = Field(2, ge=1, le=scaling.MAX_DIMENSIONS, description="Coordinates for each row.")


class ClusterOptions(_MapOptions):
    n_clusters: int | None = Field(
        None, ge=1, le=clustering.MAX_CLUSTERS, description="By default the number of classes, or 3 for regression."
    )


class _MapReply(RowLabels, Paged):
    kind: MapKind
    n_reference_rows: int = Field(description="Rows that the axes were found on. The others are placed by them.")
    sampled: bool = Field(description="Whether those are a seeded sample of the training rows.")


class EmbeddingReply(_MapReply):
    coordinates: list[list[float]]
    eigenvalues: list[float] = Field(description="The spread of the reference rows along each axis.")


class ClustersReply(_MapReply):
    clusters: list[int] = Field(description="Each row's cluster. They are numbered from 0, largest first.")
    sizes: list[int] = Field(description="Rows in each cluster. There are fewer than asked for if too few rows differ.")
    dimensions: int = Field(description="Of the embedding that was clustered.")


def embedding(model: Model, options: EmbeddingOptions) -> Result:
    page = options.page(model.info.n_rows, model.info.n_rows)
    check_reply_cells(page.size * options.dimensions, model.limits, "Set `limit`, or lower `dimensions`.")
    found = scaling.embedding(model.trained, options.kind, options.dimensions)
    fields = {"coordinates": found.coordinates[page.slice], "eigenvalues": found.eigenvalues}
    return _result(model, options.kind, page, found.n_reference_rows, fields)


def clusters(model: Model, options: ClusterOptions) -> Result:
    trained, page = model.trained, options.page(model.info.n_rows, model.info.n_rows)
    check_reply_cells(page.size, model.limits, "Set `limit`.")
    found = clustering.clusters(
        trained, options.kind, options.n_clusters or clustering.default_n_clusters(trained.examples)
    )
    fields = {"clusters": found.clusters[page.slice], "sizes": found.sizes, "dimensions": found.n_dimensions}
    return _result(model, options.kind, page, found.n_reference_rows, fields)


def _result(model: Model, kind: MapKind, page: Page, n_reference_rows: int, fields: Mapping[str, object]) -> Result:
    sampling = {"n_reference_rows": n_reference_rows, "sampled": n_reference_rows < page.total}
    return Result(
        {"kind": kind, **row_labels(model.dataset, page.slice), **fields, **sampling, **page.fields()},
        model.spec.id_column,
    )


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


def prototypes(model: Model, options: PrototypeOptions) -> Result:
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
        "features": list(map(_typical, dataset.spec.features, prototype.quartiles, prototype.shares, strict=True)),
    }


def _typical(feature: FeatureSpec, quartiles: Floats, share: float) -> dict[str, Any]:
    lower, middle, upper = decode_values(feature, quartiles)
    if feature.type == "category":
        return {"name": feature.name, "mode": middle, "share": share}
    return {"name": feature.name, "median": middle, "lower_quartile": lower, "upper_quartile": upper}
