"""Weigh several models' outputs so that their mean has the least squared error."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from woodlot.forest.arrays import Floats, Floats2, Floats3

_STIFFNESS = 10  # in rows' worth of evidence that the weights are equal
_LEAST_WEIGHT = 0.03  # that is worth a model's size and time


def blend_weights(errors: Floats3, row_weights: Sequence[Floats]) -> list[Floats]:
    """For each set of row weights, weights of 0 or more that add up to 1. The first set decides which models stay.

    `errors` is (n_models, n_rows, n_outputs). Rows with NaN in any model don't count.
    """
    covered = ~np.isnan(errors[:, :, 0]).any(axis=0)
    errors = errors[:, covered]
    by_row = np.einsum("aro,bro->abr", errors, errors)
    products = [(np.einsum("abr,r->ab", by_row, own[covered]), own[covered].sum()) for own in row_weights]
    kept = np.flatnonzero(_solve(*products[0]) >= _LEAST_WEIGHT)
    weights = np.zeros((len(products), len(errors)))
    weights[:, kept] = [_solve(matrix[np.ix_(kept, kept)], n_rows) for matrix, n_rows in products]
    return list(weights)


def _solve(products: Floats2, n_rows: float) -> Floats:
    """The w that minimises w' P w is the solution of the free problem w' P w - 2 sum(w), rescaled."""
    scale = products.diagonal().max() or 1.0
    least = max(products.diagonal().min() / scale, 1e-9)
    lower = np.linalg.cholesky(products / scale + np.eye(len(products)) * least * _STIFFNESS / max(n_rows, 1))
    weights = nnls(lower.T, np.linalg.solve(lower, np.ones(len(products))))[0]
    return np.asarray(weights / weights.sum())
