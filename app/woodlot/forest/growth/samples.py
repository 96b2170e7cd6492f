"""The rows in a tree's bag, as a word each: the row's number, its class, and how often it was drawn.

They are kept in an array of two halves. A split moves a node's samples to the same places in the other half: those that
go left fill them from the front, and the others from the back. So the classes stay in order, rising or falling.
"""

from typing import Any

import numpy as np

from woodlot.forest.arrays import Floats, Ints, Out
from woodlot.forest.jit import inline, unsigned
from woodlot.forest.lanes import N_LANES
from woodlot.forest.words import count_bits, load_words_at, permute_halves, store_words_at

LABEL_SHIFT, DRAWS_SHIFT = 32, 48

Ends = tuple[int, int]  # of the places that are still free


def _order(right_lanes: int) -> list[int]:
    lanes = sorted(range(N_LANES), key=lambda lane: 2 * N_LANES - lane if right_lanes >> lane & 1 else lane)
    return [2 * lane + half for lane in lanes for half in range(2)]


_ORDERS = np.array([_order(right_lanes) for right_lanes in range(1 << N_LANES)], np.uint8)


@inline
def row_at(samples: Ints, at: int) -> int:
    return int(samples[unsigned(at)] & 0xFFFFFFFF)


@inline
def weight_at(samples: Ints, at: int, row_weights: Floats) -> float:
    """`row_weights` is empty if all are 1."""
    n_draws = samples[unsigned(at)] >> DRAWS_SHIFT
    return float(n_draws * row_weights[unsigned(row_at(samples, at))] if len(row_weights) else n_draws)


@inline
def label_of(sample: Any) -> Any:
    """Of one sample, or of lanes."""
    return sample >> LABEL_SHIFT & 0xFFFF


@inline
def other_half(samples: Ints, at: int) -> int:
    half = len(samples) >> 1
    return at + half if at < half else at - half


@inline
def move_one(samples: Out[Ints], at: int, is_right: int, ends: Ends) -> Ends:
    front, back = ends
    samples[unsigned(front)] = samples[unsigned(back - 1)] = samples[unsigned(at)]
    return front + 1 - is_right, back - is_right


@inline
def move_four(samples: Out[Ints], at: int, right_lanes: int, ends: Ends) -> Ends:
    """As `move_one` for each of four samples, with a bit for each. The free places must be a multiple of four."""
    front, back = ends
    parted, n_right = permute_halves(load_words_at(samples, at), _ORDERS, right_lanes), count_bits(right_lanes)
    store_words_at(samples, parted, front)
    store_words_at(samples, parted, back - N_LANES)
    return front + N_LANES - n_right, back - n_right
