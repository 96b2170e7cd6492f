"""Rows that were entered more than once. A copy in the bag gives away the answer for its twin out of the bag."""

from dataclasses import replace

import numpy as np

from woodlot.diagnostics.losses import row_scores
from woodlot.diagnostics.matching import count_distinct_rows, find_copies
from woodlot.diagnostics.out_of_bag import oob_outputs
from woodlot.diagnostics.sums import relative_weights, target_unit
from woodlot.diagnostics.uncertainty import SIGNIFICANCE, estimate
from woodlot.forest.arrays import Ints
from woodlot.forest.examples import Examples
from woodlot.forest.ranking import rank
from woodlot.forest.training import grow_trees
from woodlot.hyperparameters import ForestOptions, resolve
from woodlot.limits import Limits
from woodlot.tables.column import table_workers
from woodlot.tables.dataset import Dataset

_HARMLESS = 0.1  # the share of the loss that copies may hide
_FEW_DISTINCT = 0.7  # rows by their features alone, over rows by features and target
_MOST_ROWS, _MOST_CELLS = 4_000, 400_000  # in the trial forest
_TRIAL = ForestOptions(n_estimators=30, aggregation="mean", random_state=0)


def keep_copies_together(dataset: Dataset, may_group: bool = True) -> tuple[Dataset, list[str]]:
    """Make each row a group with its copies, if they would otherwise flatter the out-of-bag error."""
    examples = dataset.examples
    if dataset.spec.target is None or (copies := find_copies(examples.x, examples.y)) is None:
        return dataset, []
    n_copies = _count_copies(copies)
    if examples.groups is not None:
        n_copies -= len(copies) - len(np.unique(copies * examples.n_rows + examples.groups))
    # Each copy has at most one original, so too few of them can't hide much.
    if 2 * n_copies < _HARMLESS * examples.n_rows or _repeat_with_other_targets(examples, copies):
        return dataset, []
    if not (hidden := _hidden_share(dataset, copies)) or _repeat_by_chance(examples, copies):
        return dataset, []
    warning = (
        f"{n_copies:,} of {examples.n_rows:,} rows are duplicates of other rows, enough to hide about {hidden:.0%} of "
        "the out-of-bag (OOB) error. "
    )
    if examples.groups is not None:
        return dataset, [f"{warning}They are in different groups: remove them, or give them the same group."]
    if not may_group:
        return dataset, [f"{warning}Remove them, or leave group_column unset so that they are kept together."]
    grouped = replace(dataset, examples=replace(examples, groups=copies))
    return grouped, [f"{warning}Each row was kept together with its copies, so the error is that on new rows."]


def _count_copies(copies: Ints) -> int:
    return len(copies) - 1 - int(copies.max())


def _repeat_with_other_targets(examples: Examples, copies: Ints) -> bool:
    """Entering a row twice can't cause that, so new rows will repeat old ones too."""
    sizes = np.bincount(copies)
    return bool(sizes.min() == 1 and count_distinct_rows(examples.x, None) < _FEW_DISTINCT * len(sizes))


def _repeat_by_chance(examples: Examples, copies: Ints) -> bool:
    """Whether so few rows are possible that shuffled columns also repeat, as new rows will."""
    random = np.random.default_rng(0)
    n_shuffled = count_distinct_rows(random.permuted(examples.x, axis=0), random.permutation(examples.y))
    return 2 * (len(copies) - n_shuffled) > _count_copies(copies)


def _hidden_share(dataset: Dataset, copies: Ints) -> float:
    """How much of a small forest's squared loss the copies hide. 0 unless that is clearly too much."""
    sample = _sample(replace(dataset.examples, groups=copies))
    assert sample.groups is not None
    params, workers = resolve(_TRIAL, replace(dataset, examples=sample), Limits()), table_workers()
    forest = grow_trees(rank(sample, workers), params, range(params.n_estimators), workers)
    unseen = oob_outputs(sample, forest, workers)
    seen = oob_outputs(sample, replace(forest, in_bag=(forest.in_bag == 0).view(np.uint8)), workers)
    # Without groups, this share of the trees that leave a row out would have drawn one of its copies.
    leaked = -np.expm1(1.0 - np.bincount(sample.groups)[sample.groups])[:, None]
    weights = relative_weights(sample.weights, sample.n_rows) * ~np.isnan(seen + unseen)[:, 0]
    if not weights.any():
        return 0.0
    honest, flattered = (
        row_scores("brier", sample.y, outputs, weights) for outputs in (unseen, unseen + leaked * (seen - unseen))
    )
    excess = estimate((1 - _HARMLESS) * honest - flattered, weights, sample.groups)
    if excess.p_value() >= 2 * SIGNIFICANCE:
        return 0.0
    return _HARMLESS + excess.mean / estimate(honest, weights).mean


def _sample(examples: Examples) -> Examples:
    """Whole groups of rows that have weight, with a target whose squares can't overflow."""
    assert examples.groups is not None
    rows = np.flatnonzero(relative_weights(examples.weights, examples.n_rows))
    lots = np.random.default_rng(0).random(examples.n_rows)[examples.groups[rows]]
    size = min(_MOST_ROWS, max(_MOST_CELLS // examples.n_features, 100))
    sample = examples.take_rows(np.sort(rows[np.argsort(lots, kind="stable")[:size]]))
    return sample if sample.n_classes else replace(sample, y=sample.y / target_unit(sample.y))
