"""Models in the database."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sql
from pydantic_core import to_json

from woodlot.errors import ConflictError, InvalidInputError, NotFoundError
from woodlot.server.store.database import Database
from woodlot.server.store.records import ALIAS_PATTERN, ID_PATTERN, ModelRecord, Status
from woodlot.server.store.schema import DAMAGED, DELETED, PENDING, READY, aliases, jobs, models, revision

RAISE_REVISION = revision.update().values(number=revision.c.number + 1).returning(revision.c.number)
SECONDS_TO_STORE = 3600  # after this, a file that was on its way to the store is taken to be lost

_RECORDS = (
    sql.select(models.c.state, models.c.record, models.c.request_digest, jobs.c.owner, jobs.c.progress)
    .outerjoin_from(models, jobs)
    .where(models.c.state != DELETED)
)
_HAS_STATUS = {
    "queued": (models.c.state == PENDING) & jobs.c.owner.is_(None),
    "training": jobs.c.owner.is_not(None),
    "ready": models.c.state == READY,
    "failed": models.c.state.in_(("failed", DAMAGED)),
}
_DAMAGE = {
    "status": "failed",
    "error_code": "model_damaged",
    "error": "Its file forest.arrays is missing, fails its checksum or belongs to another model. Restore its folder.",
}
_IDS_PER_QUERY = 10_000


class RequestKey(NamedTuple):
    """Digests of an Idempotency-Key, and of the request that came with it."""

    key: str
    request: str


def model_columns(record: ModelRecord) -> dict[str, Any]:
    return {
        "state": record.status if record.finished else PENDING,
        "created_at": record.created_at.timestamp(),
        "name": json.dumps(record.name),
        "tree_bytes": record.tree_bytes,
        # A model's own JSON turns an infinite error into null, which would not read back as a number.
        "record": to_json(record.model_dump(), ensure_ascii=True, inf_nan_mode="constants").decode(),
    }


def check_ready(record: ModelRecord) -> None:
    """A model that was found damaged passes, since its files may have been restored. Loading it will tell."""
    if record.status == "failed" and not record.is_damaged:
        raise ConflictError("model_failed", f"Model {record.id} failed to train. {record.error}")
    if not record.finished:
        raise ConflictError(
            "model_not_ready",
            f"Model {record.id} is still {record.status}. GET /models/{record.id} shows its progress.",
        )


class Catalog:
    """A `ref` is a model's id or an alias."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, ref: str) -> ModelRecord:
        with self._database.reading() as connection:
            return find(connection, ref)

    def knows_key(self, key: str) -> bool:
        with self._database.reading() as connection:
            return connection.scalar(sql.select(models.c.id).where(models.c.request_key == key)) is not None

    def made_by(self, request: RequestKey) -> ModelRecord | None:
        with self._database.reading() as connection:
            row = connection.execute(_RECORDS.where(models.c.request_key == request.key)).first()
        if row is not None and row.request_digest != request.request:
            raise InvalidInputError(
                "idempotency_key_reused",
                "This Idempotency-Key came before with another route, table or options. Give each request its own.",
            )
        return None if row is None else _record(row)

    def page(self, offset: int, limit: int, status: Status | None, name: str | None) -> tuple[list[ModelRecord], int]:
        """Records, newest first, and how many there are in all."""
        chosen = _RECORDS if status is None else _RECORDS.where(_HAS_STATUS[status])
        chosen = chosen if name is None else chosen.where(models.c.name == json.dumps(name))
        with self._database.reading() as connection:
            total = connection.execute(chosen.with_only_columns(sql.func.count())).scalar_one()
            newest_first = chosen.order_by(models.c.created_at.desc(), models.c.id)
            rows = connection.execute(newest_first.offset(min(offset, total)).limit(min(limit, total)))
            return [_record(row) for row in rows], total

    def mark_deleted(self, ref: str) -> str:
        """Hide a model and drop its job. Returns its id, to `forget` once the files are gone."""
        with self._database.writing() as connection:
            connection.execute(RAISE_REVISION).scalar_one()
            model_id = find(connection, ref).id
            if names := connection.scalars(sql.select(aliases.c.alias).where(aliases.c.model_id == model_id)).all():
                raise ConflictError(
                    "model_aliased",
                    f"Model {model_id} is in use as {', '.join(sorted(names))}. "
                    "Point each alias at another model, or delete it, first.",
                )
            had_job = connection.execute(jobs.delete().where(jobs.c.model_id == model_id)).rowcount
            kept_until = self._database.now + SECONDS_TO_STORE if had_job else 0.0
            emptied = {"state": DELETED, "record": "", "name": None, "request_key": None, "created_at": kept_until}
            connection.execute(models.update().where(models.c.id == model_id).values(emptied))
        return model_id

    def mark_damaged(self, model_id: str, is_damaged: bool) -> None:
        finished = models.update().where(models.c.id == model_id, models.c.state.in_((READY, DAMAGED)))
        with self._database.writing() as connection:
            connection.execute(finished.values(state=DAMAGED if is_damaged else READY))

    def forget(self, model_id: str) -> None:
        """Not while its job may yet store a forest: with no row to say that it is unwanted, that would be adopted."""
        is_over = (models.c.state == DELETED) & (models.c.created_at < self._database.now)
        with self._database.writing() as connection:
            connection.execute(models.delete().where(models.c.id == model_id, is_over))

    def states(self, ids: Collection[str]) -> dict[str, str]:
        """The state of each of these models that has a row."""
        listed, found = list(ids), dict[str, str]()
        with self._database.reading() as connection:
            for start in range(0, len(listed), _IDS_PER_QUERY):
                chosen = models.c.id.in_(listed[start : start + _IDS_PER_QUERY])
                rows = connection.execute(sql.select(models.c.id, models.c.state).where(chosen))
                found |= {row.id: row.state for row in rows}
        return found

    def tree_bytes(self, *states: str) -> dict[str, int]:
        """Of every model in one of these states, by id."""
        query = sql.select(models.c.id, models.c.tree_bytes).where(models.c.state.in_(states))
        with self._database.reading() as connection:
            return {row.id: row.tree_bytes for row in connection.execute(query)}

    def revision(self) -> int:
        with self._database.reading() as connection:
            return int(connection.execute(revision.select()).scalar_one())


def find(connection: sql.Connection, ref: str) -> ModelRecord:
    row = None
    if ID_PATTERN.fullmatch(ref):
        row = connection.execute(_RECORDS.where(models.c.id == ref)).first()
    elif ALIAS_PATTERN.fullmatch(ref):
        row = connection.execute(_RECORDS.join_from(models, aliases).where(aliases.c.alias == ref)).first()
    if row is None:
        raise NotFoundError("model_not_found", f"No model has the id or alias {ref[:128]!r}. GET /models lists them.")
    return _record(row)


def _record(row: sql.Row[*tuple[Any, ...]]) -> ModelRecord:
    fields = json.loads(row.record)
    if row.state == PENDING:
        fields |= {"status": "training" if row.owner else "queued", "progress": row.progress}
    return ModelRecord.model_validate(fields | _DAMAGE if row.state == DAMAGED else fields)
