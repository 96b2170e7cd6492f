"""Classical scaling of the proximities: the leading eigenvectors of the doubly centred matrix.

The solver needs only products with the matrix, and those are sums over leaves. A large table is scaled on a sample of
landmarks, and every row is then placed by its proximities to them (Nyström's method).
"""

from dataclasses import dataclass

import numpy as np

from woodlot.diagnostics.proximity.landmarks import Landmarks, MapKind, choose_landmarks, spread_to_all_rows
from woodlot.diagnostics.proximity.matrix import check_kind
from woodlot.diagnostics.proximity.outliers import ALWAYS_EXACT_ROWS
from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.forest.arrays import Floats, Floats2, Ints

MAX_DIMENSIONS = 50

_SAMPLED_LANDMARKS = 5_000
_MOST_PAIRS = 10_000_000  # of a tree and a landmark; each product reads them all
_TOLERANCE = 1e-6
_NEGLIGIBLE = 1e-9  # an eigenvalue below this is rounding error


@dataclass(frozen=True)
class Embedding:
    coordinates: Floats2  # (n_rows, n_dimensions); a dimension that the proximities don't have is all 0
    eigenvalues: Floats  # (n_dimensions,) descending
    n_reference_rows: int


def embedding(trained: TrainedForest, kind: MapKind, n_dimensions: int) -> Embedding:
    """Coordinates for every training row."""

    def embed() -> Embedding:
        n_rows = trained.examples.n_rows
        size = n_rows if n_rows <= ALWAYS_EXACT_ROWS else _SAMPLED_LANDMARKS
        rows = trained.sample_rows(min(size, _MOST_PAIRS // trained.forest.n_trees))
        return _embed(trained, kind, rows, n_dimensions, place_all=len(rows) < n_rows)

    return trained.cached(("embedding", kind, n_dimensions), embed)


def embed_sample(trained: TrainedForest, kind: MapKind, rows: Ints, n_dimensions: int) -> Embedding:
    """Coordinates for the given rows alone."""
    return _embed(trained, kind, rows, n_dimensions, place_all=False)


def _embed(trained: TrainedForest, kind: MapKind, rows: Ints, n_dimensions: int, place_all: bool) -> Embedding:
    check_kind(trained, kind)
    landmarks = choose_landmarks(trained, kind, rows)
    values, vectors = _leading_eigenpairs(landmarks, len(rows), min(n_dimensions, len(rows) - 1))
    if place_all:
        coordinates = spread_to_all_rows(trained, landmarks, vectors / np.sqrt(values))
        coordinates -= coordinates.mean(axis=0)
    else:
        coordinates = vectors * np.sqrt(values)
    # An eigenvector's sign is arbitrary: make the farthest row's coordinate positive.
    coordinates *= np.sign(coordinates[np.abs(coordinates).argmax(axis=0), np.arange(len(values))])
    padding = (0, n_dimensions - len(values))
    return Embedding(np.pad(coordinates, ((0, 0), padding)), np.pad(values, padding), len(rows))


def _leading_eigenpairs(landmarks: Landmarks, size: int, count: int) -> tuple[Floats, Floats2]:
    """Up to `count` of the centred matrix's positive eigenvalues, descending, and their vectors as columns."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    def multiply(vector: Floats) -> Floats:
        product = landmarks.multiply(vector - vector.mean())
        # Adding the identity keeps the eigenvectors, and spares the solver a matrix of zeros when no tree splits.
        return np.asarray(product - product.mean() + vector)

    operator = LinearOperator((size, size), multiply, dtype=float)
    random = np.random.default_rng(0)
    n_vectors = min(size, 2 * count + 30)
    values, vectors = eigsh(
        operator, count, which="LA", v0=random.normal(size=size), ncv=n_vectors, tol=_TOLERANCE, rng=random
    )
    kept = np.flatnonzero(values - 1 > _NEGLIGIBLE)[::-1]
    return values[kept] - 1, vectors[:, kept]
