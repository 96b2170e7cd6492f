"""Train, list, show and delete models."""

from collections.abc import Callable
from typing import Annotated, Any, cast

from fastapi import APIRouter, Depends, Response
from pydantic import Field
from xxhash import xxh3_128_hexdigest

from woodlot.limits import claim_memory
from woodlot.model import options as model_options
from woodlot.model import training
from woodlot.model.array_file import Buffer
from woodlot.model.info import ModelInfo
from woodlot.model.model import Model
from woodlot.model.operations.replies import Page, Paged, PageOptions
from woodlot.model.options import LONGEST_NAME, RetrainOptions
from woodlot.server.api.dependencies import AppServices, ModelReference, ReadyModel
from woodlot.server.api.intake import Upload, from_query, with_file, with_table
from woodlot.server.api.replies import json_reply
from woodlot.server.api.training import TRAINING_ROUTE, ModelRequest, WaitOptions
from woodlot.server.store.catalog import RequestKey
from woodlot.server.store.model_store import table_checksum
from woodlot.server.store.records import ModelRecord, Status
from woodlot.tables.dataset import Dataset

router = APIRouter(prefix="/models", tags=["Models"])

_MODELS_PER_PAGE = 100
_MEMORY_PER_BUNDLE_BYTE = 3


class TrainOptions(WaitOptions, model_options.TrainOptions):
    pass


class RetrainRequest(WaitOptions, RetrainOptions):
    pass


class ImportOptions(WaitOptions):
    name: str | None = Field(None, max_length=LONGEST_NAME, description="Free text. By default, the bundle's.")


class ListOptions(PageOptions):
    status: Status | None = Field(None, description="Only the models that have this status.")
    name: str | None = Field(None, description="Only the models that have exactly this name.")


class ModelPage(Paged):
    items: list[ModelRecord]


async def _check_capacity(request: ModelRequest) -> None:
    await request.check_capacity()


@router.post("", dependencies=[Depends(_check_capacity)], **TRAINING_ROUTE)
async def train_model(
    upload: Annotated[Upload[TrainOptions], with_table(TrainOptions)], request: ModelRequest
) -> Response:
    """Train a forest on a table. `target` is the one required option."""
    options, limits = upload.options, request.services.settings
    return await _train(request, upload, lambda: training.prepare(upload.source, options, limits, upload.file_name))


@router.post("/{id}/retrain", dependencies=[Depends(_check_capacity)], **TRAINING_ROUTE)
async def retrain(
    parent: ReadyModel, upload: Annotated[Upload[RetrainRequest], with_table(RetrainRequest)], request: ModelRequest
) -> Response:
    """Train a new model with this one's options, on a table alone or on this one's rows and the table's."""
    return await _train(request, upload, lambda: parent.prepare_retraining(upload.source, upload.options))


async def _train(
    request: ModelRequest, upload: Upload[Any], prepare: Callable[[], tuple[ModelInfo, Dataset]]
) -> Response:
    def read() -> tuple[ModelInfo, Dataset, RequestKey | None]:
        info, dataset = prepare()
        return info, dataset, request.key(upload.options, lambda: _table_contents(dataset))

    # No name holds the table: the wait may be long, and a queued job's table belongs on disk.
    record = await request.services.train(*await request.services.pool.run(read))
    await upload.close()
    return await request.reply(record, upload.options.wait)


def _table_contents(dataset: Dataset) -> object:
    return table_checksum(dataset), dataset.spec.model_dump_json(), dataset.ids and dataset.ids.to_pylist()


@router.post("/import", **TRAINING_ROUTE)
async def import_model(
    upload: Annotated[Upload[ImportOptions], with_file(ImportOptions)], request: ModelRequest
) -> Response:
    """Add a model from a bundle, as `export?format=woodlot` gives it. It gets a new id."""
    services, options, bundle = request.services, upload.options, cast(Buffer, upload.source)

    def read() -> tuple[Model, RequestKey | None]:
        claim_memory("bundle", _MEMORY_PER_BUNDLE_BYTE * len(bundle))
        model = Model.load(bundle, services.workers, services.settings)
        return model, request.key(options, lambda: xxh3_128_hexdigest(bundle))

    model, key = await services.pool.run(read)
    return await request.reply(await services.import_model(model, options.name, key), options.wait)


@router.get("", response_model=ModelPage)
async def list_models(options: Annotated[ListOptions, from_query(ListOptions)], services: AppServices) -> Response:
    """The models, newest first. A search's `steps` are left out here."""
    limit = options.limit or _MODELS_PER_PAGE
    records, total = await services.page(options.offset, limit, options.status, options.name)
    page = Page(options.offset, options.offset + len(records), total)
    return await services.pool.run(lambda: json_reply({"items": records, **page.fields()}))


@router.get("/{id}", response_model=ModelRecord)
async def get_model(id: ModelReference, services: AppServices) -> Response:
    """A model, or the progress of its training."""
    return json_reply(await services.get(id))


@router.delete("/{id}", status_code=204)
async def delete_model(id: ModelReference, services: AppServices) -> None:
    """Cancel a model's training, and remove its record and its files."""
    await services.delete(id)
