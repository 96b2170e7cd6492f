"""Fit a linear trend by ridge regression: on all the rows, and without each fold in turn."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from woodlot.ensemble.trend import UNUSED, Terms, Trend
from woodlot.forest.arrays import Bytes, Floats, Floats2, Ints, read_only

MOST_TERMS = 512
_FEWEST_ROWS_OF_A_LEVEL = 3
_PENALTIES = (0.3, 3.0, 30.0, 300.0)  # in rows' worth of evidence that a slope is 0


class _Sums(NamedTuple):
    """Weighted products over some rows. The first term is the constant 1."""

    terms: Floats2  # (n_terms, n_terms)
    targets: Floats2  # (n_terms, n_outputs)


def choose_terms(x: Floats2, n_levels: Ints, weights: Floats) -> Terms | None:
    """Every number that varies, then the commonest levels. None if there is no term, or there are too many numbers."""
    if np.count_nonzero(n_levels == 0) > MOST_TERMS:
        return None
    starts = np.concatenate([[0], np.cumsum(np.maximum(n_levels, 1))])
    centers, scales, n_rows = np.zeros(len(n_levels)), (n_levels == 0).astype(float), np.zeros(starts[-1])
    for feature, column in enumerate(x.T):
        known = ~np.isnan(column)
        if n_levels[feature]:
            n_rows[starts[feature] : starts[feature + 1]] = np.bincount(
                column[known].astype(np.int64), minlength=n_levels[feature]
            )
        elif size := np.abs(column[known]).max(initial=0.0):
            values = column[known] / size  # so that squares stay in range
            center = np.average(values, weights=weights[known])
            scale = size * np.sqrt(np.average((values - center) ** 2, weights=weights[known]))
            if scale > 0 and values.min() < values.max():
                centers[feature], scales[feature], n_rows[starts[feature]] = size * center, scale, np.inf
    used = np.argsort(-n_rows, kind="stable")[:MOST_TERMS]
    used = np.sort(used[n_rows[used] >= _FEWEST_ROWS_OF_A_LEVEL])
    numbers = np.full(starts[-1], UNUSED)
    numbers[used] = np.arange(len(used))
    terms = Terms._make(map(read_only, (starts, numbers, centers, scales, np.zeros(len(used)))))
    return terms._replace(means=read_only(np.average(terms.values(x), 0, weights))) if len(used) else None


def fit_trends(
    terms: Terms,
    x: Floats2,
    targets: Floats2,
    weights: Floats,
    folds: Bytes,
    n_folds: int,
    signs: tuple[int, ...] | None,
) -> list[Trend]:
    """The trend of all the rows, then one without each fold. `signs` are by feature, and bind the last output."""
    values = np.column_stack([np.ones(len(x)), terms.values(x)])
    size = np.abs(targets).max() or 1.0
    mean = np.average(targets / size, 0, weights)
    values *= np.sqrt(weights)[:, None]
    centred = (targets / size - mean) * np.sqrt(weights)[:, None]
    parts = [(values[folds == fold], centred[folds == fold]) for fold in range(n_folds)]
    own = [_Sums(part.T @ part, part.T @ wanted) for part, wanted in parts]
    whole = _Sums(*(np.sum(sums, axis=0) for sums in zip(*own, strict=True)))
    term_signs = np.zeros(values.shape[1])
    for feature in np.flatnonzero(signs or ()):
        if signs and (term := terms.numbers[terms.starts[feature]]) != UNUSED:
            term_signs[1 + term] = signs[feature]

    def cross_fit(penalty: float) -> tuple[float, float, list[Floats2]]:
        fits = [_solve(_Sums(whole.terms - a, whole.targets - b), penalty, term_signs) for a, b in own]
        loss = sum((fit * (a @ fit - 2 * b)).sum() for fit, (a, b) in zip(fits, own, strict=True))
        return loss, penalty, fits

    _, penalty, fits = min(map(cross_fit, _PENALTIES), key=lambda tried: tried[0])
    return [
        Trend(terms, np.ascontiguousarray(size * fit[1:]), size * (mean + fit[0] - terms.means @ fit[1:]))
        for fit in (_solve(whole, penalty, term_signs), *fits)
    ]


def _solve(sums: _Sums, penalty: float, signs: Floats) -> Floats2:
    """A term whose slope has the wrong sign is left out."""
    matrix = sums.terms + np.diag(np.r_[1e-9, np.full(len(signs) - 1, penalty)])
    fit = scipy.linalg.cho_solve(scipy.linalg.cho_factor(matrix, check_finite=False), sums.targets, check_finite=False)
    kept = np.ones(len(signs), np.bool_)
    while (wrong := fit[:, -1] * signs < 0).any():
        kept &= ~wrong
        fit[:] = 0
        fit[kept] = np.linalg.solve(matrix[np.ix_(kept, kept)], sums.targets[kept])
    return np.asarray(fit)
