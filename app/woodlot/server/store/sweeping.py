"""Bring the store and the database back into step, after a crash or a restore.

Only what the database says is unwanted goes, and a forest goes only when its model was deleted.
"""

import logging
from contextlib import suppress

from woodlot.errors import ConflictError, NotFoundError
from woodlot.server.store.model_store import FOREST_FILE, PARENT_FILE, files_by_model
from woodlot.server.store.schema import DELETED, READY
from woodlot.server.store.storage import Storage

logger = logging.getLogger(__name__)


class Sweeper:
    def __init__(self, storage: Storage) -> None:
        self.n_adopted = 0
        self._storage = storage
        self._examined = set[tuple[str, int]]()  # forests, by id and size, that need not be read again

    def sweep(self) -> None:
        storage, catalog, files = self._storage, self._storage.catalog, self._storage.files
        storage.folder.sweep()
        self._clear_away()
        expected = catalog.tree_bytes(READY)  # before the listing, which therefore has all their forests
        stored = files_by_model(files.blobs.sizes())
        states = catalog.states(stored)
        for model_id, sizes in stored.items():
            state = states.get(model_id)
            if state is None and FOREST_FILE in sizes:
                self._adopt(model_id, sizes[FOREST_FILE])
            elif state == READY and PARENT_FILE in sizes:
                files.delete(model_id, [PARENT_FILE])
            elif state == "failed":
                storage.clear_failed(model_id)
        for model_id, n_bytes in expected.items():
            if (found := stored.get(model_id, {}).get(FOREST_FILE, 0)) != n_bytes:
                self._verify(model_id, found)

    def _clear_away(self) -> None:
        storage = self._storage
        for model_id in storage.catalog.tree_bytes(DELETED):
            storage.delete(model_id)
        for model_id, owner, expired in storage.queue.uploads():
            # In a database that was restored from a backup, the upload may since have become a finished model.
            is_dead = (expired or storage.folder.has_died(owner)) and not storage.files.size(model_id, FOREST_FILE)
            if is_dead and storage.queue.abandon_upload(model_id):
                storage.files.delete(model_id)

    def _adopt(self, model_id: str, n_bytes: int) -> None:
        if (model_id, n_bytes) in self._examined:
            return
        record = self._storage.files.finished_record(model_id)
        if record is None:
            self._examined.add((model_id, n_bytes))
        elif record.tree_bytes and self._storage.queue.adopt(record):  # 0 bytes if it has just been deleted
            self.n_adopted += 1
            logger.warning("Adopted a finished model that the database lacked", extra={"model_id": model_id})

    def _verify(self, model_id: str, n_bytes: int) -> None:
        if (model_id, n_bytes) not in self._examined:
            with suppress(ConflictError, NotFoundError):
                self._storage.read_forest(self._storage.catalog.get(model_id))
                self._examined.add((model_id, n_bytes))
