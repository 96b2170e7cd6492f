"""What each threshold on one class's share would do."""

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


class ThresholdCurves(BaseModel):
    """A row is called positive when its share is at least the threshold. Points run from high thresholds to low."""

    positive: Label
    auc: Number
    average_precision: Number
    roc: list[RocPoint]
    precision_recall: list[PrecisionRecallPoint]


def threshold_curves(positive: Label, is_positive: Bools, shares: Floats, weights: Floats) -> ThresholdCurves:
    """The areas come from every distinct share, and the points from an even choice of them. Some row needs weight."""
    counted = weights > 0
    negated, positions = np.unique(-shares[counted], return_inverse=True)
    hits = np.bincount(positions, (weights * is_positive)[counted]).cumsum()
    false_alarms = np.bincount(positions, (weights * ~is_positive)[counted]).cumsum()
    recall, fallout = ratio(hits, hits[-1]), ratio(false_alarms, false_alarms[-1])
    precision = hits / (hits + false_alarms)
    shown = np.linspace(0, len(negated) - 1, min(len(negated), _MOST_POINTS)).round().astype(int)
    roc = [
        RocPoint(threshold=-negated[at], false_positive_rate=fallout[at], true_positive_rate=recall[at]) for at in shown
    ]
    return ThresholdCurves(
        positive=positive,
        auc=np.trapezoid(np.append(0, recall), np.append(0, fallout)),
        average_precision=(np.diff(recall, prepend=0) * precision).sum(),
        roc=[RocPoint(threshold=None, false_positive_rate=0, true_positive_rate=0), *roc],
        precision_recall=[
            PrecisionRecallPoint(threshold=-negated[at], precision=precision[at], recall=recall[at]) for at in shown
        ],
    )
