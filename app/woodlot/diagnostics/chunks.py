"""Split work so that sums come out the same on any number of threads."""

import itertools

_CELLS_FOR_PARTIAL_SUMS = 1 << 24


def fixed_chunks(n_items: int, most: int, cells_per_chunk: int) -> list[slice]:
    """At most `most` even slices of `range(n_items)`, fewer if each one's partial sums have many cells.

    Floating-point sums depend on their order, so the slices depend on the job alone and never on the threads.
    """
    n_chunks = max(1, min(n_items, most, _CELLS_FOR_PARTIAL_SUMS // cells_per_chunk))
    edges = [n_items * chunk // n_chunks for chunk in range(n_chunks + 1)]
    return list(itertools.starmap(slice, itertools.pairwise(edges)))
