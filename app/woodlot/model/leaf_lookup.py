"""What every use of the leaf index shares: the cached index, the walk of query rows, and the check of their cost."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, cast

import numpy as np

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Floats, Floats2, Indices2, Ints
from woodlot.forest.workers import Workers
from woodlot.limits import Limits, check_steps, setting_name
from woodlot.model.leaf_index import LeafIndex, build_index, invert, leaf_sizes
from woodlot.model.model import Model

_Value = TypeVar("_Value")

# Costs are estimated in steps. A step is a visit to one row of a leaf.
STEPS_PER_WALK = 60  # finding a row's leaf in one tree
_PAIRS_WALKED_AT_ONCE = 1 << 25
_PAIRS_WORTH_A_THREAD = 2_000
_PAIRS_IN_A_SMALL_BLOCK = 1 << 21


class ModelCache(Protocol):
    """A model, and a place for what is computed from it once."""

    @property
    def model(self) -> Model: ...

    def cached(self, key: Hashable, compute: Callable[[], _Value], /) -> _Value: ...


@dataclass(frozen=True)
class LeafLookup:
    """It lasts for one request, and holds what that uses: a full cache can't make it compute anything twice."""

    cache: ModelCache
    workers: Workers
    limits: Limits
    _held: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @functools.cached_property
    def model(self) -> Model:
        return self.cache.model

    def cached(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        if key not in self._held:
            self._held[key] = self.cache.cached(key, compute)
        return cast(_Value, self._held[key])

    def index(self) -> LeafIndex:
        """Every training row, in order of target and at random among equals. So each class is a run of slots."""

        def build() -> LeafIndex:
            rows = shuffled_rows(self.model)
            return self.build(rows[np.argsort(self.model.dataset.examples.y[rows], kind="stable")])

        return self.cached("leaf index", build)

    def build(self, rows: Ints) -> LeafIndex:
        self.check_pairs(len(rows))
        return build_index(self.model, rows, self.workers)

    def map_leaves(self, x: Floats2, use: Callable[[Indices2, slice], _Value]) -> list[_Value]:
        """Call `use(leaves, block)` on blocks of the rows of `x`, in parallel. `leaves` is (n_trees, block's rows)."""
        forest = self.model.forest
        blocks = self._blocks(len(x), _PAIRS_WALKED_AT_ONCE // self.workers.n_threads)
        return self.workers.map(lambda block: use(forest.leaves(x[block]), block), blocks)

    def map_training_leaves(self, use: Callable[[Indices2, slice], _Value]) -> list[_Value]:
        """The same for all the training rows. While it runs, it takes almost as much memory again as the index."""
        leaves = invert(self.index(), range(self.model.forest.n_trees), self.workers)
        blocks = self._blocks(leaves.shape[1], _PAIRS_IN_A_SMALL_BLOCK)
        return self.workers.map(lambda block: use(leaves[:, block].copy(), block), blocks)

    def affordable_rows(self, x: Floats2, budget: float, cost: Callable[[Indices2], Floats] | None = None) -> int:
        """How many of the first rows of `x` can visit their leaves within a budget of steps.

        `cost` turns leaf sizes into steps, by default one for each row of the leaf. It must not fall with the size.
        """
        index, forest = self.index(), self.model.forest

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
        n_trees, advice = self.model.forest.n_trees, "Use a model with fewer rows or fewer trees"
        what = f"Placing {n_rows:,} rows in {n_trees:,} trees"
        if n_rows * n_trees > self.limits.max_cells:
            limit = f"{setting_name('max_cells')} ({self.limits.max_cells:,})"
            raise InvalidInputError("too_costly", f"{what} takes a cell for each pair, more than {limit}. {advice}.")
        check_steps(n_rows * n_trees * STEPS_PER_WALK, self.limits, what, advice)

    def _blocks(self, n_rows: int, most_pairs: int) -> list[slice]:
        n_trees = self.model.forest.n_trees
        return self.workers.blocks(n_rows, 1 + _PAIRS_WORTH_A_THREAD // n_trees, max(1, most_pairs // n_trees))


def shuffled_rows(model: Model) -> Ints:
    """The training rows in an order that depends only on the model's seed."""
    return np.random.default_rng(model.params.random_state).permutation(model.dataset.examples.n_rows)
