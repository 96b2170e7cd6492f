"""What each threshold on one class's share would do."""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from woodlot.diagnostics.sums import Number, ratio
from woodlot.forest.arrays import Bools, Floats
from woodlot.tables.spec import Label

_MOST_POINTS = 1000


class RocPoint(BaseModel):
    threshold: float | None = Field(description="Null at the origin, where no row is called positive.")
    false_positive_rate: Number
    true_positive_rate: Number


class PrecisionRecallPoint(BaseModel):
    threshold: float
    precision: Number
    recall: Number


class Cheapest(BaseModel):
    threshold: float | None = Field(
        description="Null if it is cheapest to call no row positive, and 1 would call some."
    )
    precision: Number
    recall: Number
    cost: Number = Field(description="The mean cost of a row.")


class ThresholdCurves(BaseModel):
    """A row is called positive when its share is at least the threshold. Points run from high thresholds to low."""

    positive: Label
    auc: Number
    average_precision: Number
    best: Cheapest = Field(description="The threshold with the lowest cost.")
    roc: list[RocPoint]
    precision_recall: list[PrecisionRecallPoint]


class Calls(NamedTuple):
    """The weight of the rows that each distinct share would call positive, from the highest share down."""

    thresholds: Floats
    hits: Floats
    false_alarms: Floats

    @classmethod
    def of(cls, is_positive: Bools, shares: Floats, weights: Floats) -> Calls:
        """Some row needs weight."""
        counted = weights > 0
        negated, positions = np.unique(-shares[counted], return_inverse=True)
        sums = (np.bincount(positions, (weights * side)[counted]).cumsum() for side in (is_positive, ~is_positive))
        return cls(-negated, *sums)

    def point(self, at: int) -> PrecisionRecallPoint:
        hits = self.hits[at]
        return PrecisionRecallPoint(
            threshold=self.thresholds[at],
            precision=hits / (hits + self.false_alarms[at]),
            recall=ratio(hits, self.hits[-1]),
        )

    def best_f1(self) -> PrecisionRecallPoint:
        return self.point(int((self.hits / (self.hits + self.false_alarms + self.hits[-1])).argmax()))

    def cheapest(self, cost_false_positive: float, cost_false_negative: float) -> Cheapest:
        total = self.hits[-1] + self.false_alarms[-1]
        costs = cost_false_positive * (self.false_alarms / total) + cost_false_negative * (
            (self.hits[-1] - self.hits) / total
        )
        of_calling_none = cost_false_negative * (self.hits[-1] / total)
        if costs.min() <= of_calling_none:
            return Cheapest(**dict(self.point(int(costs.argmin()))), cost=costs.min())
        threshold = 1.0 if self.thresholds[0] < 1 else None
        return Cheapest(threshold=threshold, precision=np.nan, recall=0, cost=of_calling_none)


def threshold_curves(
    positive: Label, is_positive: Bools, shares: Floats, weights: Floats, costs: tuple[float, float] = (1, 1)
) -> ThresholdCurves:
    """The areas come from every distinct share, and the points from an even choice of them."""
    thresholds, hits, false_alarms = calls = Calls.of(is_positive, shares, weights)
    recall, fallout = ratio(hits, hits[-1]), ratio(false_alarms, false_alarms[-1])
    shown = np.linspace(0, len(hits) - 1, min(len(hits), _MOST_POINTS)).round().astype(int)
    roc = [
        RocPoint(threshold=thresholds[at], false_positive_rate=fallout[at], true_positive_rate=recall[at])
        for at in shown
    ]
    return ThresholdCurves(
        positive=positive,
        auc=np.trapezoid(np.append(0, recall), np.append(0, fallout)),
        average_precision=(np.diff(recall, prepend=0) * hits / (hits + false_alarms)).sum(),
        best=calls.cheapest(*costs),
        roc=[RocPoint(threshold=None, false_positive_rate=0, true_positive_rate=0), *roc],
        precision_recall=[calls.point(at) for at in shown],
    )
