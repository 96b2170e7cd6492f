"""Give every value a one-byte code that keeps its order. This is done once, for all the trees."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from woodlot.forest.arrays import Bools, Bytes2, Floats2, Floats3, Ints, Out
from woodlot.forest.examples import Examples
from woodlot.forest.jit import inline, kernel, unsigned
from woodlot.forest.workers import SERIAL, Workers

MISSING = 0
TOP_CODE = 255  # values have the codes from 1 to this; a category's code is its level's number plus 1, if that fits

_CELLS_PER_BLOCK = 1 << 19
_FEATURES_PER_CACHE_LINE = 8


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
    n_rows, n_features = examples.x.shape
    by_feature = np.empty((n_features, n_rows), np.uint8)
    by_row = np.empty((n_rows, n_features), np.uint8)
    bounds = np.zeros((n_features, min(n_rows, TOP_CODE) + 1, 2))
    merged = np.empty(n_features, np.bool_)

    def rank_block(features: slice) -> None:
        columns = np.ascontiguousarray(examples.x[:, features].T)
        n_levels = examples.n_levels[features]
        _code_columns(columns, np.sort(columns), n_levels, by_feature[features], bounds[features], merged[features])

    def transpose_block(rows: slice) -> None:
        by_row[rows] = by_feature[:, rows].T

    widest = max(_CELLS_PER_BLOCK // n_rows, _FEATURES_PER_CACHE_LINE // 2)
    workers.map(rank_block, workers.blocks(n_features, 1 + 20_000 // n_rows, widest))
    workers.map(transpose_block, workers.blocks(n_rows, n_rows, 1 + _CELLS_PER_BLOCK // n_features))
    return Ranked(examples, by_feature, by_row, bounds, merged)


@kernel
def _code_columns(
    columns: Floats2, ordered: Floats2, n_levels: Ints, codes: Out[Bytes2], bounds: Out[Floats3], merged: Out[Bools]
) -> None:
    lowest = np.empty(TOP_CODE + 1)
    for feature in range(len(columns)):
        if n_levels[feature]:
            merged[feature] = n_levels[feature] > TOP_CODE
            for row in range(columns.shape[1]):
                level = columns[feature, row]
                codes[feature, row] = min(int(level) + 1, TOP_CODE) if level == level else MISSING
            continue
        n_codes, merged[feature] = _find_bounds(ordered, feature, bounds)
        for code in range(TOP_CODE + 1):
            lowest[code] = bounds[feature, code, 0] if code <= n_codes else np.inf
        for row in range(columns.shape[1]):
            # A binary search without branches. NaN passes no test, which leaves it with the code for missing.
            value, found = columns[feature, row], unsigned(0)
            for step in (128, 64, 32, 16, 8, 4, 2, 1):
                found += unsigned(step) * unsigned(value >= lowest[found + unsigned(step)])
            codes[feature, row] = found


@inline
def _find_bounds(ordered: Floats2, feature: int, bounds: Out[Floats3]) -> tuple[int, bool]:
    """Share out the codes among a sorted column's values. Returns how many are used, and whether values share one."""
    n_values, n_distinct = 0, 0
    while n_values < ordered.shape[1] and ordered[feature, n_values] == ordered[feature, n_values]:
        n_distinct += n_values == 0 or ordered[feature, n_values] != ordered[feature, n_values - 1]
        n_values += 1
    # Half of the codes go by rows and half by distinct values, so neither a crowded value nor a long tail is blurred.
    per_row, per_value = (TOP_CODE - 1) / 2 / max(n_values, 1), (TOP_CODE - 1) / 2 / max(n_distinct, 1)
    code, n_seen, last_share = 0, 0, -1
    for at in range(n_values):
        value = ordered[feature, at]
        if at == 0 or value != ordered[feature, at - 1]:
            share = n_seen if n_distinct <= TOP_CODE else int(at * per_row + n_seen * per_value)
            if share != last_share:
                code += 1
                bounds[feature, code, 0] = value
            bounds[feature, code, 1] = value
            n_seen, last_share = n_seen + 1, share
    return code, n_distinct > TOP_CODE
