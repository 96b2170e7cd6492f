"""Conformal prediction intervals for regression.

A small forest learns how large the model's out-of-bag misses are in each region. Each training row's score is its miss
over the size that this forest expects, also out of bag. A new row's interval is its own expected size, times the score
that the wanted share of training rows stay within.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from woodlot.diagnostics.expected_error import MissQuantile
from woodlot.diagnostics.out_of_bag import oob_outputs
from woodlot.diagnostics.outcomes import Outcomes
from woodlot.diagnostics.sums import target_unit
from woodlot.diagnostics.uncertainty import effective_size, weighted_quantiles
from woodlot.forest.arrays import Floats, Floats2
from woodlot.forest.examples import Examples
from woodlot.forest.forest import Forest
from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import rank
from woodlot.forest.training import grow_trees
from woodlot.forest.workers import Workers

_SHARES = np.linspace(0, 1, 1001)
_N_TREES = 100
_MOST_ROWS = 100_000
_FEWEST_IN_A_LEAF = 8
_FLOOR = 0.1  # of the mean miss: added to every expected size, so that none is 0
_SHARE_UNCLIPPED = 0.995  # so that one wild target does not widen all its neighbours' intervals

_Size = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Quantiles = Annotated[list[_Size], Field(min_length=len(_SHARES), max_length=len(_SHARES))]


class Scores(BaseModel):
    unit: float = Field(gt=0, allow_inf_nan=False)  # of the forest's outputs and of `misses`
    n_rows: float = Field(ge=0.5, allow_inf_nan=False)  # the rows, as so many of equal weight
    scores: _Quantiles
    misses: _Quantiles
    is_never_negative: bool


class Conformal(NamedTuple):
    sizes: Forest  # its features are the model's, and then the prediction
    scores: Scores

    @property
    def nbytes(self) -> int:
        return self.sizes.nbytes

    def intervals(
        self, x: Floats2, predicted: Floats, coverage: float, misses: Sequence[MissQuantile], workers: Workers
    ) -> Floats2:
        """(n_rows, 2). `misses` are those on rows that out-of-bag figures flatter, such as later ones, if any."""
        known = self.scores
        share = coverage * (1 + 1 / known.n_rows)
        sizes = self.sizes.predict(np.column_stack([x, predicted]), workers)[:, 0]
        radii = np.hypot(sizes * np.interp(share, _SHARES, known.scores), self._excess(coverage, misses)) * known.unit
        low = predicted - radii
        return np.column_stack([low.clip(predicted.clip(max=0)) if known.is_never_negative else low, predicted + radii])

    def _excess(self, coverage: float, misses: Sequence[MissQuantile]) -> float:
        """The size of a further, independent error that would turn the out-of-bag misses into these."""
        shares, honest = np.array([(0, 0), *((each.share, each.miss / self.scores.unit) for each in misses)]).T
        excess = np.sqrt((honest**2 - np.interp(shares, _SHARES, self.scores.misses) ** 2).clip(0))
        return float(np.interp(coverage, shares, excess))


def fit_conformal(examples: Examples, outcomes: Outcomes, seed: int, workers: Workers) -> Conformal:
    """From the model's out-of-bag `outcomes`."""
    rows = np.flatnonzero(outcomes.weights)
    rows = np.sort(np.random.default_rng(seed).choice(rows, min(len(rows), _MOST_ROWS), replace=False))
    known, predicted, weights = examples.take_rows(rows), outcomes.predicted[rows], outcomes.weights[rows]
    unit = target_unit(np.concatenate([known.y, predicted]))
    misses = np.abs(known.y / unit - predicted / unit)
    sizes = misses.clip(max=float(weighted_quantiles(misses, weights, np.array(_SHARE_UNCLIPPED))) or np.inf)
    sizes += _FLOOR * np.average(sizes, weights=weights) or np.finfo(float).eps
    x, n_levels = np.column_stack([known.x, predicted]), np.append(known.n_levels, 0)
    table = Examples(x, sizes, 0, n_levels, known.weights, known.groups)
    params = ForestParams(
        n_estimators=_N_TREES,
        criterion="squared_error",
        max_features=-(-table.n_features // 2),
        aggregation="mean",
        random_state=seed + 1,
        min_samples_leaf=max(_FEWEST_IN_A_LEAF, round(len(rows) ** 0.4)),
        level_penalty=1.0,
        max_samples=0.5,  # leaves most trees for a row's out-of-bag size, which is then much like a new row's
    )
    forest = grow_trees(rank(table, workers), params, range(_N_TREES), workers)
    expected = np.nan_to_num(oob_outputs(table, forest, workers)[:, 0], nan=sizes.mean())
    scores = Scores(
        unit=unit,
        n_rows=effective_size(weights),
        scores=weighted_quantiles(misses / expected, weights, _SHARES).tolist(),
        misses=weighted_quantiles(misses, weights, _SHARES).tolist(),
        is_never_negative=bool(examples.y.min() >= 0),
    )
    return Conformal(forest.without_bags(), scores)
