import asyncio
import threading
from asyncio import run
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse

from tests.support.services import refused, running_services, trained
from woodlot.server.jobs.memory import size_of

BUDGET = 1_000_000


@pytest.fixture
def services(tmp_path):
    limits = {"max_cache_bytes": BUDGET, "max_running_computations": 2, "max_queued_computations": 1}
    with running_services(tmp_path, **limits) as services:
        yield services


@pytest.fixture
def loaded(services):
    return run(services.load(trained(services).id))


def share_of_budget(share):
    return lambda: np.zeros(int(BUDGET * share), np.uint8)


def test_values_that_depend_on_each_other_are_computed_once_in_a_small_pool(services, loaded):
    calls, release = [], threading.Event()

    def base():
        calls.append("base")
        release.wait()
        return 1

    def derived(key):
        calls.append(key)
        return loaded.cache.get("base", base) + 1

    async def ask():
        # Both threads go to values that need the base, while the request for the base itself is still queued.
        asked = [services.compute(loaded, key, lambda key=key: derived(key)) for key in "ab" * 10]
        answers = asyncio.gather(*asked, services.compute(loaded, "base", base))
        await asyncio.sleep(0.02)
        with refused("server_busy"):
            await services.offload(int)
        release.set()
        return await answers

    assert run(ask()) == [2] * 20 + [1]
    assert sorted(calls) == ["a", "b", "base"]


def test_a_failure_is_not_cached_but_none_is(services, loaded):
    with pytest.raises(ZeroDivisionError):
        run(services.compute(loaded, "key", lambda: 1 / 0))
    assert run(services.compute(loaded, "key", lambda: None)) is None
    assert run(services.compute(loaded, "key", lambda: "again")) is None


def test_the_least_recently_used_value_goes_first(services, loaded):
    for key in "abac":
        run(services.compute(loaded, key, share_of_budget(0.4)))
        assert services.counters().cache_bytes <= BUDGET
    assert [loaded.cache.peek(key) is not None for key in "abc"] == [True, False, True]
    assert loaded.dataset.examples.n_rows == 60  # evicted too, and read again


def test_an_evicted_model_is_loaded_again_once(services, loaded):
    other = run(services.load(trained(services).id))
    run(services.compute(other, "key", share_of_budget(2)))
    assert (services.peek(loaded.id), services.peek(other.id)) == (None, other)

    async def rush():
        return await asyncio.gather(*(services.load(loaded.id) for _ in range(10)))

    assert len(set(run(rush()))) == services.counters().cache_loads == 1
    assert services.counters().cache_bytes <= BUDGET


def test_a_large_training_evicts_nothing_and_aliased_models_go_last(services, loaded):
    busy = run(services.load(trained(services).id))
    large = trained(services, n_estimators=4_000)
    assert [services.peek(each.id) for each in (loaded, busy, large)] == [loaded, busy, None]

    run(services.set_alias("live", loaded.id))
    for _ in range(4):
        run(services.load(trained(services, n_estimators=1_000).id))
    assert [services.peek(each.id) for each in (loaded, busy)] == [loaded, None]


def test_sizes_count_what_is_nested():
    @dataclass
    class Holder:
        parts: dict

    array = np.ones(100_000)
    assert size_of(Holder({"a": (array, array[:50_000].copy())})) == pytest.approx(1_200_000, rel=0.01)
    assert size_of(scipy.sparse.csr_array(array[None])) == pytest.approx(1_200_000, rel=0.01)
    assert size_of(array.tolist()) == pytest.approx(3_200_000, rel=0.01)
