"""Grow a forest's trees on all threads. A tree depends only on the examples, the parameters and its own number."""

import math
import threading
from collections.abc import Callable, Iterator

import numpy as np

from woodlot.forest.arrays import Ints, Words, read_only
from woodlot.forest.examples import Examples
from woodlot.forest.forest import Forest
from woodlot.forest.growth import state
from woodlot.forest.growth.samples import LABEL_SHIFT
from woodlot.forest.growth.state import GrowthData, Rules, new_scratch
from woodlot.forest.growth.tree import OUT_OF_ROOM, Grown, grow_batch
from woodlot.forest.joining import Joiner
from woodlot.forest.nodes import NODE, Trees
from woodlot.forest.params import ForestParams
from woodlot.forest.random import first_states
from woodlot.forest.ranking import TOP_CODE, Ranked
from woodlot.forest.sampling import fitting_weights, plan_bagging
from woodlot.forest.workers import SERIAL, Workers

_CRITERIA = {
    "squared_error": state.SQUARED_ERROR,
    "gini": state.GINI,
    "entropy": state.ENTROPY,
    "gain_ratio": state.GAIN_RATIO,
}
_METHODS = {"histogram": state.HISTOGRAM, "exact": state.EXACT}
# A batch is long enough to hide the cost of calling a kernel, and short enough for progress and cancelling.
_FEWEST_CELLS_PER_BATCH = 12_000
_MOST_CELLS_PER_BATCH = 2_000_000
_SCRATCH_BYTES_PER_ROW = 140
_ROOM_TO_STORE = 1.8  # the forest, and its arrays on their way to the disk


def grow_trees(
    ranked: Ranked,
    params: ForestParams,
    trees: range,
    workers: Workers = SERIAL,
    on_progress: Callable[[int], None] | None = None,
    earlier: Forest | None = None,
) -> Forest:
    """The trees with these numbers, after the `earlier` ones if there are any.

    Any thread may call `on_progress` with a count just finished. Raising stops all.
    """
    examples, grower = ranked.examples, _Grower(ranked, params)
    seeds = first_states(params.random_state, trees.stop)[trees.start :]
    n_earlier = earlier.n_trees if earlier else 0
    joiner = Joiner(n_earlier + len(trees), examples.n_rows, examples.n_features, examples.n_classes)
    if earlier:
        joiner.add(0, earlier)

    def grow(batch: slice) -> None:
        joiner.add(n_earlier + batch.start, grower.grow(seeds[batch]))
        if on_progress:
            on_progress(batch.stop - batch.start)

    workers.map(grow, _batches(len(trees), examples.n_rows * params.max_features, workers.n_threads))
    return joiner.finish()


def _batches(n_trees: int, cells_per_tree: int, n_threads: int) -> Iterator[slice]:
    """They get shorter, so that the threads end together."""
    start, fewest, most = 0, _FEWEST_CELLS_PER_BATCH // cells_per_tree, _MOST_CELLS_PER_BATCH // cells_per_tree
    while start < n_trees:
        size = max(1, fewest, min((n_trees - start) // (3 * n_threads), most))
        yield slice(start, start := min(start + size, n_trees))


def estimate_bytes(examples: Examples, params: ForestParams, n_threads: int) -> int:
    """About the most memory that ranking, growing and storing can add, for a target that is pure noise."""
    n_rows, n_features = examples.x.shape
    n_in_bag = n_rows * (1 - math.exp(-params.max_samples) if params.bootstrap else params.max_samples)
    # Even noise leaves runs of rows that agree, unless there are many classes.
    rows_per_leaf = max(
        1 / (1 - 1 / examples.n_classes) if examples.n_classes > 1 else 1,
        params.min_samples_leaf,
        params.min_samples_split / 2.5,
    )
    n_leaves = min(n_in_bag / rows_per_leaf, params.max_leaf_nodes or n_rows, 2 ** min(params.max_depth or 62, 62))
    forest = params.n_estimators * (2 * n_leaves * NODE.itemsize + n_rows)
    if params.aggregation == "mean" and examples.n_classes:
        # A mixed leaf lists a class and a share for each class in it, which is at most one for each of its rows.
        n_mixed = min(n_leaves, n_in_bag / 2)
        forest += params.n_estimators * 8 * (n_mixed + 2 * min(n_in_bag, n_mixed * examples.n_classes))
    codes = n_features * (2 * n_rows + 16 * min(n_rows, TOP_CODE))
    scratch_per_row = _SCRATCH_BYTES_PER_ROW + 32 * bool(params.monotonic)
    return int(_ROOM_TO_STORE * forest + codes + n_threads * n_rows * scratch_per_row)


class _Grower:
    """The kernel's arguments, with scratch space for each thread that uses them."""

    def __init__(self, ranked: Ranked, params: ForestParams) -> None:
        self._examples = examples = ranked.examples
        weights = fitting_weights(examples, params)
        rows = np.flatnonzero(weights > 0)
        unit = 1.0
        if examples.n_classes:
            rows = rows[np.argsort(examples.y[rows].astype(np.uint16), kind="stable")]
        else:
            unit = math.ldexp(0.5, math.frexp(np.abs(examples.y[rows]).max())[1])
        samples = rows | examples.y[rows].astype(np.int64) << LABEL_SHIFT if examples.n_classes else rows
        own_weights, targets = weights[: 0 if (weights[rows] == 1).all() else None], np.zeros(examples.n_rows)
        targets[rows] = examples.y[rows] / unit
        arrays = (
            *(examples.x, ranked.by_feature.ravel(), ranked.by_row.ravel(), ranked.bounds, ranked.merged),
            *(examples.n_levels, _directions(examples, params), samples, own_weights, targets),
        )
        self._data = GrowthData._make(read_only(np.ascontiguousarray(array)) for array in arrays)
        self._rules = _rules(params, examples.n_classes, unit)
        self._bagging = plan_bagging(examples, params, weights)
        self._local = threading.local()
        self._extras_per_tree = 4 * (examples.n_rows + examples.n_classes + int(examples.n_levels.max()) + 4)

    def grow(self, seeds: Words) -> Forest:
        examples, n_trees = self._examples, len(seeds)
        while True:
            n_extras = self._extras_per_tree
            if not hasattr(self._local, "scratch") or len(self._local.scratch.extras) < n_extras:
                self._local.scratch = new_scratch(
                    examples.n_rows, examples.n_levels, examples.n_classes, self._rules, n_extras
                )
            grown = Grown(
                np.empty(n_trees * 2 * examples.n_rows, NODE),
                np.zeros(n_trees + 1, np.int64),
                np.empty(n_trees * n_extras),
                np.empty((n_trees, examples.n_rows), np.uint8),
                np.zeros(examples.n_features, np.int64),
            )
            n_used = grow_batch(self._data, self._rules, self._bagging, seeds, self._local.scratch, grown)
            if n_used != OUT_OF_ROOM:
                break
            self._extras_per_tree = 4 * n_extras
        grown.nodes.resize(grown.roots[-1], refcheck=False)
        grown.extras.resize(n_used, refcheck=False)
        trees = Trees(read_only(grown.nodes), read_only(grown.roots), read_only(grown.extras))
        return Forest(trees, grown.in_bag, grown.gains, examples.n_classes)


def _directions(examples: Examples, params: ForestParams) -> Ints:
    directions = np.array(params.monotonic or [0] * examples.n_features, np.int64)
    if len(directions) != examples.n_features:
        raise ValueError(f"There are {examples.n_features} features, and {len(directions)} monotonic constraints.")
    if directions.any() and (examples.n_classes > 2 or examples.n_levels[directions != 0].any()):
        raise ValueError("A monotonic constraint needs a feature that is a number, and no more than two classes.")
    return directions


def _rules(params: ForestParams, n_classes: int, unit: float) -> Rules:
    return Rules(
        criterion=_CRITERIA[params.criterion],
        max_features=params.max_features,
        min_samples_split=max(params.min_samples_split, 2 * params.min_samples_leaf),
        min_samples_leaf=params.min_samples_leaf,
        max_depth=params.max_depth or 1 << 62,
        max_leaf_nodes=params.max_leaf_nodes or 0,
        min_impurity_decrease=params.min_impurity_decrease / unit / unit,
        min_weight_fraction_leaf=float(params.min_weight_fraction_leaf),
        min_impurity_split=-0.5 if params.min_impurity_split is None else params.min_impurity_split / unit / unit,
        level_penalty=float(params.level_penalty),
        method=_METHODS[params.split_search] if params.splitter == "best" else state.RANDOM,
        is_monotonic=any(params.monotonic or ()),
        keeps_shares=params.aggregation == "mean" and n_classes > 0,
        target_unit=unit,
    )
