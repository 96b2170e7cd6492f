"""The features by importance, under their names and in the user's units."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from woodlot.diagnostics.held_out import HeldOut
from woodlot.diagnostics.metrics import variance
from woodlot.diagnostics.out_of_bag import require_out_of_bag
from woodlot.diagnostics.permutation import permutation_importance
from woodlot.diagnostics.reliance import measure_reliance, n_rows_to_test, n_trees_to_test
from woodlot.diagnostics.sums import Number, ratio, relative_weights, unsquare
from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.diagnostics.uncertainty import SIGNIFICANCE, q_values
from woodlot.ensemble.ensemble import Ensemble
from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Bools, Floats, Ints
from woodlot.forest.forest import Forest
from woodlot.forest.nodes import CUT, EVERY_NUMBER, Nodes
from woodlot.tables.cells import quote, suggest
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
    columns: list[str] | None = Field(None, description="If this is one of the `groups`.")
    importance: Number = Field(description="See `measure`.")
    std_error: Number = Field(math.nan, description="Permutation only. Over one forest's trees, so it is no test.")
    p_value: float | None = Field(None, description="Permutation only: for the model gaining nothing from it.")
    q_value: float | None = Field(None, description="Adjusted for the number of features (Benjamini-Hochberg).")
    significant: bool | None = Field(None, description="Whether `q_value` is under 0.05.")
    relative_importance: Number = Field(math.nan, description="Permutation on regression: over the target's variance.")
    by_class: list[Number] | None = Field(None, description="Permutation only: the rise in each class's error.")
    cut_points: list[CutPoint] | None = Field(None, description="Impurity only, for numbers and times: the most used.")


class ImportanceReport(BaseModel):
    method: Method
    measure: Literal["tree_error", "model_loss", "impurity"] = Field(
        description="The rise in a tree's error; for a blend, in its Brier score or mean squared error; "
        "or the share of the decrease in impurity."
    )
    n_trees: int = Field(description="Trees that the figures come from.")
    classes: list[Label] | None
    features: list[FeatureImportance] = Field(description="Best first.")
    warnings: list[str]


class FeatureSets(NamedTuple):
    """What is shuffled together: each group, and each feature that is in none."""

    numbers: Ints  # (n_features,) each one's set
    entries: list[FeatureImportance]  # by set, with only its name and columns

    @classmethod
    def of(cls, spec: TableSpec, groups: Mapping[str, Sequence[str]]) -> FeatureSets:
        names = {feature.name: None for feature in spec.features}
        numbers: dict[str, int] = {}
        for number, (group, columns) in enumerate(groups.items()):
            for name in columns:
                if name not in names:
                    detail = f"Group {quote(group)} lists {quote(name)}, which is no feature of the model."
                    raise InvalidInputError("unknown_feature", f"{detail} {suggest(name, names, 'It has')}")
                if numbers.setdefault(name, number) != number:
                    raise InvalidInputError("invalid_option", f"`groups` lists {quote(name)} in two groups.")
        entries = [FeatureImportance(name=name, columns=list(own), importance=0) for name, own in groups.items()]
        for name in [name for name in names if name not in numbers]:
            if name in groups:
                raise InvalidInputError("invalid_option", f"Group {quote(name)} has the name of a feature outside it.")
            numbers[name] = len(entries)
            entries.append(FeatureImportance(name=name, importance=0))
        return cls(np.array([numbers[name] for name in names]), entries)


def permutation_report(trained: TrainedForest, held_out: HeldOut, sets: FeatureSets) -> ImportanceReport:
    """`held_out` is the training rows, with the whole model. A tree of a blend predicts nothing by itself."""
    examples, seed, n_sets = trained.examples, trained.params.random_state, len(sets.entries)
    require_out_of_bag(examples, trained.forest, "Use method=impurity")
    n_class_cells = n_sets * examples.n_classes
    fits = n_class_cells <= _MOST_CLASS_CELLS
    is_blend = len(held_out.bags) > 1 or held_out.ensemble.blend.trend is not None
    rows = trained.sample_rows(n_rows_to_test(examples.n_rows, n_sets))
    tested = held_out if is_blend else held_out.first_trees(n_trees_to_test(len(rows), n_sets))
    found, p = measure_reliance(tested, rows, sets.numbers, seed, fits and is_blend)
    if not is_blend:
        found = permutation_importance(examples, trained.forest, seed, trained.workers, fits, sets.numbers)
    weights, q = relative_weights(examples.weights, examples.n_rows), q_values(p)
    columns = {
        "importance": unsquare(found.mean, found.unit),
        "std_error": unsquare(found.std_error, found.unit),
        "p_value": p,
        "q_value": q,
        "significant": q < SIGNIFICANCE,
        "relative_importance": ratio(
            found.mean, 0.0 if examples.n_classes else variance(examples.y / found.unit, weights)
        ),
        **({} if found.by_class is None else {"by_class": found.by_class}),
    }
    features = [
        entry.model_copy(update={name: column[number].tolist() for name, column in columns.items()})
        for number, entry in enumerate(sets.entries)
    ]
    warnings = [] if fits else [f"by_class is left out: it would hold {n_class_cells:,} numbers."]
    if (np.isnan(columns["importance"]) & ~np.isnan(found.mean)).any():
        warnings.append("The target's square is beyond the range of a 64-bit float. Read relative_importance instead.")
    return ImportanceReport(
        method="permutation",
        measure="model_loss" if is_blend else "tree_error",
        n_trees=sum(map(len, held_out.bags)),
        classes=list(trained.spec.classes) or None,
        features=_best_first(features, found.mean),
        warnings=warnings,
    )


def impurity_shares(ensemble: Ensemble) -> Floats:
    """(n_features,) the forests' shares of the decrease in impurity, by their weights. All 0 if nothing is split."""
    gains = np.array([member.forest.gains for member in ensemble.members], np.float64)
    shares = np.array(ensemble.blend.weights) @ (gains / gains.sum(axis=1, keepdims=True).clip(1))
    return np.asarray(shares if len(gains) == 1 else shares / (shares.sum() or 1.0))


def impurity_report(spec: TableSpec, ensemble: Ensemble, sets: FeatureSets) -> ImportanceReport:
    shares = np.bincount(sets.numbers, impurity_shares(ensemble)).astype(np.float64)
    features = [
        entry.model_copy(update={"importance": share})
        for entry, share in zip(sets.entries, shares.tolist(), strict=True)
    ]
    cuts = most_used_cuts(ensemble.members[0].forest, _N_CUT_POINTS)
    for number, feature in enumerate(spec.features):
        entry = features[sets.numbers[number]]
        if feature.type != "category" and entry.columns is None:
            values, counts = cuts.get(number, (np.empty(0), np.empty(0)))
            pairs = zip(decode_values(feature, values), counts.tolist(), strict=True)
            entry.cut_points = [CutPoint(value=value, count=count) for value, count in pairs]
    return ImportanceReport(
        method="impurity",
        measure="impurity",
        n_trees=ensemble.n_trees,
        classes=list(spec.classes) or None,
        features=_best_first(features, shares),
        warnings=["Impurity leaves out the model's linear trend. Go by permutation."] if ensemble.blend.trend else [],
    )


def _best_first(features: list[FeatureImportance], scores: Floats) -> list[FeatureImportance]:
    return [features[number] for number in np.argsort(-scores, kind="stable").tolist()]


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
