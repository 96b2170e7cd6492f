"""Try candidates, a forest's features and options, on some of a table's rows, and score them all the same way."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from woodlot.diagnostics.metrics import Metrics, summarize
from woodlot.diagnostics.outcomes import Outputs, judge
from woodlot.diagnostics.sums import relative_weights, target_unit, unsquare
from woodlot.forest.arrays import Floats, Floats2, Ints
from woodlot.forest.examples import Examples
from woodlot.forest.forest import Forest
from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import Ranked
from woodlot.forest.sampling import count_units, fitting_weights
from woodlot.forest.workers import Workers
from woodlot.hyperparameters import ForestOptions, resolve
from woodlot.limits import Limits
from woodlot.search.association import association
from woodlot.search.compute import Compute, OnProgress
from woodlot.search.folds import Fold, make_folds
from woodlot.search.tasks import HeldOutTrial, OutOfBag, OutOfBagTrial
from woodlot.tables.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Candidate:
    features: Ints  # ascending
    # As a user gives them, so that `sqrt` or `balanced` is worked out anew for each set of features and rows.
    options: Mapping[str, Any]

    def with_options(self, changes: Mapping[str, Any]) -> Self:
        options = {**self.options, **changes}
        if options["random_state"] is None:  # a new seed for each forest would make the winner differ from its step
            options["random_state"] = self.options["random_state"]
        return replace(self, options=options)

    def forest_options(self) -> ForestOptions:
        """A count of features to draw is cut down to the features that are left."""
        options = ForestOptions.model_validate(self.options)
        if isinstance(options.max_features, int) and options.max_features > len(self.features):
            return options.model_copy(update={"max_features": len(self.features)})
        return options

    def resolve(self, dataset: Dataset, rows: Ints | None, limits: Limits) -> ForestParams:
        # No option depends on the features' values, so those aren't copied.
        whole = dataset.examples
        outline = replace(whole, x=np.empty((whole.n_rows, 0)), n_levels=whole.n_levels[self.features])
        if rows is not None:
            outline = outline.take_rows(rows)
        options = self.forest_options()
        if not isinstance(n_draws := options.max_samples, int):
            return resolve(options, replace(dataset, examples=outline), limits)
        # A fold may have fewer rows than the count.
        params = self.with_options({"max_samples": None}).resolve(dataset, rows, limits)
        return replace(params, max_samples=min(1.0, n_draws / count_units(outline, fitting_weights(outline, params))))


@dataclass(frozen=True, eq=False)
class Trials:
    dataset: Dataset
    ranked: Ranked
    compute: Compute
    threads: Workers
    limits: Limits
    seed: int
    on_progress: Callable[[float], None]  # told how much of a forest was just grown; cancels by raising
    training_rows: Ints | None = None  # the only rows that a search may look at; None is all of them

    @property
    def examples(self) -> Examples:
        return self.dataset.examples

    @property
    def rows(self) -> Ints:
        return np.arange(self.examples.n_rows) if self.training_rows is None else self.training_rows

    def within(self, fold: Fold) -> Self:
        return replace(self, training_rows=fold.training)

    def folds(self, n_folds: int) -> list[Fold]:
        return make_folds(self.examples, self.rows, n_folds, self.seed)

    def params(self, candidate: Candidate) -> ForestParams:
        return candidate.resolve(self.dataset, self.training_rows, self.limits)

    def out_of_bag(self, candidate: Candidate, with_importance: bool = False) -> OutOfBag:
        trial = OutOfBagTrial(self.training_rows, candidate.features, self.params(candidate), with_importance)
        return self.compute.run(trial, self.ranked, self._counter(trial.params))

    def held_out(self, candidate: Candidate, fold: Fold) -> Floats2:
        """The outputs for a fold's held-out rows, from a forest grown on its training rows."""
        trial = HeldOutTrial(fold.training, candidate.features, self.within(fold).params(candidate), fold.held_out)
        return self.compute.run(trial, self.ranked, self._counter(trial.params))

    def keep(self, candidate: Candidate) -> tuple[ForestParams, Forest]:
        """Grow the winner once more. That is cheaper than holding on to every forest that might win."""
        params = self.params(candidate)
        trees = range(params.n_estimators)
        return params, self.compute.grow_trees(self.ranked, params, trees, self._counter(params), candidate.features)

    def association(self, features: Ints) -> Floats:
        return association(self.examples, self.rows, features)

    def measure(self, rows: Ints, outputs: Floats2, with_auc: bool = False) -> Metrics | None:
        """Weighted by row weights alone, whatever the candidate's class weights. Errors need `in_target_units`."""
        weights = None if self.examples.weights is None else self.examples.weights[rows]
        groups = None if self.examples.groups is None else self.examples.groups[rows]
        actual = self.examples.y[rows] / self._unit
        return summarize(judge(actual, Outputs.of(outputs / self._unit), weights, None, with_auc, groups))

    def measure_folds(self, folds: list[Fold], outputs: list[Floats2], with_auc: bool = False) -> Metrics | None:
        """Pooled, because a small fold may lack a class and so have no AUC."""
        return self.measure(np.concatenate([fold.held_out for fold in folds]), np.concatenate(outputs), with_auc)

    def in_target_units(self, error: float) -> float | None:
        restored = unsquare(float(error), self._unit)
        return restored if np.isfinite(restored) else None

    def blind_guess(self) -> Floats:
        """(n_outputs,) the classes' shares, or the mean target."""
        y = self.examples.y[self.rows]
        weights = relative_weights(self.examples.weights, self.examples.n_rows)[self.rows]
        shares = weights / weights.sum()
        if self.examples.n_classes:
            return np.bincount(y.astype(np.int64), shares, self.examples.n_classes).astype(np.float64)
        return np.array([(y * shares).sum()])

    def _counter(self, params: ForestParams) -> OnProgress:
        return lambda n_trees: self.on_progress(n_trees / params.n_estimators)

    @functools.cached_property
    def _unit(self) -> float:
        """Dividing by it keeps the squared errors of a huge or tiny target comparable."""
        return 1.0 if self.examples.n_classes else target_unit(self.examples.y)


def first_lowest(losses: list[float]) -> int | None:
    """The first position of the lowest loss, skipping NaN. Losses that differ only by rounding are a tie."""
    if np.isnan(losses).all():
        return None
    return int(np.isclose(losses, np.nanmin(losses), rtol=1e-12, atol=0).argmax())
