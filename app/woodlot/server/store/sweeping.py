"""Clear away what a crash left. Only what the database says is unwanted goes, never a file that it doesn't know."""

from woodlot.server.store.catalog import Catalog
from woodlot.server.store.data_folder import DataFolder
from woodlot.server.store.job_queue import JobQueue
from woodlot.server.store.model_store import FOREST_FILE, PARENT_FILE, ModelStore


def sweep(catalog: Catalog, queue: JobQueue, store: ModelStore, folder: DataFolder) -> None:
    folder.sweep()
    for model_id in catalog.deleted_ids():
        store.delete(model_id)
        catalog.forget(model_id)
    for model_id, owner, expired in queue.uploads():
        # In a database that was restored from a backup, the upload may since have become a finished model.
        is_finished = store.size(model_id, FOREST_FILE) > 0
        if (expired or folder.has_died(owner)) and queue.abandon_upload(model_id) and not is_finished:
            store.delete(model_id)
    listing = store.listing()
    for model_id, state in catalog.states(listing).items():
        if state == "ready" and PARENT_FILE in listing[model_id]:
            store.delete(model_id, (PARENT_FILE,))
        elif state == "failed" and FOREST_FILE not in listing[model_id]:
            store.delete(model_id)
