"""Check a request for a new model, and turn it into a job. Whatever is refused here leaves nothing behind."""

from dataclasses import dataclass
from pathlib import Path

from woodlot.forest.training import estimate_bytes
from woodlot.model.files import write_table
from woodlot.model.info import ModelInfo
from woodlot.model.model import Model
from woodlot.model.training import forest_params, outline_child
from woodlot.search.plans import Plan
from woodlot.server.jobs.job import check_training_bytes
from woodlot.server.jobs.runner import Runner
from woodlot.server.settings import Settings
from woodlot.server.store.catalog import Catalog
from woodlot.server.store.data_folder import TABLE_FILE, DataFolder
from woodlot.server.store.errors import UnavailableError, disk_errors
from woodlot.server.store.records import ModelRecord
from woodlot.tables.dataset import Dataset


@dataclass(frozen=True)
class Submissions:
    settings: Settings
    catalog: Catalog
    folder: DataFolder
    runner: Runner

    def train(self, info: ModelInfo, dataset: Dataset) -> ModelRecord:
        params = forest_params(info, dataset, self.settings)
        memory_bytes = dataset.examples.x.nbytes + estimate_bytes(dataset.examples, params, self.settings.threads)
        check_training_bytes(memory_bytes, self.settings)
        self.folder.check_room(dataset.examples.x.nbytes)

        def stage(staged: Path) -> None:
            with disk_errors():
                write_table(staged / TABLE_FILE, dataset)

        return self.runner.submit(
            ModelRecord(**dict(info)), {"options": {}, "parent": None}, memory_bytes, stage, dataset
        )

    def derive(self, parent: Model, plan: Plan, name: str | None) -> ModelRecord:
        check_training_bytes(plan.memory_bytes, self.settings)
        self.folder.check_room()
        record = ModelRecord(**dict(outline_child(parent.info, plan, name)))
        # The job has a copy of the parent's record, since the parent may be deleted meanwhile.
        request = {"options": plan.model_dump(mode="json"), "parent": parent.info.model_dump(mode="json")}
        try:
            return self.runner.submit(
                record, request, plan.memory_bytes, lambda staged: self.folder.stage_parent(parent.id, staged)
            )
        except UnavailableError:
            self.catalog.get(parent.id)  # a clearer error, if its files are gone because it was deleted
            raise
