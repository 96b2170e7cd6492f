"""`tuned`: grow the winner of the race to its full size, and calibrate it."""

from dataclasses import replace

from woodlot.ensemble.ensemble import Blend, Member
from woodlot.model.info import Trial
from woodlot.model.presets.race import race
from woodlot.model.presets.recipe import Fitted, Recipe, shown

LATER_TREES = 100  # grown on the earlier rows, to calibrate by the later ones


def fit_tuned(recipe: Recipe) -> Fitted:
    holdout, (winner, pilots) = recipe.holdout, race(recipe)
    trials = tuple(
        Trial(params=shown(params), loss=holdout.loss(pilot.losses), chosen=params == winner)
        for params, pilot in pilots.items()
    )
    pilot = None if holdout.rows is None else pilots[winner].forest
    pilots.clear()
    return calibrated(recipe, recipe.grow(recipe.ranked, winner, pilot))._replace(trials=trials)


def calibrated(recipe: Recipe, member: Member) -> Fitted:
    holdout, judged = recipe.holdout, member
    if holdout.rows is None:
        n_trees = min(member.params.n_estimators, LATER_TREES)
        judged = recipe.grow(holdout.ranked, replace(member.params, n_estimators=n_trees))
    raw, y = holdout.outputs(judged.forest), recipe.weighted_targets()
    calibrations = holdout.calibrations([raw] * len(holdout.fold_weights()), (float(y.min()), float(y.max())))
    blends = [Blend(calibration=calibration) for calibration in calibrations]
    if holdout.rows is not None:
        fitted = Fitted.of([member], blends)
        return fitted._replace(oob_outputs=holdout.oob_outputs(fitted.ensemble, [raw]))
    later_outputs = holdout.later_outputs(Fitted.of([judged], blends).ensemble)
    return Fitted.of([member], blends[:1])._replace(later_outputs=later_outputs)
