"""The ready models as one replica serves them: loaded on demand, and kept in step with the database."""

import logging
import threading
from collections.abc import Callable

from woodlot.errors import ConflictError, NotFoundError
from woodlot.forest.workers import Workers
from woodlot.limits import MIB
from woodlot.model.files import ModelFile
from woodlot.model.model import Model
from woodlot.model.state import TrainingData
from woodlot.server.jobs.model_cache import BudgetedCache, ModelCache
from woodlot.server.settings import Settings
from woodlot.server.store.records import Alias, ModelRecord
from woodlot.server.store.schema import DELETED
from woodlot.server.store.storage import Storage

logger = logging.getLogger(__name__)


_GROWTH_IN_MEMORY = 8  # at most, from a forest's file to its nodes
_QUICK_LOAD_BYTES = 64 * MIB
_LOADS_AT_ONCE = 4  # each takes memory that the cache has yet to count


class ModelLoader:
    def __init__(self, storage: Storage, settings: Settings, workers: Workers) -> None:
        self.cache = ModelCache(settings.max_cache_bytes)
        self.aliases: dict[str, Alias] = {}  # replaced whole, so readers need no lock
        self.has_preloaded = False
        self.n_loads = 0
        self._storage, self._settings, self._workers = storage, settings, workers
        self._revision: int | None = None
        self._has_new_models = False
        self._preloaded = set[str]()
        self._following = threading.Lock()
        self._loading = threading.Semaphore(_LOADS_AT_ONCE)

    def peek(self, ref: str) -> Model | None:
        alias = self.aliases.get(ref)
        return self.cache.get(ref if alias is None else alias.model_id)

    def load(self, record: ModelRecord) -> Model:
        with self._loading:
            if (model := self.cache.get(record.id)) is None:
                stored = self._unless_deleted(record.id, lambda: self._storage.read_forest(record, self._workers))
                record = self._storage.catalog.get(record.id) if record.is_damaged else record
                model = self._add(self._model(record, stored, record.id))
                self.n_loads += 1
        return model

    def is_worth_loading(self, record: ModelRecord) -> bool:
        """To describe it. A damaged one may have been restored, and format 1 keeps some options only in its files."""
        n_bytes = record.tree_bytes * _GROWTH_IN_MEMORY
        is_cheap_to_verify = n_bytes < _QUICK_LOAD_BYTES and self.cache.has_room(n_bytes)
        return record.is_damaged or (record.status == "ready" and (is_cheap_to_verify or record.is_format_1))

    def read_parent(self, parent: ModelRecord, job_id: str) -> Model:
        return self._model(parent, self._storage.files.read_forest(parent, job_id, self._workers), job_id)

    def keep(self, record: ModelRecord, model: Model) -> None:
        """Take in as much of a new model as there is room for: no model in use gives way to one that may never be."""
        if self.cache.has_room(model.ensemble.nbytes):
            kept = self._add(self._model(record, ModelFile(record, model.spec, model.ensemble, None), record.id))
            if self.cache.has_room(model.dataset.examples.x.nbytes + sum(bags.nbytes for bags in model.bags)):
                kept.keep(model.dataset, model.bags)

    def follow(self) -> None:
        """Catch up with the deletes and changes of alias that any replica has made."""
        with self._following:
            revision = self._storage.catalog.revision()
            if revision == self._revision and not self._has_new_models:
                return
            self._revision, self._has_new_models = None, False
            self.aliases = {alias.alias: alias for alias in self._storage.aliases.all()}
            self.cache.aliased = {alias.model_id for alias in self.aliases.values()}
            loaded_ids = self.cache.ids()
            states = self._storage.catalog.states(loaded_ids)
            for model_id in loaded_ids:
                if states.get(model_id, DELETED) == DELETED:
                    self.cache.drop(model_id)
            self._revision = revision

    def preload(self) -> None:
        """Load what aliases name, once each, so that a cache that is too small for them all doesn't churn."""
        has_followed, aliased = self._revision is not None, self.cache.aliased
        self._preloaded &= aliased
        for model_id in aliased - self._preloaded:
            try:
                if self.cache.get(model_id) is None:
                    self.load(self._storage.catalog.get(model_id))
            except (ConflictError, NotFoundError) as error:
                logger.error("An alias's model can't be loaded", extra={"model_id": model_id, "code": error.code})
            self._preloaded.add(model_id)
        self.has_preloaded |= has_followed

    def _model(self, record: ModelRecord, file: ModelFile, owner_id: str) -> Model:
        files, (_, spec, ensemble, stored) = self._storage.files, file
        training = TrainingData(
            lambda: self._unless_deleted(owner_id, lambda: files.read_table(record, owner_id, spec)),
            lambda: self._unless_deleted(owner_id, lambda: files.read_bags(record, owner_id)),
        )
        cache = BudgetedCache(self.cache, record.id)
        return Model(record, spec, ensemble, None if stored else training, self._workers, self._settings, cache, stored)

    def _add(self, model: Model) -> Model:
        model = self.cache.add(model)
        self._has_new_models = True  # it may have been deleted on its way in, under a revision already seen
        return model

    def _unless_deleted[Content](self, model_id: str, read: Callable[[], Content]) -> Content:
        try:
            return read()
        except ConflictError:
            self._storage.catalog.get(model_id)  # a missing file is damage only if the model is still there
            raise
