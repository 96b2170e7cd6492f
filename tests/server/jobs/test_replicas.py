import asyncio
from asyncio import run

import pytest

from tests.support.postgres import postgres_database
from tests.support.server import wait_until
from tests.support.services import (
    BACKENDS,
    Gate,
    database_url,
    finish,
    refused,
    running_services,
    stored_files,
    submit,
    trained,
)


@pytest.fixture(params=BACKENDS)
def replicas(request, tmp_path):
    with (
        database_url(request.param) as url,
        running_services(tmp_path, database_url=url) as one,
        running_services(tmp_path, database_url=url) as other,
    ):
        yield one, other


def test_replicas_follow_aliases_and_deletes(replicas, tmp_path):
    one, other = replicas
    old, new = trained(one), trained(one)
    run(one.set_alias("live", old.id))
    assert run(other.load("live")).id == old.id
    with refused("model_aliased"):
        run(other.delete(old.id))

    run(one.set_alias("live", new.id))
    assert one.peek("live").id == new.id
    run(one.delete(old.id))
    assert one.peek(old.id) is None
    wait_until(lambda: other.peek(old.id) is None)
    assert run(other.load("live")).id == new.id
    assert [(alias.alias, alias.model_id) for alias in run(other.aliases())] == [("live", new.id)]

    run(other.delete_alias("live"))
    run(other.delete(new.id))
    wait_until(lambda: one.peek("live") is None and one.peek(new.id) is None)
    assert (stored_files(tmp_path), one.counters().cache_bytes) == ([], 0)


def test_an_alias_always_answers_while_its_models_come_and_go(replicas):
    one, other = replicas

    def replace_models():
        for _ in range(8):
            old = run(one.get("live"))
            run(one.set_alias("live", trained(one).id))
            run(one.delete(old.id))

    async def serve():
        replacing, seen = asyncio.create_task(asyncio.to_thread(replace_models)), set()
        while not replacing.done():
            seen |= {loaded.id for loaded in await asyncio.gather(one.load("live"), other.load("live"))}
        await replacing
        return seen

    run(one.set_alias("live", trained(one).id))
    assert len(run(serve())) > 1


def test_odd_names_are_refused_or_not_found(replicas):
    one, _ = replicas
    record = trained(one)
    for name in ["", "a b", "../x", "a\0", "a\n", "é", "x" * 129, "0" * 24]:
        with refused("invalid_alias"):
            run(one.set_alias(name, record.id))
        with refused("model_not_found"):
            run(one.load(name))
        with refused("alias_not_found"):
            run(one.delete_alias(name))


def test_a_serving_replica_runs_no_job_and_loads_its_aliases_ahead(tmp_path):
    with running_services(tmp_path, role="serve") as serving:
        record = submit(serving)
        assert run(serving.wait(record, 0.05)).status == "queued"
        with running_services(tmp_path) as training:
            assert finish(serving, record).status == "ready"
            run(training.set_alias("live", record.id))
        wait_until(lambda: serving.peek("live"))
        assert serving.counters().jobs_finished["ready"] == 0
    with running_services(tmp_path, role="serve") as cold:
        wait_until(lambda: cold.checks()["aliases"])
        assert cold.peek("live").id == record.id


def test_a_delete_on_one_replica_cancels_the_job_on_another(tmp_path):
    with running_services(tmp_path, Gate().trainer, lease_seconds=0.4) as one:
        record = submit(one)
        with running_services(tmp_path, Gate().trainer) as other:
            run(other.delete(record.id))
        wait_until(lambda: one.counters().jobs_finished["cancelled"])
        assert stored_files(tmp_path) == []


@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(path.read_bytes()[:-1]), lambda path: path.unlink()])
def test_damaged_files_are_named_and_spare_what_does_not_need_them(tmp_path, damage):
    with running_services(tmp_path) as services:
        bad_forest, bad_table = trained(services), trained(services)
        damage(tmp_path / "models" / bad_forest.id / "forest.arrays")
        damage(tmp_path / "models" / bad_table.id / "table.arrays")
        assert run(services.load(bad_forest.id)).forest.n_trees == 10
    with running_services(tmp_path) as services:
        with refused("model_damaged") as caught:
            run(services.set_alias("live", bad_forest.id))
        assert bad_forest.id in caught.value.detail
        assert str(tmp_path) not in caught.value.detail
        loaded = run(services.load(bad_table.id))
        with refused("model_damaged"):
            run(services.offload(lambda: loaded.dataset))
        for record in (bad_forest, bad_table):
            run(services.delete(record.id))
        assert stored_files(tmp_path) == []


def test_loaded_models_and_running_jobs_sit_out_a_database_outage(tmp_path):
    gate = Gate()
    with (
        postgres_database() as database,
        running_services(tmp_path, gate.trainer, database_url=database.url) as services,
    ):
        gate.opened.set()
        run(services.set_alias("live", trained(services).id))
        gate.opened.clear()
        running = submit(services)
        with database.outage():
            wait_until(lambda: not services.checks()["database"])
            assert run(services.load("live")).dataset.examples.n_rows == 60
            with refused("database_unavailable"):
                run(services.page(0, 10))
            with refused("database_unavailable"):
                submit(services)
            gate.opened.set()
            assert run(services.wait(running, 0.2)).status == "training"
        assert finish(services, running).status == "ready"
        wait_until(lambda: all(services.checks().values()))
        assert run(services.page(0, 10))[1] == len(list(tmp_path.glob("models/*/"))) == 2
