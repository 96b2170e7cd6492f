"""Each model's files, in a blob store.

ID/table.arrays     the training table, stored before the job is accepted
ID/parent.arrays    the parent's forest, until a job that starts from it ends
ID/forest.arrays    the trees, stored before the model is ready
"""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from woodlot.errors import ConflictError
from woodlot.server.store.blobs import BlobStore
from woodlot.server.store.data_folder import DataFolder
from woodlot.server.store.errors import disk_errors

_Content = TypeVar("_Content")

TABLE_FILE = "table.arrays"
FOREST_FILE = "forest.arrays"
PARENT_FILE = "parent.arrays"


class ModelStore:
    def __init__(self, blobs: BlobStore, folder: DataFolder) -> None:
        self.blobs = blobs
        self._folder = folder

    def write(self, model_id: str, name: str, write: Callable[[Path], None]) -> None:
        self._folder.check_room()
        with self._folder.scratch_file() as path:
            write(path)
            self.blobs.put(f"{model_id}/{name}", path)

    def read(self, model_id: str, name: str, read: Callable[[Path], _Content]) -> _Content:
        if (path := self.blobs.get(f"{model_id}/{name}")) is None:
            raise damaged(model_id, name, "is missing")
        with disk_errors():
            return read(path)

    def size(self, model_id: str, name: str) -> int:
        """0 if there is no such file."""
        return self.blobs.size(f"{model_id}/{name}") or 0

    def copy_parent(self, parent_id: str, model_id: str) -> None:
        """Give a job its own copies, so that the parent can be deleted meanwhile."""
        self.read(parent_id, TABLE_FILE, lambda path: self.blobs.put(f"{model_id}/{TABLE_FILE}", path))
        self.read(parent_id, FOREST_FILE, lambda path: self.blobs.put(f"{model_id}/{PARENT_FILE}", path))

    def delete(self, model_id: str, names: tuple[str, ...] = (FOREST_FILE, PARENT_FILE, TABLE_FILE)) -> None:
        for name in names:
            self.blobs.delete(f"{model_id}/{name}")

    def listing(self) -> dict[str, dict[str, int]]:
        """The sizes of every model's files, by id and by name."""
        found: dict[str, dict[str, int]] = {}
        for key, size in self.blobs.sizes().items():
            model_id, _, name = key.partition("/")
            if name in (TABLE_FILE, FOREST_FILE, PARENT_FILE):
                found.setdefault(model_id, {})[name] = size
        return found


def damaged(model_id: str, name: str, fault: str) -> ConflictError:
    return ConflictError(
        "model_damaged",
        f"Model {model_id} is damaged: its file {name} {fault}. "
        "Restore the model's folder from a backup, or delete the model and train it again.",
    )
