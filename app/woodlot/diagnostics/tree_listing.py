"""One tree as a flat list of nodes, in the user's units."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from woodlot.diagnostics.importance import has_cut_point
from woodlot.diagnostics.sums import target_unit
from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.errors import NotFoundError
from woodlot.forest.arrays import Floats, Floats2, Ints
from woodlot.forest.forest import Forest
from woodlot.forest.level_sets import listed_levels
from woodlot.forest.nodes import LEAF, Node, Nodes
from woodlot.tables.encode.decoding import decode_values
from woodlot.tables.spec import FeatureSpec, Label

Side = Literal["left", "right"]


class TreeNode(TypedDict):
    """A split sends `x <= cut` left. Without a cut, `levels` (if null, any value) go to the side opposite `missing`."""

    id: int
    depth: int
    n_rows: Annotated[int, Field(description="Distinct in-bag rows.")]
    weight: Annotated[
        float, Field(description="Their draws times their row and class weights. The heaviest row counts 1.")
    ]
    prediction: Annotated[Label, Field(description="Their heaviest class, or their mean.")]
    share: Annotated[float | None, Field(description="That class's part of the weight.")]
    feature: Annotated[str | None, Field(description="Null at a leaf.")]
    cut: Annotated[Label | None, Field(description="Null if the split only sets missing values apart.")]
    levels: list[Label] | None
    missing: Side | None
    left: int | None
    right: int | None


class TreeListing(BaseModel):
    tree: int
    n_nodes: int = Field(description="In the whole tree, whatever `max_depth` leaves out.")
    depth: int = Field(description="Of the whole tree; the root's is 0.")
    nodes: list[TreeNode] = Field(description="Breadth first, so that a node's `id` is its position.")


@dataclass(frozen=True)
class _Contents:
    """The in-bag rows of each node."""

    n_rows: Ints
    weights: Floats
    predictions: Floats
    shares: Floats


def count_listed(forest: Forest, tree: int, max_depth: int | None) -> int:
    """How many nodes `list_tree` would give."""
    return _n_listed(_depth_starts(_nodes_of(forest, tree)), max_depth)


def list_tree(trained: TrainedForest, tree: int, max_depth: int | None = None) -> TreeListing:
    nodes = _nodes_of(trained.forest, tree)
    starts = _depth_starts(nodes)
    listed = slice(_n_listed(starts, max_depth))
    contents = _gather_contents(trained, tree, starts)
    classes = trained.spec.classes
    depths = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    columns = (depths, contents.n_rows, contents.weights, contents.predictions, contents.shares, nodes["step"])
    entries = [
        TreeNode(
            id=at,
            depth=depth,
            n_rows=n_rows,
            weight=weight,
            prediction=classes[int(prediction)] if classes else prediction,
            share=share if classes else None,
            feature=None,
            cut=None,
            levels=None,
            missing=None,
            left=at + step if step else None,
            right=at + step + 1 if step else None,
        )
        for at, (depth, n_rows, weight, prediction, share, step) in enumerate(
            zip(*(column[listed].tolist() for column in columns), strict=True)
        )
    ]
    _describe_splits(entries, nodes[listed], trained)
    return TreeListing.model_construct(tree=tree, n_nodes=len(nodes), depth=len(starts) - 2, nodes=entries)


def _nodes_of(forest: Forest, tree: int) -> Nodes:
    if not 0 <= tree < forest.n_trees:
        raise NotFoundError("tree_not_found", f"There is no tree {tree}. They run from 0 to {forest.n_trees - 1}.")
    return forest.trees.nodes[forest.trees.roots[tree] : forest.trees.roots[tree + 1]]


def _depth_starts(nodes: Nodes) -> list[int]:
    """Where each depth's nodes begin, and where the last end."""
    splits_before = np.append(0, np.cumsum(nodes["step"] > 0))
    starts = [0]
    while starts[-1] < len(nodes):
        starts.append(1 + 2 * int(splits_before[starts[-1]]))
    return starts


def _n_listed(starts: list[int], max_depth: int | None) -> int:
    return starts[-1 if max_depth is None else min(max_depth + 1, len(starts) - 1)]


def _gather_contents(trained: TrainedForest, tree: int, starts: list[int]) -> _Contents:
    examples, forest, n_outputs = trained.examples, trained.forest, trained.forest.n_outputs
    nodes = _nodes_of(forest, tree)
    row_weights = trained.fitting_weights() * forest.in_bag[tree]
    drawn = np.flatnonzero(row_weights)
    leaves = forest.part(tree, tree + 1).leaves(examples.x)[0, drawn].astype(np.int64)
    targets, row_weights = examples.y[drawn], row_weights[drawn]
    unit = target_unit(targets)
    origin = targets[0] / unit
    # A cell is a node's rows of one class. Most nodes hold few of the classes, so only those cells are listed.
    cells = leaves * n_outputs + (targets.astype(np.int64) if examples.n_classes else 0)
    terms = np.stack([np.ones(len(drawn)), row_weights, row_weights * (targets / unit - origin)])
    cells, (counts, cell_weights, offsets) = _sum_upwards(nodes, starts, n_outputs, cells, terms)
    owners = cells // n_outputs
    weights = np.bincount(owners, cell_weights).astype(np.float64)
    heaviest = np.lexsort((-cell_weights, owners))[owners.searchsorted(np.arange(len(nodes)))]
    predictions = cells[heaviest] % n_outputs if examples.n_classes else (origin + offsets / weights) * unit
    return _Contents(
        n_rows=np.bincount(owners, counts).astype(np.int64),
        weights=weights,
        # Where a leaf holds one value, that is what the forest uses, to the last digit.
        predictions=np.where(nodes["kind"] == LEAF, nodes["value"], predictions),
        shares=cell_weights[heaviest] / weights,
    )


def _sum_upwards(
    nodes: Nodes, starts: list[int], n_outputs: int, leaf_cells: Ints, terms: Floats2
) -> tuple[Ints, Floats2]:
    """Every node's cells in order, with the sums of `terms` (term, row) in each. They are lifted a depth at a time."""
    parents = np.append(0, np.flatnonzero(nodes["step"]).repeat(2))
    order = np.argsort(leaf_cells, kind="stable")
    bounds = leaf_cells[order].searchsorted(np.array(starts[1:-1], np.int64) * n_outputs)
    cells, sums = [leaf_cells[:0]], [terms[:, :0]]
    for rows in reversed(np.split(order, bounds)):
        lifted = parents[cells[-1] // n_outputs] * n_outputs + cells[-1] % n_outputs
        at_depth, positions = np.unique(np.append(lifted, leaf_cells[rows]), return_inverse=True)
        cells.append(at_depth)
        sums.append(np.stack([np.bincount(positions, line) for line in np.hstack([sums[-1], terms[:, rows]])]))
    return np.concatenate(cells[::-1]), np.hstack(sums[::-1])


def _describe_splits(entries: list[TreeNode], nodes: Nodes, trained: TrainedForest) -> None:
    splits = np.flatnonzero(nodes["step"])
    splits = splits[np.argsort(nodes["feature"][splits], kind="stable")]
    numbers, firsts = np.unique(nodes["feature"][splits], return_index=True)
    for number, members in zip(numbers.tolist(), np.split(splits, firsts)[1:], strict=True):
        feature, own = trained.spec.features[number], nodes[members]
        cuts = decode_values(feature, np.where(has_cut_point(own), own["value"], np.nan))
        for at, cut, missing_right in zip(members.tolist(), cuts, own["missing_right"].tolist(), strict=True):
            entry = entries[at]
            entry["feature"], entry["cut"], entry["missing"] = feature.name, cut, "right" if missing_right else "left"
            if feature.type == "category":
                entry["levels"] = _levels(feature, nodes[at], trained.forest)


def _levels(feature: FeatureSpec, node: Node, forest: Forest) -> list[Label]:
    return [feature.levels[level] for level in listed_levels(node, forest.trees.extras)]
