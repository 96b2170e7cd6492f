"""The units of work in a search. Each grows one forest and returns a few figures; the forest is thrown away."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from woodlot.diagnostics.out_of_bag import oob_outputs
from woodlot.diagnostics.permutation import permutation_importance
from woodlot.diagnostics.uncertainty import effective_size
from woodlot.ensemble.calibrating import SoftmaxFitter, fit_line
from woodlot.ensemble.calibration import Calibration
from woodlot.forest.arrays import Floats, Floats2, Ints
from woodlot.forest.examples import Examples
from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import Ranked
from woodlot.forest.sampling import fitting_weights
from woodlot.forest.training import grow_trees
from woodlot.forest.workers import Workers
from woodlot.search.compute import OnProgress, narrow


class Findings(NamedTuple):
    """None for what was not asked for. Outputs are (n_rows, n_outputs)."""

    out_of_bag: Floats2 | None  # NaN for a row that was never out of bag
    held_out: Floats2 | None
    importance: Floats | None  # (n_features,) on the held-out rows, if there are any


@dataclass(frozen=True, eq=False)
class Trial:
    rows: Ints | None  # ascending; None is all of them
    features: Ints  # ascending
    params: ForestParams
    with_importance: bool = False
    with_out_of_bag: bool = False
    held_out: Ints | None = None
    is_calibrated: bool = False

    def __call__(self, ranked: Ranked, workers: Workers, on_progress: OnProgress) -> Findings:
        on_progress(0)
        whole = narrow(ranked, self.features)
        part = whole if self.rows is None else whole.take_rows(self.rows)
        forest = grow_trees(part, self.params, range(self.params.n_estimators), workers, on_progress)
        examples, workers = part.examples, workers.checking(lambda: on_progress(0))
        out_of_bag = oob_outputs(examples, forest, workers) if self.with_out_of_bag or self.is_calibrated else None
        calibration = _calibration(examples, self.params, out_of_bag) if self.is_calibrated else None
        held_out = importance = None
        if self.held_out is not None:
            examples = whole.examples.take_rows(self.held_out)
            forest = replace(forest, in_bag=np.zeros((forest.n_trees, examples.n_rows), np.uint8))
            held_out = forest.predict(examples.x, workers)
        if self.with_importance:
            importance = permutation_importance(examples, forest, self.params.random_state, workers).mean
        if calibration is not None:
            out_of_bag, held_out = (None if raw is None else calibration.apply(raw) for raw in (out_of_bag, held_out))
        return Findings(out_of_bag, held_out, importance)


def _calibration(examples: Examples, params: ForestParams, out_of_bag: Floats2 | None) -> Calibration | None:
    """Class weights and balanced draws count, or it would undo them."""
    assert out_of_bag is not None
    weights = fitting_weights(examples, params)
    if not len(rows := np.flatnonzero(weights * ~np.isnan(out_of_bag[:, 0]))):
        return None
    y, weights, raw = examples.y[rows], weights[rows], out_of_bag[rows]
    if params.sampling == "balanced":
        weights /= np.bincount(y.astype(np.int64))[y.astype(np.int64)]
    weights *= effective_size(weights) / weights.sum()
    if not examples.n_classes:
        return fit_line(raw[:, 0], y, weights, y.min(), y.max())
    sizes = np.bincount(y.astype(np.int64), weights, examples.n_classes) + 0.5
    return SoftmaxFitter(y.astype(np.int64), np.log(sizes / sizes.sum())).fit(raw, weights)
