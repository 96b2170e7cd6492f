"""Clear away what a crash left."""

from woodlot.server.store.catalog import Catalog
from woodlot.server.store.data_folder import FOREST_FILE, PARENT_FILE, DataFolder, age
from woodlot.server.store.errors import disk_errors

# A job's folder is placed just before its row is committed. This is far longer than any commit takes.
_UNACCEPTED_AFTER_SECONDS = 600


def sweep(catalog: Catalog, folder: DataFolder) -> None:
    interrupted = folder.sweep_scratch()
    for model_id in catalog.deleted_ids():
        folder.remove(model_id)
        catalog.forget(model_id)
    model_ids = folder.model_ids()
    states = catalog.states(model_ids)
    with disk_errors():
        for model_id in model_ids:
            state = states.get(model_id)
            if state == "ready":
                folder.file(model_id, PARENT_FILE).unlink(missing_ok=True)
            elif state == "failed" or (state is None and _was_never_accepted(folder, model_id, interrupted)):
                folder.remove(model_id)
    folder.keep_ballast()


def _was_never_accepted(folder: DataFolder, model_id: str, interrupted: set[str]) -> bool:
    """A finished model that has no row is kept: the server may merely have been given the wrong database."""
    forest = folder.file(model_id, FOREST_FILE)
    return not forest.exists() and (model_id in interrupted or age(forest.parent) > _UNACCEPTED_AFTER_SECONDS)
