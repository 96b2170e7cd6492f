"""A map and the worst outliers for a model's report, in a few seconds whatever its size."""

from dataclasses import dataclass

from woodlot.diagnostics.proximity.embedding import embed_sample
from woodlot.diagnostics.proximity.landmarks import MapKind
from woodlot.diagnostics.proximity.outliers import training_scores, worst_first
from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.errors import ConflictError
from woodlot.forest.arrays import Floats, Floats2, Ints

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


def proximity_map(trained: TrainedForest, max_rows: int = 1_500) -> ProximityMap:
    rows = trained.sample_rows(max_rows)
    part = trained.first_trees(max(_FEWEST_TREES, _PAIRS_MAPPED // len(rows)))
    try:
        return ProximityMap(rows, embed_sample(part, "gap", rows, 2).coordinates, "gap")
    except ConflictError:
        return ProximityMap(rows, embed_sample(part, "all", rows, 2).coordinates, "all")


def top_outliers(trained: TrainedForest, count: int = 10) -> TopOutliers:
    part = trained.first_trees(max(_FEWEST_TREES, _PAIRS_SCORED // trained.examples.n_rows))
    scored, worst = training_scores(part), worst_first(part)[:count]
    return TopOutliers(worst, scored.scores[worst], part.forest.n_trees, scored.sampled)
