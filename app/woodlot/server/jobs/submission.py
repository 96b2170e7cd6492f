"""Check a request for a new model, and turn it into a job. Whatever is refused here leaves nothing behind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from woodlot.forest.params import ForestParams
from woodlot.forest.training import estimate_bytes
from woodlot.hyperparameters import ForestOptions, resolve
from woodlot.server.jobs.attempt import job_request, table_fields
from woodlot.server.jobs.job import check_training_bytes
from woodlot.server.jobs.loaded import LoadedModel
from woodlot.server.jobs.runner import Runner
from woodlot.server.settings import Settings
from woodlot.server.store.catalog import Catalog
from woodlot.server.store.data_folder import TABLE_FILE, DataFolder
from woodlot.server.store.errors import UnavailableError
from woodlot.server.store.model_files import write_table
from woodlot.server.store.records import ModelRecord, new_model_id
from woodlot.tables.dataset import Dataset


@dataclass(frozen=True)
class Submissions:
    settings: Settings
    catalog: Catalog
    folder: DataFolder
    runner: Runner

    def train(
        self, dataset: Dataset, options: ForestOptions, name: str, warnings: Sequence[str], timings: Mapping[str, float]
    ) -> ModelRecord:
        params = resolve(options, dataset, self.settings)
        memory_bytes = self._estimate_bytes(dataset, params)
        check_training_bytes(memory_bytes, self.settings)
        self.folder.check_room(dataset.examples.x.nbytes)
        given = options.model_dump(mode="json", exclude_unset=True, include=set(ForestOptions.model_fields))
        record = _new_record(dataset, params, warnings, kind="train", name=name, options=given, timings=timings)
        request = job_request(params, given, None)
        return self.runner.submit(
            record, request, memory_bytes, lambda staged: write_table(staged / TABLE_FILE, dataset), dataset
        )

    def derive(
        self,
        parent: LoadedModel,
        kind: str,
        options: Mapping[str, Any],
        name: str | None,
        params: ForestParams | None,
        memory_bytes: int | None,
    ) -> ModelRecord:
        dataset, params = parent.model.dataset, params or parent.params
        memory_bytes = memory_bytes or self._estimate_bytes(dataset, params)
        check_training_bytes(memory_bytes, self.settings)
        self.folder.check_room()
        name = parent.record.name if name is None else name
        inherited = {"options": parent.record.options, "parent_id": parent.id}
        record = _new_record(dataset, params, parent.record.table_warnings, kind=kind, name=name, **inherited)
        request = job_request(params, options, parent.record)
        try:
            return self.runner.submit(
                record, request, memory_bytes, lambda staged: self.folder.stage_parent(parent.id, staged)
            )
        except UnavailableError:
            self.catalog.get(parent.id)  # a clearer error, if its files are gone because it was deleted
            raise

    def _estimate_bytes(self, dataset: Dataset, params: ForestParams) -> int:
        return dataset.examples.x.nbytes + estimate_bytes(dataset.examples, params, self.settings.threads)


def _new_record(dataset: Dataset, params: ForestParams, warnings: Sequence[str], **fields: Any) -> ModelRecord:
    fields |= table_fields(dataset, params) | {"warnings": warnings, "table_warnings": warnings}
    return ModelRecord(id=new_model_id(), created_at=datetime.now(UTC), **fields)
