"""The ready models as one replica serves them: loaded on demand, and kept in step with the database."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from woodlot.errors import ConflictError
from woodlot.forest.workers import Workers
from woodlot.model.ensemble import Ensemble
from woodlot.model.files import read_bags, read_model, read_table_of
from woodlot.model.model import Model, TrainingData
from woodlot.server.jobs.model_cache import BudgetedCache, ModelCache
from woodlot.server.settings import Settings
from woodlot.server.store.catalog import Catalog
from woodlot.server.store.model_store import FOREST_FILE, TABLE_FILE, ModelStore
from woodlot.server.store.records import ModelRecord
from woodlot.server.store.schema import DELETED
from woodlot.tables.spec import TableSpec

_Content = TypeVar("_Content")


class ModelLoader:
    def __init__(self, catalog: Catalog, store: ModelStore, settings: Settings, workers: Workers) -> None:
        self.cache = ModelCache(settings.max_cache_bytes)
        self.n_loads = 0
        self._catalog, self._store, self._settings, self._workers = catalog, store, settings, workers
        self._aliases: dict[str, str] = {}  # replaced whole, so readers need no lock
        self._revision: int | None = None
        self._has_new_models = False
        self._following = threading.Lock()

    def peek(self, ref: str) -> Model | None:
        return self.cache.get(self._aliases.get(ref, ref))

    def load(self, record: ModelRecord) -> Model:
        if (model := self.cache.get(record.id)) is None:
            model = self._add(self.read(record, record.id, FOREST_FILE))
            self.n_loads += 1
        return model

    def read(self, record: ModelRecord, owner_id: str, name: str) -> Model:
        """A model whose forest is among the files of `owner_id`: its own, or those of a job that starts from it."""
        _, spec, ensemble, _ = self._read(owner_id, name, lambda path: read_model(path, self._workers))
        return self._stored(record, spec, ensemble, owner_id, name)

    def keep(self, record: ModelRecord, model: Model) -> None:
        """Take in a model that has just been trained, so that its first use reads nothing."""
        stored = self._stored(record, model.spec, model.ensemble, record.id, FOREST_FILE)
        self._add(stored).keep(model.dataset, model.bags)

    def is_deleted(self, model_id: str) -> bool:
        return self._catalog.states([model_id]).get(model_id, DELETED) == DELETED

    def follow(self) -> None:
        """Catch up with the deletes and changes of alias that any replica has made."""
        with self._following:
            revision = self._catalog.revision()
            if revision == self._revision and not self._has_new_models:
                return
            self._revision, self._has_new_models = None, False
            self._aliases = {alias.alias: alias.model_id for alias in self._catalog.aliases()}
            loaded_ids = self.cache.ids()
            states = self._catalog.states(loaded_ids)
            for model_id in loaded_ids:
                if states.get(model_id) != "ready":
                    self.cache.drop(model_id)
            self._revision = revision

    def _stored(self, record: ModelRecord, spec: TableSpec, ensemble: Ensemble, owner_id: str, name: str) -> Model:
        training = TrainingData(
            lambda: self._read(owner_id, TABLE_FILE, lambda path: read_table_of(path, record, spec)),
            lambda: self._read(owner_id, name, read_bags),
        )
        cache = BudgetedCache(self.cache, record.id)
        return Model(record, spec, ensemble, training, self._workers, self._settings, cache)

    def _add(self, model: Model) -> Model:
        model = self.cache.add(model)
        self._has_new_models = True  # it may have been deleted on its way in, under a revision already seen
        return model

    def _read(self, model_id: str, name: str, read: Callable[[Path], _Content]) -> _Content:
        try:
            return self._store.read(model_id, name, read)
        except ConflictError:
            self._catalog.get(model_id)  # a missing file is damage only if the model is still there
            raise
