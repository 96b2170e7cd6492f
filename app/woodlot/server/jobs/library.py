"""The ready models as one replica serves them: loaded on demand, and kept in step with the database."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from woodlot.errors import ConflictError
from woodlot.forest.workers import Workers
from woodlot.model.ensemble import Ensemble
from woodlot.model.files import read_bags, read_model, read_table_of
from woodlot.model.model import Model, TrainingData
from woodlot.server.jobs.loaded import BudgetedCache, ModelCache
from woodlot.server.settings import Settings
from woodlot.server.store.catalog import Catalog, check_ready
from woodlot.server.store.data_folder import FOREST_FILE, TABLE_FILE, DataFolder
from woodlot.server.store.errors import disk_errors
from woodlot.server.store.records import ModelRecord
from woodlot.tables.spec import TableSpec


class Library:
    def __init__(self, catalog: Catalog, folder: DataFolder, settings: Settings, workers: Workers) -> None:
        self.cache = ModelCache(settings.max_cache_bytes)
        self._settings = settings
        self.n_loads = 0
        self._catalog = catalog
        self._folder = folder
        self._workers = workers
        self._aliases: dict[str, str] = {}  # replaced whole, so readers need no lock
        self._revision: int | None = None
        self._has_new_models = False
        self._following = threading.Lock()

    def peek(self, ref: str) -> Model | None:
        return self.cache.get(self._aliases.get(ref, ref))

    def load(self, record: ModelRecord) -> Model:
        check_ready(record)
        if (loaded := self.cache.get(record.id)) is not None:
            return loaded
        model = self.read(record, self._folder.file(record.id, FOREST_FILE), self._folder.file(record.id, TABLE_FILE))
        self.n_loads += 1
        return self._add(model)

    def read(self, record: ModelRecord, forest: Path, table: Path) -> Model:
        with self._unless_deleted(record.id):
            _, spec, ensemble = read_model(forest, self._workers)
        return self._on_disk(record, spec, ensemble, forest, table)

    def keep(self, record: ModelRecord, model: Model) -> None:
        """Take in a model that has just been trained, so that its first use reads nothing."""
        files = self._folder.file(record.id, FOREST_FILE), self._folder.file(record.id, TABLE_FILE)
        self._add(self._on_disk(record, model.spec, model.ensemble, *files)).keep(model.dataset, model.bags)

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

    def _on_disk(self, record: ModelRecord, spec: TableSpec, ensemble: Ensemble, forest: Path, table: Path) -> Model:
        reading = self._unless_deleted(record.id)
        training = TrainingData(reading(lambda: read_table_of(table, record, spec)), reading(lambda: read_bags(forest)))
        return Model(
            record, spec, ensemble, training, self._workers, self._settings, BudgetedCache(self.cache, record.id)
        )

    def _add(self, model: Model) -> Model:
        model = self.cache.add(model)
        self._has_new_models = True  # it may have been deleted on its way in, under a revision already seen
        return model

    @contextmanager
    def _unless_deleted(self, model_id: str) -> Iterator[None]:
        """A missing file is damage only if the model is still there."""
        try:
            with disk_errors():
                yield
        except ConflictError:
            self._catalog.get(model_id)
            raise
