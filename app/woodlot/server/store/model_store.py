"""Each model's files, in a blob store.

ID/table.arrays     the training table, stored before the job is accepted
ID/parent.arrays    the parent's forest, until a job that starts from it ends
ID/forest.arrays    the trees, stored before the model is ready
.installation-ID    names the database that the store belongs to
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from xxhash import xxh3_128

from woodlot.errors import ConflictError, UnavailableError
from woodlot.forest.arrays import Bytes2
from woodlot.forest.workers import SERIAL, Workers
from woodlot.model.files import ModelFile, read_bags, read_model, read_table, read_table_of
from woodlot.server.store.blobs import BlobStore
from woodlot.server.store.data_folder import DataFolder
from woodlot.server.store.errors import disk_errors
from woodlot.server.store.records import ID_PATTERN, ModelRecord
from woodlot.tables.dataset import Dataset
from woodlot.tables.spec import TableSpec

TABLE_FILE = "table.arrays"
FOREST_FILE = "forest.arrays"
PARENT_FILE = "parent.arrays"
MARKER_PREFIX = ".installation-"

_NOT_ITS_OWN = "belongs to another model"


def table_checksum(dataset: Dataset) -> str:
    digest, examples = xxh3_128(), dataset.examples
    for array in (examples.x, examples.y, examples.weights, examples.groups):
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


class ModelStore:
    """A job reads its parent from among its own files, so `owner_id` is not always the record's id."""

    def __init__(self, blobs: BlobStore, folder: DataFolder, marker: str) -> None:
        self.blobs = blobs
        self._folder = folder
        self._marker = marker

    def check(self) -> None:
        """A volume that has come unmounted looks like an empty store. It must not pass for one."""
        if self.blobs.size(self._marker) is None:
            detail = "The server's models are not where they were (WOODLOT_DATA_DIR or WOODLOT_STORAGE_URL)."
            raise UnavailableError("storage_unavailable", detail)

    def write(self, model_id: str, name: str, write: Callable[[Path], None]) -> None:
        self._folder.check_room()
        with self._folder.scratch_file() as path:
            write(path)
            self._folder.check_room()
            self.check()
            self.blobs.put(f"{model_id}/{name}", path)

    def copy_parent(self, parent_id: str, model_id: str) -> None:
        """Give a job its own copies, so that the parent can be deleted meanwhile."""
        self._read(parent_id, TABLE_FILE, lambda path: self.blobs.put(f"{model_id}/{TABLE_FILE}", path))
        self._read(parent_id, FOREST_FILE, lambda path: self.blobs.put(f"{model_id}/{PARENT_FILE}", path))

    def read_forest(self, record: ModelRecord, owner_id: str, workers: Workers = SERIAL) -> ModelFile:
        return self._read(owner_id, _forest_name(record, owner_id), lambda path: _own_forest(path, record, workers))

    def read_bags(self, record: ModelRecord, owner_id: str) -> Sequence[Bytes2]:
        def read(path: Path) -> Sequence[Bytes2]:
            if path.stat().st_size != record.tree_bytes:  # it may have been replaced since its trees were read
                _own_forest(path, record, SERIAL)
            return read_bags(path)

        return self._read(owner_id, _forest_name(record, owner_id), read)

    def read_table(self, record: ModelRecord, owner_id: str, spec: TableSpec | None = None) -> Dataset:
        def read(path: Path) -> Dataset:
            table = read_table(path) if spec is None else read_table_of(path, record, spec)
            if record.table_checksum is not None and table_checksum(table) != record.table_checksum:
                raise _damaged(owner_id, TABLE_FILE, _NOT_ITS_OWN)
            return table

        return self._read(owner_id, TABLE_FILE, read)

    def finished_record(self, model_id: str) -> ModelRecord | None:
        """What a stored forest says of itself. None if it is missing or damaged, or of format 1, which says nothing."""
        try:
            info = self._read(model_id, FOREST_FILE, read_model).info
        except ConflictError:
            return None
        return self.ready(ModelRecord(**dict(info))) if info is not None and info.id == model_id else None

    def ready(self, record: ModelRecord) -> ModelRecord:
        """The record, now that its files are stored."""
        tree_bytes, table_bytes = (self.size(record.id, name) for name in (FOREST_FILE, TABLE_FILE))
        sizes = {"size_bytes": tree_bytes + table_bytes, "tree_bytes": tree_bytes}
        return record.model_copy(update=sizes | {"status": "ready", "progress": 1.0})

    def size(self, model_id: str, name: str) -> int:
        """0 if there is no such file."""
        if (size := self.blobs.size(f"{model_id}/{name}")) is None:
            self.check()
        return size or 0

    def delete(self, model_id: str, names: Sequence[str] = (FOREST_FILE, PARENT_FILE, TABLE_FILE)) -> None:
        self.check()
        for name in names:
            self.blobs.delete(f"{model_id}/{name}")

    def _read[Content](
        self, model_id: str, name: str, read: Callable[[Path], Content], *, may_retry: bool = True
    ) -> Content:
        key = f"{model_id}/{name}"
        try:
            if (path := self.blobs.get(key)) is None:
                raise _damaged(model_id, name, "is missing")
            with disk_errors():
                return read(path)
        except ConflictError:
            self.check()
            if may_retry and self.blobs.drop_copy(key):
                return self._read(model_id, name, read, may_retry=False)
            raise


def files_by_model(sizes: dict[str, int]) -> dict[str, dict[str, int]]:
    """A blob store's `sizes`, by model and then by name."""
    found: dict[str, dict[str, int]] = {}
    for key, size in sizes.items():
        model_id, _, name = key.partition("/")
        if ID_PATTERN.fullmatch(model_id):
            found.setdefault(model_id, {})[name] = size
    return found


def _forest_name(record: ModelRecord, owner_id: str) -> str:
    return FOREST_FILE if owner_id == record.id else PARENT_FILE


def _own_forest(path: Path, record: ModelRecord, workers: Workers) -> ModelFile:
    stored = read_model(path, workers)
    if stored.info is not None:
        is_own = stored.info.id == record.id
    else:  # format 1 holds no id
        described = stored.spec.target, stored.ensemble.members[0].params.random_state, path.stat().st_size
        is_own = described == (record.target, record.params["random_state"], record.tree_bytes)
    if not is_own:
        raise _damaged(path.parent.name, path.name, _NOT_ITS_OWN)
    return stored


def _damaged(model_id: str, name: str, fault: str) -> ConflictError:
    return ConflictError(
        "model_damaged",
        f"Model {model_id} is damaged: its file {name} {fault}. "
        "Restore the model's folder from a backup, or delete the model and train it again.",
    )
