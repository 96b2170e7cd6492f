"""Train, list, show and delete models."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from starlette.concurrency import run_in_threadpool

from woodlot.model import training
from woodlot.model.operations.replies import Page, Paged, PageOptions
from woodlot.server.api.body import declared_size
from woodlot.server.api.dependencies import AppServices, ModelReference
from woodlot.server.api.intake import Upload, from_query, with_table
from woodlot.server.api.replies import json_reply
from woodlot.server.api.training import TRAINING_ROUTE, WaitOptions, training_reply
from woodlot.server.store.records import ModelRecord

router = APIRouter(prefix="/models", tags=["Models"])

_MODELS_PER_PAGE = 100


class TrainOptions(WaitOptions, training.TrainOptions):
    pass


class ModelPage(Paged):
    items: list[ModelRecord]


async def _check_capacity(request: Request, services: AppServices) -> None:
    await services.check_capacity(min(declared_size(request), services.settings.max_upload_bytes))


@router.post("", dependencies=[Depends(_check_capacity)], **TRAINING_ROUTE)
async def train_model(
    upload: Annotated[Upload[TrainOptions], with_table(TrainOptions)], services: AppServices
) -> Response:
    """Train a forest on a table. `target` is the one required option."""
    options = upload.options
    info, dataset = await services.pool.run(
        lambda: training.prepare(upload.source, options, services.settings, upload.file_name)
    )
    record = await services.train(info, dataset)
    del dataset  # the wait may be long, and a queued job's table belongs on disk
    await upload.close()
    return await training_reply(services, record, options.wait)


@router.get("", response_model=ModelPage)
async def list_models(options: Annotated[PageOptions, from_query(PageOptions)], services: AppServices) -> Response:
    """The models, newest first. A search's `steps` are left out here."""
    records, total = await services.page(options.offset, options.limit or _MODELS_PER_PAGE)
    page = Page(options.offset, options.offset + len(records), total)
    return await run_in_threadpool(json_reply, {"items": records, **page.fields()})


@router.get("/{id}", response_model=ModelRecord)
async def get_model(id: ModelReference, services: AppServices) -> Response:
    """A model, or the progress of its training."""
    return json_reply(await services.get(id))


@router.delete("/{id}", status_code=204)
async def delete_model(id: ModelReference, services: AppServices) -> None:
    """Cancel a model's training, and remove its record and its files."""
    await services.delete(id)
