"""Predict each training row with the trees that did not draw it."""

from dataclasses import replace

import numpy as np

from woodlot.diagnostics.metrics import Metrics, summarize
from woodlot.diagnostics.outcomes import Outcomes, Outputs, judge
from woodlot.errors import ConflictError
from woodlot.forest.arrays import Bytes2, Floats, Floats2, Ints
from woodlot.forest.examples import Examples
from woodlot.forest.forest import Forest
from woodlot.forest.workers import SERIAL, Workers

_ALL_ROWS = slice(None)
_TREES_PER_COUNT = 255  # as many as a byte can count


def oob_outputs(
    examples: Examples, forest: Forest, workers: Workers = SERIAL, rows: slice | Ints = _ALL_ROWS
) -> Floats2:
    """(n_rows, n_outputs) class shares or the target, NaN for a row that every tree drew."""
    in_bag = np.ascontiguousarray(forest.in_bag[:, rows])
    totals = np.zeros((in_bag.shape[1], forest.n_outputs))
    replace(forest, in_bag=in_bag).add_out_of_bag(examples.x[rows], totals, workers)
    n_voters = _count_voters(in_bag)
    totals /= np.where(n_voters, n_voters, np.nan)[:, None]
    return totals


def oob_outcomes(examples: Examples, forest: Forest, workers: Workers = SERIAL) -> Outcomes:
    return judge(examples.y, _in_blocks(examples, forest, workers), examples.weights)


def oob_shares(examples: Examples, forest: Forest, class_number: int, workers: Workers = SERIAL) -> Floats:
    """(n_rows,) one class's shares."""
    return np.concatenate([block[:, class_number].copy() for _, block in _in_blocks(examples, forest, workers)])


def oob_metrics(examples: Examples, forest: Forest, workers: Workers = SERIAL) -> Metrics | None:
    """None if no row is ever out of bag."""
    return summarize(oob_outcomes(examples, forest, workers))


def require_out_of_bag(examples: Examples, forest: Forest, alternative: str) -> None:
    """Refuse to go on unless some tree left out a row that has weight."""
    counted = _ALL_ROWS if examples.weights is None else examples.weights > 0
    if all(draws[counted].all() for draws in forest.in_bag):
        raise ConflictError(
            "no_out_of_bag",
            f"Every tree of this model drew every row, so none is out of bag. {alternative}, "
            "or train with bootstrap=true or a smaller max_samples.",
        )


def _in_blocks(examples: Examples, forest: Forest, workers: Workers) -> Outputs:
    return Outputs(lambda rows: oob_outputs(examples, forest, workers, rows), examples.n_rows, forest.n_outputs)


def _count_voters(in_bag: Bytes2) -> Ints:
    n_voters = np.zeros(in_bag.shape[1], np.int64)
    for first in range(0, len(in_bag), _TREES_PER_COUNT):
        n_voters += (in_bag[first : first + _TREES_PER_COUNT] == 0).view(np.uint8).sum(axis=0, dtype=np.uint8)
    return n_voters
