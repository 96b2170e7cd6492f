"""Backward feature elimination: drop the least important features, refit, and keep the best forest on the way."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from woodlot.forest.arrays import Floats, Ints
from woodlot.search.options import SelectionOptions
from woodlot.search.trials import Candidate, Trials, first_lowest


class Elimination(NamedTuple):
    """An entry per step, from most features to fewest. Errors are as `Trials.estimate` gives them, or NaN."""

    candidates: list[Candidate]
    errors: list[float]
    std_errors: list[float]
    best: int


def schedule(n_features: int, options: SelectionOptions) -> list[int]:
    """The number of features at each step. Every step drops at least one."""
    sizes = [n_features]
    while sizes[-1] > options.min_features:
        n_dropped = max(1, round(sizes[-1] * options.drop_fraction))
        sizes.append(max(options.min_features, sizes[-1] - n_dropped))
    return sizes


def eliminate(trials: Trials, start: Candidate, options: SelectionOptions) -> Elimination:
    sizes = schedule(len(start.features), options)
    tie_breakers = _tie_breakers(trials, start.features)
    best_first = start.features
    candidates, errors, std_errors = [], [], []
    for size in sizes:
        candidate = replace(start, features=np.sort(best_first[:size]))
        ranks_anew = size > sizes[-1] and (options.rerank or size == sizes[0])
        scored = trials.score(candidate, ranks_anew)
        if (importance := scored.importance) is not None:
            best_first = candidate.features[np.lexsort((tie_breakers[candidate.features], -importance))]
        error, std_error, _ = trials.estimate("error", scored)
        candidates.append(candidate)
        errors.append(error)
        std_errors.append(std_error)
    return Elimination(candidates, errors, std_errors, choose_step(errors, std_errors, options))


def choose_step(errors: list[float], std_errors: list[float], options: SelectionOptions) -> int:
    """Of the steps that are good enough, the one with the fewest features. If none has an error, all are kept."""
    from_the_end = first_lowest(errors[::-1])
    if from_the_end is None:
        return 0
    lowest = len(errors) - 1 - from_the_end
    if options.rule == "lowest_error":
        return lowest
    return max(step for step, error in enumerate(errors) if error <= errors[lowest] + np.nan_to_num(std_errors[lowest]))


def _tie_breakers(trials: Trials, features: Ints) -> Floats:
    """By feature number, its place when ordered by its own association with the target, and then by lot.

    On a wide table most features are in no tree, so their importance is exactly 0.
    """
    lots = np.random.default_rng(trials.seed).random(len(features))
    places = np.zeros(trials.examples.n_features)
    places[features[np.lexsort((lots, -trials.association(features)))]] = np.arange(len(features))
    return places
