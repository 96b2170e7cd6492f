"""A map and the worst outliers for a model's report, in a few seconds whatever its size."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import TypeVar

from woodlot.diagnostics.proximity.embedding import embed_sample
from woodlot.diagnostics.proximity.landmarks import MapKind
from woodlot.diagnostics.proximity.outliers import training_scores, worst_first
from woodlot.diagnostics.proximity.sampling import sample_rows
from woodlot.errors import ConflictError
from woodlot.forest.arrays import Floats, Floats2, Ints
from woodlot.forest.workers import Workers
from woodlot.limits import Limits
from woodlot.model.leaf_lookup import LeafLookup, ModelCache
from woodlot.model.model import Model

_Value = TypeVar("_Value")

_PAIRS_SCORED = 16_000_000  # of a tree and a row
_PAIRS_MAPPED = 2_000_000
_FEWEST_TREES = 10


@dataclass(frozen=True)
class ProximityMap:
    positions: Ints  # every row, or a seeded sample
    coordinates: Floats2
    kind: MapKind  # `all` only when no row is out of bag


@dataclass(frozen=True)
class TopOutliers:
    positions: Ints
    scores: Floats
    n_trees: int  # every row is scored, but in a large model by its first trees only
    sampled: bool  # whether some rows were compared with a sample of their class


class _FirstTrees:
    """A model cut down to its first trees. What is computed from it is not worth keeping."""

    def __init__(self, model: Model, n_trees: int) -> None:
        self.model = replace(model, forest=model.forest.part(0, n_trees))

    def cached(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        return compute()


def proximity_map(cache: ModelCache, workers: Workers, max_rows: int = 1_500) -> ProximityMap:
    def draw() -> ProximityMap:
        rows = sample_rows(cache.model, max_rows)
        lookup = _lookup_within(cache, workers, _PAIRS_MAPPED // len(rows))
        try:
            return ProximityMap(rows, embed_sample(lookup, "gap", rows, 2).coordinates, "gap")
        except ConflictError:
            return ProximityMap(rows, embed_sample(lookup, "all", rows, 2).coordinates, "all")

    return cache.cached(("proximity map", max_rows), draw)


def top_outliers(cache: ModelCache, workers: Workers, count: int = 10) -> TopOutliers:
    def find() -> TopOutliers:
        lookup = _lookup_within(cache, workers, _PAIRS_SCORED // cache.model.dataset.examples.n_rows)
        scored, worst = training_scores(lookup), worst_first(lookup)[:count].copy()
        return TopOutliers(worst, scored.scores[worst], lookup.model.forest.n_trees, scored.sampled)

    return cache.cached(("top outliers", count), find)


def _lookup_within(cache: ModelCache, workers: Workers, n_trees: int) -> LeafLookup:
    n_trees = max(n_trees, _FEWEST_TREES)
    is_whole = n_trees >= cache.model.forest.n_trees
    return LeafLookup(cache if is_whole else _FirstTrees(cache.model, n_trees), workers, Limits())
