"""Each feature's distribution in a few dozen counts, and a test of whether other rows share it."""

import math
import sys
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from woodlot.forest.arrays import Floats, Ints
from woodlot.tables.spec import FeatureSpec

_MOST_LEVELS = 64  # past this, levels share bins by their numbers: choosing the commonest would choose the lucky
_SHARES = np.array([0.025, *np.arange(1, 20) / 20, 0.975])
_FEWEST_IN_A_BIN = 5


class Histogram(BaseModel):
    cuts: list[Annotated[float, Field(allow_inf_nan=False)]]  # for a number, each bin's highest value but the last's
    counts: list[Annotated[int, Field(ge=0, lt=1 << 40)]]  # the last is of the gaps
    rows_per_unit: float = Field(ge=1, lt=1 << 40)  # how many rows say as much as an independent one


class Shift(NamedTuple):
    distance: float
    p_value: float


def count_bins(feature: FeatureSpec, cuts: list[float]) -> int:
    return 1 + (min(len(feature.levels), _MOST_LEVELS) or len(cuts) + 1)


def make_histogram(feature: FeatureSpec, values: Floats, groups: Ints | None) -> Histogram:
    # New rows are meant to be later, so of a time only the gaps are compared.
    cuts = _choose_cuts(values) if feature.type == "number" else []
    if feature.levels:
        values = np.where(_is_unique_level(values, groups), np.nan, values)
    bins = _find_bins(feature, cuts, values)
    counts = np.bincount(bins, minlength=count_bins(feature, cuts))
    return Histogram(cuts=cuts, counts=counts.tolist(), rows_per_unit=_rows_per_unit(bins, counts, groups))


def measure_shift(feature: FeatureSpec, known: Histogram, values: Floats, groups: Ints | None) -> Shift:
    """The distance is Kolmogorov and Smirnov's for a number, and the total variation for a category.

    One test looks at the whole distribution, and another for a single bin that has changed, such as that of the gaps.
    """
    from scipy.special import betainc, kolmogorov

    bins = _find_bins(feature, known.cuts, values)
    counts = np.bincount(bins, minlength=len(known.counts))
    rows_per_unit = min(known.rows_per_unit, len(values)) if groups is None else _rows_per_unit(bins, counts, groups)
    old, new = np.array(known.counts) / known.rows_per_unit, counts / rows_per_unit
    changes = new / new.sum() - old / old.sum()
    if feature.levels:
        distance, of_all = np.abs(changes).sum() / 2, _chi_squared_test(old, new)
    else:
        distance = np.abs(changes.cumsum()).max()
        of_all = kolmogorov(distance / np.sqrt(1 / old.sum() + 1 / new.sum()))
    # If nothing has changed, each of a bin's rows is a new one by this chance, so the tails are binomial.
    chance = new.sum() / (old.sum() + new.sum())
    too_many, too_few = betainc(new, old + 1, chance), betainc(old, new + 1, 1 - chance)
    of_one = 2 * np.count_nonzero(old + new) * min(too_many.min(), too_few.min())
    return Shift(float(distance), float(min(1, 2 * of_all, 2 * of_one)))


def _choose_cuts(values: Floats) -> list[float]:
    """Between values, near even shares of the rows, and around the whole range."""
    ordered = np.sort(values[~np.isnan(values)])
    if not (n_rows := len(ordered)):
        return []
    below = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1  # how many rows are below each gap between values
    if len(below):
        wanted = _SHARES[:: 1 + _FEWEST_IN_A_BIN * len(_SHARES) // n_rows] * n_rows
        below = below[sorted(set(map(round, np.interp(wanted, below, np.arange(len(below))).tolist())))]
    inner = ordered[below - 1] / 2 + ordered[below] / 2
    return [math.nextafter(ordered[0], -sys.float_info.max), *inner.tolist(), float(ordered[-1])]


def _is_unique_level(values: Floats, groups: Ints | None) -> Ints:
    """Whether each row's level is in no other row or group. In a new row it would be unseen, and read as a gap."""
    levels = np.nan_to_num(values, nan=-1).astype(np.int64) + 1
    holders = levels if groups is None else np.unique(levels * (groups.max() + 1) + groups) // (groups.max() + 1)
    return np.asarray(np.bincount(holders)[levels] == 1)


def _find_bins(feature: FeatureSpec, cuts: list[float], values: Floats) -> Ints:
    bins = np.nan_to_num(values).astype(np.int64) % _MOST_LEVELS if feature.levels else np.searchsorted(cuts, values)
    return np.where(np.isnan(values), count_bins(feature, cuts) - 1, bins)


def _rows_per_unit(bins: Ints, counts: Ints, groups: Ints | None) -> float:
    """The design effect: how much more the bins' counts vary because a group's rows fall alike."""
    if groups is None:
        return 1.0
    sizes, shares = np.bincount(groups), counts / len(bins)
    most = float(np.square(sizes).sum() / len(bins))
    if shares.max() == 1 or np.count_nonzero(sizes) == 1:
        return most
    cells, in_cell = np.unique(groups * len(counts) + bins, return_counts=True)
    by_group = np.square(in_cell).sum() - 2 * (in_cell * sizes[cells // len(counts)]) @ shares[cells % len(counts)]
    of_bins = (by_group / len(bins) + most * shares @ shares) / (1 - shares @ shares)
    ranks = (shares.cumsum() - shares / 2)[bins] - 0.5
    of_ranks = np.square(np.bincount(groups, ranks)).sum() / np.square(ranks).sum()
    # Measured from the groups' own mean, the spread is too small by this factor.
    return float(np.clip(max(of_bins, of_ranks) / (1 - most / len(bins)), 1, most))


def _chi_squared_test(old: Floats, new: Floats) -> float:
    """Bins that are too small for it are pooled."""
    from scipy.special import chdtrc

    table = np.array([old, new])
    is_small = (old + new) * table.sum(axis=1).min() / table.sum() < _FEWEST_IN_A_BIN
    pooled = table[:, is_small].sum(axis=1, keepdims=True)
    table = np.hstack([table[:, ~is_small], pooled])
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    usable = expected.min(axis=0) >= _FEWEST_IN_A_BIN
    if usable.sum() < 2:
        return 1.0
    return float(
        chdtrc(
            table.shape[1] - 1 - (not pooled.any()), ((table - expected)[:, usable] ** 2 / expected[:, usable]).sum()
        )
    )
