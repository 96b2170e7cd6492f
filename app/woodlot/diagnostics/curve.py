"""The error of a whole model as its trees are added, and whether more would help."""

import itertools
import math

import numpy as np
from pydantic import BaseModel

from woodlot.diagnostics.held_out import HeldOut
from woodlot.diagnostics.losses import row_scores
from woodlot.diagnostics.metrics import Metrics
from woodlot.diagnostics.sums import Number, ratio, target_unit, unsquare
from woodlot.forest.arrays import Floats

_MOST_POINTS = 1000
_FEWEST_BLENDED_POINTS, _MOST_BLENDED_POINTS = 8, 60
_CELLS_TO_BLEND = 50_000_000  # each point blends and calibrates every row's outputs
_CELLS_PER_BLOCK = 1 << 21
_FEWEST_TREES = 50  # with fewer, a row has so few voters that the curve can't show where it is going
_LEAST_GAIN = 0.03


class CurvePoint(BaseModel):
    trees: int
    error: Number


def forest_curve(errors: Floats) -> list[CurvePoint]:
    """From the errors of the first tree, the first two, and so on."""
    return [CurvePoint(trees=size, error=errors[size - 1]) for size in _sizes(len(errors), _MOST_POINTS)]


def blended_curve(held_out: HeldOut, weights: Floats) -> list[CurvePoint]:
    """`trees` counts the main forest's, and each other forest has the same share of its own."""
    examples, n_trees = held_out.examples, len(held_out.bags[0])
    affordable = _CELLS_TO_BLEND // (examples.n_rows * held_out.ensemble.n_outputs)
    sizes = _sizes(n_trees, min(max(affordable, _FEWEST_BLENDED_POINTS), _MOST_BLENDED_POINTS))
    unit = 1.0 if examples.n_classes else target_unit(examples.y)
    n_rows_at_once = max(1, _CELLS_PER_BLOCK // held_out.ensemble.n_outputs)
    losses, covered = np.zeros((2, len(sizes)))
    for start in range(0, examples.n_rows, n_rows_at_once):
        rows = slice(start, start + n_rows_at_once)
        x, forests = examples.x[rows], held_out.forests(rows)
        totals = [np.zeros((len(x), forest.n_outputs)) for forest in forests]
        n_voters = np.zeros((len(forests), len(x), 1))
        for point, ends in enumerate(itertools.pairwise([0, *sizes])):
            for forest, own, voters in zip(forests, totals, n_voters, strict=True):
                part = forest.part(*(math.ceil(end * forest.n_trees / n_trees) for end in ends))
                if part.n_trees:
                    part.add_out_of_bag(x, own, held_out.workers)
                    voters[:, 0] += (part.in_bag == 0).sum(axis=0)
            outputs = held_out.combine(list(map(ratio, totals, n_voters, strict=True)), rows)
            counted = weights[rows] * ~np.isnan(outputs[:, 0])
            losses[point] += np.nansum(counted * row_scores("error", examples.y[rows] / unit, outputs / unit, counted))
            covered[point] += counted.sum()
    errors = unsquare(ratio(losses, covered), unit)
    return [CurvePoint(trees=size, error=error) for size, error in zip(sizes, errors, strict=True)]


def outlook(curve: list[CurvePoint], metrics: Metrics) -> tuple[float, bool]:
    """The error with endless trees, and whether it is clearly lower. What trees' noise adds falls as 1 / trees."""
    n_trees = curve[-1].trees
    if n_trees < _FEWEST_TREES:
        return math.nan, metrics.error != 0
    trees, errors = np.array([(point.trees, point.error) for point in curve if point.trees >= n_trees / 5]).T
    if not np.isfinite(errors).all() or not errors[-1]:
        return metrics.error, False
    excess = np.polyfit(n_trees / trees, errors / errors[-1], 1)[0].clip(0, 1)
    return metrics.error * (1 - excess), bool(excess > max(_LEAST_GAIN, metrics.std_error / errors[-1] / 2))


def _sizes(n_trees: int, most: int) -> list[int]:
    sizes: list[int] = np.linspace(1, n_trees, min(n_trees, most)).round().astype(int).tolist()
    return sizes
