"""Models in memory with the values computed from them, within one budget of bytes."""

import threading
import time
from collections.abc import Hashable

from woodlot.cache import Cache, Entry
from woodlot.model.model import Model
from woodlot.server.jobs.memory import size_of

# What the spec, the record and the encoder hold between them.
_BYTES_PER_FEATURE = 1500
_BYTES_PER_LEVEL = 250
# Evicting a little extra spares the next additions a sort.
_SHARE_KEPT = 0.95


class BudgetedCache(Cache):
    """One model's values, which count against the budget of all."""

    def __init__(self, models: ModelCache, model_id: str) -> None:
        super().__init__()
        self._models, self._model_id = models, model_id

    def add(self, key: Hashable, entry: Entry) -> None:
        entry.n_bytes, self.used_at = size_of(entry.value), entry.used_at
        self._models.add_entry(self._model_id, self, key, entry)


class ModelCache:
    """Least recently used goes first, be it a model or a value. Reading takes no lock.

    The newest addition and its model always stay, so one that is larger than the budget still works.
    """

    def __init__(self, max_bytes: int) -> None:
        self.n_bytes = self.n_evictions = 0
        self.aliased = set[str]()  # the ids of models that go last
        self._max_bytes = max_bytes
        self._models: dict[str, Model] = {}
        self._sizes: dict[str, int] = {}
        self._lock = threading.RLock()

    def ids(self) -> list[str]:
        return list(self._models)

    def has_room(self, n_bytes: int) -> bool:
        return self.n_bytes + n_bytes <= self._max_bytes * _SHARE_KEPT

    def get(self, model_id: str) -> Model | None:
        if (model := self._models.get(model_id)) is not None:
            model.cache.used_at = time.monotonic()
        return model

    def add(self, model: Model) -> Model:
        """Returns the copy to use, which is another if two threads had the model at once."""
        described = sum(_BYTES_PER_FEATURE + _BYTES_PER_LEVEL * len(each.levels) for each in model.spec.features)
        with self._lock:
            if (kept := self._models.setdefault(model.id, model)) is model:
                self._sizes[model.id] = model.ensemble.nbytes + described + size_of(model.info.search)
                self.n_bytes += self._sizes[model.id]
                self._evict(model, None)
        return kept

    def add_entry(self, model_id: str, cache: Cache, key: Hashable, entry: Entry) -> None:
        with self._lock:
            cache.entries[key] = entry
            # An evicted model keeps its values for the requests that still hold it, and they go when it does.
            if (model := self._models.get(model_id)) is not None and model.cache is cache:
                self.n_bytes += entry.n_bytes
                self._evict(model, entry)

    def drop(self, model_id: str) -> None:
        with self._lock:
            if (model := self._models.pop(model_id, None)) is not None:
                self.n_bytes -= self._sizes.pop(model_id) + sum(entry.n_bytes for entry in model.cache.entries.values())

    def _evict(self, in_use: Model, newest: Entry | None) -> None:
        if self.n_bytes <= self._max_bytes:
            return
        # A model is used whenever one of its values is, so its values come before it. None stands for the model.
        candidates: list[tuple[float, Model, Hashable]] = [
            (entry.used_at, model, key)
            for model in self._models.values()
            for key, entry in model.cache.entries.items()
            if entry is not newest
        ]
        candidates += [(model.cache.used_at, model, None) for model in self._models.values() if model is not in_use]
        candidates.sort(key=lambda each: (each[2] is None and each[1].id in self.aliased, each[0]))
        for _, model, key in candidates:
            if self.n_bytes <= self._max_bytes * _SHARE_KEPT:
                return
            if key is None:
                self.drop(model.id)
            elif model.id in self._models:
                self.n_bytes -= model.cache.entries.pop(key).n_bytes
            self.n_evictions += 1
