"""A process's memory: how it is divided, the budget that all work draws on, and measuring and freeing it."""

import ctypes
import sys
import threading
from collections.abc import Collection
from itertools import islice
from typing import Self

import pyarrow as pa
from pydantic import Field, PositiveInt, model_validator

from woodlot.container import available_memory
from woodlot.errors import TooLargeError
from woodlot.limits import MIB, Limits
from woodlot.tables.spec import TableSpec

_SAMPLE = 200
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_TEST = -1, -3, -7
_MOST_ARENAS = 64  # that are made before glibc's own limit, of 8 for each core, applies
_IDLE_PROCESS_BYTES = 400 * MIB  # the interpreter, the libraries and the kernels, and those of its helpers
_BYTES_PER_CELL_READ = 16  # as a parsed column, and in the matrix
_FREE_BYTES = MIB  # of each request, so that a small one never waits behind large ones


class MemorySettings(Limits):
    workers: PositiveInt = Field(1, description="Server processes.")
    max_memory_bytes: PositiveInt = Field(default_factory=available_memory, description="For all of them together.")
    max_training_bytes: PositiveInt = Field(1, description="One process's running jobs. By default, 60% of its share.")
    max_cache_bytes: PositiveInt = Field(1, description="Its loaded models and diagnostics. By default, 20%.")

    @model_validator(mode="after")
    def _divide_memory(self) -> Self:
        share = self.process_bytes
        defaults = {
            "max_training_bytes": share * 60 // 100,
            "max_cache_bytes": share * 20 // 100,
            # These two stop a small file that unpacks to more than could ever be admitted.
            "max_cells": min(self.max_cells, share * 60 // 100 // _BYTES_PER_CELL_READ),
            "max_unpacked_bytes": min(self.max_unpacked_bytes, share * 60 // 100),
        }
        for name in defaults.keys() - self.model_fields_set:
            setattr(self, name, defaults[name])
        return self

    @property
    def process_bytes(self) -> int:
        """One process's share of the memory."""
        return self.max_memory_bytes // self.workers

    @property
    def max_work_bytes(self) -> int:
        """One process's budget for requests and jobs together."""
        share = self.process_bytes
        return max(min(share * 70 // 100, share - self.max_cache_bytes - _IDLE_PROCESS_BYTES), share // 4)


class MemoryBudget:
    def __init__(self, n_bytes: int) -> None:
        self.n_bytes, self.n_taken = n_bytes, 0
        self._lock = threading.Lock()

    def try_take(self, n_bytes: int) -> bool:
        """More than the whole budget is granted when nothing else is held, so that an accepted job can run."""
        with self._lock:
            fits = self.n_taken + n_bytes <= self.n_bytes or not self.n_taken
            self.n_taken += n_bytes if fits else 0
            return fits

    def give_back(self, n_bytes: int) -> None:
        with self._lock:
            self.n_taken -= n_bytes


class MemoryShortage(BaseException):
    """Unwinds work that has to wait for memory. Not an Exception, so that no handler on the way takes it."""


class Reservation:
    """One request's part of the budget."""

    def __init__(self, budget: MemoryBudget) -> None:
        self.budget = budget
        self.claims: dict[str, int] = {}  # by purpose
        self._n_held = self.most_held = 0

    def claim(self, purpose: str, n_bytes: int) -> None:
        self.claims[purpose] = max(n_bytes, self.claims.get(purpose, 0))
        if (total := sum(self.claims.values())) > self.budget.n_bytes:
            raise TooLargeError(
                "too_large_for_memory",
                f"The request would take about {total // MIB:,} MiB of memory, most of it for its "
                f"{max(self.claims, key=self.claims.__getitem__)}, and the server has {self.budget.n_bytes // MIB:,} "
                "MiB for work. Send or ask for fewer rows, or give it more memory (WOODLOT_MAX_MEMORY_BYTES).",
            )
        if not self.try_hold(self.claims):
            raise MemoryShortage

    def try_hold(self, claims: dict[str, int]) -> bool:
        """Hold just what these claims need. Holding less always succeeds."""
        change = max(sum(claims.values()) - _FREE_BYTES, 0) - self._n_held
        if change < 0:
            self.budget.give_back(-change)
        elif change and not self.budget.try_take(change):
            return False
        self.claims, self._n_held = claims, self._n_held + change
        self.most_held = max(self.most_held, self._n_held)
        return True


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


def drop_traceback(error: BaseException) -> None:
    """Its frames hold tables and uploads, in cycles that would keep them until the collector runs."""
    error.__traceback__ = error.__context__ = None


def tune_malloc(settings: MemorySettings) -> None:
    """Give each thread its own glibc arena: two that share one read a wide Parquet file slower than one thread does.

    An arena keeps up to 64 MiB that it has freed, which `malloc_trim` can't return, so little memory lowers both the
    number of arenas and what each keeps. MALLOC_ARENA_MAX still overrides the number.
    """
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        share = settings.process_bytes
        n_kept = min(share // (8 * _MOST_ARENAS), 64 * MIB)
        set_option(_M_ARENA_TEST, min(share // (128 * MIB), _MOST_ARENAS))
        set_option(_M_TRIM_THRESHOLD, n_kept)
        set_option(_M_MMAP_THRESHOLD, n_kept // 2)


def release_freed_memory() -> None:
    """Allocators keep what a thread has freed for that thread, where it counts against the container's limit."""
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
