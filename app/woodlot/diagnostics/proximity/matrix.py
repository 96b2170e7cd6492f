"""Rows of the proximity matrix."""

from typing import Literal

import numpy as np

from woodlot.diagnostics.leaf_index import LeafIndex, bag_weight, leaf_sizes, leaf_weights, span
from woodlot.diagnostics.out_of_bag import require_out_of_bag
from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.forest.arrays import Bytes2, Floats2, Indices2, Ints, Out
from woodlot.forest.jit import kernel, unsigned
from woodlot.limits import check_steps

Kind = Literal["all", "oob", "gap"]

_ALL, _OOB, _GAP = range(3)
_KIND_NUMBERS = {"all": _ALL, "oob": _OOB, "gap": _GAP}
_STEPS_PER_VISIT = 3
_PAIRS_MULTIPLIED_AT_ONCE = 1 << 20


def check_kind(trained: TrainedForest, kind: Kind) -> None:
    if kind != "all":
        require_out_of_bag(trained.examples, trained.forest, f"In place of kind={kind}, ask for kind=all")


def proximities(trained: TrainedForest, kind: Kind, rows: Ints, columns: Ints | None = None) -> Floats2:
    """The proximities of training rows to `columns`, by default to every training row. NaN where undefined."""
    forest, x = trained.forest, trained.examples.x[rows]
    check_kind(trained, kind)
    index = trained.index() if columns is None else trained.build(columns)
    whole_index = trained.index() if kind == "gap" else index
    trained.check_pairs(len(rows))
    n_visits = sum(trained.map_leaves(x, lambda leaves, _: int(leaf_sizes(index, leaves).sum())))
    check_steps(n_visits * _STEPS_PER_VISIT, trained.limits, f"A page of {len(rows):,} matrix rows", "Lower `limit`")
    sums = np.zeros((len(rows), len(index.rows)))
    out_of_bag = forest.in_bag.take(rows, axis=1) == 0

    def add(leaves: Indices2, block: slice) -> None:
        scales = np.ones(leaves.shape) if kind == "all" else out_of_bag[:, block].astype(float, order="C")
        if kind == "gap":
            totals = np.empty(leaves.shape)
            leaf_weights(whole_index, forest.in_bag, leaves, totals)
            scales = np.divide(scales, totals, out=np.zeros(leaves.shape), where=totals > 0)
        _add_leaf_members(index, forest.in_bag, _KIND_NUMBERS[kind], leaves, scales, sums[block])

    trained.map_leaves(x, add)
    if columns is None:
        sums[:, index.rows] = sums.copy()
    with np.errstate(invalid="ignore"):
        if kind == "oob":
            sums /= _count_shared_trees(
                out_of_bag, forest.in_bag if columns is None else forest.in_bag.take(columns, axis=1)
            )
        else:
            sums /= forest.n_trees if kind == "all" else out_of_bag.sum(axis=0)[:, None]
    return sums


def _count_shared_trees(out_of_bag: np.typing.NDArray[np.bool_], in_bag: Bytes2) -> Floats2:
    """(row, column): the trees in which both are out of bag. Sums of ones are exact in float32, in any order."""
    left = out_of_bag.T.astype(np.float32)
    counts = np.empty((len(left), in_bag.shape[1]))
    width = max(1, _PAIRS_MULTIPLIED_AT_ONCE // len(in_bag))
    for start in range(0, in_bag.shape[1], width):
        counts[:, start : start + width] = left @ (in_bag[:, start : start + width] == 0).astype(np.float32)
    return counts


@kernel
def _add_leaf_members(
    index: LeafIndex, in_bag: Bytes2, kind: int, leaves: Indices2, scales: Floats2, sums: Out[Floats2]
) -> None:
    """Add to `sums` (query, slot) what each row of the query's leaves counts for, times `scales` (tree, query)."""
    for query in range(len(sums)):
        for tree in range(len(leaves)):
            scale = scales[tree, query]
            first, stop = span(index, tree, leaves[tree, query])
            for place in range(first, stop if scale else first):
                slot = index.members[tree, unsigned(place)]
                if kind == _ALL:
                    sums[query, slot] += scale
                elif kind == _OOB:
                    sums[query, slot] += scale * (in_bag[tree, index.rows[slot]] == 0)
                else:
                    sums[query, slot] += scale * bag_weight(index, in_bag, tree, slot)
