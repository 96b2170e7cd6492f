"""A linear trend. Its terms are standardised numbers, and indicators of levels. A missing value has no term."""

from typing import NamedTuple

import numpy as np

from woodlot.forest.arrays import Floats, Floats2, Floats3, Ints, Matrix, Out
from woodlot.forest.jit import inline, kernel

UNUSED = -1
MOST_DEVIATIONS = 5.0  # so that one wild value can't carry a prediction away


class Terms(NamedTuple):
    """Which term each value of each feature feeds. All arrays are read-only."""

    starts: Ints  # (n_features + 1,) feature f has numbers[starts[f] : starts[f + 1]]
    numbers: Ints  # a term for each level of a category, or one for a number; UNUSED where there is none
    centers: Floats  # (n_features,)
    scales: Floats  # (n_features,) above 0 for a number, and 0 for a category
    means: Floats  # (n_terms,) over the training rows

    def values(self, x: Matrix) -> Floats2:
        """(n_rows, n_terms) less their means."""
        values = np.zeros((len(x), len(self.means)))
        _fill_terms(self, x, values)
        values -= self.means
        return values


class Trend(NamedTuple):
    terms: Terms
    slopes: Floats2  # (n_terms, n_outputs)
    intercepts: Floats  # (n_outputs,)

    def predict(self, x: Matrix) -> Floats2:
        """(n_rows, n_outputs)"""
        outputs = np.empty((len(x), len(self.intercepts)))
        _predict(self.terms, self.slopes, self.intercepts, x, outputs)
        return outputs

    def baseline(self) -> Floats:
        """(n_outputs,) the mean over the training rows."""
        return np.asarray(self.intercepts + self.terms.means @ self.slopes)

    def contributions(self, x: Matrix) -> Floats3:
        """(n_rows, n_features, n_outputs). Over the features, they add up to the prediction less the baseline."""
        starts, numbers, values = self.terms.starts, self.terms.numbers, self.terms.values(x)
        contributions = np.zeros((*x.shape, len(self.intercepts)))
        for feature in range(x.shape[1]):
            own = numbers[starts[feature] : starts[feature + 1]]
            own = own[own != UNUSED]
            contributions[:, feature] = values[:, own] @ self.slopes[own]
        return contributions

    def scaled(self, weight: float) -> Trend:
        return Trend(self.terms, self.slopes * weight, self.intercepts * weight)


@inline
def _term(terms: Terms, feature: int, cell: float) -> tuple[int, float]:
    """The term that a cell feeds, and its value."""
    start = terms.starts[feature]
    if terms.scales[feature] > 0 and cell == cell:
        deviations = (cell - terms.centers[feature]) / terms.scales[feature]
        return terms.numbers[start], min(max(deviations, -MOST_DEVIATIONS), MOST_DEVIATIONS)
    if 0 <= cell < terms.starts[feature + 1] - start:
        return terms.numbers[start + int(cell)], 1.0
    return UNUSED, 0.0


@kernel
def _fill_terms(terms: Terms, x: Matrix, out: Out[Floats2]) -> None:
    for row in range(len(x)):
        for feature in range(len(terms.scales)):
            term, value = _term(terms, feature, x[row, feature])
            if term != UNUSED:
                out[row, term] = value


@kernel
def _predict(terms: Terms, slopes: Floats2, intercepts: Floats, x: Matrix, out: Out[Floats2]) -> None:
    for row in range(len(x)):
        for output in range(len(intercepts)):
            out[row, output] = intercepts[output]
        for feature in range(len(terms.scales)):
            term, value = _term(terms, feature, x[row, feature])
            for output in range(len(intercepts) if term != UNUSED else 0):
                out[row, output] += value * slopes[term, output]
