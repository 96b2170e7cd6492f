"""The column that `by` names, with its encoded value in each row."""

from typing import TYPE_CHECKING

import numpy as np

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Floats
from woodlot.options import quote
from woodlot.tables.cells import suggest
from woodlot.tables.dataset import Dataset
from woodlot.tables.infer.features import FeatureReader
from woodlot.tables.spec import ColumnType, FeatureSpec
from woodlot.tables.table import Table

if TYPE_CHECKING:
    from woodlot.model.model import Model

Values = tuple[FeatureSpec, Floats]


def training_column(model: Model, name: str) -> Values:
    """A model keeps its features, also those that a selection dropped, its target, its groups and its weights."""
    dataset, spec = model.dataset, model.spec
    if found := _encoded(dataset, name) or _encoded(model.read_full_table(), name):
        return found
    examples = dataset.examples
    if name == spec.group_column and dataset.group_labels is not None and examples.groups is not None:
        labels = (*dataset.group_labels.to_pylist(), None)
        gaps = np.array([label is None for label in labels])[examples.groups.clip(max=len(labels) - 1)]
        levels = tuple("" if label is None else label for label in labels)
        return FeatureSpec(name=name, type="category", n_missing=0, levels=levels[:-1]), np.where(
            gaps, np.nan, examples.groups
        )
    if name == spec.weight_column and examples.weights is not None:
        return FeatureSpec(name=name, type="number", n_missing=0), examples.weights
    advice = (
        "The model did not keep that column: send the training table to `evaluate()` with the same `by`."
        if name in spec.columns
        else suggest(name, [feature.name for feature in spec.features], "Its features are")
    )
    raise InvalidInputError("unknown_feature", f"`by` names {quote(name)}, which is no feature of the model. {advice}")


def sent_column(model: Model, table: Table, labelled: Dataset, name: str) -> Values:
    """Any column of a table, in the rows that have a target. A category keeps the levels that training never saw."""
    if (found := _encoded(labelled, name)) and (found[0].type != "category" or name == model.spec.target):
        return found
    table = table.without_blank_rows().matching([name])
    if name not in table.columns:
        advice = suggest(name, table.names, "It has")
        raise InvalidInputError("missing_column", f"`by` names {quote(name)}, which the table lacks. {advice}")
    model.encoder.require(table, [name])
    feature = FeatureReader(table).read(model.encoder.column(table, name), "category" if found else None)
    return feature.spec, feature.values[table.numbers().searchsorted(labelled.row_numbers)]


def _encoded(dataset: Dataset, name: str) -> Values | None:
    spec, examples = dataset.spec, dataset.examples
    if name == spec.target:
        kind: ColumnType = "category" if spec.classes else "number"
        return FeatureSpec(name=name, type=kind, n_missing=0, levels=spec.classes), examples.y
    return next(((each, examples.x[:, at]) for at, each in enumerate(spec.features) if each.name == name), None)
