"""A sort for subkernels. Numba's own would allocate."""

from woodlot.forest.arrays import Floats, Indices, Out
from woodlot.forest.jit import subkernel, unsigned


@subkernel
def merge_sort(values: Floats, order: Out[Indices], spare: Out[Indices], start: int, stop: int) -> None:
    """Sort `order[start:stop]` by the values that it points to, keeping ties as they are."""
    source, merged, run, in_spare = order, spare, 1, False
    while run < stop - start:
        for first in range(start, stop, 2 * run):
            middle, end = min(first + run, stop), min(first + 2 * run, stop)
            left, right = first, middle
            for at in range(first, end):
                low, high = source[unsigned(min(left, middle - 1))], source[unsigned(min(right, end - 1))]
                takes_right = (right < end) & ((left == middle) | (values[high] < values[low]))
                merged[unsigned(at)] = high if takes_right else low
                left, right = left + (not takes_right), right + takes_right
        source, merged, run, in_spare = merged, source, 2 * run, not in_spare
    if in_spare:
        for at in range(start, stop):
            order[at] = spare[at]
