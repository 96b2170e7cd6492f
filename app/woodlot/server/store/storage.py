"""An installation: one database, and the one store of files that belongs to it."""

import secrets

from woodlot.errors import ConflictError, InvalidInputError
from woodlot.forest.workers import SERIAL, Workers
from woodlot.model.files import ModelFile
from woodlot.server.settings import Settings
from woodlot.server.store.aliases import Aliases
from woodlot.server.store.blobs import BlobStore, FolderStore
from woodlot.server.store.catalog import Catalog
from woodlot.server.store.data_folder import DataFolder
from woodlot.server.store.database import Database
from woodlot.server.store.job_queue import JobQueue
from woodlot.server.store.model_store import FOREST_FILE, MARKER_PREFIX, ModelStore, files_by_model
from woodlot.server.store.records import ModelRecord
from woodlot.server.store.schema import DAMAGED, PENDING, READY, installation


class Storage:
    files: ModelStore  # once it is open

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.folder = DataFolder(settings.data_dir, settings.min_free_disk_bytes)
        url = settings.database_url
        self.database = Database(url.get_secret_value() if url else None, self.folder.root)
        self.catalog = Catalog(self.database)
        self.aliases = Aliases(self.database)
        self.queue = JobQueue(self.database, self.folder.replica, settings.lease_seconds, settings.max_queued_jobs)

    def open(self, *, any_store: bool = False) -> None:
        """Migrate the database, and make sure that the store is its own, or with `any_store` make it so."""
        self.folder.open()
        with self.folder.exclusive():
            self.database.migrate()
            with self.database.reading() as connection:
                own_id, has_store = connection.execute(installation.select()).one()
            blobs = self.blob_store(self._settings.storage_url)
            is_marked = blobs.size(MARKER_PREFIX + own_id) is not None
            if not (is_marked or any_store):
                self._check_unmarked(blobs, own_id, has_store)
            if not (is_marked and has_store):
                # With a new id, the store that the database leaves is refused from now on.
                own_id = self.claim(blobs, None if any_store else own_id)
        self.files = ModelStore(blobs, self.folder, MARKER_PREFIX + own_id)

    def close(self) -> None:
        self.database.close()
        self.folder.close()

    def blob_store(self, url: str | None) -> BlobStore:
        if url is None:
            return FolderStore(self.folder.root / "models")
        try:
            from woodlot.server.store.bucket import BucketStore
        except ImportError as error:
            detail = "WOODLOT_STORAGE_URL names a bucket, whose client is not installed. Install woodlot[s3]."
            raise InvalidInputError("invalid_setting", detail) from error
        return BucketStore(url, self.folder, self._settings.max_disk_cache_bytes)

    def claim(self, blobs: BlobStore, own_id: str | None = None) -> str:
        """Mark a store as this database's. The marker comes first, for replicas that start together."""
        own_id = own_id or secrets.token_hex(12)
        with self.folder.scratch_file() as marker:
            marker.touch()
            blobs.put(MARKER_PREFIX + own_id, marker)
        with self.database.writing() as connection:
            connection.execute(installation.update().values(id=own_id, has_store=True))
        for key in _other_markers(blobs.sizes(), own_id):
            blobs.delete(key)
        return own_id

    def read_forest(self, record: ModelRecord, workers: Workers = SERIAL) -> ModelFile:
        """A finished model's forest. The database learns if it is damaged, or no longer is."""
        try:
            stored = self.files.read_forest(record, record.id, workers)
        except ConflictError as error:
            if error.code == "model_damaged" and not record.is_damaged:
                self.catalog.mark_damaged(record.id, True)
            raise
        if record.is_damaged:
            self.catalog.mark_damaged(record.id, False)
        return stored

    def clear_failed(self, model_id: str) -> None:
        """Remove a failed job's files, unless a forest is among them: that may be the only copy."""
        if not self.files.size(model_id, FOREST_FILE):
            self.files.delete(model_id)

    def delete(self, model_id: str) -> None:
        """Complete the deletion of a model that is marked deleted."""
        self.files.delete(model_id)
        self.catalog.forget(model_id)

    def _check_unmarked(self, blobs: BlobStore, own_id: str, has_store: bool) -> None:
        """Either both are new, or they have a model in common, as after an upgrade or a restore."""
        sizes = blobs.sizes()
        stored, is_claimed = files_by_model(sizes), bool(_other_markers(sizes, own_id))
        are_new = not (has_store or is_claimed or stored or self.catalog.tree_bytes(PENDING, READY, DAMAGED))
        if are_new or MARKER_PREFIX + own_id in sizes:  # another replica may just have marked it
            return
        if (has_store and is_claimed) or not self.catalog.states(stored):
            raise ConflictError(
                "storage_mismatch",
                f"The database (WOODLOT_DATABASE_URL) does not belong with this store of {len(stored):,} models "
                "(WOODLOT_DATA_DIR or WOODLOT_STORAGE_URL). Replicas must share both: check the settings. "
                "To change from a folder to a bucket, run `woodlot move-storage`. "
                "If one of the two is lost for good, `woodlot adopt` joins the other to its replacement.",
            )


def _other_markers(sizes: dict[str, int], own_id: str) -> list[str]:
    return [key for key in sizes if key.startswith(MARKER_PREFIX) and key != MARKER_PREFIX + own_id]
