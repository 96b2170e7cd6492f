"""A bundle's blends must fit its members and its features, and give finite outputs. Each check raises ValueError."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from woodlot.ensemble.calibration import Calibration, Line, Softmax
from woodlot.ensemble.ensemble import Ensemble
from woodlot.ensemble.trend import MOST_DEVIATIONS, UNUSED, Terms, Trend
from woodlot.forest.arrays import Ints
from woodlot.model.presets.holdout import N_FOLDS
from woodlot.tables.spec import TableSpec

_LARGEST_FACTOR = 1e3
_LARGEST_OUTPUT = 1e304


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def check_array(array: NDArray[Any], name: str, dtype: type, *shape: int) -> None:
    require(array.dtype == dtype and array.shape == shape, f"its `{name}` has the wrong type or shape")


def check_blends(ensemble: Ensemble, spec: TableSpec) -> None:
    main, n_outputs = ensemble.members[0], ensemble.n_outputs
    require(main.direction is None, "its main forest is one on residuals")
    for direction in (member.direction for member in ensemble.members if member.direction is not None):
        require(len(direction) == n_outputs and np.abs(direction).max() <= 1, "a forest's direction can't be used")
    require(len(ensemble.fold_blends) in (0, N_FOLDS), "it has not one blend for each fold")
    require(
        len({blend.trend is None for blend in (ensemble.blend, *ensemble.fold_blends)}) == 1, "a fold lacks a trend"
    )
    for weights, trend, calibration in (ensemble.blend, *ensemble.fold_blends):
        require(len(weights) == len(ensemble.members), "it has not one weight for each forest")
        require(all(0 <= weight <= 2 for weight in weights), "a forest's weight is not from 0 to 2")
        if trend is not None:
            _check_trend(trend, spec.n_levels(), n_outputs)
        if calibration is not None:
            _check_calibration(calibration, n_outputs)
        else:
            require(weights == (1.0,) and trend is None, "its blend is not calibrated")


def _check_trend(trend: Trend, n_levels: Ints, n_outputs: int) -> None:
    _check_terms(trend.terms, n_levels)
    check_array(trend.slopes, "slopes", np.float64, len(trend.terms.means), n_outputs)
    check_array(trend.intercepts, "intercepts", np.float64, n_outputs)
    with np.errstate(over="ignore", invalid="ignore"):
        largest = MOST_DEVIATIONS * np.abs(trend.slopes).sum(axis=0) + np.abs(trend.intercepts)
    require((largest <= _LARGEST_OUTPUT).all(), "its trend is too steep")


def _check_terms(terms: Terms, n_levels: Ints) -> None:
    starts = np.concatenate([[0], np.cumsum(np.maximum(n_levels, 1))])
    check_array(terms.starts, "starts", np.int64, len(starts))
    check_array(terms.numbers, "numbers", np.int64, starts[-1])
    check_array(terms.centers, "centers", np.float64, len(n_levels))
    check_array(terms.scales, "scales", np.float64, len(n_levels))
    used = terms.numbers[terms.numbers != UNUSED]
    check_array(terms.means, "means", np.float64, len(used))
    require((terms.starts == starts).all(), "its trend is for other features")
    require((used == np.arange(len(used))).all(), "its trend's terms are not numbered in order")
    require(np.isfinite([terms.centers, terms.scales]).all(), "its trend has a value that is not finite")
    require((np.sign(terms.scales) == (n_levels == 0)).all(), "its trend's scales don't suit its features")
    require((np.abs(terms.means) <= MOST_DEVIATIONS).all(), "its trend's terms have means out of range")


def _check_calibration(calibration: Calibration, n_outputs: int) -> None:
    require(isinstance(calibration, Line if n_outputs == 1 else Softmax), "its calibration is for another task")
    is_sound = 0 <= calibration.slope <= _LARGEST_FACTOR
    if isinstance(calibration, Line):
        is_sound &= abs(calibration.pivot) <= _LARGEST_OUTPUT and abs(calibration.level) <= _LARGEST_OUTPUT
        is_sound &= -_LARGEST_OUTPUT <= calibration.low <= calibration.high <= _LARGEST_OUTPUT
    else:
        check_array(calibration.biases, "biases", np.float64, n_outputs)
        is_sound &= 0 <= calibration.power <= _LARGEST_FACTOR and 1e-12 <= calibration.floor <= _LARGEST_FACTOR
        is_sound &= bool((np.abs(calibration.biases) <= _LARGEST_FACTOR).all())
    require(is_sound, "its calibration is out of range")
