"""`best`: weigh the parts of a blend by the rows that they did not see, and calibrate their sum."""

from collections.abc import Sequence

import numpy as np

from woodlot.ensemble.blending import blend_weights
from woodlot.ensemble.ensemble import Blend
from woodlot.forest.arrays import Floats, Floats2, Floats3
from woodlot.forest.params import ForestParams
from woodlot.model.presets.holdout import Holdout
from woodlot.model.presets.parts import Parts, grow_again, grow_parts, trend_outputs
from woodlot.model.presets.recipe import Fitted, Recipe
from woodlot.tables.infer.roles import LARGEST_TARGET


def fit_best(recipe: Recipe) -> Fitted:
    holdout, parts = recipe.holdout, grow_parts(recipe)
    by_member = {member.params: holdout.outputs(member.forest) for member in parts.members}
    outputs = _candidate_outputs(parts, by_member, holdout)
    errors = (outputs - holdout.targets) / holdout.unit
    weights = blend_weights(errors, holdout.fold_weights())
    has_trend = any(each.has_trend and weight for each, weight in zip(parts.candidates, weights[0], strict=True))
    raw = [np.einsum("i,ijk->jk", own, outputs) for own in weights]
    calibrations = holdout.calibrations(raw, _limits(recipe.weighted_targets(), has_trend))
    fits = [Blend(tuple(own), None, calibration) for own, calibration in zip(weights, calibrations, strict=True)]
    trials = tuple(
        each.trial.model_copy(update={"loss": holdout.loss(squares), "chosen": weight > 0, "weight": weight})
        for each, squares, weight in zip(
            parts.candidates, np.square(errors).sum(axis=2), weights[0].tolist(), strict=True
        )
    )
    if holdout.rows is not None:
        fitted = _assemble(parts, fits)
        kept = [by_member[member.params] for member in fitted.ensemble.members]
        return fitted._replace(trials=trials, oob_outputs=holdout.oob_outputs(fitted.ensemble, kept))
    earlier = _assemble(parts._replace(trends=parts.trends[:1] * len(fits)), fits)
    whole = _assemble(grow_again(recipe, parts), fits[:1] * len(fits))
    return whole._replace(trials=trials, later_outputs=holdout.later_outputs(earlier.ensemble))


def _candidate_outputs(parts: Parts, by_member: dict[ForestParams, Floats2], holdout: Holdout) -> Floats3:
    """(n_candidates, n_rows, n_outputs)"""
    own = [member.spread(by_member[member.params], 1.0) for member in parts.members]
    folds = None if holdout.rows is None else holdout.folds
    trend = trend_outputs(parts.trends, holdout.examples.x, folds) if parts.trends else 0.0
    return np.array([sum(own[at] for at in each.members) + each.has_trend * trend for each in parts.candidates])


def _assemble(parts: Parts, fits: Sequence[Blend]) -> Fitted:
    """`fits` weigh the candidates. Forests that get no weight are left out, but never the main one."""
    sums = np.zeros((len(parts.candidates), len(parts.members) + 1))
    for row, candidate in zip(sums, parts.candidates, strict=True):
        row[list(candidate.members)], row[-1] = 1, candidate.has_trend
    weights: list[Floats] = [np.einsum("i,ij->j", fit.weights, sums) for fit in fits]
    kept = [at for at in range(len(parts.members)) if at == 0 or weights[0][at]]
    blends = [
        Blend(tuple(own[kept].tolist()), parts.trends[at].scaled(own[-1]) if weights[0][-1] else None, fit.calibration)
        for at, (own, fit) in enumerate(zip(weights, fits, strict=True))
    ]
    return Fitted.of([parts.members[at] for at in kept], blends)


def _limits(y: Floats, has_trend: bool) -> tuple[float, float]:
    """A trend may lead out of the targets' range, but not across 0, nor past an end at which targets pile up."""

    def limit(end: float, side: int) -> float:
        if not has_trend or np.count_nonzero(y == end) > max(1, len(y) // 100):
            return end
        return 0.0 if end * side <= 0 else side * LARGEST_TARGET

    return limit(float(y.min()), -1), limit(float(y.max()), 1)
