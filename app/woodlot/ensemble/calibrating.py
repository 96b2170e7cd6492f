"""Fit a calibration to outputs for rows that the forests did not see. Weak priors keep a tiny table near no change."""

import math
from functools import partial
from typing import Any

import numpy as np

from woodlot.ensemble.calibration import Line, Softmax
from woodlot.forest.arrays import Floats, Floats2, Ints, Out
from woodlot.forest.jit import inline, kernel
from woodlot.forest.workers import SERIAL, Workers

FLOOR = 0.005
_MOST_OWN_BIASES = 32  # with more classes, a bias is only a multiple of the log of its class's share
_POWER, _SLOPE, _PRIOR, _FIRST_BIAS = range(4)  # positions among the coefficients
_STIFFNESS = (1.0, 0.4, 1.0, 4.0)  # one over the prior variance of each kind of coefficient
_LINE_STIFFNESS = 4.0
_STEEPEST_LINE = 3.0
_ROWS_PER_BLOCK = 2500  # whatever the threads, so that sums keep their order
_MOST_STEPS = 30
_CLOSE_ENOUGH = 0.02  # in the log loss summed over rows
_NEGLIGIBLE = 1e-3  # a probability that the Hessian can do without


def fit_line(raw: Floats, targets: Floats, weights: Floats, low: float, high: float) -> Line:
    """By least squares. `weights` are in rows' worth of evidence."""
    size = max(np.abs(raw).max(initial=0.0), np.abs(targets).max(initial=0.0))
    if not (size and weights.any()):
        return Line(1.0, 0.0, 0.0, low, high)
    pivot, level = (float(np.average(values / size, weights=weights)) for values in (raw, targets))
    given, wanted = raw / size - pivot, targets / size - level
    prior = _LINE_STIFFNESS * np.average((wanted - given) ** 2, weights=weights) + np.finfo(float).tiny
    slope = ((given * wanted * weights).sum() + prior) / ((given * given * weights).sum() + prior)
    return Line(float(np.clip(slope, 0, _STEEPEST_LINE)), float(pivot * size), float(level * size), low, high)


class SoftmaxFitter:
    """Multinomial logistic regression by Newton's method. Each fit starts from the last, so later ones are short."""

    def __init__(self, classes: Ints, log_priors: Floats, workers: Workers = SERIAL) -> None:
        self._classes, self._log_priors, self._workers = classes, log_priors, workers
        n_biases = len(log_priors) if len(log_priors) <= _MOST_OWN_BIASES else 0
        self._stiffness = np.repeat(_STIFFNESS, [1, 1, 1, n_biases])
        self._center = np.zeros(len(self._stiffness))
        self._center[_POWER] = 1
        self._coefficients = self._center

    def fit(self, shares: Floats2, weights: Floats) -> Softmax:
        """`weights` are in rows' worth of evidence."""
        logs = np.log(shares.clip(0) + FLOOR)

        def measure_block(at: Floats, start: int) -> tuple[float, Floats, Floats2]:
            rows, gradient, hessian = slice(start, start + _ROWS_PER_BLOCK), np.zeros(len(at)), np.zeros((len(at),) * 2)
            own = logs[rows], shares[rows], self._log_priors, self._classes[rows], weights[rows]
            return _add_log_loss(*own, at, gradient, hessian), gradient, hessian

        def measure(at: Floats) -> tuple[Any, ...]:
            """The loss with its penalty, its gradient and its Hessian."""
            pull = self._stiffness * (at - self._center)
            penalty = pull @ (at - self._center) / 2, pull, np.diag(self._stiffness)
            blocks = self._workers.map(partial(measure_block, at), range(0, len(shares), _ROWS_PER_BLOCK))
            return tuple(map(sum, zip(penalty, *blocks, strict=True)))

        at = self._coefficients
        loss, gradient, hessian = measure(at)
        for _ in range(_MOST_STEPS):
            free = np.ones(len(at), np.bool_)
            free[:_PRIOR] = (at[:_PRIOR] > 0) | (gradient[:_PRIOR] < 0)
            step = np.zeros(len(at))
            step[free] = np.linalg.solve(hessian[free][:, free], gradient[free])
            if step @ gradient < _CLOSE_ENOUGH:
                at = _bounded(at - step)
                break
            for length in 0.25 ** np.arange(8):
                measured = measure(tried := _bounded(at - length * step))
                if measured[0] < loss:
                    break
            else:
                break
            at, (loss, gradient, hessian) = tried, measured
        self._coefficients = at
        biases = at[_PRIOR] * self._log_priors + (at[_FIRST_BIAS:] if len(at) > _FIRST_BIAS else 0)
        return Softmax(float(at[_POWER]), FLOOR, float(at[_SLOPE]), biases)


def _bounded(coefficients: Floats) -> Floats:
    coefficients[:_PRIOR] = np.maximum(coefficients[:_PRIOR], 0)
    return coefficients


@kernel
def _add_log_loss(
    logs: Floats2,
    shares: Floats2,
    log_priors: Floats,
    classes: Ints,
    weights: Floats,
    at: Floats,
    gradient: Out[Floats],
    hessian: Out[Floats2],
) -> float:
    """The weighted log loss. Its derivatives are added to `gradient` and `hessian`."""
    n_classes, has_biases, loss = len(log_priors), len(at) > _FIRST_BIAS, 0.0
    chances, inputs, means = np.empty(n_classes), np.empty((n_classes, _FIRST_BIAS)), np.empty(_FIRST_BIAS)
    for row in range(len(classes)):
        weight, actual = weights[row], classes[row]
        if weight == 0:
            continue
        largest, total = -np.inf, 0.0
        for k in range(n_classes):
            inputs[k, _POWER], inputs[k, _SLOPE], inputs[k, _PRIOR] = logs[row, k], shares[row, k], log_priors[k]
            chances[k] = at[_POWER] * logs[row, k] + at[_SLOPE] * shares[row, k] + at[_PRIOR] * log_priors[k]
            chances[k] += at[_FIRST_BIAS + k] if has_biases else 0.0
            largest = max(largest, chances[k])
        loss += weight * (largest - chances[actual])
        for k in range(n_classes):
            chances[k] = math.exp(chances[k] - largest)
            total += chances[k]
        loss += weight * math.log(total)
        chances /= total
        _add_derivatives(inputs, chances, actual, weight, means, gradient, hessian)
    return loss


@inline
def _add_derivatives(
    inputs: Floats2,
    chances: Floats,
    actual: int,
    weight: float,
    means: Out[Floats],
    gradient: Out[Floats],
    hessian: Out[Floats2],
) -> None:
    """One row's. The Hessian is the covariance of the inputs under the row's chances. `means` is scratch space."""
    n_classes, n_biases = len(chances), len(gradient) - _FIRST_BIAS
    for i in range(_FIRST_BIAS):
        means[i] = 0.0
        for k in range(n_classes):
            means[i] += chances[k] * inputs[k, i]
        gradient[i] += weight * (means[i] - inputs[actual, i])
    for k in range(n_classes):
        for i in range(_FIRST_BIAS):
            deviation = weight * chances[k] * (inputs[k, i] - means[i])
            for j in range(_FIRST_BIAS):
                hessian[i, j] += deviation * (inputs[k, j] - means[j])
            if n_biases:
                hessian[i, _FIRST_BIAS + k] += deviation
                hessian[_FIRST_BIAS + k, i] += deviation
    for k in range(n_biases):
        mass, own = weight * chances[k], _FIRST_BIAS + k
        gradient[own] += mass - weight * (k == actual)
        hessian[own, own] += mass
        for other in range(n_biases if chances[k] > _NEGLIGIBLE else 0):
            hessian[own, _FIRST_BIAS + other] -= mass * chances[other] * (chances[other] > _NEGLIGIBLE)
