"""A forest with the rows that it was grown on, which is what diagnostics are computed from."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np

from woodlot.cache import Cache
from woodlot.diagnostics.leaf_index import LeafIndex, build_index, invert, leaf_sizes
from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Floats, Floats2, Indices2, Ints
from woodlot.forest.examples import Examples
from woodlot.forest.forest import Forest
from woodlot.forest.params import ForestParams
from woodlot.forest.sampling import fitting_weights
from woodlot.forest.workers import SERIAL, Workers
from woodlot.limits import Limits, check_steps, setting_name
from woodlot.tables.dataset import Dataset
from woodlot.tables.spec import TableSpec

# Costs are estimated in steps. A step is a visit to one row of a leaf.
STEPS_PER_WALK = 60  # finding a row's leaf in one tree
_PAIRS_WALKED_AT_ONCE = 1 << 25
_PAIRS_WORTH_A_THREAD = 2_000
_PAIRS_IN_A_SMALL_BLOCK = 1 << 21


@dataclass(frozen=True, eq=False)
class TrainedForest:
    """It holds on to what it has used, so a full cache can't make one request compute anything twice."""

    dataset: Dataset
    params: ForestParams
    forest: Forest  # with its bags
    workers: Workers = SERIAL
    limits: Limits = field(default_factory=Limits)
    cache: Cache = field(default_factory=Cache)
    _held: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def spec(self) -> TableSpec:
        return self.dataset.spec

    @property
    def examples(self) -> Examples:
        return self.dataset.examples

    def fitting_weights(self) -> Floats:
        """(n_rows,) row weight times class weight. In tree t, row i weighs this times `forest.in_bag[t, i]`."""
        return fitting_weights(self.examples, self.params)

    def shuffled_rows(self) -> Ints:
        """The training rows in an order that depends only on the seed."""
        return np.random.default_rng(self.params.random_state).permutation(self.examples.n_rows)

    def sample_rows(self, size: int) -> Ints:
        """At most `size` rows, ascending. Classes keep their shares, but each gets about a quarter of an even one."""
        examples = self.examples
        if examples.n_rows <= size:
            return np.arange(examples.n_rows)
        rows = self.shuffled_rows()
        if examples.n_classes:
            rows = rows[np.argsort(examples.y[rows], kind="stable")]
            classes = examples.y[rows].astype(np.int64)
            ranks = np.arange(len(rows)) - np.searchsorted(classes, classes)
            quotas = np.maximum(np.bincount(classes), examples.n_rows / (4 * examples.n_classes))
            rows = rows[np.argsort(ranks / quotas[classes], kind="stable")]
        return np.sort(rows[:size])

    def first_trees(self, n_trees: int) -> Self:
        return (
            self
            if n_trees >= self.forest.n_trees
            else replace(self, forest=self.forest.part(0, n_trees), cache=Cache())
        )

    def cached[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self._held:
            self._held[key] = self.cache.get(key, compute)
        return cast(Value, self._held[key])

    def index(self) -> LeafIndex:
        """Every training row, in order of target and at random among equals. So each class is a run of slots."""

        def build() -> LeafIndex:
            rows = self.shuffled_rows()
            return self.build(rows[np.argsort(self.examples.y[rows], kind="stable")])

        return self.cached("leaf index", build)

    def build(self, rows: Ints) -> LeafIndex:
        self.check_pairs(len(rows))
        return build_index(self.forest, self.examples.x, self.fitting_weights(), rows, self.workers)

    def map_leaves[Value](self, x: Floats2, use: Callable[[Indices2, slice], Value]) -> list[Value]:
        """Call `use(leaves, block)` on blocks of the rows of `x`, in parallel. `leaves` is (n_trees, block's rows)."""
        blocks = self._blocks(len(x), _PAIRS_WALKED_AT_ONCE // self.workers.n_threads)
        return self.workers.map(lambda block: use(self.forest.leaves(x[block]), block), blocks)

    def map_training_leaves[Value](self, use: Callable[[Indices2, slice], Value]) -> list[Value]:
        """The same for all the training rows. While it runs, it takes almost as much memory again as the index."""
        leaves = invert(self.index(), range(self.forest.n_trees), self.workers)
        blocks = self._blocks(leaves.shape[1], _PAIRS_IN_A_SMALL_BLOCK)
        return self.workers.map(lambda block: use(leaves[:, block].copy(), block), blocks)

    def affordable_rows(self, x: Floats2, budget: float, cost: Callable[[Indices2], Floats] | None = None) -> int:
        """How many of the first rows of `x` can visit their leaves within a budget of steps.

        `cost` turns leaf sizes into steps, by default one for each row of the leaf. It must not fall with the size.
        """
        index, forest = self.index(), self.forest

        def steps(sizes: Indices2) -> Floats:
            return np.asarray((sizes if cost is None else cost(sizes)).sum(axis=0, dtype=float) + walk)

        walk = STEPS_PER_WALK * forest.n_trees
        largest_leaves = np.sqrt(index.n_meetings).astype(np.uint32)[:, None]  # an upper bound
        if len(x) * steps(largest_leaves)[0] <= budget:
            return len(x)
        size = max(1, _PAIRS_IN_A_SMALL_BLOCK // forest.n_trees)
        for start in range(0, len(x), size):
            spent = np.cumsum(steps(leaf_sizes(index, forest.leaves(x[start : start + size], self.workers))))
            if spent[-1] > budget:
                return start + int(np.searchsorted(spent, budget, side="right"))
            budget -= spent[-1]
        return len(x)

    def check_rows(self, x: Floats2, what: str, cost: Callable[[Indices2], Floats] | None = None) -> None:
        """Refuse to find `what` for more rows than the limit on steps allows."""
        n_affordable = self.affordable_rows(x, self.limits.max_diagnostic_steps, cost)
        if n_affordable < len(x):
            advice = f"Ask for at most {max(n_affordable, 1):,} rows at a time, with a smaller table or `limit`"
            check_steps(np.inf, self.limits, f"Finding {what} for {len(x):,} rows", advice)

    def check_pairs(self, n_rows: int) -> None:
        """Refuse to find and hold the leaves of too many rows."""
        n_trees, advice = self.forest.n_trees, "Use a model with fewer rows or fewer trees"
        what = f"Placing {n_rows:,} rows in {n_trees:,} trees"
        if n_rows * n_trees > self.limits.max_cells:
            limit = f"{setting_name('max_cells')} ({self.limits.max_cells:,})"
            raise InvalidInputError("too_costly", f"{what} takes a cell for each pair, more than {limit}. {advice}.")
        check_steps(n_rows * n_trees * STEPS_PER_WALK, self.limits, what, advice)

    def _blocks(self, n_rows: int, most_pairs: int) -> list[slice]:
        n_trees = self.forest.n_trees
        return self.workers.blocks(n_rows, 1 + _PAIRS_WORTH_A_THREAD // n_trees, max(1, most_pairs // n_trees))
