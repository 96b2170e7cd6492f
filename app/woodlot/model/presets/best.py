"""`best`: blend unlike forests, a linear trend, and second forests on what the main forest and the trend get wrong."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from woodlot.ensemble.blending import blend_weights
from woodlot.ensemble.ensemble import Blend, Member, mean_out_of_bag
from woodlot.ensemble.ridge import choose_terms, fit_trends
from woodlot.ensemble.trend import Trend
from woodlot.forest.arrays import Bytes, Floats, Floats2
from woodlot.forest.examples import Examples
from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import Ranked
from woodlot.model.info import Trial
from woodlot.model.presets.holdout import N_FOLDS, as_outputs, deal_folds, sample_rows
from woodlot.model.presets.recipe import Fitted, Recipe, Settings, shown

_LARGE_LEAF = 16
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


def planned_forests(settings: Settings, n_classes: int) -> list[ForestParams]:
    """The most that it grows, the main forest first."""
    residuals = [_residual_params(settings, n_classes)] * (n_classes if n_classes > 2 else 2)
    return _plain_params(settings) + (residuals if n_classes <= _MOST_CLASSES else [])


def fit_best(recipe: Recipe) -> Fitted:
    holdout = recipe.holdout
    parts = _grow_parts(recipe, holdout.ranked)
    own = [member.spread(holdout.outputs(member.forest), 1.0) for member in parts.members]
    folds = None if holdout.rows is None else holdout.folds
    trend = _trend_outputs(parts.trends, holdout.examples.x, folds) if parts.trends else 0.0
    outputs = np.array([sum(own[at] for at in each.members) + each.has_trend * trend for each in parts.candidates])
    del own
    errors = (outputs - holdout.targets) / holdout.unit
    weights = blend_weights(errors, holdout.fold_weights())
    has_trend = any(each.has_trend and weight for each, weight in zip(parts.candidates, weights[0], strict=True))
    raw = [np.einsum("i,ijk->jk", own, outputs) for own in weights]
    calibrations = holdout.calibrations(raw, _limits(recipe.ranked.examples, has_trend))
    fits = [Blend(tuple(own), None, calibration) for own, calibration in zip(weights, calibrations, strict=True)]
    losses = np.nansum(errors**2 * holdout.weights[:, None], axis=(1, 2))
    trials = tuple(
        each.trial.model_copy(update={"loss": holdout.as_loss(loss), "chosen": weight > 0, "weight": weight})
        for each, loss, weight in zip(parts.candidates, losses.tolist(), weights[0].tolist(), strict=True)
    )
    if holdout.rows is not None:
        return _assemble(parts, fits)._replace(trials=trials)
    earlier = _assemble(parts._replace(trends=parts.trends[:1] * len(fits)), fits)
    later_outputs = holdout.later_outputs(earlier.ensemble)
    del earlier, parts.members[:]
    parts = _grow_parts(recipe, recipe.ranked, like=parts)
    return _assemble(parts, fits[:1] * len(fits))._replace(trials=trials, later_outputs=later_outputs)


def _plain_params(settings: Settings) -> list[ForestParams]:
    main, *others = dict.fromkeys((settings.random_cuts(), settings.usual, settings.greedy(_LARGE_LEAF)))
    n_trees = max(main.n_estimators // 3, _FEWEST_TREES)
    return [main, *(_reseeded(replace(params, n_estimators=n_trees), at) for at, params in enumerate(others, 1))]


def _residual_params(settings: Settings, n_classes: int) -> ForestParams:
    n_trees = settings.usual.n_estimators // 3
    params = settings.with_changes(
        max_features=max(1, settings.n_features // 3), min_samples_leaf=3 if n_classes else 1, min_samples_split=5
    )
    params = replace(params, n_estimators=max(2 * n_trees // max(n_classes, 2), _FEWEST_TREES))
    if not n_classes:
        return params
    without_classes = replace(params, criterion="squared_error", class_weight=None, sampling="uniform")
    return replace(without_classes, aggregation="mean", min_impurity_decrease=0.0, min_impurity_split=None)


def _reseeded(params: ForestParams, member: int) -> ForestParams:
    return replace(params, random_state=(params.random_state + member * 1_000_003) % (1 << 63))


def _grow_parts(recipe: Recipe, ranked: Ranked, like: _Parts | None = None) -> _Parts:
    """With `like`, there is a trend exactly if that has one."""
    examples, settings = ranked.examples, recipe.settings
    members = [Member(recipe.grow(ranked, params), params) for params in _plain_params(settings)]
    trials = [Trial(params=shown(member.params), loss=None, chosen=False) for member in members]
    parts = _Parts(members, [], [_Candidate(trial, [at]) for at, trial in enumerate(trials)])
    if examples.n_classes > _MOST_CLASSES:
        return parts
    targets = as_outputs(examples)

    def correct(base: _Candidate, outputs: Floats2) -> None:
        params, first = _residual_params(settings, examples.n_classes), len(members)
        members.extend(_residual_forests(recipe, ranked, params, targets - outputs, first))
        about = shown(params) | {"corrects": "linear trend" if base.has_trend else "main forest"}
        trial = Trial(part="residual forest", params=about, loss=None, chosen=False)
        parts.candidates.append(_Candidate(trial, [*base.members, *range(first, len(members))], base.has_trend))

    correct(parts.candidates[0], mean_out_of_bag(members[0].forest, examples.x, recipe.holdout.workers))
    rows, weights = sample_rows(examples, settings.usual)
    x = examples.x[rows]
    terms = choose_terms(x, examples.n_levels, weights) if like is None or like.trends else None
    if terms := terms or (like.trends[0].terms if like and like.trends else None):
        folds = deal_folds(examples, settings.usual.random_state)
        parts.trends.extend(
            fit_trends(terms, x, targets[rows], weights, folds[rows], N_FOLDS, settings.usual.monotonic)
        )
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
        own = _reseeded(params, first + len(members))
        members.append(Member(recipe.grow(table, own), own, direction if n_classes else None))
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


def _limits(examples: Examples, has_trend: bool) -> tuple[float, float]:
    """A trend may lead out of the targets' range, but not across 0, nor past an end at which targets pile up."""
    y = examples.y if examples.weights is None else examples.y[examples.weights > 0]

    def limit(end: float, side: int) -> float:
        if not has_trend or np.count_nonzero(y == end) > max(1, len(y) // 100):
            return end
        return 0.0 if end * side <= 0 else side * _LARGEST_TARGET

    return limit(float(y.min()), -1), limit(float(y.max()), 1)
