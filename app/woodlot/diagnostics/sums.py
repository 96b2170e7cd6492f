"""Keep sums exact enough and repeatable: in float64's range whatever the target's size, and in a fixed order."""

import itertools
import math
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, PlainSerializer

from woodlot.forest.arrays import Floats
from woodlot.forest.forest import Forest

# A float that is NaN in Python and null in JSON when it is undefined.
Number = Annotated[
    float,
    BeforeValidator(lambda value: math.nan if value is None else value),
    PlainSerializer(lambda value: value if math.isfinite(value) else None, return_type=float | None),
]
_CELLS_FOR_PARTIAL_SUMS = 1 << 24


def target_unit(values: Floats) -> float:
    """A power of two near the largest value. Dividing by it is exact, and leaves squares that can't overflow."""
    return math.ldexp(0.5, math.frexp(np.abs(values).max(initial=0.0))[1])


def typical_value(forest: Forest) -> float:
    """What to subtract from leaves before weighted sums, so that 1e12 and 1e12 + 1 stay apart. 0 for classes."""
    return 0.0 if forest.n_classes else float(forest.trees.nodes[forest.trees.roots[1] - 1]["value"])


def unsquare[Squares: (float, Floats)](squares: Squares, unit: float) -> Squares:
    """Squares of values that were divided by `unit`, in the target's own units. NaN where no float64 holds them."""
    with np.errstate(over="ignore", under="ignore"):
        restored = np.multiply(squares, unit) * unit
    lost = np.isinf(restored) | ((restored == 0) & (squares != 0))
    restored = np.where(lost, np.nan, restored)
    return float(restored) if isinstance(squares, float) else restored


def relative_weights(weights: Floats | None, n_rows: int) -> Floats:
    """Row weights of about 1 at most, so that their sums and squares stay in range."""
    return np.ones(n_rows) if weights is None else weights / target_unit(weights)


def ratio(numerators: Floats, denominators: Floats | float) -> Floats:
    """The quotients, NaN where the denominator is 0."""
    return numerators / np.where(denominators == 0, np.nan, denominators)


def fixed_chunks(n_items: int, most: int, cells_per_chunk: int) -> list[slice]:
    """At most `most` even slices of `range(n_items)`, fewer if each one's partial sums have many cells.

    Floating-point sums depend on their order, so the slices depend on the job alone and never on the threads.
    """
    n_chunks = max(1, min(n_items, most, _CELLS_FOR_PARTIAL_SUMS // cells_per_chunk))
    edges = [n_items * chunk // n_chunks for chunk in range(n_chunks + 1)]
    return list(itertools.starmap(slice, itertools.pairwise(edges)))
