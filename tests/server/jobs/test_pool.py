import asyncio
import threading

import orjson
import pytest

from woodlot.cache import Cache
from woodlot.limits import GIB, MIB, claim_memory
from woodlot.server.jobs.memory import MemoryBudget, MemorySettings
from woodlot.server.jobs.pool import WorkPool
from woodlot.server.jobs.stopping import StopSignal


class ClientLeftError(Exception):
    pass


@pytest.fixture
def pool():
    pool = WorkPool(MemoryBudget(100 * MIB), 1, 1)
    yield pool
    pool.close()
    assert (pool.budget.n_taken, pool.n_computations) == (0, 0)


async def request(pool, stop, call):
    with pool.request(stop):
        return await call()


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.001)


def test_workers_divide_the_memory():
    one, four = (MemorySettings(max_memory_bytes=16 * GIB, workers=workers) for workers in (1, 4))
    for name in ("max_work_bytes", "max_cache_bytes", "max_training_bytes"):
        assert getattr(four, name) == pytest.approx(getattr(one, name) / 4, rel=0.01)
    assert one.max_training_bytes < one.max_work_bytes < 16 * GIB - one.max_cache_bytes
    assert MemorySettings(max_cache_bytes=5, workers=4).max_cache_bytes == 5


def test_work_waits_for_the_memory_that_a_job_holds_but_small_work_does_not(pool):
    tries = []

    def large():
        tries.append(pool.budget.n_taken)
        orjson.dumps(object(), lambda _: claim_memory("cells", 51 * MIB))  # which wraps what the claim raises
        return pool.budget.n_taken

    async def main():
        assert pool.budget.try_take(100 * MIB)
        waiting = asyncio.create_task(request(pool, StopSignal(), lambda: pool.run(large)))
        await until(lambda: tries)
        await request(pool, StopSignal(), lambda: pool.run(lambda: claim_memory("cells", 1000)))
        await asyncio.sleep(0.05)
        assert not waiting.done()
        pool.budget.give_back(100 * MIB)
        assert await waiting == 50 * MIB

    asyncio.run(main())
    assert tries == [100 * MIB, 50 * MIB]


@pytest.mark.parametrize("second_stays", [True, False])
def test_shared_work_stops_when_its_last_client_leaves(pool, second_stays):
    cache, first, second, runs, finish = Cache(), StopSignal(), StopSignal(), [], threading.Event()

    def compute():
        runs.append(1)
        while not finish.wait(0.001):
            first.check()
        return "value"

    async def main():
        calls = [request(pool, stop, lambda: pool.compute(cache, "key", compute)) for stop in (first, second)]
        outcomes = asyncio.gather(*calls, return_exceptions=True)
        await until(lambda: runs)
        first.set(ClientLeftError())
        await asyncio.sleep(0.05)
        assert pool.n_computations == 1
        finish.set() if second_stays else second.set(ClientLeftError())
        return await outcomes

    outcomes = asyncio.run(main())
    assert len(runs) == 1
    assert outcomes == ["value"] * 2 if second_stays else set(map(type, outcomes)) == {ClientLeftError}


def test_queued_work_whose_client_left_never_starts(pool):
    finish, leaving, runs = threading.Event(), StopSignal(), []

    async def main():
        running = asyncio.create_task(request(pool, StopSignal(), lambda: pool.offload(finish.wait)))
        queued = asyncio.create_task(request(pool, leaving, lambda: pool.offload(lambda: runs.append(1))))
        await until(lambda: pool.n_computations == 2)
        leaving.set(ClientLeftError())
        with pytest.raises(ClientLeftError):
            await queued
        finish.set()
        await running

    asyncio.run(main())
    assert not runs
