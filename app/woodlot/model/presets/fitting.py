"""Carry out a model's options: its preset's checks, its cost, and its fit."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from woodlot.ensemble.ensemble import Member
from woodlot.errors import InvalidInputError
from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import Ranked
from woodlot.forest.training import estimate_bytes
from woodlot.forest.workers import Workers
from woodlot.hyperparameters import ForestOptions, resolve
from woodlot.limits import Limits, setting_name
from woodlot.model.options import CHOSEN, of_forest
from woodlot.model.presets import holdout
from woodlot.model.presets.best import fit_best
from woodlot.model.presets.parts import count_trees
from woodlot.model.presets.race import N_PILOTS, pilot_trees
from woodlot.model.presets.recipe import Fitted, Recipe, Settings
from woodlot.model.presets.tuned import LATER_TREES, calibrated, fit_tuned
from woodlot.search.compute import Compute, Progress
from woodlot.search.folds import Fold
from woodlot.tables.dataset import Dataset

_MOST_DRAWN = 0.9  # of the rows, without replacement
_ARRAYS_OF_OUTPUTS = 8  # held at once by a blend, for its targets and residuals


class Fitter:
    """It refuses options that don't suit the table, or the limits."""

    def __init__(self, options: Mapping[str, Any], dataset: Dataset, limits: Limits) -> None:
        self.name, self._dataset, self._limits, given = options["preset"], dataset, limits, of_forest(options)
        if self.name != "classic" and given.get("aggregation") is None:
            given["aggregation"] = "mean"
        self.usual = resolve(ForestOptions.model_validate(given), dataset, limits)
        self._settings = Settings(self.usual, given, dataset.examples.n_features)
        if self.name != "classic" and not self.usual.bootstrap and self.usual.max_samples > _MOST_DRAWN:
            raise InvalidInputError(
                "invalid_option",
                f"preset={self.name} chooses and calibrates out of bag, and with bootstrap=false too few rows are. "
                f"Set max_samples to {_MOST_DRAWN} or less, or use preset=classic.",
            )
        if self.name == "best" and (n_trees := self._count_trees()) > limits.max_trees:
            raise InvalidInputError(
                "limit_exceeded",
                f"With preset=best, n_estimators={self.usual.n_estimators:,} makes up to {n_trees:,} trees, past the "
                f"limit of {limits.max_trees:,}. Ask for fewer, or raise {setting_name('max_trees')}.",
            )

    @property
    def probe(self) -> ForestParams:
        """For the test on later rows. A preset's is the same whether its choices are made or given."""
        if self.name == "classic":
            return self.usual
        free = {name: value for name, value in self._settings.given.items() if name not in CHOSEN}
        return resolve(ForestOptions.model_validate(free), self._dataset, self._limits)

    def estimate_bytes(self, n_threads: int) -> int:
        """About the most memory that `fit` adds."""
        examples = self._dataset.examples
        if self.name == "classic":
            return estimate_bytes(examples, self.usual, n_threads)
        largest = self._settings.random_cuts()
        forests = replace(largest, n_estimators=self._count_grown(self._dataset.times is not None))
        outputs: int = _ARRAYS_OF_OUTPUTS * examples.y.nbytes * min(examples.n_classes or 1, 32) * (self.name == "best")
        earlier_rows = 0 if self._dataset.times is None else examples.x.nbytes
        return estimate_bytes(examples, forests, n_threads) + outputs + earlier_rows

    def fit(
        self,
        ranked: Ranked,
        split: Fold | None,
        compute: Compute,
        workers: Workers,
        on_progress: Callable[[float], None],
        grown: Member | None = None,
    ) -> Fitted:
        """With `split`, later rows judge. A search's forest comes as `grown`, and is only calibrated."""
        progress = Progress(
            self._count_grown(split is not None), on_progress if grown is None else lambda _: on_progress(0)
        )
        if self.name != "classic":
            judges = holdout.choose(self._dataset, ranked, self.usual, split, workers)
            if judges.can_judge():
                recipe = Recipe(ranked, self._settings, judges, compute, progress)
                if grown is not None:
                    return calibrated(recipe, grown)
                return fit_tuned(recipe) if self.name == "tuned" else fit_best(recipe)
        trees = range(self.usual.n_estimators)
        return Fitted.of([grown or Member(compute.grow_trees(ranked, self.usual, trees, progress), self.usual)])

    def _count_trees(self) -> int:
        """The most that the model has."""
        examples = self._dataset.examples
        if self.name != "best":
            return self.usual.n_estimators
        return count_trees(self.usual, examples.n_rows, examples.n_classes)

    def _count_grown(self, by_later_rows: bool) -> int:
        """About how many are grown on the way."""
        if self.name == "classic":
            return self.usual.n_estimators
        n_pilot_trees = pilot_trees(self._dataset.examples.n_rows, self._dataset.examples.n_classes)
        n_earlier_trees = self._count_trees() if self.name == "best" else n_pilot_trees + LATER_TREES
        return self._count_trees() + (N_PILOTS - 1) * n_pilot_trees + by_later_rows * n_earlier_trees
