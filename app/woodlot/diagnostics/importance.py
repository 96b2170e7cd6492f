"""The features by importance, under their names and in the user's units."""

import math
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from woodlot.diagnostics.metrics import variance
from woodlot.diagnostics.out_of_bag import require_out_of_bag
from woodlot.diagnostics.permutation import permutation_importance
from woodlot.diagnostics.sums import Number, ratio, relative_weights, unsquare
from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.forest.arrays import Bools, Floats, Ints
from woodlot.forest.forest import Forest
from woodlot.forest.nodes import CUT, EVERY_NUMBER, Nodes
from woodlot.tables.encode.decoding import decode_values
from woodlot.tables.spec import Label, TableSpec

Method = Literal["permutation", "impurity"]

_N_CUT_POINTS = 5
_MOST_CLASS_CELLS = 1_000_000


class CutPoint(BaseModel):
    value: Label = Field(description="A number, or an ISO 8601 time.")
    count: int = Field(description="Nodes that cut there.")


class FeatureImportance(BaseModel):
    name: str
    importance: Number = Field(description="The rise in a tree's error, or the share of the decrease in impurity.")
    std_error: Number = Field(math.nan, description="Permutation only.")
    relative_importance: Number = Field(math.nan, description="Permutation on regression: over the target's variance.")
    by_class: list[Number] | None = Field(None, description="Permutation only: the rise in each class's error.")
    cut_points: list[CutPoint] | None = Field(None, description="Impurity only, for numbers and times: the most used.")


class ImportanceReport(BaseModel):
    method: Method
    n_trees: int = Field(description="Trees that the figures come from.")
    classes: list[Label] | None
    features: list[FeatureImportance] = Field(description="Best first.")
    warnings: list[str]


def permutation_report(trained: TrainedForest) -> ImportanceReport:
    examples, forest = trained.examples, trained.forest
    require_out_of_bag(examples, forest, "Use method=impurity")
    n_class_cells = examples.n_features * examples.n_classes
    fits = n_class_cells <= _MOST_CLASS_CELLS
    found = permutation_importance(examples, forest, trained.params.random_state, trained.workers, by_class=fits)
    weights = relative_weights(examples.weights, examples.n_rows)
    relative = ratio(found.mean, 0.0 if examples.n_classes else variance(examples.y / found.unit, weights))
    means, std_errors = unsquare(found.mean, found.unit), unsquare(found.std_error, found.unit)
    features = [
        FeatureImportance(
            name=feature.name,
            importance=means[number],
            std_error=std_errors[number],
            relative_importance=relative[number],
            by_class=None if found.by_class is None else found.by_class[number].tolist(),
        )
        for number, feature in enumerate(trained.spec.features)
    ]
    warnings = [] if fits else [f"by_class is left out: it would hold {n_class_cells:,} numbers."]
    if np.isnan(means).any():
        warnings.append("The target's square is beyond the range of a 64-bit float. Read relative_importance instead.")
    return _ranked("permutation", trained.spec, forest.n_trees, features, found.mean, warnings)


def impurity_report(spec: TableSpec, forest: Forest) -> ImportanceReport:
    shares = forest.gains / max(forest.gains.sum(dtype=np.float64), 1.0)  # all 0 if no tree has a split
    cuts = most_used_cuts(forest, _N_CUT_POINTS)
    features = []
    for number, feature in enumerate(spec.features):
        points: list[CutPoint] | None = None if feature.type == "category" else []
        if number in cuts:
            values, counts = cuts[number]
            pairs = zip(decode_values(feature, values), counts.tolist(), strict=True)
            points = [CutPoint(value=value, count=count) for value, count in pairs]
        features.append(FeatureImportance(name=feature.name, importance=shares[number], cut_points=points))
    return _ranked("impurity", spec, forest.n_trees, features, shares, [])


def _ranked(
    method: Method,
    spec: TableSpec,
    n_trees: int,
    features: list[FeatureImportance],
    scores: Floats,
    warnings: list[str],
) -> ImportanceReport:
    return ImportanceReport(
        method=method,
        n_trees=n_trees,
        classes=list(spec.classes) or None,
        features=[features[number] for number in np.argsort(-scores, kind="stable").tolist()],
        warnings=warnings,
    )


def has_cut_point(nodes: Nodes) -> Bools:
    """True for splits on a number, unless they only set missing values apart."""
    has_point: Bools = (nodes["kind"] == CUT) & (nodes["value"] != EVERY_NUMBER)
    return has_point


def most_used_cuts(forest: Forest, n_cuts: int) -> dict[int, tuple[Floats, Ints]]:
    """For each feature that is ever cut, its commonest cut points and how many nodes use each. Ties go to the lower."""
    nodes = forest.trees.nodes
    is_cut = has_cut_point(nodes)
    features = nodes["feature"][is_cut]
    cuts = nodes["value"][is_cut][np.argsort(features, kind="stable")]
    sizes = np.bincount(features)
    ends = sizes.cumsum()
    commonest = {}
    for feature in np.flatnonzero(sizes).tolist():
        values, counts = np.unique(cuts[ends[feature] - sizes[feature] : ends[feature]], return_counts=True)
        best = np.argsort(-counts, kind="stable")[:n_cuts]
        commonest[feature] = values[best], counts[best]
    return commonest
