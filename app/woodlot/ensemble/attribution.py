"""Carry the features' parts in a raw output through a calibration, so that they add up to the calibrated output."""

import numpy as np
from scipy.special import exprel, log_softmax

from woodlot.ensemble.calibration import Calibration, Line, Softmax
from woodlot.forest.arrays import Floats, Floats2, Floats3


def calibrate_contributions(calibration: Calibration, baseline: Floats, contributions: Floats3) -> None:
    """In place, by the calibration's mean slope from the raw `baseline` (n_outputs,) to each row's raw output."""
    change = contributions.sum(axis=1)
    if isinstance(calibration, Line):
        line = (np.vstack([baseline, baseline + change]) - calibration.pivot) * calibration.slope + calibration.level
        contributions *= (calibration.slope * _share_within(line[:1], line[1:], calibration.low, calibration.high))[
            :, None
        ]
        return
    contributions *= _logit_slopes(calibration, baseline[None], baseline + change)[:, None]
    start = calibration.logits(baseline[None])
    # A probability changes by the logarithmic mean of its two values, times the change in its logarithm.
    means = _logarithmic_mean(log_softmax(start, axis=1), log_softmax(start + contributions.sum(axis=1), axis=1))
    contributions -= np.einsum("rfk,rk->rf", contributions, means / means.sum(axis=1, keepdims=True))[:, :, None]
    contributions *= means[:, None]


def _logit_slopes(softmax: Softmax, start: Floats2, end: Floats2) -> Floats2:
    logs = (np.log(shares.clip(0) + softmax.floor) for shares in (start, end))
    return softmax.power * _share_within(start, end, 0.0, np.inf) / _logarithmic_mean(*logs) + softmax.slope


def _share_within(start: Floats2, end: Floats2, low: float, high: float) -> Floats2:
    """How much of the way from `start` to `end` lies between the limits."""
    way = end - start
    within = end.clip(low, high) - start.clip(low, high)
    return np.asarray(np.divide(within, way, out=np.ones_like(way), where=way != 0))


def _logarithmic_mean(log_a: Floats2, log_b: Floats2) -> Floats2:
    """(a - b) / (log a - log b), also where they are equal."""
    return np.asarray(np.exp(np.maximum(log_a, log_b)) * exprel(-np.abs(log_a - log_b)))
