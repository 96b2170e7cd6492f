"""`best`: blend unlike forests, a linear trend, and second forests on what the main forest and the trend get wrong."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from woodlot.ensemble.blending import blend_weights
from woodlot.ensemble.ensemble import Blend, Member, mean_out_of_bag
from woodlot.ensemble.ridge import choose_terms, fit_trends
from woodlot.ensemble.trend import Terms, Trend
from woodlot.forest.arrays import Bytes, Floats, Floats2
from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import Ranked
from woodlot.model.info import Trial
from woodlot.model.presets.holdout import N_FOLDS, as_outputs, deal_folds, sample_rows
from woodlot.model.presets.race import race
from woodlot.model.presets.recipe import Fitted, Recipe, shown

_MANY_ROWS = 20_000  # above this, a few trees say enough about a forest's weight
_FEWEST_TREES = 16  # with which nearly every row is out of bag in some
_MOST_CLASSES = 32  # for a trend and for residuals, which cost as much again for each class
_LARGEST_TARGET = 1e300


class _Candidate(NamedTuple):
    """A model in its own right, as a sum of parts."""

    trial: Trial
    members: Sequence[int]
    has_trend: bool = False


class _Parts(NamedTuple):
    members: list[Member]  # with their bags
    trends: list[Trend]  # of all the rows, then without each fold; empty if there is none
    candidates: list[_Candidate]  # the first is the main forest


def count_trees(usual: ForestParams, n_rows: int, n_classes: int) -> int:
    """The most that a blend has."""
    n_residual_forests = max(n_classes, 2) if n_classes <= _MOST_CLASSES else 0
    n_others = 2 * _side_trees(usual, n_rows) + n_residual_forests * _side_trees(usual, n_rows, n_classes)
    return usual.n_estimators + n_others


def fit_best(recipe: Recipe) -> Fitted:
    holdout, settings, examples = recipe.holdout, recipe.settings, recipe.ranked.examples
    main, pilots = race(recipe)
    others = dict.fromkeys(each for each in (settings.random_cuts(), settings.coarse(), settings.usual) if each != main)
    sizes = {main: main.n_estimators} | dict.fromkeys(list(others)[:2], _side_trees(main, examples.n_rows))
    plain = [
        recipe.grow(holdout.ranked, replace(each, n_estimators=sizes[each]), pilots[each].forest) for each in sizes
    ]
    pilots.clear()
    terms = None
    if examples.n_classes <= _MOST_CLASSES:
        rows, row_weights = sample_rows(examples, main)
        terms = choose_terms(examples.x[rows], examples.n_levels, row_weights)
    parts = _add_parts(recipe, holdout.ranked, plain, terms)
    own = [member.spread(holdout.outputs(member.forest), 1.0) for member in parts.members]
    folds = None if holdout.rows is None else holdout.folds
    trend = _trend_outputs(parts.trends, holdout.examples.x, folds) if parts.trends else 0.0
    outputs = np.array([sum(own[at] for at in each.members) + each.has_trend * trend for each in parts.candidates])
    del own
    errors = (outputs - holdout.targets) / holdout.unit
    weights = blend_weights(errors, holdout.fold_weights())
    has_trend = any(each.has_trend and weight for each, weight in zip(parts.candidates, weights[0], strict=True))
    raw = [np.einsum("i,ijk->jk", own, outputs) for own in weights]
    calibrations = holdout.calibrations(raw, _limits(recipe.weighted_targets(), has_trend))
    fits = [Blend(tuple(own), None, calibration) for own, calibration in zip(weights, calibrations, strict=True)]
    squares = np.square(errors).sum(axis=2)
    counted = holdout.weights * ~np.isnan(squares)
    losses = np.nansum(squares * counted, axis=1) * holdout.weights.sum() / counted.sum(axis=1).clip(1e-9)
    trials = tuple(
        each.trial.model_copy(update={"loss": holdout.as_loss(loss), "chosen": weight > 0, "weight": weight})
        for each, loss, weight in zip(parts.candidates, losses.tolist(), weights[0].tolist(), strict=True)
    )
    if holdout.rows is not None:
        return _assemble(parts, fits)._replace(trials=trials)
    earlier = _assemble(parts._replace(trends=parts.trends[:1] * len(fits)), fits)
    later_outputs = holdout.later_outputs(earlier.ensemble)
    plain = [recipe.grow(recipe.ranked, member.params) for member in plain]
    parts = _add_parts(recipe, recipe.ranked, plain, terms)
    return _assemble(parts, fits[:1] * len(fits))._replace(trials=trials, later_outputs=later_outputs)


def _side_trees(main: ForestParams, n_rows: int, n_classes: int = 0) -> int:
    """In each forest but the main one. With `n_classes`, in each of those on residuals."""
    n_trees = main.n_estimators // (3 if n_rows <= _MANY_ROWS else 5)
    return max(2 * n_trees // max(n_classes, 2), _FEWEST_TREES)


def _residual_params(recipe: Recipe, main: ForestParams) -> ForestParams:
    settings, examples = recipe.settings, recipe.ranked.examples
    leaf = max(main.min_samples_leaf, 3 if examples.n_classes else 1)
    params = settings.with_changes(
        max_features=max(1, examples.n_features // 3), min_samples_leaf=leaf, min_samples_split=5
    )
    params = replace(params, n_estimators=_side_trees(main, examples.n_rows, examples.n_classes))
    if not examples.n_classes:
        return params
    without_classes = replace(params, criterion="squared_error", class_weight=None, sampling="uniform")
    return replace(without_classes, aggregation="mean", min_impurity_decrease=0.0, min_impurity_split=None)


def _add_parts(recipe: Recipe, ranked: Ranked, plain: Sequence[Member], terms: Terms | None) -> _Parts:
    """The trend, and the forests on residuals."""
    examples, members, main = ranked.examples, list(plain), plain[0].params
    trials = [Trial(params=shown(member.params), loss=None, chosen=False) for member in members]
    parts = _Parts(members, [], [_Candidate(trial, [at]) for at, trial in enumerate(trials)])
    if examples.n_classes > _MOST_CLASSES:
        return parts
    targets = as_outputs(examples)

    def correct(base: _Candidate, outputs: Floats2) -> None:
        params, first = _residual_params(recipe, main), len(members)
        members.extend(_residual_forests(recipe, ranked, params, targets - outputs, first))
        about = shown(params) | {"corrects": "linear trend" if base.has_trend else "main forest"}
        trial = Trial(part="residual forest", params=about, loss=None, chosen=False)
        parts.candidates.append(_Candidate(trial, [*base.members, *range(first, len(members))], base.has_trend))

    correct(parts.candidates[0], mean_out_of_bag(members[0].forest, examples.x, recipe.holdout.workers))
    if terms is not None:
        (rows, weights), folds = sample_rows(examples, main), deal_folds(examples, main.random_state)
        sample = examples.x[rows], targets[rows], weights, folds[rows]
        parts.trends.extend(fit_trends(terms, *sample, N_FOLDS, main.monotonic))
        parts.candidates.append(_Candidate(Trial(part="linear trend", loss=None, chosen=False), [], has_trend=True))
        if examples.n_classes <= 2:
            correct(parts.candidates[-1], _trend_outputs(parts.trends, examples.x, folds))
    return parts


def _residual_forests(
    recipe: Recipe, ranked: Ranked, params: ForestParams, residuals: Floats2, first: int
) -> list[Member]:
    """One for each class, but of two classes the first loses what the last gains. `first` is their place."""
    n_classes, members = ranked.examples.n_classes, list[Member]()
    residuals = np.nan_to_num(residuals).clip(-_LARGEST_TARGET, _LARGEST_TARGET)
    for output in range(n_classes) if n_classes > 2 else [-1]:
        direction = tuple(np.eye(n_classes)[output].tolist()) if n_classes > 2 else (-1.0, 1.0)
        table = replace(ranked, examples=replace(ranked.examples, y=residuals[:, output].copy(), n_classes=0))
        own = replace(params, random_state=(params.random_state + first + len(members)) % (1 << 63))
        members.append(recipe.grow(table, own)._replace(direction=direction if n_classes else None))
    return members


def _trend_outputs(trends: Sequence[Trend], x: Floats2, folds: Bytes | None) -> Floats2:
    """Training rows have `folds`, and get the trend that did not see them."""
    if folds is None:
        return trends[0].predict(x)
    outputs = np.empty((len(x), len(trends[0].intercepts)))
    for fold, trend in enumerate(trends[1:]):
        outputs[folds == fold] = trend.predict(x[folds == fold])
    return outputs


def _assemble(parts: _Parts, fits: Sequence[Blend]) -> Fitted:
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
        return 0.0 if end * side <= 0 else side * _LARGEST_TARGET

    return limit(float(y.min()), -1), limit(float(y.max()), 1)
