"""All that a prediction needs: a weighted sum of forests and a linear trend, which is then calibrated."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from woodlot.ensemble.calibration import Calibration
from woodlot.ensemble.trend import Trend
from woodlot.forest.arrays import Bytes, Bytes2, Floats, Floats2, Matrix
from woodlot.forest.covers import covers
from woodlot.forest.examples import Examples
from woodlot.forest.forest import Forest
from woodlot.forest.params import ForestParams
from woodlot.forest.sampling import fitting_weights
from woodlot.forest.workers import Workers

_TREES_PER_COUNT = 255  # as many as a byte can count


class Member(NamedTuple):
    forest: Forest  # without its bags
    params: ForestParams
    # For a forest on residuals, which has one output: how much of it each of the model's outputs gets.
    direction: tuple[float, ...] | None = None

    def spread(self, own: Floats2, weight: float) -> Floats2:
        """What the forest's own outputs, on the last axis, add to the model's."""
        return own * (weight if self.direction is None else np.multiply(self.direction, weight))


class Blend(NamedTuple):
    """How the members' outputs become the model's. The default is one forest as it is."""

    weights: tuple[float, ...] = (1.0,)  # by member
    trend: Trend | None = None  # with its weight multiplied in
    calibration: Calibration | None = None

    def add_up(self, members: Sequence[Member], outputs: Iterable[Floats2], x: Matrix) -> Floats2:
        """The raw outputs, before calibration. It takes one member's `outputs` at a time."""
        if len(members) == 1 and self.weights[0] == 1 and self.trend is None:
            return next(iter(outputs))
        raw = np.zeros((len(x), members[0].forest.n_outputs)) if self.trend is None else self.trend.predict(x)
        for member, weight, own in zip(members, self.weights, outputs, strict=True):
            raw += member.spread(own, weight)
        return raw

    def calibrate(self, raw: Floats2) -> Floats2:
        return raw if self.calibration is None else self.calibration.apply(raw)


@dataclass(frozen=True)
class Ensemble:
    """The first member is the main forest, which proximities, quantiles and trees come from."""

    members: tuple[Member, ...]
    blend: Blend = field(default_factory=Blend)
    # One for each fold of the training rows, fitted without that fold. Empty if nothing was fitted but the trees.
    fold_blends: tuple[Blend, ...] = ()

    @property
    def n_outputs(self) -> int:
        return self.members[0].forest.n_outputs

    @cached_property
    def n_trees(self) -> int:
        return sum(member.forest.n_trees for member in self.members)

    @property
    def nbytes(self) -> int:
        trends = [blend.trend for blend in (self.blend, *self.fold_blends) if blend.trend]
        return sum(member.forest.nbytes for member in self.members) + sum(trend.slopes.nbytes for trend in trends)

    def predict(self, x: Matrix, workers: Workers) -> Floats2:
        """(n_rows, n_outputs) class probabilities, or the target."""
        return self.blend.calibrate(self.raw_outputs(x, workers))

    def raw_outputs(self, x: Matrix, workers: Workers) -> Floats2:
        return self.blend.add_up(self.members, (member.forest.predict(x, workers) for member in self.members), x)

    def out_of_bag(self, x: Floats2, bags: Sequence[Bytes2], folds: Bytes, workers: Workers) -> Floats2:
        """The outputs for training rows, from the trees and the blend that did not see them. NaN where there is none.

        `bags` and `folds` are for the same rows as `x`, whose values may be altered.
        """
        forests = (replace(member.forest, in_bag=in_bag) for member, in_bag in zip(self.members, bags, strict=True))
        return self.combine([mean_out_of_bag(forest, x, workers) for forest in forests], x, folds)

    def covers(self, bags: Sequence[Bytes2], examples: Examples, workers: Workers) -> list[Floats]:
        """Each member's in-bag weight by node."""
        return [
            covers(replace(member.forest, in_bag=in_bag), examples.x, fitting_weights(examples, member.params), workers)
            for member, in_bag in zip(self.members, bags, strict=True)
        ]

    def combine(self, outputs: Sequence[Floats2], x: Floats2, folds: Bytes | None = None) -> Floats2:
        """The model's outputs from each member's own. Training rows have `folds`, and get their fold's blend."""
        if folds is None or not self.fold_blends:
            return self.blend.calibrate(self.blend.add_up(self.members, outputs, x))
        combined = np.empty((len(x), self.n_outputs))
        for fold, blend in enumerate(self.fold_blends):
            rows = np.flatnonzero(folds == fold)
            own_x = x[rows] if blend.trend else np.empty((len(rows), 0))
            combined[rows] = blend.calibrate(blend.add_up(self.members, (own[rows] for own in outputs), own_x))
        return combined


def mean_out_of_bag(forest: Forest, x: Floats2, workers: Workers) -> Floats2:
    """(n_rows, n_outputs) for the rows of the forest's bags, NaN for one that every tree drew."""
    totals, n_voters = np.zeros((len(x), forest.n_outputs)), np.zeros(len(x))
    forest.add_out_of_bag(x, totals, workers)
    for first in range(0, forest.n_trees, _TREES_PER_COUNT):
        n_voters += (forest.in_bag[first : first + _TREES_PER_COUNT] == 0).view(np.uint8).sum(axis=0, dtype=np.uint8)
    totals /= np.where(n_voters, n_voters, np.nan)[:, None]
    return totals
