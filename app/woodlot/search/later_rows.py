"""Test on the latest rows. Out of bag, a row's neighbours in time are known, as they never are for a future row."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from woodlot.diagnostics.losses import Metric, row_scores
from woodlot.diagnostics.sums import relative_weights, target_unit
from woodlot.diagnostics.uncertainty import Estimate, estimate
from woodlot.forest.arrays import Floats2, Ints
from woodlot.forest.examples import Examples
from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import Ranked
from woodlot.forest.sampling import fitting_weights
from woodlot.search.compute import Compute, OnProgress
from woodlot.search.folds import Fold
from woodlot.search.tasks import Trial
from woodlot.tables.cells import date_text, plain_number, quote
from woodlot.tables.dataset import Dataset

_LATEST_SHARE = 0.2
_FEWEST_ROWS = 5  # on each side
_CLEARLY_WORSE = 1.15  # the later rows' squared loss over the earlier rows'
_SIGNIFICANCE = 0.001


class LaterRows(NamedTuple):
    fold: Fold
    outputs: Floats2  # for its held-out rows


def split_by_time(dataset: Dataset, rows: Ints) -> Fold | None:
    """Hold out about the latest fifth of `rows`, never parting equal times. None if either side would be too small."""
    examples = dataset.examples
    if dataset.times is None:
        return None
    rows = rows[~np.isnan(dataset.times[rows]) & (relative_weights(examples.weights, examples.n_rows)[rows] > 0)]
    times = dataset.times[rows]
    starts, counts = np.unique(times, return_counts=True)
    n_earlier = counts.cumsum() - counts
    if not len(usable := np.flatnonzero(np.minimum(n_earlier, len(rows) - n_earlier) >= _FEWEST_ROWS)):
        return None
    start = starts[usable[np.abs(n_earlier[usable] - (1 - _LATEST_SHARE) * len(rows)).argmin()]]
    earlier, later = rows[times < start], rows[times >= start]
    if examples.groups is not None:
        # Where most groups run through the whole time, as shops do, the future holds the same groups.
        apart = earlier[~np.isin(examples.groups[earlier], examples.groups[later])]
        earlier = apart if len(apart) >= max(len(earlier) / 2, _FEWEST_ROWS) else earlier
    return Fold(earlier, later)


def try_later_rows(
    dataset: Dataset, ranked: Ranked, params: ForestParams, compute: Compute, on_progress: OnProgress = lambda _: None
) -> LaterRows | None:
    """A small forest's outputs for the latest rows, if its time column was named or they are clearly harder."""
    examples = dataset.examples
    fold = split_by_time(dataset, np.arange(examples.n_rows)) if dataset.spec.target is not None else None
    if fold is None or not fitting_weights(examples, params)[fold.training].any():
        return None
    small = replace(params, n_estimators=min(params.n_estimators, max(params.n_estimators // 8, 24)))
    trial = Trial(fold.training, np.arange(examples.n_features), small, with_out_of_bag=True, held_out=fold.held_out)
    out_of_bag, outputs, _ = compute.run(trial, ranked, on_progress)
    assert out_of_bag is not None and outputs is not None
    if dataset.spec.time_is_named or _is_clearly_worse(examples, fold, out_of_bag, outputs):
        return LaterRows(fold, outputs)
    return None


def later_rows_reason(dataset: Dataset, fold: Fold) -> str:
    assert dataset.times is not None
    spec, start = dataset.spec, float(dataset.times[fold.held_out].min())
    is_date = any(each.name == spec.time_column and each.type == "datetime" for each in spec.features)
    when = f" ({date_text(start) if is_date else plain_number(start)} on)" if is_date or abs(start) < 1e6 else ""
    cause = "time_column names it" if spec.time_is_named else "the error is clearly higher there than out of bag"
    return (
        f"Trained on the earlier rows and tested on the latest {len(fold.held_out):,} by {quote(spec.time_column)}"
        f"{when}, because {cause}."
    )


def _is_clearly_worse(examples: Examples, fold: Fold, out_of_bag: Floats2, later: Floats2) -> bool:
    """With no row out of bag there is nothing to compare, and the later rows are the only test."""
    if np.isnan(out_of_bag).all():
        return True
    unit = 1.0 if examples.n_classes else target_unit(examples.y)

    def loss(metric: Metric, rows: Ints, outputs: Floats2) -> Estimate:
        weights = relative_weights(examples.weights, examples.n_rows)[rows] * ~np.isnan(outputs[:, 0])
        scores = row_scores(metric, examples.y[rows] / unit, outputs / unit, weights)
        return estimate(scores, weights, None if examples.groups is None else examples.groups[rows])

    if loss("brier", fold.held_out, later).mean <= _CLEARLY_WORSE * loss("brier", fold.training, out_of_bag).mean:
        return False
    steady: Metric = "brier" if examples.n_classes else "mae"  # a few huge misses would hide the rest
    return loss(steady, fold.held_out, later).minus(loss(steady, fold.training, out_of_bag)).p_value() < _SIGNIFICANCE
