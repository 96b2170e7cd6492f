"""Split each prediction among the features, by exact TreeSHAP."""

import functools
from dataclasses import dataclass

import numpy as np

from woodlot.diagnostics.shap_kernel import (
    DEPTH,
    N_EDGE_VISITS,
    N_PATH_FEATURES,
    N_SHAPE_COLUMNS,
    Chunk,
    add_contributions,
    measure_trees,
)
from woodlot.diagnostics.sums import fixed_chunks, typical_value
from woodlot.forest.arrays import Floats, Floats2, Floats3, Ints2, Matrix, read_only
from woodlot.forest.forest import Forest
from woodlot.forest.lanes import N_LANES
from woodlot.forest.workers import SERIAL, Workers

_MOST_CHUNKS = 8
_NODES_PER_CHUNK = 10_000  # fewer are not worth a call or a thread
_MOST_BLOCK_ROWS = 128
_CELLS_PER_BLOCK = 1 << 23


@dataclass(frozen=True)
class Explainer:
    """What TreeSHAP needs beside the forest. Trees are in chunks of like shape, whose sums add up in a fixed order."""

    covers: Floats  # in-bag weight per node
    baseline: Floats  # (n_outputs,) the prediction when no feature is known
    chunks: tuple[Chunk, ...]
    steps_per_row: int  # quadrature points on all the edges walked


def prepare_explainer(forest: Forest, covers: Floats, n_features: int) -> Explainer:
    shapes: Ints2 = np.zeros((forest.n_trees, N_SHAPE_COLUMNS), np.int64)
    means = np.zeros(forest.n_outputs)
    measure_trees(forest.trees, covers, typical_value(forest), n_features, shapes, means)
    n_nodes = np.diff(forest.trees.roots)
    n_points = np.maximum((shapes[:, N_PATH_FEATURES] + 1) // 2, 1)
    n_edges = np.minimum(shapes[:, N_EDGE_VISITS], n_nodes * max(forest.n_outputs - 1, 1))
    # The costliest chunks go first, so that no thread is left with one at the end.
    order = np.argsort(-n_points, kind="stable")
    n_chunks = min(_MOST_CHUNKS, int(n_nodes.sum()) // _NODES_PER_CHUNK)
    chunks = tuple(
        Chunk(read_only(trees), int(shapes[trees, DEPTH].max()), int(n_nodes[trees].max()), int(n_points[trees].max()))
        for trees in (order[part] for part in fixed_chunks(forest.n_trees, n_chunks, forest.n_outputs * n_features))
    )
    steps = sum(int(n_edges[chunk.trees].sum()) * chunk.n_points for chunk in chunks)
    return Explainer(covers, means + typical_value(forest), chunks, steps)


def explain(forest: Forest, explainer: Explainer, x: Matrix, workers: Workers = SERIAL) -> Floats3:
    """(n_rows, n_features, n_outputs). Over the features, they add up to the prediction less the baseline."""
    n_rows, n_features = x.shape
    typical = typical_value(forest)
    contributions = np.empty((n_rows, n_features, forest.n_outputs))

    def explain_chunk(columns: Floats2, chunk: Chunk) -> Floats3:
        out = np.zeros((forest.n_outputs, *columns.shape))
        points = _quadrature(chunk.n_points)
        add_contributions(forest.trees, explainer.covers, typical, chunk, points, columns, out)
        return out

    def explain_block(start: int) -> None:
        columns = np.ascontiguousarray(x[start : start + block_rows].T, np.float64)
        parts = workers.map(functools.partial(explain_chunk, columns), explainer.chunks)
        contributions[start : start + block_rows] = functools.reduce(np.add, parts).T

    cells_per_row = max(
        forest.n_outputs * n_features * len(explainer.chunks),
        *((chunk.max_depth + 1) * (chunk.n_points + N_LANES) for chunk in explainer.chunks),
    )
    block_rows = min(_MOST_BLOCK_ROWS, max(1, _CELLS_PER_BLOCK // cells_per_row))
    workers.map(explain_block, range(0, n_rows, block_rows))
    if forest.n_outputs > 1:
        contributions[:, :, 0] -= contributions[:, :, 1:].sum(axis=2)
    return contributions


@functools.lru_cache(256)
def _quadrature(n_points: int) -> Floats2:
    """Gauss-Legendre on 0..1, as the kernel takes it."""
    t, weights = (np.pad(row, (0, -n_points % N_LANES)) for row in np.polynomial.legendre.leggauss(n_points))
    t = (t + 1) / 2
    return np.stack([t, weights / 2, -1 / (1 - t)])
