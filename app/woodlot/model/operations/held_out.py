"""Rows to judge a model on. Those that it was trained on are predicted out of bag."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from woodlot.diagnostics.held_out import HeldOut
from woodlot.diagnostics.matching import NEW, KnownRows
from woodlot.diagnostics.out_of_bag import require_out_of_bag
from woodlot.diagnostics.outcomes import Outcomes
from woodlot.forest.examples import Examples
from woodlot.limits import check_steps, claim_memory

if TYPE_CHECKING:
    from woodlot.model.model import Model

_STEPS_PER_TREE = 250
_STEPS_PER_CLASS = 30


class NewTable(NamedTuple):
    held_out: HeldOut
    n_seen_rows: int | None  # None if the model has no table to look in
    overlaps: bool  # whether more rows were seen than chance explains. Only then are they predicted out of bag

    def warnings(self, subject: str = "the model") -> list[str]:
        if self.n_seen_rows is None:
            return [f"Without its training table, {subject} can't tell rows that it has seen. Any would flatter it."]
        if not self.overlaps:
            return []
        counts = f"{self.n_seen_rows:,} of {self.held_out.examples.n_rows:,}"
        return [f"{counts} rows are training rows of {subject}. Only the trees that never drew them predict them."]


def training_rows(model: Model) -> HeldOut:
    examples = model.dataset.examples
    return HeldOut(examples, model.ensemble, model.bags, model.folds, np.ones(examples.n_rows, bool), model.workers)


def oob_outcomes(model: Model) -> Outcomes:
    def compute() -> Outcomes:
        require_out_of_bag(model.dataset.examples, model.trained.forest, "Send held-out rows to `evaluate()`")
        return training_rows(model).judge()

    return model.cache.get("oob outcomes", compute)


def new_table(model: Model, examples: Examples, is_labelled: bool = True) -> NewTable:
    n_rows, ensemble = examples.n_rows, model.ensemble
    n_steps = n_rows * (ensemble.n_trees * _STEPS_PER_TREE + examples.n_classes * _STEPS_PER_CLASS)
    check_steps(n_steps, model.limits, f"Judging {n_rows:,} rows", "Send fewer")
    as_new = HeldOut.of_new_rows(examples, ensemble, model.workers)
    if model.training is None:
        return NewTable(as_new, None, False)
    known = model.cache.get(("known rows", is_labelled), lambda: KnownRows.of(model.dataset.examples, is_labelled))
    positions, by_chance = known.match(examples.x, examples.y if is_labelled else None)
    is_seen = positions != NEW
    n_seen = int(is_seen.sum())
    if by_chance:  # such rows are new, and future rows will be helped by their twins just as much
        return NewTable(as_new, n_seen, False)
    claim_memory("bags of seen rows", 2 * n_rows * ensemble.n_trees)
    bags = [in_bag.take(positions, axis=1) * is_seen for in_bag in model.bags]
    return NewTable(HeldOut(examples, ensemble, bags, model.folds[positions], is_seen, model.workers), n_seen, True)
