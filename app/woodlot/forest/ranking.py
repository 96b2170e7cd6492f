"""Give every value a one-byte code that keeps its order. This is done once, for all the trees."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from woodlot.forest.arrays import Bools, Bytes, Bytes2, Floats, Floats2, Floats3, Indices, Ints, Out
from woodlot.forest.examples import Examples
from woodlot.forest.jit import inline, kernel, unsigned
from woodlot.forest.workers import SERIAL, Workers

MISSING = 0
TOP_CODE = 255  # values have the codes from 1 to this; a category's code is its level's number plus 1, if that fits

_CELLS_PER_BLOCK = 1 << 17
_ROWS_AT_ONCE = 32
_FEATURES_PER_CACHE_LINE = 8
# The codes as a search tree: the root is at 1, and the children of place p are at 2 p and 2 p + 1.
_SEARCH_TREE = np.concatenate([[MISSING], *(np.arange(step, TOP_CODE + 1, 2 * step) for step in 128 >> np.arange(8))])


@dataclass(frozen=True)
class Ranked:
    """Examples with their codes, twice: large nodes read few long columns, and small nodes few short rows."""

    examples: Examples
    by_feature: Bytes2  # (n_features, n_rows)
    by_row: Bytes2  # (n_rows, n_features)
    bounds: Floats3  # (n_features, n_codes, 2) the lowest and the highest number that has each code
    merged: Bools  # (n_features,) whether distinct values share a code

    def take_rows(self, rows: Ints) -> Self:
        by_feature = self.by_feature.take(rows, axis=1)
        return type(self)(self.examples.take_rows(rows), by_feature, self.by_row[rows], self.bounds, self.merged)

    def take_features(self, features: Ints) -> Self:
        examples, by_row = self.examples.take_features(features), self.by_row.take(features, axis=1)
        return type(self)(examples, self.by_feature[features], by_row, self.bounds[features], self.merged[features])


def rank(examples: Examples, workers: Workers = SERIAL) -> Ranked:
    x = np.ascontiguousarray(examples.x)
    n_rows, n_features = x.shape
    by_feature = np.empty((n_features, n_rows), np.uint8)
    by_row = np.empty((n_rows, n_features), np.uint8)
    bounds = np.zeros((n_features, min(n_rows, TOP_CODE) + 1, 2))
    merged = np.empty(n_features, np.bool_)

    def rank_block(features: slice) -> None:
        columns = _take_columns(x, features.start, features.stop)
        n_levels = examples.n_levels[features]
        _code_columns(columns, np.sort(columns), n_levels, by_feature[features], bounds[features], merged[features])

    def transpose_block(rows: slice) -> None:
        by_row[rows] = by_feature[:, rows].T

    widest = max(_CELLS_PER_BLOCK // n_rows, _FEATURES_PER_CACHE_LINE // 2)
    workers.map(rank_block, workers.blocks(n_features, 1 + 20_000 // n_rows, widest))
    workers.map(transpose_block, workers.blocks(n_rows, n_rows, 1 + _CELLS_PER_BLOCK // n_features))
    return Ranked(examples, by_feature, by_row, bounds, merged)


@kernel
def _take_columns(x: Floats2, start: int, stop: int) -> Floats2:
    """(stop - start, n_rows), a few rows at a time. NumPy would fetch each line of `x` once for every column."""
    columns = np.empty((stop - start, len(x)))
    for first in range(0, len(x), _ROWS_AT_ONCE):
        for column in range(stop - start):
            for row in range(unsigned(first), unsigned(min(first + _ROWS_AT_ONCE, len(x)))):
                columns[column, row] = x[row, unsigned(start + column)]
    return columns


@kernel
def _code_columns(
    columns: Floats2, ordered: Floats2, n_levels: Ints, codes: Out[Bytes2], bounds: Out[Floats3], merged: Out[Bools]
) -> None:
    lowest, places = np.empty(TOP_CODE + 2), np.empty(512, np.uint32)
    for feature in range(len(columns)):
        if n_levels[feature]:
            merged[feature] = n_levels[feature] > TOP_CODE
            for row in range(columns.shape[1]):
                level = columns[feature, row]
                codes[feature, row] = min(int(level) + 1, TOP_CODE) if level == level else MISSING
            continue
        n_codes, merged[feature] = _find_bounds(ordered, feature, bounds, lowest)
        for place in range(1, TOP_CODE + 1):
            lowest[place] = bounds[feature, _SEARCH_TREE[place], 0] if _SEARCH_TREE[place] <= n_codes else np.inf
        for start in range(0, columns.shape[1], len(places)):
            _look_up(columns[feature, start : start + len(places)], lowest, places, codes[feature, start:])


@inline
def _look_up(values: Floats, lowest: Floats, places: Out[Indices], codes: Out[Bytes]) -> None:
    """Binary searches without branches, taking each step for all the values so that none waits for its last.

    NaN passes no test, which leaves it with the code for missing.
    """
    for at in range(len(values)):
        places[at] = 1
    for _ in range(4):
        for at in range(len(values)):
            place = unsigned(2 * places[at] + (values[at] >= lowest[places[at]]))
            places[at] = place + place + unsigned(values[at] >= lowest[place])
    for at in range(len(values)):
        codes[at] = places[at] & TOP_CODE


@inline
def _find_bounds(ordered: Floats2, feature: int, bounds: Out[Floats3], lowest: Out[Floats]) -> tuple[int, bool]:
    """Share out the codes among a sorted column's values. Returns how many are used, and whether values share one.

    `lowest` is scratch space.
    """
    column, n_values = ordered[feature], ordered.shape[1]
    while n_values and column[n_values - 1] != column[n_values - 1]:
        n_values -= 1
    n_distinct = min(n_values, 1)
    for at in range(n_values - 1):
        n_distinct += column[at] != column[at + 1]
    # Half of the codes go by rows and half by distinct values, so neither a crowded value nor a long tail is blurred.
    per_row, per_value = (TOP_CODE - 1) / 2 / max(n_values, 1), (TOP_CODE - 1) / 2 / max(n_distinct, 1)
    if n_distinct <= TOP_CODE:
        per_row, per_value = 0.0, 1.0
    code, n_seen, last_share, previous = 0, 0, -1, np.nan
    for at in range(n_values):
        value, share = column[at], int(at * per_row + n_seen * per_value)
        if value != previous:
            # Written each time, to spare a branch: the next code starts here, unless a later value replaces this one.
            lowest[unsigned(code + 1)] = value
            code += share != last_share
            bounds[feature, unsigned(code), 1] = previous = value
            n_seen, last_share = n_seen + 1, share
    for used in range(1, code + 1):
        bounds[feature, used, 0] = lowest[used]
    return code, n_distinct > TOP_CODE
