"""Seeded samples of the training rows, for what would cost too much on all of them."""

import numpy as np

from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.forest.arrays import Ints


def sample_rows(trained: TrainedForest, size: int) -> Ints:
    """At most `size` rows, ascending. Classes keep their shares, but each gets about a quarter of an even one."""
    examples = trained.examples
    if examples.n_rows <= size:
        return np.arange(examples.n_rows)
    rows = trained.shuffled_rows()
    if examples.n_classes:
        rows = rows[np.argsort(examples.y[rows], kind="stable")]
        classes = examples.y[rows].astype(np.int64)
        ranks = np.arange(len(rows)) - np.searchsorted(classes, classes)
        quotas = np.maximum(np.bincount(classes), examples.n_rows / (4 * examples.n_classes))
        rows = rows[np.argsort(ranks / quotas[classes], kind="stable")]
    return np.sort(rows[:size])
