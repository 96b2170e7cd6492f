"""The parts of a bundle must agree with each other, as a trained model's do. Each check raises ValueError."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from woodlot.diagnostics.evaluation import ClassEvaluation
from woodlot.diagnostics.metrics import ClassMetrics, RegressionMetrics
from woodlot.ensemble.ensemble import Ensemble
from woodlot.forest.arrays import Bytes2, Floats
from woodlot.forest.covers import covers
from woodlot.forest.forest import Forest
from woodlot.forest.sampling import fitting_weights
from woodlot.forest.workers import Workers
from woodlot.hyperparameters import ForestOptions, describe, resolve
from woodlot.limits import Limits
from woodlot.model.blend_checks import check_array, check_blends, require
from woodlot.model.info import ModelInfo
from woodlot.model.options import TrainOptions
from woodlot.model.presets.fitting import Fitter
from woodlot.model.stored import Stored
from woodlot.model.training import class_counts, spec_fields
from woodlot.search.report import GrowthStep, SearchReport, SelectionStep, TuningStep
from woodlot.tables.dataset import Dataset
from woodlot.tables.options import ReadOptions
from woodlot.tables.spec import Label, TableSpec
from woodlot.tables.table import check_size

_STEP_TYPES = {"select-features": SelectionStep, "tune": TuningStep, "grow": GrowthStep}
_NEW_OPTIONS = {"splitter", "monotonic"}  # which format 1 lacks


def check_spec(spec: TableSpec, limits: Limits) -> None:
    names = [feature.name for feature in spec.features]
    check_size(0, len(names), limits)
    require(names and len({*names, spec.target}) == len(names) + 1, "its columns' names are not distinct")
    require(len(spec.classes) <= limits.max_classes, "it has more classes than WOODLOT_MAX_CLASSES allows")
    require(
        len(spec.classes) > 1 if spec.task == "classification" else not spec.classes, "its classes don't suit its task"
    )
    require((spec.target is None) == (spec.task == "unsupervised"), "its target does not suit its task")
    _check_labels(spec.classes)
    for feature in spec.features:
        require(bool(feature.levels) == (feature.type == "category"), "a feature's levels don't suit its type")
        require(0 <= feature.n_missing <= (spec.n_rows or limits.max_rows), "a feature has more gaps than rows")
        _check_labels(feature.levels)
    for date_format in {feature.date_format for feature in spec.features}:
        ReadOptions(date_format=date_format)


def check_info(info: ModelInfo, spec: TableSpec, limits: Limits) -> None:
    for name, value in spec_fields(spec).items():
        require(getattr(info, name) == value, f"its `{name}` differs from its column spec's")
    check_size(info.n_rows, 0, limits)
    require(info.n_rows > 1, "it was trained on fewer than two rows")
    require(len(info.class_counts) == len(spec.classes), "it does not count each class")
    options, params = (TrainOptions.model_validate(own, strict=True) for own in (info.options, info.params))
    require(info.params.keys() >= ForestOptions.model_fields.keys() - _NEW_OPTIONS, "its `params` are not complete")
    require(options.random_state == params.random_state is not None, "its seed is missing")
    require(options.preset == params.preset == info.preset, "it is not of one preset")
    if expected := info.expected_error:
        _check_errors(expected.value, expected.std_error, expected.baseline)
    if info.oob is not None:
        metrics = (RegressionMetrics if spec.task == "regression" else ClassMetrics).model_validate(
            info.oob, strict=True
        )
        require(not any(value < 0 for name, value in metrics if name != "r2"), "an out-of-bag figure is negative")
    if info.search is not None:
        _check_search(info.search)


def check_ensemble(ensemble: Ensemble, spec: TableSpec, limits: Limits) -> None:
    n_trees = sum(member.forest.n_trees for member in ensemble.members)
    require(n_trees <= limits.max_trees, "it has more trees than WOODLOT_MAX_TREES allows")
    require(
        all(member.params.n_estimators == member.forest.n_trees for member in ensemble.members),
        "it miscounts its trees",
    )
    check_blends(ensemble, spec)


def check_stored(stored: Stored, ensemble: Ensemble, spec: TableSpec) -> None:
    for member, weights in zip(ensemble.members, stored.covers, strict=True):
        _check_covers(member.forest, weights)
    oob, importance = stored.figures.oob, stored.figures.importance
    if oob is not None:
        require(isinstance(oob, ClassEvaluation) == bool(spec.classes), "its out-of-bag figures are for another task")
        _check_errors(oob.error, oob.std_error, *(point.error for point in oob.curve))
    if isinstance(oob, ClassEvaluation):
        sizes = {len(oob.by_class), len(oob.confusion_matrix), *map(len, oob.confusion_matrix)}
        require(sizes == {len(spec.classes)}, "its out-of-bag figures are for other classes")
        require(oob.calibration_class in (None, *oob.classes), "its calibration is for another class")
    if importance is not None:
        named = sorted(feature.name for feature in importance.features)
        require(named == sorted(feature.name for feature in spec.features), "its importance is for other features")


def check_table(dataset: Dataset, info: ModelInfo, limits: Limits) -> None:
    examples, n_rows = dataset.examples, info.n_rows
    check_size(n_rows, examples.n_features, limits)
    check_array(examples.x, "x", np.float64, n_rows, examples.n_features)
    check_array(examples.y, "y", np.float64, n_rows)
    check_array(dataset.row_numbers, "row_numbers", np.int64, n_rows)
    require(
        not np.isinf(examples.x).any() and np.isfinite(examples.y).all(), "its table has a value that is not finite"
    )
    for feature in np.flatnonzero(examples.n_levels):
        column = examples.x[:, feature]
        require(_are_below(column[~np.isnan(column)], examples.n_levels[feature]), "its table has an unknown level")
    require(not examples.n_classes or _are_below(examples.y, examples.n_classes), "its table has an unknown class")
    require(class_counts(dataset) == info.class_counts and all(info.class_counts), "it miscounts its classes")
    numbers = dataset.row_numbers
    require(numbers[0] >= 0 and (numbers[1:] > numbers[:-1]).all(), "its row numbers don't rise")
    if (weights := examples.weights) is not None:
        check_array(weights, "weights", np.float64, n_rows)
        require(np.isfinite(weights).all() and weights.min() >= 0 and weights.any(), "its row weights can't be used")
    if (groups := examples.groups) is not None:
        check_array(groups, "groups", np.int64, n_rows)
        require(_are_below(groups, n_rows), "its groups are not numbered from 0")
    if dataset.ids is not None:
        require(len(dataset.ids) == n_rows and not pa.types.is_nested(dataset.ids.type), "its ids are not one to a row")
    if dataset.times is not None:
        check_array(dataset.times, "times", np.float64, n_rows)
        require(not np.isinf(dataset.times).any(), "a time is infinite")
    if (labels := dataset.group_labels) is not None:
        require(groups is not None and not pa.types.is_nested(labels.type), "its groups' labels can't be used")
        require(len(labels.unique()) == len(labels) <= n_rows, "its groups' labels are not distinct")
        require(groups is None or groups.max() < len(labels), "a group has no label")


def check_bags(
    bags: Sequence[Bytes2], ensemble: Ensemble, dataset: Dataset, info: ModelInfo, workers: Workers, limits: Limits
) -> None:
    """With its table, a model can grow more trees, so its parameters must be ones that training would accept."""
    examples = dataset.examples
    Fitter(info.options, dataset, limits)
    for member, in_bag in zip(ensemble.members, bags, strict=True):
        params = member.params
        own = dataset if member.direction is None else replace(dataset, examples=replace(examples, n_classes=0))
        require(
            resolve(ForestOptions(**describe(params, own)), own, limits) == params,
            "a forest's parameters are incomplete",
        )
        require(in_bag.shape == (member.forest.n_trees, examples.n_rows), "its bags are for another table")
        forest = replace(member.forest, in_bag=in_bag)
        _check_covers(forest, covers(forest, examples.x, fitting_weights(examples, params), workers))


def _check_errors(*errors: float) -> None:
    """NaN passes: it stands for a square that is out of range."""
    require(not any(error < 0 for error in errors), "an error is negative")


def _check_labels(labels: Sequence[Label]) -> None:
    require(len(set(labels)) == len(labels), "a class or a level is listed twice")
    pa.array(labels)  # refuses a mixture of types


def _check_search(search: SearchReport) -> None:
    require(0 <= search.best_step < len(search.steps), "its search has no best step")
    require(isinstance(search.steps[0], _STEP_TYPES[search.kind]), "its search's steps are of another kind")


def _check_covers(forest: Forest, weights: Floats) -> None:
    steps = forest.trees.nodes["step"]
    require(weights.shape == steps.shape and np.isfinite(weights).all() and weights.min() > 0, "a node has no rows")
    splits = np.flatnonzero(steps)
    left = splits + steps[splits]
    require(np.allclose(weights[splits], weights[left] + weights[left + 1], atol=0), "its nodes' weights don't add up")


def _are_below(values: NDArray[Any], count: int) -> bool:
    """Whether all are whole numbers from 0 up to `count`."""
    return bool(((values >= 0) & (values < count) & (values == np.floor(values))).all())
