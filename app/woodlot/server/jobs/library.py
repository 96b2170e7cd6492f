"""The ready models as one replica serves them: loaded on demand, and kept in step with the database."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from woodlot.errors import ConflictError
from woodlot.forest.workers import Workers
from woodlot.model.model import Model
from woodlot.server.jobs.loaded import LoadedModel, ModelCache
from woodlot.server.store.catalog import Catalog, check_ready
from woodlot.server.store.data_folder import FOREST_FILE, TABLE_FILE, DataFolder
from woodlot.server.store.model_files import ForestFile, read_forest, read_table_of
from woodlot.server.store.records import ModelRecord
from woodlot.tables.dataset import Dataset


class Library:
    def __init__(self, catalog: Catalog, folder: DataFolder, max_cache_bytes: int, workers: Workers) -> None:
        self.cache = ModelCache(max_cache_bytes)
        self.n_loads = 0
        self._catalog = catalog
        self._folder = folder
        self._workers = workers
        self._aliases: dict[str, str] = {}  # replaced whole, so readers need no lock
        self._revision: int | None = None
        self._has_new_models = False
        self._following = threading.Lock()

    def peek(self, ref: str) -> LoadedModel | None:
        return self.cache.get(self._aliases.get(ref, ref))

    def load(self, record: ModelRecord) -> LoadedModel:
        check_ready(record)
        if (loaded := self.cache.get(record.id)) is not None:
            return loaded
        with self._unless_deleted(record.id):
            stored = read_forest(self._folder.file(record.id, FOREST_FILE), self._workers)
        self.n_loads += 1
        return self._add(record, stored)

    def keep(self, record: ModelRecord, model: Model) -> None:
        """Take in a model that has just been trained, so that its first use reads nothing."""
        self._add(record, ForestFile(model.spec, model.params, model.forest)).keep_dataset(model.dataset)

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

    def _add(self, record: ModelRecord, stored: ForestFile) -> LoadedModel:
        def read_dataset() -> Dataset:
            with self._unless_deleted(record.id):
                return read_table_of(self._folder.file(record.id, TABLE_FILE), stored)

        loaded = self.cache.add(LoadedModel(record, stored, read_dataset, self.cache))
        self._has_new_models = True  # it may have been deleted on its way in, under a revision already seen
        return loaded

    @contextmanager
    def _unless_deleted(self, model_id: str) -> Iterator[None]:
        """A missing file is damage only if the model is still there."""
        try:
            yield
        except ConflictError:
            self._catalog.get(model_id)
            raise
