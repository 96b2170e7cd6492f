"""Typical values for each class, taken from its densest neighbourhood."""

from dataclasses import dataclass

import numpy as np

from woodlot.diagnostics.leaf_index import LeafIndex
from woodlot.diagnostics.proximity.neighbors import search
from woodlot.diagnostics.proximity.outliers import ALWAYS_EXACT_ROWS
from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.errors import ConflictError
from woodlot.forest.arrays import Floats, Floats2, Ints
from woodlot.forest.examples import Examples

_STEPS_FOR_A_SAMPLE = 3_000_000_000


@dataclass(frozen=True)
class Prototype:
    class_number: int
    position: int  # the row with most classmates among its neighbours
    classmates: Ints  # those classmates, nearest first
    quartiles: Floats2  # (n_features, 3) of a number; a category's mode three times. NaN where none has a value
    shares: Floats  # (n_features,) for a category, the share of the observed values that the mode has


@dataclass(frozen=True)
class Prototypes:
    by_class: list[Prototype]
    n_reference_rows: int


def prototypes(trained: TrainedForest, k: int) -> Prototypes:
    if not trained.forest.n_classes:
        raise ConflictError(
            "not_classification", "Prototypes describe classes, and this is a regression model. See `clusters()`."
        )
    return trained.cached(("prototypes", k), lambda: _find_prototypes(trained, k))


def _find_prototypes(trained: TrainedForest, k: int) -> Prototypes:
    examples = trained.examples
    index = _reference_index(trained)
    rows = index.rows.astype(np.int64)
    neighbors = search(trained, index, examples.x[rows], rows, k)
    classes = examples.y[rows].astype(np.int64)
    is_classmate = (examples.y[neighbors.positions] == classes[:, None]) & (neighbors.proximities > 0)
    # Many rows have only classmates around them. Among those, the one whose classmates are nearest wins.
    closeness = np.rint(neighbors.proximities * is_classmate * trained.forest.n_trees).sum(axis=1)
    ranking = np.lexsort((rows, -closeness, -is_classmate.sum(axis=1), classes))
    winners = ranking[np.unique(classes[ranking], return_index=True)[1]]
    found = [_describe(examples, int(rows[at]), neighbors.positions[at][is_classmate[at]]) for at in winners]
    return Prototypes(found, len(rows))


def _reference_index(trained: TrainedForest) -> LeafIndex:
    """All the rows of a small table. Otherwise a sample, which shrinks further if its leaves are huge."""
    index = trained.build(trained.sample_rows(ALWAYS_EXACT_ROWS))
    n_steps = index.n_meetings.sum(dtype=float)
    is_whole = len(index.rows) == trained.examples.n_rows
    if n_steps <= (trained.limits.max_diagnostic_steps if is_whole else _STEPS_FOR_A_SAMPLE):
        return index
    size = int(len(index.rows) * min(1.0, np.sqrt(_STEPS_FOR_A_SAMPLE / n_steps)))
    return trained.build(trained.sample_rows(max(size, trained.forest.n_classes)))


def _describe(examples: Examples, position: int, classmates: Ints) -> Prototype:
    """A row with no classmate near it, such as the only one of its class, stands for itself."""
    x = examples.x[classmates if len(classmates) else [position]]
    quartiles, shares = np.full((examples.n_features, 3), np.nan), np.full(examples.n_features, np.nan)
    is_plain = (examples.n_levels == 0) & ~np.isnan(x).any(axis=0)
    quartiles[is_plain] = _quartiles(x[:, is_plain]).T
    for feature in np.flatnonzero(~is_plain & ~np.isnan(x).all(axis=0)):
        observed = x[~np.isnan(x[:, feature]), feature]
        if examples.n_levels[feature]:
            counts = np.bincount(observed.astype(np.int64))
            quartiles[feature], shares[feature] = counts.argmax(), counts.max() / len(observed)
        else:
            quartiles[feature] = _quartiles(observed)
    return Prototype(int(examples.y[position]), position, classmates, quartiles, shares)


def _quartiles(values: Floats) -> Floats:
    """Along the first axis. Halving keeps the distance between two huge values finite."""
    return np.asarray(2 * np.quantile(values / 2, [0.25, 0.5, 0.75], axis=0))
