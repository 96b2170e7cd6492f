"""What an operator does to an installation while its servers are stopped."""

from contextlib import closing

from woodlot.errors import ConflictError, InvalidInputError
from woodlot.server.settings import Settings
from woodlot.server.store.model_store import MARKER_PREFIX, files_by_model
from woodlot.server.store.storage import Storage
from woodlot.server.store.sweeping import Sweeper


def adopt(settings: Settings) -> int:
    """Join the database to the store, whatever either belonged with. Returns how many models the database gained."""
    with closing(Storage(settings)) as storage:
        storage.open(any_store=True)
        sweeper = Sweeper(storage)
        sweeper.sweep()
        return sweeper.n_adopted


def move_to_bucket(settings: Settings) -> int:
    """Copy the data folder's models and jobs to `storage_url`, and join the database to it. Returns how many.

    The folder is left as it is. Until the last step it remains the installation's, so a failed move can be repeated.
    """
    if settings.storage_url is None:
        raise InvalidInputError("invalid_setting", "Set WOODLOT_STORAGE_URL to the bucket, as s3://bucket/prefix.")
    with closing(Storage(settings.model_copy(update={"storage_url": None}))) as storage:
        storage.open()
        _check_alone(storage)
        folder, bucket = storage.files.blobs, storage.blob_store(settings.storage_url)
        sizes, copied = folder.sizes(), bucket.sizes()
        if any(key.startswith(MARKER_PREFIX) for key in copied):
            detail = "WOODLOT_STORAGE_URL holds another installation. Choose an empty bucket or prefix."
            raise ConflictError("storage_mismatch", detail)
        models = files_by_model(sizes)
        for key in (f"{model_id}/{name}" for model_id, files in models.items() for name in files):
            if copied.get(key) != sizes[key] and (path := folder.get(key)) is not None:
                bucket.put(key, path)
        _check_alone(storage)
        storage.claim(bucket)
        return len(models)


def _check_alone(storage: Storage) -> None:
    if storage.folder.is_shared():
        detail = "A server is using the data folder, or was killed in the last two minutes. Stop every replica first."
        raise ConflictError("storage_in_use", detail)
