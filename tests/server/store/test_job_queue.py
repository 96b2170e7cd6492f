import math
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from tests.support.services import refused
from woodlot.server.store.catalog import Catalog
from woodlot.server.store.job_queue import JobQueue
from woodlot.server.store.records import ModelRecord
from woodlot.server.store.schema import jobs

EXPIRED = -1  # a lease of this length has run out as soon as it is given


def add_job(queue, started=False, **fields):
    fields = {"name": "", "classes": (), "features": (), "ignored": (), "options": {}, "params": {}} | fields
    record = ModelRecord(kind="train", task="regression", target="y", n_rows=1, created_at=datetime.now(UTC), **fields)
    queue.begin_upload(record.id)
    queue.add(record, None, ({"seed": 1}, 100), started=started)
    return record


def ready(record):
    return record.model_copy(update={"status": "ready"})


def test_a_record_comes_back_exactly(database):
    queue = JobQueue(database, "a", 60, 1)
    expected = {"value": 0.1, "std_error": 0.01, "baseline": 1.0, "basis": "out_of_bag", "reason": "", "n_rows": 1}
    figures = {"oob": {"error": math.inf}, "expected_error": expected}
    record = add_job(queue, name="\0'; DROP é", classes=(True, 1, 2.0, "1", 10**30), **figures)
    assert repr(Catalog(database).get(record.id).classes) == repr(record.classes)
    assert Catalog(database).get(record.id) == record


def test_only_one_replica_gets_a_job(database):
    queues = [JobQueue(database, owner, 60, 1) for owner in "abcd"]
    record = add_job(queues[0])
    [seen] = queues[0].rows()
    with ThreadPoolExecutor(4) as pool:
        claims = list(pool.map(lambda queue: queue.claim(seen), queues))
    assert [claim[1] for claim in claims if claim] == [{"seed": 1}]
    assert Catalog(database).get(record.id).status == "training"


def test_a_replica_that_lost_its_lease_publishes_nothing(database):
    silent, other = JobQueue(database, "a", EXPIRED, 1), JobQueue(database, "b", 60, 1)
    record = add_job(silent, started=True)
    [seen] = other.rows()
    assert seen.expired
    assert other.claim(seen)
    assert silent.renew({record.id: 0.5}) == [record.id]
    assert not silent.finish(ready(record))
    assert other.finish(ready(record))
    assert (other.rows(), Catalog(database).get(record.id).status) == ([], "ready")


def test_a_lease_renewed_in_time_is_not_taken(database):
    record = add_job(JobQueue(database, "a", EXPIRED, 1), started=True)
    other = JobQueue(database, "b", 60, 1)
    [seen] = other.rows()
    assert JobQueue(database, "a", 60, 1).renew({record.id: 0.25}) == []
    assert other.claim(seen) is None
    assert Catalog(database).get(record.id).progress == 0.25


def test_an_upload_is_added_or_abandoned_but_never_both(database, monkeypatch):
    queue = JobQueue(database, "a", 60, 9)
    assert not queue.abandon_upload(add_job(queue).id)
    begin = queue.begin_upload
    monkeypatch.setattr(queue, "begin_upload", lambda model_id: (begin(model_id), queue.abandon_upload(model_id)))
    with refused("storage_unavailable"):
        add_job(queue)
    assert (len(queue.rows()), queue.uploads()) == (1, [])


def test_the_queue_limit_holds_under_a_rush(database):
    queue = JobQueue(database, "a", 60, 3)
    with ThreadPoolExecutor(8) as pool:
        tries = [pool.submit(add_job, queue) for _ in range(8)]
    assert sum(attempt.exception() is None for attempt in tries) == len(queue.rows()) == 3
    with refused("queue_full"):
        queue.check_room()


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_a_replica_that_hangs_in_a_transaction_holds_up_no_other(database):
    add_job(JobQueue(database, "a", EXPIRED, 1), started=True)
    other = JobQueue(database, "b", 60, 1)
    with database.writing() as hanging:
        hanging.execute(jobs.delete())
        assert other.claim(other.rows()[0]) is None
