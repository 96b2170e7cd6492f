"""The parts of a blend: unlike forests, a linear trend, and forests on what the main forest and the trend get wrong."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from woodlot.ensemble.ensemble import Member, mean_out_of_bag
from woodlot.ensemble.ridge import choose_terms, fit_trends
from woodlot.ensemble.trend import Terms, Trend
from woodlot.forest.arrays import Bytes, Floats2
from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import Ranked
from woodlot.model.info import Trial
from woodlot.model.presets.holdout import N_FOLDS, as_outputs, deal_folds, sample_rows
from woodlot.model.presets.race import race
from woodlot.model.presets.recipe import Recipe, shown
from woodlot.tables.infer.roles import LARGEST_TARGET

_MANY_ROWS = 20_000  # above this, a few trees say enough about a forest's weight
_FEWEST_TREES = 16  # with which nearly every row is out of bag in some
_MOST_CLASSES = 32  # for a trend and for residuals, which cost as much again for each class


class Candidate(NamedTuple):
    """A model in its own right, as a sum of parts."""

    trial: Trial
    members: Sequence[int]
    has_trend: bool = False


class Parts(NamedTuple):
    members: list[Member]  # with their bags
    trends: list[Trend]  # of all the rows, then without each fold; empty if there is none
    candidates: list[Candidate]  # the first is the main forest


def count_trees(usual: ForestParams, n_rows: int, n_classes: int) -> int:
    """The most that a blend has."""
    n_residual_forests = max(n_classes, 2) if n_classes <= _MOST_CLASSES else 0
    n_others = 2 * _side_trees(usual, n_rows) + n_residual_forests * _side_trees(usual, n_rows, n_classes)
    return usual.n_estimators + n_others


def grow_parts(recipe: Recipe) -> Parts:
    """On the rows that the holdout leaves to grow on. The main forest is the winner of the race."""
    settings, ranked, examples = recipe.settings, recipe.holdout.ranked, recipe.ranked.examples
    main, pilots = race(recipe)
    others = dict.fromkeys(each for each in (settings.random_cuts(), settings.coarse(), settings.usual) if each != main)
    sizes = {main: main.n_estimators} | dict.fromkeys(list(others)[:2], _side_trees(main, examples.n_rows))
    plain = [recipe.grow(ranked, replace(each, n_estimators=sizes[each]), pilots[each].forest) for each in sizes]
    pilots.clear()
    terms = None
    if examples.n_classes <= _MOST_CLASSES:
        rows, weights = sample_rows(examples, main)
        terms = choose_terms(examples.x[rows], examples.n_levels, weights)
    return _add_parts(recipe, ranked, plain, terms)


def grow_again(recipe: Recipe, parts: Parts) -> Parts:
    """The same parts, on the whole table."""
    plain = [parts.members[each.members[0]] for each in parts.candidates if each.trial.part == "forest"]
    plain = [recipe.grow(recipe.ranked, member.params) for member in plain]
    return _add_parts(recipe, recipe.ranked, plain, parts.trends[0].terms if parts.trends else None)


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


def _add_parts(recipe: Recipe, ranked: Ranked, plain: Sequence[Member], terms: Terms | None) -> Parts:
    """The trend, and the forests on residuals."""
    examples, members, main = ranked.examples, list(plain), plain[0].params
    trials = [Trial(params=shown(member.params), loss=None, chosen=False) for member in members]
    parts = Parts(members, [], [Candidate(trial, [at]) for at, trial in enumerate(trials)])
    if examples.n_classes > _MOST_CLASSES:
        return parts
    targets = as_outputs(examples)

    def correct(base: Candidate, outputs: Floats2) -> None:
        params, first = _residual_params(recipe, main), len(members)
        members.extend(_residual_forests(recipe, ranked, params, targets - outputs, first))
        about = shown(params) | {"corrects": "linear trend" if base.has_trend else "main forest"}
        trial = Trial(part="residual forest", params=about, loss=None, chosen=False)
        parts.candidates.append(Candidate(trial, [*base.members, *range(first, len(members))], base.has_trend))

    correct(parts.candidates[0], mean_out_of_bag(members[0].forest, examples.x, recipe.holdout.workers))
    if terms is not None:
        (rows, weights), folds = sample_rows(examples, main), deal_folds(examples, main.random_state)
        sample = examples.x[rows], targets[rows], weights, folds[rows]
        parts.trends.extend(fit_trends(terms, *sample, N_FOLDS, main.monotonic))
        parts.candidates.append(Candidate(Trial(part="linear trend", loss=None, chosen=False), [], has_trend=True))
        if examples.n_classes <= 2:
            correct(parts.candidates[-1], trend_outputs(parts.trends, examples.x, folds))
    return parts


def _residual_forests(
    recipe: Recipe, ranked: Ranked, params: ForestParams, residuals: Floats2, first: int
) -> list[Member]:
    """One for each class, but of two classes the first loses what the last gains. `first` is their place."""
    n_classes, members = ranked.examples.n_classes, list[Member]()
    residuals = np.nan_to_num(residuals).clip(-LARGEST_TARGET, LARGEST_TARGET)
    for output in range(n_classes) if n_classes > 2 else [-1]:
        direction = tuple(np.eye(n_classes)[output].tolist()) if n_classes > 2 else (-1.0, 1.0)
        table = replace(ranked, examples=replace(ranked.examples, y=residuals[:, output].copy(), n_classes=0))
        own = replace(params, random_state=(params.random_state + first + len(members)) % (1 << 63))
        members.append(recipe.grow(table, own)._replace(direction=direction if n_classes else None))
    return members


def trend_outputs(trends: Sequence[Trend], x: Floats2, folds: Bytes | None) -> Floats2:
    """Training rows have `folds`, and get the trend that did not see them."""
    if folds is None:
        return trends[0].predict(x)
    outputs = np.empty((len(x), len(trends[0].intercepts)))
    for fold, trend in enumerate(trends[1:]):
        outputs[folds == fold] = trend.predict(x[folds == fold])
    return outputs
