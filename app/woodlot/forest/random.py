"""Random numbers inside kernels: SplitMix64, whose whole state is one word."""

import numpy as np

from woodlot.forest.arrays import Out, Words
from woodlot.forest.jit import inline


def first_states(seed: int, count: int, *key: int) -> Out[Words]:
    """The states that streams start from. Asking for more leaves the earlier ones as they were."""
    return np.asarray(np.random.SeedSequence(seed, spawn_key=key).generate_state(count, np.uint64), np.uint64)


@inline
def draw_below(stream: Out[Words], bound: int) -> int:
    """An integer in [0, bound), for bounds under 2**31."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    mixed = stream[0]
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(((mixed >> np.uint64(31)) * np.uint64(bound)) >> np.uint64(33)))


@inline
def draw_fraction(stream: Out[Words]) -> float:
    """A number in [0, 1)."""
    return draw_below(stream, 1 << 30) / (1 << 30)
