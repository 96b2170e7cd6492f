"""Accept new models. Once one is returned it survives a crash, and one that is refused leaves nothing behind."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from woodlot.errors import ConflictError, WoodlotError
from woodlot.model.files import write_model, write_table
from woodlot.model.info import ModelInfo
from woodlot.model.model import Model
from woodlot.model.training import outline_child, training_bytes
from woodlot.search.plans import Plan
from woodlot.server.jobs.job import Job, check_training_bytes
from woodlot.server.jobs.runner import Runner
from woodlot.server.settings import Settings
from woodlot.server.store.catalog import RequestKey
from woodlot.server.store.model_store import FOREST_FILE, TABLE_FILE, table_checksum
from woodlot.server.store.records import ModelRecord
from woodlot.server.store.storage import Storage
from woodlot.tables.dataset import Dataset


@dataclass(frozen=True)
class Submissions:
    settings: Settings
    storage: Storage
    runner: Runner

    def once(self, key: RequestKey | None, submit: Callable[[], ModelRecord]) -> ModelRecord:
        """The model that this request has made before, or else a new one."""
        if key is None:
            return submit()
        try:
            return self.storage.catalog.made_by(key) or submit()
        except WoodlotError:
            # Of two such requests at once, the database refuses the second.
            if (earlier := self.storage.catalog.made_by(key)) is None:
                raise
            return earlier

    def train(self, info: ModelInfo, dataset: Dataset, key: RequestKey | None) -> ModelRecord:
        memory_bytes = training_bytes(info, dataset, self.settings, self.settings.threads)
        check_training_bytes(memory_bytes, self.settings)
        job = Job(ModelRecord(**dict(info), table_checksum=table_checksum(dataset)), memory_bytes, dataset=dataset)
        return self._submit(job, key, lambda: self._write_table(info.id, dataset))

    def derive(self, parent: Model, plan: Plan, name: str | None, key: RequestKey | None) -> ModelRecord:
        self.storage.folder.check_room()
        parent_record = self.storage.catalog.get(parent.id)
        info = outline_child(parent.info, plan, name)
        record = ModelRecord(**dict(info), table_checksum=parent_record.table_checksum)
        request = {"options": plan.model_dump(mode="json"), "parent": parent_record.model_dump(mode="json")}
        try:
            job = Job(record, plan.memory_bytes, request)
            return self._submit(job, key, lambda: self.storage.files.copy_parent(parent.id, record.id))
        except ConflictError:
            self.storage.catalog.get(parent.id)  # a clearer error, if its files are gone because it was deleted
            raise

    def import_model(self, bundled: Model, name: str | None, key: RequestKey | None) -> ModelRecord:
        """Store a bundle's model under a new id."""
        own = bundled.info.model_dump(exclude={"id", "created_at"}) | {"name": name or bundled.info.name}
        model = replace(bundled, info=ModelInfo.model_validate(own))
        checksum = model.training and table_checksum(model.dataset)
        record = ModelRecord(**dict(model.info), imported_from=bundled.id, table_checksum=checksum)

        def store() -> None:
            if model.training is not None:
                self._write_table(model.id, model.dataset)
            self.storage.files.write(model.id, FOREST_FILE, lambda path: write_model(path, model))
            self.storage.queue.add(self.storage.files.ready(record), key)

        self._upload(model.id, store)
        return record

    def _write_table(self, model_id: str, dataset: Dataset) -> None:
        self.storage.folder.check_room(dataset.examples.x.nbytes)
        self.storage.files.write(model_id, TABLE_FILE, lambda path: write_table(path, dataset))

    def _submit(self, job: Job, key: RequestKey | None, store_files: Callable[[], None]) -> ModelRecord:
        """A job that can start now does, while it is being stored."""
        started = self.runner.start_new(job)

        def store() -> None:
            store_files()
            self.storage.queue.add(job.record, key, (job.request, job.memory_bytes), started=started)

        try:
            self._upload(job.record.id, store)
        except BaseException:
            job.cancelled.set()
            raise
        finally:
            job.stored.set()
        if started:
            return job.record.model_copy(update={"status": "training"})
        self.runner.note_queued()
        return job.record

    def _upload(self, model_id: str, store: Callable[[], None]) -> None:
        storage = self.storage
        storage.queue.begin_upload(model_id)
        try:
            store()
        except Exception:
            with suppress(WoodlotError):  # then the sweep settles it
                if storage.queue.abandon_upload(model_id):
                    storage.files.delete(model_id)
                elif storage.catalog.states([model_id]):
                    return  # the commit went through, and only its reply was lost
            raise
