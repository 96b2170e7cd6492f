"""Measure the memory that a value holds, and give back what is no longer used."""

import ctypes
import sys
from collections.abc import Collection
from itertools import islice

from woodlot.tables.spec import TableSpec

_SAMPLE = 200


def size_of(value: object) -> int:
    """An estimate in bytes. Long collections are judged by a sample, as a walk over them would hold the GIL."""
    if isinstance(n_bytes := getattr(value, "nbytes", None), int):
        return n_bytes
    own = sys.getsizeof(value)
    if isinstance(value, TableSpec):  # it belongs to the model, and is counted there
        return own
    if isinstance(value, dict):
        return own + _size_of_items(value.keys()) + _size_of_items(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return own + _size_of_items(value)
    if hasattr(value, "__dict__") and not callable(value):
        return own + _size_of_items(vars(value).values())
    return own


def _size_of_items(items: Collection[object]) -> int:
    sizes = [size_of(item) for item in islice(items, 0, None, 1 + len(items) // _SAMPLE)]
    return sum(sizes) * len(items) // max(len(sizes), 1)


def release_freed_memory() -> None:
    """glibc keeps what a thread has freed for that thread, where it still counts against the container's limit."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
