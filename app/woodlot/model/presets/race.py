"""Choose a forest's settings by racing small forests, the pilots, which a larger forest can later grow on from."""

import math
from typing import NamedTuple

import numpy as np

from woodlot.forest.arrays import Floats, Floats2
from woodlot.forest.forest import Forest
from woodlot.forest.params import ForestParams
from woodlot.model.presets.holdout import Holdout
from woodlot.model.presets.recipe import Recipe

N_PILOTS = 4

_WITHIN_REACH = 1.2  # if large leaves lose by more than this, middling ones do not win
_STD_ERRORS_TO_WIN = 1.0  # against the first pilot, whose kind is the best on most tables
_STD_ERRORS_TO_WIN_LATER = 1.5  # one period says less about the next than its rows suggest


class Pilot(NamedTuple):
    forest: Forest
    losses: Floats  # (n_rows,)
    total: float  # weighted


def pilot_trees(n_rows: int, n_classes: int) -> int:
    """Many rows make up for few trees. It does not depend on `n_estimators`, so growing changes no choice."""
    n_pairs, fewest = (1000, 8) if n_classes else (700, 4)  # a calibration of classes needs more votes
    return 2 * min(max(round(n_pairs / math.sqrt(n_rows)), fewest), 32)


def race(recipe: Recipe) -> tuple[ForestParams, dict[ForestParams, Pilot]]:
    """The winner, and all that ran: three kinds of forest, and perhaps a fourth that depends on the leader."""
    holdout, settings, pilots = recipe.holdout, recipe.settings, dict[ForestParams, Pilot]()
    trees = range(pilot_trees(holdout.ranked.examples.n_rows, holdout.examples.n_classes))

    def run(params: ForestParams) -> float:
        if params not in pilots:
            forest = recipe.compute.grow_trees(holdout.ranked, params, trees, recipe.on_trees)
            losses = _losses(holdout, forest)
            pilots[params] = Pilot(forest, losses, float((losses * holdout.weights).sum()))
        return pilots[params].total

    first = settings.random_cuts()
    leader = min((first, settings.usual, settings.coarse()), key=run)
    if leader == settings.usual:
        run(settings.greedy())
    elif run(settings.coarse()) < _WITHIN_REACH * run(leader):
        run(settings.random_cuts(min_samples_leaf=4))
    leader = min(pilots, key=run)
    margin = _STD_ERRORS_TO_WIN_LATER if holdout.rows is None else _STD_ERRORS_TO_WIN
    margin *= holdout.std_error(pilots[first].losses - pilots[leader].losses)
    return leader if run(first) - run(leader) > margin else first, pilots


def _losses(holdout: Holdout, forest: Forest) -> Floats:
    """Each row's squared error after calibration, as it would be with endless trees.

    A few deep trees are noisy, and would lose to shallow ones. But two halves of a forest have independent noise, so it
    drops out of the product of their errors.
    """
    middle = forest.n_trees // 2
    one, other = (holdout.outputs(forest.part(start, start + middle)) for start in (0, middle))
    # Pilots share their seed and so their bags: the same rows lack a half in each of them.
    covered = ~np.isnan(one[:, 0] + other[:, 0])
    losses, weights = np.zeros(len(covered)), holdout.weights[covered]
    if not covered.any():
        return losses
    wanted, one, other = (outputs[covered] / holdout.unit for outputs in (holdout.targets, one, other))
    if holdout.examples.n_classes:
        softmax = holdout.softmax_fitter(covered).fit((one + other) / 2, weights)
        one, other = softmax.apply(one), softmax.apply(other)
    if holdout.rows is not None:  # by later rows, a regression gets no line, and a softmax no correction
        one, other = _along_line(wanted, one, other, weights)
    losses[covered] = np.einsum("ij,ij->i", wanted - one, wanted - other)
    return losses * float(holdout.weights.sum() / weights.sum())


def _along_line(wanted: Floats2, one: Floats2, other: Floats2, weights: Floats) -> tuple[Floats2, Floats2]:
    """Stretched about the mean by least squares, with their covariance for the variance without noise.

    This also undoes the caution of a softmax that was fitted to a few noisy votes.
    """
    mean = np.average(wanted, 0, weights)
    wanted, one, other = wanted - mean, one - mean, other - mean
    signal = np.einsum("ij,ij,i", one, other, weights)
    slope = np.clip(np.einsum("ij,ij,i", wanted, one + other, weights) / 2 / signal, 0, 4) if signal > 0 else 0.0
    return mean + slope * one, mean + slope * other
