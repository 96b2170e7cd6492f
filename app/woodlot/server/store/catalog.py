"""Models and aliases in the database."""

import json
import time
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sql

from woodlot.errors import ConflictError, InvalidInputError, NotFoundError
from woodlot.server.store.database import Database
from woodlot.server.store.records import ALIAS_PATTERN, ID_PATTERN, Alias, ModelRecord
from woodlot.server.store.schema import DELETED, PENDING, aliases, jobs, models, revision

_VISIBLE = models.c.state != DELETED
_RECORDS = (
    sql.select(models.c.state, models.c.record, jobs.c.owner, jobs.c.progress)
    .outerjoin_from(models, jobs)
    .where(_VISIBLE)
)
_RAISE_REVISION = revision.update().values(number=revision.c.number + 1)
_IDS_PER_QUERY = 10_000


def record_text(record: ModelRecord) -> str:
    # pydantic's own JSON turns an infinite error into null, which would not read back as a number.
    return json.dumps(record.model_dump(), default=datetime.isoformat, separators=(",", ":"))


def check_ready(record: ModelRecord) -> None:
    if record.status == "failed":
        raise ConflictError("model_failed", f"Model {record.id} failed to train. {record.error}")
    if record.status != "ready":
        raise ConflictError(
            "model_not_ready",
            f"Model {record.id} is still {record.status}. GET /models/{record.id} shows its progress.",
        )


def check_alias(alias: str) -> None:
    if not ALIAS_PATTERN.fullmatch(alias) or ID_PATTERN.fullmatch(alias):
        raise InvalidInputError(
            "invalid_alias",
            "An alias is up to 128 letters, digits, dots, dashes and underscores. "
            "It starts with a letter or a digit, and must not look like a model's id.",
        )


class Catalog:
    """A `ref` is a model's id or an alias."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, ref: str) -> ModelRecord:
        with self._database.reading() as connection:
            return find(connection, ref)

    def page(self, offset: int, limit: int) -> tuple[list[ModelRecord], int]:
        """Records, newest first, and how many there are in all."""
        with self._database.reading() as connection:
            total = connection.execute(sql.select(sql.func.count()).where(_VISIBLE)).scalar_one()
            newest_first = _RECORDS.order_by(models.c.created_at.desc(), models.c.id)
            rows = connection.execute(newest_first.offset(min(offset, total)).limit(min(limit, total)))
            return [_record(row) for row in rows], total

    def mark_deleted(self, ref: str) -> str:
        """Hide a model and drop its job. Returns its id, to `forget` once the files are gone."""
        with self._database.writing() as connection:
            connection.execute(_RAISE_REVISION)
            model_id = find(connection, ref).id
            if names := connection.scalars(sql.select(aliases.c.alias).where(aliases.c.model_id == model_id)).all():
                raise ConflictError(
                    "model_aliased",
                    f"Model {model_id} is in use as {', '.join(sorted(names))}. "
                    "Point each alias at another model, or delete it, first.",
                )
            connection.execute(jobs.delete().where(jobs.c.model_id == model_id))
            connection.execute(models.update().where(models.c.id == model_id).values(state=DELETED, record=""))
        return model_id

    def forget(self, model_id: str) -> None:
        with self._database.writing() as connection:
            connection.execute(models.delete().where(models.c.id == model_id, ~_VISIBLE))

    def states(self, ids: Collection[str]) -> dict[str, str]:
        """The state of each of these models that has a row."""
        listed, found = list(ids), dict[str, str]()
        with self._database.reading() as connection:
            for start in range(0, len(listed), _IDS_PER_QUERY):
                chosen = models.c.id.in_(listed[start : start + _IDS_PER_QUERY])
                rows = connection.execute(sql.select(models.c.id, models.c.state).where(chosen))
                found |= {row.id: row.state for row in rows}
        return found

    def deleted_ids(self) -> list[str]:
        with self._database.reading() as connection:
            return list(connection.scalars(sql.select(models.c.id).where(models.c.state == DELETED)))

    def revision(self) -> int:
        with self._database.reading() as connection:
            return int(connection.execute(revision.select()).scalar_one())

    def aliases(self) -> list[Alias]:
        with self._database.reading() as connection:
            rows = sorted(connection.execute(aliases.select()), key=lambda row: row.alias)
        return [_alias(**row._mapping) for row in rows]

    def set_alias(self, alias: str, ref: str) -> Alias:
        check_alias(alias)
        with self._database.writing() as connection:
            connection.execute(_RAISE_REVISION)
            record = find(connection, ref)
            check_ready(record)
            values: dict[str, Any] = {"alias": alias, "model_id": record.id, "updated_at": time.time()}
            connection.execute(aliases.delete().where(aliases.c.alias == alias))
            connection.execute(aliases.insert(), values)
        return _alias(**values)

    def delete_alias(self, alias: str) -> None:
        with self._database.writing() as connection:
            connection.execute(_RAISE_REVISION)
            deletion = aliases.delete().where(aliases.c.alias == alias)
            if not ALIAS_PATTERN.fullmatch(alias) or not connection.execute(deletion).rowcount:
                raise NotFoundError("alias_not_found", f"There is no alias {alias[:128]!r}. GET /aliases lists them.")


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
    return ModelRecord.model_validate(fields)


def _alias(alias: str, model_id: str, updated_at: float) -> Alias:
    return Alias(alias=alias, model_id=model_id, updated_at=datetime.fromtimestamp(updated_at, UTC))
