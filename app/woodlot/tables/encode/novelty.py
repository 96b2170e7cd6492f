"""Signs that new rows are unlike training's: unseen levels, numbers far out of range, and many more gaps."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from woodlot.forest.arrays import Floats2
from woodlot.tables.cells import count_of, first_warnings, quote, quote_some
from woodlot.tables.scans import count_odd_cells
from woodlot.tables.spec import FeatureSpec, TableSpec

_UNBOUNDED = (-math.inf, math.inf)
_FEWEST_GAPS = 3


class Encoded(NamedTuple):
    x: Floats2  # (n_rows, n_features)
    ids: pa.Array | None
    warnings: list[str]
    n_missing: int = 0  # cells that were sent as gaps
    n_unseen: int = 0  # cells with a level that training never saw
    n_out_of_range: int = 0  # numbers below training's lowest or above its highest


class NoveltyCheck:
    def __init__(self, spec: TableSpec) -> None:
        self._spec = spec
        bounds = [
            (*(f.extent if f.extent and f.type == "number" else _UNBOUNDED), *(f.plausible or _UNBOUNDED))
            for f in spec.features
        ]
        self._bounds = np.array(bounds).T.copy()

    def encoded(self, x: Floats2, ids: pa.Array | None, warnings: list[str], unseen: Mapping[int, int]) -> Encoded:
        """`unseen` counts, by feature, the cells that are NaN in `x` although they were no gaps."""
        counts = count_odd_cells(x, self._bounds)
        (n_missing, n_outside, n_far), n_unseen = counts[:, -1].tolist(), sum(unseen.values())
        if n_far or (n_missing >= _FEWEST_GAPS and self._spec.n_rows):
            gaps, far, features = counts[0, :-1], counts[2, :-1], self._spec.features
            gaps[list(unseen)] -= np.array(list(unseen.values()), np.int64)
            found = [_far_outside(features[each], x[:, each]) for each in np.flatnonzero(far)]
            found += [
                self._more_gaps(features[each], gaps[each], len(x)) for each in np.flatnonzero(gaps >= _FEWEST_GAPS)
            ]
            warnings = warnings + first_warnings([text for text in found if text])
        return Encoded(x, ids, warnings, n_missing - n_unseen, n_unseen, n_outside)

    def _more_gaps(self, feature: FeatureSpec, n_gaps: int, n_rows: int) -> str:
        """The shares must differ by 10 points, and by five standard errors on the arcsine scale."""
        share, trained = n_gaps / n_rows, min(feature.n_missing / self._spec.n_rows, 1) if self._spec.n_rows else 1
        distance = 2 * (math.asin(math.sqrt(share)) - math.asin(math.sqrt(trained)))
        if share < trained + 0.1 or distance < 5 * math.sqrt(1 / n_rows + 1 / self._spec.n_rows):
            return ""
        return (
            f"Column {quote(feature.name)} is missing in {share:.0%} of these rows, but in {trained:.0%} of "
            "training's. Check that it was sent, because the predictions may be poor."
        )


def _far_outside(feature: FeatureSpec, values: np.ndarray) -> str:
    (low, high), (lower, upper) = feature.extent or _UNBOUNDED, feature.plausible or _UNBOUNDED
    far = values[(values < lower) | (values > upper)]
    advice = "Write percentages as 12%, or as 0.12." if feature.sign == "%" else "Check the unit."
    return (
        f"Column {quote(feature.name)} is far outside training's range of {low:g} to {high:g}, in "
        f"{count_of(len(far), 'row')}: {quote_some(np.unique(far)[:3].tolist())}. {advice}"
    )
