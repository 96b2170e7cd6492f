"""What the growing kernels read, and the scratch space that they write to."""

from typing import Annotated, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from woodlot.forest.arrays import (
    Bools,
    Bytes,
    Floats,
    Floats2,
    Floats3,
    Indices,
    Indices2,
    Ints,
    Out,
    Words,
    array_type,
)
from woodlot.forest.growth.quads import QUAD_ROWS
from woodlot.forest.jit import inline
from woodlot.forest.lanes import N_LANES
from woodlot.forest.nodes import BLOCK_LEVELS, NODE, Nodes
from woodlot.forest.ranking import TOP_CODE

SQUARED_ERROR, GINI, ENTROPY, GAIN_RATIO = range(4)
HISTOGRAM, EXACT, RANDOM = range(3)  # methods of searching for a cut
MOST_ROWS_BY_VALUE = 512  # in a larger node, random cuts are made in codes

_SEARCH_FIELDS = (
    "lane_number",
    "low_code",  # with the next, the range of the node's codes
    "high_code",
    "last_position",
    "best_score",
    "best_position",  # positions up to this one go left; negated when missing values go left too
    "left_weight",
    "missing_weight",
    "n_present_levels",  # 0 for a number
    "by_value",  # whether the node's own codes stand in for the table's
    "fraction",  # how far along its range a random cut lies
    "threshold",  # and at what value
    "last_left",  # the same, or in a large node the highest code that goes left
    "direction",  # the feature's monotonic constraint
    "spare",
)
# The state of the search for a cut. Each field has a float for each lane, that is, for each feature being searched.
SEARCH = np.dtype([(field, "f8", N_LANES) for field in _SEARCH_FIELDS])
Search = Annotated[np.void, numba.from_dtype(SEARCH)]

# A node whose rows have been parted, but whose children don't exist yet.
PENDING = np.dtype(
    [("gain", "f8"), ("node", "i8"), ("start", "i8"), ("n_rows", "i8"), ("n_left", "i8"), ("depth", "i8")], align=True
)
Frontier = Annotated[NDArray[np.void], array_type(PENDING)]


class GrowthData(NamedTuple):
    x: Floats2
    by_feature: Bytes  # the ranked codes, flattened
    by_row: Bytes
    bounds: Floats3
    merged: Bools
    n_levels: Ints
    directions: Ints  # (n_features,) monotonic constraints: -1, 0 or 1
    rows: Ints  # all that have some weight, class by class, as samples that have not been drawn
    weights: Floats  # (n_rows,) or empty if all are 1
    targets: Floats  # (n_rows,) the class, or the target over `Rules.target_unit`


class Rules(NamedTuple):
    """`ForestParams` as plain numbers. Impurities are in the units of `GrowthData.targets`."""

    criterion: int
    max_features: int
    min_samples_split: int
    min_samples_leaf: int
    max_depth: int
    max_leaf_nodes: int  # 0 for no limit
    min_impurity_decrease: float
    min_weight_fraction_leaf: float
    min_impurity_split: float
    level_penalty: float
    method: int
    is_monotonic: bool
    keeps_shares: bool
    target_unit: float  # a power of two that keeps squares from overflowing or vanishing


class Summary(NamedTuple):
    """A node's rows, `Scratch.samples[start : start + n_rows]`, summed up.

    Sums are kept by channel. For classes, each that is present has one. For regression, channel 0 is the weight and
    channel 1 the weighted target less `origin`.
    """

    node: int
    start: int
    n_rows: int
    n_channels: int
    weight: float
    origin: float
    impurity: float
    score: float  # a split gains its own score less this one
    min_side_weight: float


class Batch(NamedTuple):
    """Features that are searched together: `Scratch.candidates[first : first + n_lanes]`."""

    first: int
    n_lanes: int
    block: int  # the first of their rows in `Scratch.codes` and `Scratch.positions`


class Scratch(NamedTuple):
    stream: Out[Words]
    samples: Out[Ints]  # see `samples.py`
    amounts: Out[Floats]  # (row, 2) flattened: what each of the node's rows adds to its pair of channels
    pairs: Out[Indices]  # (row,) which pair that is, if the node has several
    features: Out[Ints]  # a permutation that starts with the features drawn for the node
    candidates: Out[Ints]  # those of them that are not known to be constant
    constant_in: Out[Indices2]  # (n_features, 2) the first place and the number of rows of a node where it is constant
    fractions: Out[Floats]  # in the order of `candidates`: each one's "fraction"
    cells: Out[Floats]  # (row, lane) flattened: the values that random cuts are made in
    offsets: Out[Ints]  # (lane,) each feature's place in a row of `x`
    codes: Out[Bytes]  # (2, row, lane) flattened: one block is filled while the other keeps the best feature so far
    positions: Out[Bytes]  # like `codes`: places in the histogram; 0 for a missing value
    histogram: Out[Floats]  # (pair of channels, position, lane, 2) flattened; a last pair may count rows
    running: Out[Floats]  # (channel, lane) flattened: sums up to a position
    search: Search
    totals: Out[Floats]  # (channel,) the node's sums
    labels: Out[Ints]  # (channel,) each channel's class
    values: Out[Floats]  # one feature's values, for the node's rows or levels
    row_levels: Out[Indices]  # one feature's level codes, for the node's rows
    level_sums: Out[Floats]  # (level code, 2) flattened: weight and weighted target; zero between uses
    level_values: Out[Floats]  # (level code,) what stands in for each level in an exact search
    level_codes: Out[Bytes]  # and in a histogram
    level_bits: Out[Indices]  # a bit for each level; zero between uses
    levels: Out[Indices]  # the level codes present in the node
    ratios: Out[Floats2]  # (n_features, 2) each candidate's gain and gain ratio
    sorting: Out[Indices2]  # for exact search: per lane the rows in order, then their ranks
    nodes: Out[Nodes]  # the tree, in order of creation
    node_gains: Out[Floats]
    limits: Out[Floats2]  # (node, 2) the lowest and highest mean that monotonic constraints allow
    queue: Out[Ints]  # node numbers in breadth-first order
    frontier: Out[Frontier]
    extras: Out[Floats]
    group_counts: Out[Bytes]


@inline
def code_layout(data: GrowthData, n_rows: int) -> tuple[Bytes, int, int]:
    """The copy of the codes in which a node's rows lie closest, with its steps between rows and between features."""
    if n_rows * 16 > data.x.shape[0]:
        return data.by_feature, 1, data.x.shape[0]
    return data.by_row, data.x.shape[1], 1


def new_scratch(n_rows: int, n_levels: Ints, n_classes: int, rules: Rules, n_extras: int) -> Scratch:
    """Room for the worst case. The system only provides the pages that get used."""
    n_channels = max(n_classes, 2) + 3
    n_level_codes = int(n_levels.max()) + 1
    search = _aligned_rows(len(_SEARCH_FIELDS)).view(SEARCH)[0]
    search["lane_number"] = np.arange(N_LANES)
    return Scratch(
        stream=np.zeros(1, np.uint64),
        samples=np.zeros(2 * (n_rows + N_LANES), np.int64),
        amounts=_aligned_rows((n_rows + N_LANES) // 2),
        pairs=np.empty(n_rows, np.uint32),
        features=np.arange(len(n_levels)),
        candidates=np.empty(len(n_levels), np.int64),
        constant_in=np.empty((len(n_levels), 2), np.uint32),
        fractions=np.empty(len(n_levels)),
        cells=_aligned_rows(MOST_ROWS_BY_VALUE),
        offsets=np.zeros(N_LANES, np.int64),
        codes=np.zeros(2 * (n_rows + QUAD_ROWS) * N_LANES, np.uint8),
        positions=np.zeros(2 * (n_rows + QUAD_ROWS) * N_LANES, np.uint8),
        histogram=_aligned_rows((TOP_CODE + 1) * n_channels),
        running=_aligned_rows(n_channels),
        search=search,
        totals=np.empty(n_channels),
        labels=np.empty(n_channels, np.int64),
        values=np.empty(n_rows + 1),
        row_levels=np.empty(n_rows, np.uint32),
        level_sums=np.zeros(2 * n_level_codes),
        level_values=np.empty(n_level_codes),
        level_codes=np.zeros(n_level_codes, np.uint8),
        level_bits=np.zeros(n_level_codes // BLOCK_LEVELS + 2, np.uint32),
        levels=np.empty(n_level_codes + 1, np.uint32),
        ratios=np.empty((len(n_levels), 2)),
        sorting=np.empty((2 * N_LANES, n_rows if rules.method == EXACT else 0), np.uint32),
        nodes=np.empty(2 * n_rows, NODE),
        node_gains=np.empty(2 * n_rows),
        limits=np.tile([-np.inf, np.inf], (2 * n_rows if rules.is_monotonic else 0, 1)),
        queue=np.empty(2 * n_rows + 1, np.int64),
        frontier=np.empty(n_rows + 1, PENDING),
        extras=np.empty(n_extras),
        group_counts=np.empty(n_rows, np.uint8),
    )


def _aligned_rows(n_rows: int) -> Floats:
    """Zeroed rows of lanes, from the start of a cache line."""
    room = np.zeros(n_rows * N_LANES + 8)
    skip = -room.ctypes.data % 64 // room.itemsize
    return room[skip : skip + n_rows * N_LANES]
