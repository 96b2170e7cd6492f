"""Random numbers inside kernels: SplitMix64, whose whole state is one word."""

import numpy as np

from woodlot.forest.arrays import Out, Words
from woodlot.forest.jit import inline, signed

_FRACTION_BITS = 33


def first_states(seed: int, count: int, *key: int) -> Out[Words]:
    """The states that streams start from. Asking for more leaves the earlier ones as they were."""
    return np.asarray(np.random.SeedSequence(seed, spawn_key=key).generate_state(count, np.uint64), np.uint64)


@inline
def draw_below(stream: Out[Words], bound: int) -> int:
    """An integer in [0, bound), for bounds under 2**31."""
    return draw_with_fraction(stream, bound)[0]


@inline
def draw_with_fraction(stream: Out[Words], bound: int) -> tuple[int, float]:
    """A number in [0, bound), as its whole part and the rest."""
    stream[0] = advanced(stream[0], 1)
    return drawn_at(stream[0], bound)


@inline
def advanced(state: np.uint64, n_draws: int) -> np.uint64:
    return np.uint64(state + np.uint64(n_draws) * np.uint64(0x9E3779B97F4A7C15))


@inline
def drawn_at(state: np.uint64, bound: int) -> tuple[int, float]:
    """What `draw_with_fraction` gives once its stream is in this state."""
    mixed = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    scaled = (mixed >> np.uint64(64 - _FRACTION_BITS)) * np.uint64(bound)
    rest = signed(scaled) & ((1 << _FRACTION_BITS) - 1)
    return signed(scaled >> np.uint64(_FRACTION_BITS)), rest / (1 << _FRACTION_BITS)
