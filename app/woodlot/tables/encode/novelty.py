"""Signs that new rows are unlike training's: unseen levels, numbers far out of range, and many more gaps."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from woodlot.forest.arrays import Floats, Floats2
from woodlot.tables.cells import count_of, first_warnings, quote, quote_some
from woodlot.tables.scans import count_odd_cells
from woodlot.tables.spec import FeatureSpec, TableSpec

_UNBOUNDED = (-math.inf, math.inf)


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
        extents = [(each.type == "number" and each.extent) or _UNBOUNDED for each in spec.features]
        self._bounds = np.hstack([extents, [each.plausible or _UNBOUNDED for each in spec.features]]).T.copy()

    def encoded(self, x: Floats2, ids: pa.Array | None, warnings: list[str], unseen: Mapping[int, int]) -> Encoded:
        """`unseen` counts, by feature, the cells that are NaN in `x` although they were no gaps."""
        counts = count_odd_cells(x, self._bounds)
        (n_missing, n_outside, n_far), n_unseen = counts[:, -1].tolist(), sum(unseen.values())
        if n_far or (n_missing > 2 and self._spec.n_rows):  # fewer gaps prove nothing
            found = [self._far_outside(each, x[:, each]) for each in np.flatnonzero(counts[2, :-1]).tolist()]
            for each in np.flatnonzero(counts[0, :-1] > 2).tolist() if self._spec.n_rows else ():
                found += self._more_gaps(self._spec.features[each], counts[0, each] - unseen.get(each, 0), len(x))
            warnings = warnings + first_warnings(found)
        return Encoded(x, ids, warnings, n_missing - n_unseen, n_unseen, n_outside)

    def _far_outside(self, position: int, values: Floats) -> str:
        feature, (low, high, lower, upper) = self._spec.features[position], self._bounds[:, position]
        far = values[(values < lower) | (values > upper)]
        advice = "Write percentages as 12%, or as 0.12." if feature.sign == "%" else "Check the unit."
        rows = f"{count_of(len(far), 'row')}: {quote_some(np.unique(far)[:3].tolist())}. {advice}"
        return f"Column {quote(feature.name)} is far outside training's range of {low:g} to {high:g}, in {rows}"

    def _more_gaps(self, feature: FeatureSpec, n_gaps: int, n_rows: int) -> Iterator[str]:
        """The shares must differ by 10 points, and by five standard errors on the arcsine scale."""
        share, trained = n_gaps / n_rows, feature.n_missing / self._spec.n_rows
        error = math.sqrt(1 / n_rows + 1 / self._spec.n_rows) / 2
        if share >= trained + 0.1 and math.asin(share**0.5) - math.asin(max(trained, 0) ** 0.5) >= 5 * error:
            shares = f"{share:.0%} of these rows, but in {trained:.0%} of training's"
            yield f"Column {quote(feature.name)} is missing in {shares}. Check that it was sent."
