"""The units of work in a search. Each grows one forest and returns a few figures; the forest is thrown away."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from woodlot.diagnostics.out_of_bag import oob_outputs
from woodlot.diagnostics.permutation import permutation_importance
from woodlot.forest.arrays import Floats, Floats2, Ints
from woodlot.forest.examples import Examples
from woodlot.forest.forest import Forest
from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import Ranked
from woodlot.forest.training import grow_trees
from woodlot.forest.workers import Workers
from woodlot.search.compute import OnProgress, narrow


@dataclass(frozen=True, eq=False)
class _Trial:
    rows: Ints | None  # ascending; None is all of them
    features: Ints  # ascending
    params: ForestParams

    def _grow(self, ranked: Ranked, workers: Workers, on_progress: OnProgress) -> tuple[Examples, Forest]:
        on_progress(0)
        part = narrow(ranked, self.features)
        if self.rows is not None:
            part = part.take_rows(self.rows)
        return part.examples, grow_trees(part, self.params, range(self.params.n_estimators), workers, on_progress)


class OutOfBag(NamedTuple):
    outputs: Floats2  # (n_rows, n_outputs) NaN for a row that was never out of bag
    importance: Floats | None  # (n_features,)


@dataclass(frozen=True, eq=False)
class OutOfBagTrial(_Trial):
    with_importance: bool

    def __call__(self, ranked: Ranked, workers: Workers, on_progress: OnProgress) -> OutOfBag:
        examples, forest = self._grow(ranked, workers, on_progress)
        workers = workers.checking(lambda: on_progress(0))
        outputs = oob_outputs(examples, forest, workers)
        if not self.with_importance:
            return OutOfBag(outputs, None)
        return OutOfBag(outputs, permutation_importance(examples, forest, self.params.random_state, workers).mean)


@dataclass(frozen=True, eq=False)
class BothWaysTrial(_Trial):
    """Gives the outputs for its own rows out of bag, and for the held-out rows."""

    held_out: Ints

    def __call__(self, ranked: Ranked, workers: Workers, on_progress: OnProgress) -> tuple[Floats2, Floats2]:
        examples, forest = self._grow(ranked, workers, on_progress)
        workers = workers.checking(lambda: on_progress(0))
        held_out = ranked.examples.x[np.ix_(self.held_out, self.features)]
        return oob_outputs(examples, forest, workers), forest.predict(held_out, workers)


@dataclass(frozen=True, eq=False)
class HeldOutTrial(_Trial):
    held_out: Ints

    def __call__(self, ranked: Ranked, workers: Workers, on_progress: OnProgress) -> Floats2:
        _, forest = self._grow(ranked, workers, on_progress)
        return forest.predict(
            ranked.examples.x[np.ix_(self.held_out, self.features)], workers.checking(lambda: on_progress(0))
        )
