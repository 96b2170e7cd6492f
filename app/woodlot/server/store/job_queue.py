"""Jobs in the database. A replica runs a job under a lease, which it must still hold to record the outcome."""

import json
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sql

from woodlot.errors import BusyError, UnavailableError
from woodlot.server.store.catalog import SECONDS_TO_STORE, RequestKey, find, model_columns
from woodlot.server.store.database import Database
from woodlot.server.store.records import ModelRecord
from woodlot.server.store.schema import DELETED, jobs, models, revision, uploads

_UNLEASED = {"owner": None, "lease_ends_at": None, "progress": 0.0}


class UploadRow(NamedTuple):
    model_id: str
    owner: str
    expired: bool


class JobRow(NamedTuple):
    model_id: str
    kind: str
    memory_bytes: int
    attempts: int  # started so far, not counting those handed back
    owner: str | None
    expired: bool | None


class JobQueue:
    """The queue as one replica, `owner`, sees it."""

    def __init__(self, database: Database, owner: str, lease_seconds: float, max_queued: int) -> None:
        self._database = database
        self._max_queued = max_queued
        self._owned = jobs.c.owner == owner
        self._leased = {"owner": owner, "lease_ends_at": database.now + lease_seconds}
        # Built once, as every training waits for them.
        self._insert_upload = uploads.insert().values(owner=owner, ends_at=database.now + SECONDS_TO_STORE)
        self._delete_upload = uploads.delete().where(uploads.c.model_id == sql.bindparam("model"))
        self._insert_model = models.insert()
        self._insert_leased = jobs.insert().values(self._leased)
        self._delete_owned = jobs.delete().where(jobs.c.model_id == sql.bindparam("model"), self._owned)
        self._update_model = models.update().where(models.c.id == sql.bindparam("model"))

    def check_room(self) -> None:
        with self._database.reading() as connection:
            self._check_room(connection)

    def begin_upload(self, model_id: str) -> None:
        """Note that a new model's files are being stored, so that they can be cleared away if it is never added."""
        with self._database.writing() as connection:
            connection.execute(self._insert_upload, {"model_id": model_id})

    def abandon_upload(self, model_id: str) -> bool:
        """Mark the model as deleted, so that it is never added and even late files go. False if it is too late."""
        deleted = {"state": DELETED, "record": "", "tree_bytes": 0, "created_at": self._database.now + SECONDS_TO_STORE}
        with self._database.writing() as connection:
            if is_in_time := bool(connection.execute(self._delete_upload, {"model": model_id}).rowcount):
                connection.execute(models.insert().values(id=model_id, **deleted))
        return is_in_time

    def uploads(self) -> list[UploadRow]:
        query = sql.select(uploads.c.model_id, uploads.c.owner, uploads.c.ends_at < self._database.now)
        with self._database.reading() as connection:
            return [UploadRow._make(row) for row in connection.execute(query)]

    def add(
        self,
        record: ModelRecord,
        key: RequestKey | None,
        job: tuple[Mapping[str, Any], int] | None = None,
        *,
        started: bool = False,
    ) -> None:
        """End an upload with its model. `job` is a request and its memory, leased to this replica if `started`."""
        model = {"id": record.id, **model_columns(record)}
        model |= {"request_key": key and key.key, "request_digest": key and key.request}
        with self._database.writing() as connection:
            if job is not None and not started:
                connection.execute(revision.select().with_for_update())  # so that two can't both take the last place
                self._check_room(connection)
            if not connection.execute(self._delete_upload, {"model": record.id}).rowcount:
                raise UnavailableError("storage_unavailable", "Storing the table took too long. Try again.")
            connection.execute(self._insert_model, model)
            if job is not None:
                row = {"model_id": record.id, "kind": record.kind, "queued_at": model["created_at"], "progress": 0.0}
                row |= {"request": json.dumps(job[0]), "memory_bytes": job[1], "attempts": int(started)}
                connection.execute(self._insert_leased if started else jobs.insert(), row)

    def adopt(self, record: ModelRecord) -> bool:
        """Add a finished model that was found in the store. False if it has got a row meanwhile."""
        with self._database.writing() as connection:
            connection.execute(revision.select().with_for_update())
            connection.execute(self._delete_upload, {"model": record.id})
            if is_new := connection.scalar(sql.select(models.c.id).where(models.c.id == record.id)) is None:
                connection.execute(self._insert_model, {"id": record.id, **model_columns(record)})
        return is_new

    def rows(self) -> list[JobRow]:
        """Every unfinished job, oldest first."""
        columns = jobs.c["model_id", "kind", "memory_bytes", "attempts", "owner"]
        query = sql.select(*columns, jobs.c.lease_ends_at < self._database.now).order_by(jobs.c.queued_at)
        with self._database.reading() as connection:
            return [JobRow._make(row) for row in connection.execute(query)]

    def claim(self, seen: JobRow) -> tuple[ModelRecord, dict[str, Any]] | None:
        """Take the lease, as one more attempt. Returns the record and the request, unless another was quicker."""
        unchanged = sql.and_(
            jobs.c.model_id == seen.model_id, jobs.c.attempts == seen.attempts, jobs.c.owner == seen.owner
        )
        if seen.expired:
            unchanged &= jobs.c.lease_ends_at < self._database.now
        # A replica that hangs while it has the row locked must not make this one hang too.
        free = sql.select(jobs.c.model_id).where(unchanged).with_for_update(skip_locked=True).correlate(None)
        change = (
            jobs.update()
            .where(jobs.c.model_id.in_(free))
            .values(attempts=seen.attempts + 1, progress=0.0, **self._leased)
        )
        with self._database.writing() as connection:
            request = connection.execute(change.returning(jobs.c.request)).scalar()
            return None if request is None else (find(connection, seen.model_id), json.loads(request))

    def renew(self, progress: Mapping[str, float]) -> list[str]:
        """Extend these jobs' leases and store their progress. Returns the ids whose lease is gone."""
        lost = []
        with self._database.writing() as connection:
            for model_id, fraction in progress.items():
                change = jobs.update().where(jobs.c.model_id == model_id, self._owned)
                if not connection.execute(change.values(progress=fraction, **self._leased)).rowcount:
                    lost.append(model_id)
        return lost

    def hand_back(self, model_ids: Collection[str]) -> None:
        """Put jobs back in the queue, without counting the attempt."""
        change = jobs.update().where(jobs.c.model_id.in_(model_ids), self._owned)
        with self._database.writing() as connection:
            connection.execute(change.values(attempts=jobs.c.attempts - 1, **_UNLEASED))

    def finish(self, record: ModelRecord) -> bool:
        """Record a ready or failed model. False, with nothing done, if the lease is gone."""
        columns = model_columns(record)
        with self._database.writing() as connection:
            if not connection.execute(self._delete_owned, {"model": record.id}).rowcount:
                return False
            connection.execute(self._update_model, {"model": record.id, **columns})
        return True

    def _check_room(self, connection: sql.Connection) -> None:
        n_queued = connection.execute(sql.select(sql.func.count()).where(jobs.c.owner.is_(None))).scalar_one()
        if n_queued >= self._max_queued:
            raise BusyError(
                "queue_full",
                f"The queue is at its limit of {self._max_queued} waiting jobs (WOODLOT_MAX_QUEUED_JOBS). "
                "Try again when some have finished.",
            )
