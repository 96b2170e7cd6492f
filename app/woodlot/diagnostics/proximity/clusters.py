"""Clusters of training rows: k-means on their embedding."""

from dataclasses import dataclass

import numpy as np

from woodlot.diagnostics.proximity.embedding import embedding
from woodlot.diagnostics.proximity.landmarks import MapKind
from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.forest.arrays import Floats2, Ints
from woodlot.forest.examples import Examples

MAX_CLUSTERS = 100

_CLUSTERS_FOR_REGRESSION = 3
_MOST_DIMENSIONS = 20
_ROWS_FITTED = 5_000
_STARTS = 10


@dataclass(frozen=True)
class Clusters:
    clusters: Ints  # (n_rows,) numbered from the largest
    sizes: Ints  # shorter than asked for if the embedding has too few distinct points
    n_dimensions: int
    n_reference_rows: int


def default_n_clusters(examples: Examples) -> int:
    return min(examples.n_classes or _CLUSTERS_FOR_REGRESSION, MAX_CLUSTERS)


def clusters(trained: TrainedForest, kind: MapKind, n_clusters: int) -> Clusters:
    def find() -> Clusters:
        n_dimensions = min(max(n_clusters - 1, 2), _MOST_DIMENSIONS)  # k groups span k - 1 dimensions
        embedded = embedding(trained, kind, n_dimensions)
        labels = _k_means(embedded.coordinates, n_clusters)
        _, first_rows, labels, sizes = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
        order = np.lexsort((first_rows, -sizes))
        return Clusters(np.argsort(order)[labels], sizes[order], n_dimensions, embedded.n_reference_rows)

    return trained.cached(("clusters", kind, n_clusters), find)


def _k_means(points: Floats2, n_clusters: int) -> Ints:
    from scipy.cluster.vq import kmeans, vq

    # Rounding makes one point of rows that differ only by the solver's error.
    points = np.asarray(points / (points.std() or 1.0)).round(6)
    random = np.random.default_rng(0)
    fitted = points[random.permutation(len(points))[:_ROWS_FITTED]]
    fits = [kmeans(fitted, _spread_centres(fitted, n_clusters, random))[0] for _ in range(_STARTS)]
    centres = min(fits, key=lambda centres: float(np.square(vq(fitted, centres)[1]).sum()))
    return np.concatenate([vq(block, centres)[0] for block in np.array_split(points, 1 + len(points) // _ROWS_FITTED)])


def _spread_centres(points: Floats2, count: int, random: np.random.Generator) -> Floats2:
    """The k-means++ start. Unlike SciPy's, it stops when every distinct point is a centre."""
    centres = [points[random.integers(len(points))]]
    distances = np.square(points - centres[0]).sum(axis=1)
    while len(centres) < count and distances.any():
        centres.append(points[random.choice(len(points), p=distances / distances.sum())])
        distances = np.minimum(distances, np.square(points - centres[-1]).sum(axis=1))
    return np.array(centres)
