"""`tuned`: race a few small forests, grow the winner to its full size, and calibrate it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from woodlot.ensemble.ensemble import Blend, Member
from woodlot.forest.arrays import Floats
from woodlot.forest.forest import Forest
from woodlot.forest.joining import join
from woodlot.forest.params import ForestParams
from woodlot.model.info import Trial
from woodlot.model.presets.holdout import Holdout
from woodlot.model.presets.recipe import Fitted, Recipe, shown

N_PILOTS = 4
LATER_TREES = 100  # grown on the earlier rows, to calibrate by the later ones

_LARGE_LEAF = 16
_STD_ERRORS_TO_WIN = 0.5  # against the first pilot, whose kind is the best on most tables
_STD_ERRORS_TO_WIN_LATER = 1.5  # one period says less about the next than its rows suggest


class _Pilot(NamedTuple):
    forest: Forest
    losses: Floats  # (n_rows,)
    total: float


def pilot_trees(n_rows: int) -> int:
    """Many rows make up for few trees. It does not depend on `n_estimators`, so growing changes no choice."""
    return 2 * min(max(round(1100 / math.sqrt(n_rows)), 4), 32)


def fit_tuned(recipe: Recipe) -> Fitted:
    holdout, pilots = recipe.holdout, _race(recipe)
    first, *_ = pilots
    winner, _ = min(pilots.items(), key=lambda entry: entry[1].total)
    margin = _STD_ERRORS_TO_WIN_LATER if holdout.rows is None else _STD_ERRORS_TO_WIN
    margin *= holdout.std_error(pilots[first].losses - pilots[winner].losses)
    if pilots[first].total - pilots[winner].total <= margin:
        winner = first
    trials = tuple(
        Trial(params=shown(params), loss=holdout.as_loss(pilot.total), chosen=params == winner)
        for params, pilot in pilots.items()
    )
    forest = pilots[winner].forest
    del pilots
    if holdout.rows is None or forest.n_trees >= winner.n_estimators:
        forest = recipe.grow(recipe.ranked, winner)
    else:
        forest = join([forest, recipe.grow(recipe.ranked, winner, range(forest.n_trees, winner.n_estimators))])
    return calibrated(recipe, Member(forest, winner))._replace(trials=trials)


def calibrated(recipe: Recipe, member: Member) -> Fitted:
    holdout, params = recipe.holdout, member.params
    if holdout.rows is None:
        params = replace(params, n_estimators=min(params.n_estimators, LATER_TREES))
    judged = Member(recipe.grow(holdout.ranked, params), params) if holdout.rows is None else member
    raw = holdout.outputs(judged.forest)
    examples = recipe.ranked.examples
    y = examples.y if examples.weights is None else examples.y[examples.weights > 0]
    calibrations = holdout.calibrations([raw] * len(holdout.fold_weights()), (float(y.min()), float(y.max())))
    blends = [Blend(calibration=calibration) for calibration in calibrations]
    if holdout.rows is not None:
        return Fitted.of([member], blends)
    later_outputs = holdout.later_outputs(Fitted.of([judged], blends).ensemble)
    return Fitted.of([member], blends[:1])._replace(later_outputs=later_outputs)


def _race(recipe: Recipe) -> dict[ForestParams, _Pilot]:
    """Three kinds of forest, and then one more near the leader."""
    holdout, settings, pilots = recipe.holdout, recipe.settings, dict[ForestParams, _Pilot]()
    trees = range(pilot_trees(holdout.ranked.examples.n_rows))

    def enter(params: ForestParams) -> float:
        if params not in pilots:
            forest = recipe.grow(holdout.ranked, params, trees)
            losses = _losses(holdout, forest)
            pilots[params] = _Pilot(forest, losses, float((losses * holdout.weights).sum()))
        return pilots[params].total

    smooth, usual, coarse = map(enter, (settings.random_cuts(), settings.usual, settings.greedy(_LARGE_LEAF)))
    if coarse < min(smooth, usual):
        enter(settings.greedy(4 * _LARGE_LEAF if holdout.ranked.examples.n_rows > 10_000 else _LARGE_LEAF // 3))
    elif usual < smooth:
        enter(settings.greedy(1))
    return pilots


def _losses(holdout: Holdout, forest: Forest) -> Floats:
    """Each row's squared error as it would be with endless trees, after calibration by a line.

    A few deep trees are noisy, and would lose to shallow ones. But two halves of a forest have independent noise, so it
    drops out of the product of their errors.
    """
    middle, mean = forest.n_trees // 2, np.average(holdout.targets / holdout.unit, 0, holdout.weights)
    one, other = (
        holdout.outputs(forest.part(*ends)) / holdout.unit - mean for ends in ((0, middle), (middle, 2 * middle))
    )
    # Pilots share their seed and so their bags: the same rows lack a half in each of them.
    covered = ~np.isnan(one[:, 0] + other[:, 0])
    one, other, weights = one[covered], other[covered], holdout.weights[covered]
    wanted = holdout.targets[covered] / holdout.unit - mean
    signal = np.einsum("ij,ij,i", one, other, weights)
    slope = np.clip(np.einsum("ij,ij,i", wanted, one + other, weights) / 2 / signal, 0, 2) if signal > 0 else 0.0
    if holdout.rows is None and not holdout.examples.n_classes:  # such a model gets no line
        slope = 1.0
    losses = np.zeros(len(covered))
    losses[covered] = np.einsum("ij,ij->i", wanted - slope * one, wanted - slope * other)
    return losses * float(holdout.weights.sum() / (weights.sum() or 1))
