"""Breiman's outlier score: how far a row lies from its own class, in that class's median absolute deviations.

The raw score is n over the sum of squared proximities to the class. Rows in huge leaves would make those sums
quadratic, but they are also the rows whose sums a small sample estimates well. So when the whole is too costly, each
row is compared with as much of its class as an allowance of steps covers. The class is in a seeded random order and
the sample is its start. Rows in small leaves, as outliers are, still meet the whole class.
"""

from typing import NamedTuple

import numpy as np

from woodlot.diagnostics.leaf_index import LeafIndex, count_meetings, count_visits, find_spans, seek
from woodlot.diagnostics.trained_forest import STEPS_PER_WALK, TrainedForest
from woodlot.forest.arrays import Floats, Floats2, Indices2, Ints, Ints2, Out
from woodlot.forest.jit import kernel, signed, subkernel
from woodlot.limits import check_steps

ALWAYS_EXACT_ROWS = 10_000
_STEPS_FOR_SMALL_TABLES = 30_000_000_000  # those rows in a single leaf of each of 300 trees
_STEPS = 3_000_000_000
_FEWEST_VISITS_PER_TREE = 32
_UNLIMITED = 1 << 62
_SMALLEST_SPREAD = 0.01  # as a share of the median


class Scores(NamedTuple):
    scores: Floats
    n_compared: Ints  # for each row, how many rows of its class it was compared with
    sampled: bool  # whether that was ever fewer than all


class _Reference(NamedTuple):
    """The training rows' scores, and what puts a new row's on the same scale."""

    training: Scores
    medians: Floats  # by class
    spreads: Floats


def training_scores(trained: TrainedForest) -> Scores:
    return _reference(trained).training


def worst_first(trained: TrainedForest) -> Ints:
    return trained.cached("outlier order", lambda: np.argsort(-training_scores(trained).scores, kind="stable"))


def new_row_scores(trained: TrainedForest, x: Floats2) -> tuple[Scores, Ints]:
    """The scores, and the predicted classes that they were scored in (all 0 for regression)."""
    forest = trained.forest
    index, allowance = _plan(trained)
    if allowance == _UNLIMITED:
        trained.check_rows(x, "outlier scores")
    else:
        n_steps = len(x) * (allowance + STEPS_PER_WALK * forest.n_trees)
        check_steps(n_steps, trained.limits, f"Finding outlier scores for {len(x):,} rows", "Send fewer rows at a time")
    reference = _reference(trained)
    classes = forest.predict(x, trained.workers).argmax(axis=1) if forest.n_classes else np.zeros(len(x), np.int64)
    raw = _raw_scores(trained, index, allowance, classes, x)
    return raw._replace(scores=(raw.scores - reference.medians[classes]) / reference.spreads[classes]), classes


def _reference(trained: TrainedForest) -> _Reference:
    def score() -> _Reference:
        classes = _training_classes(trained)
        raw = _raw_scores(trained, *_plan(trained), classes)
        by_class = np.split(raw.scores[np.argsort(classes)], _class_starts(trained)[1:-1])
        medians, spreads = np.array([_median_and_spread(scores) for scores in by_class]).T
        return _Reference(raw._replace(scores=(raw.scores - medians[classes]) / spreads[classes]), medians, spreads)

    return trained.cached("outliers", score)


def _plan(trained: TrainedForest) -> tuple[LeafIndex, int]:
    """The index to score against, and how many of its members one row may visit."""
    index = trained.index()
    n_trees, n_rows = index.members.shape
    if index.n_meetings.sum(dtype=float) <= (_STEPS_FOR_SMALL_TABLES if n_rows <= ALWAYS_EXACT_ROWS else _STEPS):
        return index, _UNLIMITED
    if not trained.forest.n_classes:  # there the usual index is in order of target, so its start is no fair sample
        index = trained.cached("shuffled leaf index", lambda: trained.build(trained.shuffled_rows()))
    return index, max(_STEPS // n_rows, _FEWEST_VISITS_PER_TREE * n_trees)


def _raw_scores(
    trained: TrainedForest, index: LeafIndex, allowance: int, classes: Ints, x: Floats2 | None = None
) -> Scores:
    """For the rows of `x`, or else the training rows."""
    starts = _class_starts(trained)
    runs = np.column_stack([starts[classes], starts[classes + 1]])
    sums, n_compared = np.empty(len(classes)), np.empty(len(classes), np.int64)

    def score(leaves: Indices2, block: slice) -> None:
        _sum_squares(index, leaves, runs[block], allowance, sums[block], n_compared[block])

    if x is None:
        trained.map_training_leaves(score)
    else:
        trained.map_leaves(x, score)
    return Scores(len(index.rows) / sums, n_compared, bool((n_compared < runs[:, 1] - runs[:, 0]).any()))


def _training_classes(trained: TrainedForest) -> Ints:
    examples = trained.examples
    return examples.y.astype(np.int64) if examples.n_classes else np.zeros(examples.n_rows, np.int64)


def _class_starts(trained: TrainedForest) -> Ints:
    """(n_classes + 1,) where each class's run of slots starts."""
    return np.cumsum([0, *np.bincount(_training_classes(trained), minlength=trained.forest.n_outputs)])


def _median_and_spread(scores: Floats) -> tuple[float, float]:
    """Where half of a class is all but alike, its median deviation is 0 or nearly, by the luck of a few trees.

    Without a floor, that class's ordinary rows would outscore the true outliers of every other.
    """
    median = float(np.median(scores))
    return median, max(float(np.median(np.abs(scores - median))), _SMALLEST_SPREAD * median)


@subkernel
def _narrow(index: LeafIndex, spans: Out[Ints2], low: int, high: int) -> int:
    """Cut each span down to the slots from `low` up to `high`, and count what is left."""
    for tree in range(len(spans)):
        spans[tree, 0] = seek(index, tree, spans[tree, 0], spans[tree, 1], low)
        spans[tree, 1] = seek(index, tree, spans[tree, 0], spans[tree, 1], high)
    return count_visits(spans)


@kernel
def _sum_squares(
    index: LeafIndex, leaves: Indices2, runs: Ints2, allowance: int, sums: Out[Floats], n_compared: Out[Ints]
) -> None:
    """Sum each query's squared proximities to itself and to the slots of its class, `runs[query]`."""
    n_trees, n_slots = index.members.shape
    spans = np.empty((n_trees, 3), np.int64)
    counts, listed = np.zeros(n_slots, np.uint32), np.empty(n_slots, np.uint32)
    for query in range(len(sums)):
        low, high = runs[query, 0], runs[query, 1]
        class_size = high - low
        find_spans(index, leaves, query, spans)
        first, stop = signed(0), n_slots
        # Small leaves are quicker to read whole, other classes and all, than to search.
        if count_visits(spans) > _FEWEST_VISITS_PER_TREE * n_trees:
            n_visits = _narrow(index, spans, low, high)
            if n_visits > allowance:
                high = low + int(class_size * (allowance / n_visits))
                _narrow(index, spans, low, high)
            first, stop = low, high
        squares, n_selves = 0, 0
        for slot in listed[: count_meetings(index, spans, first, stop, counts, listed)]:
            count = signed(counts[slot]) * ((low <= slot) & (slot < high))
            counts[slot] = 0
            squares += count * count
            # A row that shares every leaf with the query is, to the forest, the query itself. That counts once.
            n_selves |= count == n_trees
        others = squares / (n_trees * n_trees) - n_selves
        sums[query] = 1 + others * (max(class_size - n_selves, 1) / max(high - low - n_selves, 1))
        n_compared[query] = high - low
