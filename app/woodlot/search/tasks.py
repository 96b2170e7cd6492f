"""The units of work in a search. Each grows one forest and returns a few figures; the forest is thrown away."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from woodlot.diagnostics.out_of_bag import oob_outputs
from woodlot.diagnostics.permutation import permutation_importance
from woodlot.forest.arrays import Floats, Floats2, Ints
from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import Ranked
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

    def __call__(self, ranked: Ranked, workers: Workers, on_progress: OnProgress) -> Findings:
        on_progress(0)
        whole = narrow(ranked, self.features)
        part = whole if self.rows is None else whole.take_rows(self.rows)
        forest = grow_trees(part, self.params, range(self.params.n_estimators), workers, on_progress)
        examples, workers = part.examples, workers.checking(lambda: on_progress(0))
        out_of_bag = oob_outputs(examples, forest, workers) if self.with_out_of_bag else None
        held_out = importance = None
        if self.held_out is not None:
            examples = whole.examples.take_rows(self.held_out)
            forest = replace(forest, in_bag=np.zeros((forest.n_trees, examples.n_rows), np.uint8))
            held_out = forest.predict(examples.x, workers)
        if self.with_importance:
            importance = permutation_importance(examples, forest, self.params.random_state, workers).mean
        return Findings(out_of_bag, held_out, importance)
