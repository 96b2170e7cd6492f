"""Models in memory with the values computed from them, within one budget of bytes."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

from woodlot.model.model import Model
from woodlot.server.jobs.memory import size_of
from woodlot.server.store.model_files import ForestFile
from woodlot.server.store.records import ModelRecord
from woodlot.tables.dataset import Dataset
from woodlot.tables.encode.encoding import Encoder

_Value = TypeVar("_Value")

_TABLE_KEY = object()
# What the spec, the record and the encoder hold between them.
_BYTES_PER_FEATURE = 1500
_BYTES_PER_LEVEL = 250
# Evicting a little extra spares the next additions a sort.
_SHARE_KEPT = 0.95


@dataclass
class Entry:
    value: Any
    n_bytes: int
    used_at: float


class LoadedModel:
    """A ready model. All that prediction needs is in memory; the training table is read when first asked for."""

    def __init__(
        self, record: ModelRecord, stored: ForestFile, read_dataset: Callable[[], Dataset], cache: "ModelCache"
    ) -> None:
        self.id = record.id
        self.record = record
        self.spec, self.params, self.forest = stored
        self.encoder = Encoder(self.spec)
        described = sum(_BYTES_PER_FEATURE + _BYTES_PER_LEVEL * len(each.levels) for each in self.spec.features)
        self.n_bytes = self.forest.nbytes + described + size_of(record.search)
        self.used_at = time.monotonic()
        self.entries: dict[Hashable, Entry] = {}
        self._read_dataset = read_dataset
        self._cache = cache
        self._lock = threading.Lock()
        self._key_locks = WeakValueDictionary[Hashable, threading.Lock]()

    @property
    def model(self) -> Model:
        """The model with its training table. It may read the disk, so keep it off the event loop."""
        return Model(self.cached(_TABLE_KEY, self._read_dataset), self.params, self.forest)

    def keep_dataset(self, dataset: Dataset) -> None:
        self.cached(_TABLE_KEY, lambda: dataset)

    def peek(self, key: Hashable) -> Entry | None:
        """The cached value, if there is one. It never blocks."""
        if (entry := self.entries.get(key)) is not None:
            entry.used_at = self.used_at = time.monotonic()
        return entry

    def cached(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        """The value for a key, computed in this thread unless another is already at it.

        `compute` may ask for other keys. That can't deadlock, since a thread only waits for one that is running.
        """
        if (entry := self.peek(key)) is None:
            with self._lock:
                key_lock = self._key_locks.setdefault(key, threading.Lock())
            with key_lock:
                if (entry := self.peek(key)) is None:
                    value = compute()
                    entry = Entry(value, size_of(value), time.monotonic())
                    self._cache.add_entry(self, key, entry)
        return cast(_Value, entry.value)


class ModelCache:
    """Least recently used goes first, be it a model or a value. Reading takes no lock.

    The newest addition and its model always stay, so one that is larger than the budget still works.
    """

    def __init__(self, max_bytes: int) -> None:
        self.n_bytes = 0
        self.n_evictions = 0
        self._max_bytes = max_bytes
        self._models: dict[str, LoadedModel] = {}
        self._lock = threading.Lock()

    def ids(self) -> list[str]:
        return list(self._models)

    def get(self, model_id: str) -> LoadedModel | None:
        if (loaded := self._models.get(model_id)) is not None:
            loaded.used_at = time.monotonic()
        return loaded

    def add(self, loaded: LoadedModel) -> LoadedModel:
        """Returns the copy to use, which is another if two threads had the model at once."""
        with self._lock:
            if (kept := self._models.setdefault(loaded.id, loaded)) is loaded:
                self.n_bytes += loaded.n_bytes
                self._evict(loaded, None)
        return kept

    def add_entry(self, loaded: LoadedModel, key: Hashable, entry: Entry) -> None:
        with self._lock:
            loaded.entries[key] = entry
            loaded.used_at = entry.used_at
            # An evicted model keeps its values for the requests that still hold it, and they go when it does.
            if self._models.get(loaded.id) is loaded:
                self.n_bytes += entry.n_bytes
                self._evict(loaded, entry)

    def drop(self, model_id: str) -> None:
        with self._lock:
            self._drop(model_id)

    def _drop(self, model_id: str) -> None:
        if (loaded := self._models.pop(model_id, None)) is not None:
            self.n_bytes -= loaded.n_bytes + sum(entry.n_bytes for entry in loaded.entries.values())

    def _evict(self, in_use: LoadedModel, newest: Entry | None) -> None:
        if self.n_bytes <= self._max_bytes:
            return
        # A model is used whenever one of its values is, so its values come before it. None stands for the model.
        candidates: list[tuple[float, LoadedModel, Hashable]] = [
            (entry.used_at, loaded, key)
            for loaded in self._models.values()
            for key, entry in loaded.entries.items()
            if entry is not newest
        ]
        candidates += [(loaded.used_at, loaded, None) for loaded in self._models.values() if loaded is not in_use]
        for _, loaded, key in sorted(candidates, key=lambda candidate: candidate[0]):
            if self.n_bytes <= self._max_bytes * _SHARE_KEPT:
                return
            if key is None:
                self._drop(loaded.id)
            elif loaded.id in self._models:
                self.n_bytes -= loaded.entries.pop(key).n_bytes
            self.n_evictions += 1
