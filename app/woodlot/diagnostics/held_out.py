"""Labelled rows, each predicted by those parts of a model that never saw it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from woodlot.diagnostics.outcomes import Decider, Outcomes, Outputs, judge
from woodlot.ensemble.ensemble import Ensemble, mean_out_of_bag
from woodlot.forest.arrays import Bools, Bytes, Bytes2, Floats2, Ints
from woodlot.forest.examples import Examples
from woodlot.forest.forest import Forest
from woodlot.forest.workers import SERIAL, Workers


@dataclass(frozen=True)
class HeldOut:
    examples: Examples
    ensemble: Ensemble
    bags: Sequence[Bytes2]  # each member's (n_trees, n_rows), 0 for a new row
    folds: Bytes  # (n_rows,) the blend that was fitted without each seen row
    is_seen: Bools  # (n_rows,) whether it is a training row
    workers: Workers = SERIAL

    @classmethod
    def of_new_rows(cls, examples: Examples, ensemble: Ensemble, workers: Workers = SERIAL) -> HeldOut:
        n_rows = examples.n_rows
        # Zeros that are only read take no memory.
        bags = [np.zeros((member.forest.n_trees, n_rows), np.uint8) for member in ensemble.members]
        return cls(examples, ensemble, bags, np.zeros(n_rows, np.uint8), np.zeros(n_rows, bool), workers)

    def first_trees(self, n_trees: int) -> HeldOut:
        """With at most so many of each forest."""
        members = [
            each._replace(forest=each.forest.part(0, min(n_trees, each.forest.n_trees)))
            for each in self.ensemble.members
        ]
        ensemble = replace(self.ensemble, members=tuple(members))
        return replace(self, ensemble=ensemble, bags=[in_bag[:n_trees] for in_bag in self.bags])

    def as_if_seen(self, rows: Ints) -> HeldOut:
        """These rows get no more trees than leave a training row out, as a fair match for another model's."""
        bags, is_seen = [in_bag.copy() for in_bag in self.bags], self.is_seen.copy()
        for in_bag in bags:
            in_bag[math.ceil(len(in_bag) / math.e) :, rows[~is_seen[rows]]] = 1
        is_seen[rows] = True
        return replace(self, bags=bags, is_seen=is_seen)

    def forests(self, rows: slice | Ints = slice(None)) -> list[Forest]:
        """Each member's forest, with the bags of these rows."""
        pairs = zip(self.ensemble.members, self.bags, strict=True)
        return [replace(member.forest, in_bag=np.ascontiguousarray(in_bag[:, rows])) for member, in_bag in pairs]

    def outputs(self, rows: slice | Ints = slice(None)) -> Floats2:
        """(n_rows, n_outputs), NaN for a row that every tree drew."""
        x = self.examples.x[rows]
        if not self.is_seen[rows].any():
            return self.ensemble.predict(x, self.workers)
        return self.combine([mean_out_of_bag(forest, x, self.workers) for forest in self.forests(rows)], rows)

    def combine(self, by_member: Sequence[Floats2], rows: slice | Ints) -> Floats2:
        x, is_seen, folds = self.examples.x[rows], self.is_seen[rows], self.folds[rows]
        if is_seen.all():
            return self.ensemble.combine(by_member, x, folds)
        seen = self.ensemble.combine([own[is_seen] for own in by_member], x[is_seen], folds[is_seen])
        outputs = self.ensemble.combine(by_member, x)
        outputs[is_seen] = seen
        return outputs

    def blocks(self, rows: Ints | None = None) -> Outputs:
        if rows is None:
            return Outputs(self.outputs, self.examples.n_rows, self.ensemble.n_outputs)
        return Outputs(lambda block: self.outputs(rows[block]), len(rows), self.ensemble.n_outputs)

    def judge(self, decide: Decider | None = None, rows: Ints | None = None) -> Outcomes:
        examples = self.examples if rows is None else self.examples.take_rows(rows)
        return judge(examples.y, self.blocks(rows), examples.weights, decide, groups=examples.groups)
