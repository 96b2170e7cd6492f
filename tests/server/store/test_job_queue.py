import math
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from tests.support.services import refused
from woodlot.server.store.catalog import Catalog
from woodlot.server.store.job_queue import JobQueue
from woodlot.server.store.records import ModelRecord

EXPIRED = -1  # a lease of this length has run out as soon as it is given


def add_job(queue, started=False, **fields):
    fields = {"name": "", "classes": (), "features": (), "ignored": (), "options": {}, "params": {}} | fields
    record = ModelRecord(kind="train", task="regression", target="y", n_rows=1, created_at=datetime.now(UTC), **fields)
    queue.add(record, {"seed": 1}, 100, started=started, place_files=lambda: None)
    return record


def ready(record):
    return record.model_copy(update={"status": "ready"})


def test_a_record_comes_back_exactly(database):
    queue = JobQueue(database, "a", 60, 1)
    record = add_job(queue, name="\0'; DROP é", classes=(True, 1, 2.0, "1", 10**30), oob={"error": math.inf})
    assert repr(Catalog(database).get(record.id).classes) == repr(record.classes)
    assert Catalog(database).get(record.id) == record


def test_only_one_replica_gets_a_job(database):
    queues = [JobQueue(database, owner, 60, 1) for owner in "abcd"]
    record = add_job(queues[0])
    [seen] = queues[0].rows()
    with ThreadPoolExecutor(4) as pool:
        requests = list(pool.map(lambda queue: queue.claim(seen), queues))
    assert [request for request in requests if request] == [{"seed": 1}]
    assert Catalog(database).get(record.id).status == "training"


def test_a_replica_that_lost_its_lease_publishes_nothing(database):
    silent, other = JobQueue(database, "a", EXPIRED, 1), JobQueue(database, "b", 60, 1)
    record, placed = add_job(silent, started=True), []
    [seen] = other.rows()
    assert seen.expired
    assert other.claim(seen)
    assert silent.renew({record.id: 0.5}) == [record.id]
    assert not silent.finish(ready(record), lambda: placed.append("a"))
    assert other.finish(ready(record), lambda: placed.append("b"))
    assert (placed, other.rows(), Catalog(database).get(record.id).status) == (["b"], [], "ready")


def test_a_lease_renewed_in_time_is_not_taken(database):
    record = add_job(JobQueue(database, "a", EXPIRED, 1), started=True)
    other = JobQueue(database, "b", 60, 1)
    [seen] = other.rows()
    assert JobQueue(database, "a", 60, 1).renew({record.id: 0.25}) == []
    assert other.claim(seen) is None
    assert Catalog(database).get(record.id).progress == 0.25


def test_a_model_is_not_ready_unless_its_files_are_in_place(database):
    queue = JobQueue(database, "a", 60, 1)
    record = add_job(queue, started=True)
    with pytest.raises(ZeroDivisionError):
        queue.finish(ready(record), lambda: 1 / 0)
    assert Catalog(database).get(record.id).status == "training"


def test_the_queue_limit_holds_under_a_rush(database):
    queue = JobQueue(database, "a", 60, 3)
    with ThreadPoolExecutor(8) as pool:
        tries = [pool.submit(add_job, queue) for _ in range(8)]
    assert sum(attempt.exception() is None for attempt in tries) == len(queue.rows()) == 3
    with refused("queue_full"):
        queue.check_room()


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_a_replica_that_hangs_in_a_transaction_holds_up_no_other(database):
    hanging, other, claims = JobQueue(database, "a", EXPIRED, 1), JobQueue(database, "b", 60, 1), []
    record = add_job(hanging, started=True)
    assert hanging.finish(ready(record), lambda: claims.append(other.claim(other.rows()[0])))
    assert claims == [None]
