"""Means with their standard errors, and tests on them. A group's rows are not independent, so groups are the units."""

import math
from typing import NamedTuple

import numpy as np

from woodlot.forest.arrays import Floats, Ints

SIGNIFICANCE = 0.05


class Estimate(NamedTuple):
    mean: float
    std_error: float  # NaN for a single group
    n_units: int  # rows or groups that have weight

    def p_value(self) -> float:
        """One-sided, for a true mean above 0."""
        return float(p_values(np.array(self.mean), np.array(self.std_error), self.n_units))

    def interval(self) -> tuple[float, float]:
        """Two-sided, at 95%."""
        from scipy.special import stdtrit

        margin = float(stdtrit(self.n_units - 1, 1 - SIGNIFICANCE / 2)) * self.std_error
        return self.mean - margin, self.mean + margin

    def minus(self, other: Estimate) -> Estimate:
        """The difference from an estimate on other rows."""
        std_error = math.hypot(self.std_error, other.std_error)
        return Estimate(self.mean - other.mean, std_error, min(self.n_units, other.n_units))


def estimate(values: Floats, weights: Floats, groups: Ints | None = None) -> Estimate:
    """The weighted mean, or NaN if no row has weight. Rows without any may hold NaN."""
    if not (counted := weights > 0).any():
        return Estimate(math.nan, math.nan, 0)
    values, weights = values[counted], weights[counted]
    mean = float(np.average(values, weights=weights))
    deviations = weights / weights.sum() * (values - mean)
    if groups is None:
        return Estimate(mean, math.sqrt(np.square(deviations).sum()), len(values))
    n_groups = int(np.count_nonzero(np.bincount(groups[counted])))
    squares = np.square(np.bincount(groups[counted], deviations)).sum()
    return Estimate(mean, math.sqrt(squares * n_groups / (n_groups - 1)) if n_groups > 1 else math.nan, n_groups)


def p_values(means: Floats, std_errors: Floats, n_units: int) -> Floats:
    """One-sided t-tests for true means above 0. Where nothing can be said, 1."""
    from scipy.special import stdtr  # slow to load, and a server that only predicts never needs it

    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.nan_to_num(stdtr(n_units - 1, -means / std_errors), nan=1.0))


def q_values(p: Floats) -> Floats:
    """Benjamini and Hochberg's adjustment: the lowest false discovery rate at which each test would pass."""
    falling = np.argsort(-p, kind="stable")
    q = np.empty(len(p))
    q[falling] = np.minimum.accumulate(p[falling] * len(p) / np.arange(len(p), 0, -1))
    return q


def holm_values(p: Floats) -> Floats:
    """Holm's adjustment: the lowest chance of any false alarm at which each test would pass."""
    rising = np.argsort(p, kind="stable")
    adjusted = np.empty(len(p))
    adjusted[rising] = np.maximum.accumulate(p[rising] * np.arange(len(p), 0, -1))
    return adjusted


def effective_size(weights: Floats, groups: Ints | None = None) -> float:
    """How many independent rows of equal weight say as much, if each group's rows were all alike."""
    sums = weights if groups is None else np.bincount(groups, weights)
    return float(sums.sum() ** 2 / np.square(sums).sum())


def weighted_quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    """For each share, the lowest value that has that much of the weight at or below it."""
    counted = weights > 0
    return np.quantile(values[counted], shares, weights=weights[counted], method="inverted_cdf")
