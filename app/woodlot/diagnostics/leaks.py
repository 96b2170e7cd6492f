"""Columns that give the answer away: a copy of the target, or something only known once the target is."""

import numpy as np

from woodlot.forest.arrays import Bools, Floats, Ints
from woodlot.tables.cells import quote
from woodlot.tables.dataset import Dataset

_N_SUSPECTS = 4
_MOST_ROWS = 20_000  # which 16 bits can number
_FEWEST_ROWS = 40
_FEWEST_OF_A_CLASS = 10
# What a leak leaves unexplained: of the variance of the target's ranks, or of the classes' impurity.
_UNEXPLAINED_NUMBER, _UNEXPLAINED_CLASS = 0.005, 0.04
_MOST_CODES = 10  # a column with no more values is a code, not a measurement, and may leave twice as much of a class
_STRAY_GAPS = 0.1  # as a share of the class's rows
_ADVICE = "If it is not known when a prediction is needed, list it in ignore: the model's error depends on it."


def leak_warnings(dataset: Dataset, gains: Floats) -> list[str]:
    """Only the features with the highest `gains` are looked at, since trees can't miss a leak."""
    examples, spec = dataset.examples, dataset.spec
    rows = np.arange(examples.n_rows) if examples.weights is None else np.flatnonzero(examples.weights)
    if examples.n_features == 1 or len(rows) < _FEWEST_ROWS:
        return []
    rows = np.random.default_rng(0).choice(rows, min(len(rows), _MOST_ROWS), replace=False)  # ties fall at random
    y = examples.y[rows]
    if not examples.n_classes:
        _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        y = (counts.cumsum() - counts)[codes].astype(np.float64)  # ranks
    units = rows if examples.groups is None else examples.groups[rows]
    warnings = []
    for position in np.argsort(-gains, kind="stable")[:_N_SUSPECTS]:
        feature, column = spec.features[position], examples.x[rows, position]
        lead = f"Column {quote(feature.name)} gives the answer away:"
        # A smooth series follows its own clock closely, and testing on later rows deals with that.
        is_clock = feature.type == "datetime" or feature.name == spec.time_column
        gaps = np.isnan(column)
        parts: list[slice | Bools] = [slice(None), ~gaps] if 0 < gaps.mean() <= 0.5 else [slice(None)]
        if not is_clock and any(
            _tells_target(column[part], bool(feature.levels), y[part], bool(examples.n_classes), units[part])
            for part in parts
        ):
            warnings.append(f"{lead} alone, it predicts {quote(spec.target)} almost perfectly. {_ADVICE}")
        elif examples.n_classes and (told := _class_told_by_gaps(gaps, y.astype(np.int64))) is not None:
            warnings.append(f"{lead} its gaps tell the rows of class {quote(spec.classes[told])} apart. {_ADVICE}")
    return warnings


def _tells_target(column: Floats, is_category: bool, y: Floats, has_classes: bool, units: Ints) -> bool:
    """Whether rows that are next to each other in the column's order have nearly the same target."""
    values, codes = np.unique(np.where(np.isnan(column), np.inf, column), return_inverse=True)
    order = np.argsort(codes.astype(np.uint16), kind="stable")  # a stable sort of floats takes four times as long
    codes, y, units = codes[order], y[order], units[order]
    is_pair = units[1:] != units[:-1]
    if is_category:
        is_pair &= codes[1:] == codes[:-1]
    first, second = y[:-1][is_pair], y[1:][is_pair]
    if len(first) < max(_FEWEST_ROWS / 2, len(y) / 4):
        return False
    if not has_classes:
        return bool(np.square(first - second).mean() < _UNEXPLAINED_NUMBER * 2 * first.var())
    counts = np.bincount(first.astype(np.int64))
    by_chance = len(first) - np.square(counts).sum() / len(first)
    n_borders = 0 if is_category else np.count_nonzero(counts) - 1  # even a perfect column changes class this often
    n_changes = np.count_nonzero(first != second) - n_borders
    allowed = _UNEXPLAINED_CLASS * (2 if is_category or len(values) <= _MOST_CODES else 1)
    return bool(by_chance >= 1.5 * _FEWEST_OF_A_CLASS + n_borders and n_changes <= allowed * by_chance)


def _class_told_by_gaps(gaps: Bools, classes: Ints) -> int | None:
    """A class that has nearly all of the column's values, or of its gaps, and nearly nothing else."""
    sizes = np.bincount(classes)
    smaller_side = np.minimum(sizes, len(classes) - sizes)
    for marked in (~gaps, gaps):
        n_exceptions = sizes + marked.sum() - 2 * np.bincount(classes[marked], minlength=len(sizes))
        is_told = (smaller_side >= _FEWEST_OF_A_CLASS) & (n_exceptions <= _STRAY_GAPS * smaller_side)
        if is_told.any():
            return int(is_told.argmax())
    return None
