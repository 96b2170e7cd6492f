"""Try candidates, a forest's features and options, on some of a table's rows, and score them all the same way."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from woodlot.diagnostics.losses import Metric, row_scores
from woodlot.diagnostics.outcomes import Outcomes, Outputs, judge
from woodlot.diagnostics.skill import Guess, blind_guess
from woodlot.diagnostics.sums import relative_weights, target_unit, unsquare
from woodlot.diagnostics.uncertainty import Estimate, estimate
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
from woodlot.search.later_rows import split_by_time
from woodlot.search.tasks import Findings, Trial
from woodlot.tables.dataset import Dataset
from woodlot.tables.spec import TableSpec


class Scored(NamedTuple):
    """A forest's outputs for rows that it did not see."""

    rows: Ints
    outputs: Floats2  # NaN for a row that was never out of bag
    importance: Floats | None = None  # (n_features,)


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

    def forest_options(self, spec: TableSpec) -> ForestOptions:
        """A count of features to draw, and constraints on features, are cut down to those that are left of `spec`."""
        options = ForestOptions.model_validate(self.options)
        if isinstance(options.max_features, int) and options.max_features > len(self.features):
            options = options.model_copy(update={"max_features": len(self.features)})
        if not options.monotonic:
            return options
        left = {spec.features[feature].name for feature in self.features}
        signs = {name: sign for name, sign in options.monotonic.items() if name in left}
        return options.model_copy(update={"monotonic": signs})

    def resolve(self, dataset: Dataset, rows: Ints | None, limits: Limits) -> ForestParams:
        # No option depends on the features' values, so those aren't copied.
        whole = dataset.examples
        outline = replace(whole, x=np.empty((whole.n_rows, 0)), n_levels=whole.n_levels[self.features])
        if rows is not None:
            outline = outline.take_rows(rows)
        options, spec = self.forest_options(dataset.spec), dataset.spec
        if not isinstance(n_draws := options.max_samples, int):
            if options.monotonic:
                spec = spec.model_copy(update={"features": tuple(spec.features[each] for each in self.features)})
            return resolve(options, replace(dataset, spec=spec, examples=outline), limits)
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
    by_later_rows: bool = False
    is_calibrated: bool = False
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
        if self.by_later_rows and (fold := split_by_time(self.dataset, self.rows)):
            return [fold]
        return make_folds(self.examples, self.rows, n_folds, self.seed)

    def params(self, candidate: Candidate) -> ForestParams:
        return candidate.resolve(self.dataset, self.training_rows, self.limits)

    def score(self, candidate: Candidate, with_importance: bool = False) -> Scored:
        """With one forest: out of bag, or on the latest rows."""
        fold = split_by_time(self.dataset, self.rows) if self.by_later_rows else None
        if fold is None:
            found = self._run(candidate, with_out_of_bag=True, with_importance=with_importance)
            rows, outputs = self.rows, found.out_of_bag
        else:
            found = self.within(fold)._run(candidate, held_out=fold.held_out, with_importance=with_importance)
            rows, outputs = fold.held_out, found.held_out
        assert outputs is not None
        return Scored(rows, outputs, found.importance)

    def held_out(self, candidate: Candidate, fold: Fold) -> Floats2:
        """The outputs for a fold's held-out rows, from a forest grown on its training rows."""
        outputs = self.within(fold)._run(candidate, held_out=fold.held_out).held_out
        assert outputs is not None
        return outputs

    def keep(self, candidate: Candidate) -> tuple[ForestParams, Forest]:
        """Grow the winner once more. That is cheaper than holding on to every forest that might win."""
        params = self.params(candidate)
        trees = range(params.n_estimators)
        return params, self.compute.grow_trees(self.ranked, params, trees, self._counter(params), candidate.features)

    def association(self, features: Ints) -> Floats:
        return association(self.examples, self.rows, features)

    def judge(self, scored: Scored) -> Outcomes:
        return judge(
            self.examples.y[scored.rows], Outputs.of(scored.outputs), self._weights(scored), groups=self._groups(scored)
        )

    def estimate(self, metric: Metric, scored: Scored) -> Estimate:
        """Weighted by row weights alone, whatever the candidate's class weights. It needs `in_target_units`."""
        return estimate(self._row_scores(metric, scored), self._weights(scored), self._groups(scored))

    def gain(self, metric: Metric, scored: Scored, other: Scored) -> Estimate:
        """How much better `scored` is than `other`, paired by row."""
        gains = self._row_scores(metric, other) - self._row_scores(metric, scored)
        return estimate(-gains if metric == "auc" else gains, self._weights(scored), self._groups(scored))

    def in_target_units(self, error: float) -> float | None:
        restored = unsquare(float(error), self._unit)
        return restored if np.isfinite(restored) else None

    def guess(self) -> Guess:
        examples = self.examples
        weights = relative_weights(examples.weights, examples.n_rows)
        return blind_guess(examples.y[self.rows], weights[self.rows], examples.n_classes)

    def _run(self, candidate: Candidate, **wanted: Any) -> Findings:
        trial = Trial(
            self.training_rows, candidate.features, self.params(candidate), is_calibrated=self.is_calibrated, **wanted
        )
        return self.compute.run(trial, self.ranked, self._counter(trial.params))

    def _row_scores(self, metric: Metric, scored: Scored) -> Floats:
        actual = self.examples.y[scored.rows] / self._unit
        return row_scores(metric, actual, scored.outputs / self._unit, self._weights(scored))

    def _weights(self, scored: Scored) -> Floats:
        weights = relative_weights(self.examples.weights, self.examples.n_rows)[scored.rows]
        return np.asarray(weights * ~np.isnan(scored.outputs[:, 0]))

    def _groups(self, scored: Scored) -> Ints | None:
        return None if self.examples.groups is None else self.examples.groups[scored.rows]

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
