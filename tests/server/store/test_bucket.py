from asyncio import run
from contextlib import closing

import pytest

from tests.support.postgres import postgres_database
from tests.support.s3 import ObjectStore
from tests.support.server import wait_until
from tests.support.services import Gate, finish, predictions, refused, running_services, submit, trained
from woodlot.search.options import GrowthOptions
from woodlot.server.settings import Settings
from woodlot.server.store import bucket
from woodlot.server.store.data_folder import DataFolder
from woodlot.server.store.maintenance import move_to_bucket


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with closing(ObjectStore(tmp_path_factory.mktemp("minio"))) as store, pytest.MonkeyPatch.context() as patch:
        for name, value in store.variables.items():
            patch.setenv(name, value)
        yield store


@pytest.fixture
def shared(store):
    with postgres_database() as database:
        yield {"database_url": database.url, "storage_url": store.new_url()}


@pytest.fixture
def folder(tmp_path):
    with closing(DataFolder(tmp_path / "data", 0)) as folder:
        folder.open()
        yield folder


def test_replicas_share_only_a_database_and_a_bucket(shared, tmp_path):
    with (
        running_services(tmp_path / "one", **shared) as one,
        running_services(tmp_path / "other", role="serve", **shared) as other,
    ):
        parent = run(other.load(trained(other).id))
        child = run(other.derive(parent, other.planner(parent).growth(GrowthOptions(n_estimators=12))))
        run(one.delete(parent.id))
        assert finish(other, child).status == "ready"
        assert predictions(other, child.id) == predictions(one, trained(one, n_estimators=12).id)

    (copy,) = tmp_path.glob(f"other/cache/{child.id}/forest.arrays")
    copy.write_bytes(b"a damaged copy")
    with running_services(tmp_path / "other", **shared) as other:
        assert run(other.load(child.id)).forest.n_trees == 12
        wait_until(lambda: not list(tmp_path.glob(f"other/cache/{parent.id}")))
    assert not list(tmp_path.glob("*/models"))


def test_an_outage_refuses_what_needs_the_bucket_and_loses_no_job(store, shared, tmp_path):
    with running_services(tmp_path / "earlier", **shared) as services:
        cold, loaded = trained(services), trained(services)
    gate = Gate()
    with running_services(tmp_path / "later", gate.trainer, max_running_jobs=1, **shared) as services:
        expected = predictions(services, loaded.id)
        jobs = [submit(services), submit(services)]
        with store.outage():
            gate.opened.set()
            assert predictions(services, loaded.id) == expected
            with refused("storage_unavailable"):
                run(services.load(cold.id))
            with refused("storage_unavailable"):
                submit(services)
            wait_until(lambda: not services.checks()["storage"])
        assert [finish(services, job).status for job in jobs] == ["ready", "ready"]
        assert predictions(services, cold.id) == expected
        assert run(services.page(0, 10, "ready"))[1] == run(services.page(0, 10))[1] == 4


def test_a_silent_or_absent_bucket_is_unavailable(store, folder, monkeypatch, tmp_path):
    monkeypatch.setattr(bucket, "SILENT_SECONDS", 0.05)
    with store.silence(), refused("storage_unavailable"):
        bucket.BucketStore(store.new_url(), folder, 1).get("a/b")
    with refused("storage_unavailable"), running_services(tmp_path, storage_url="s3://absent"):
        pass


def test_the_least_recently_used_copies_make_room(store, folder, monkeypatch, tmp_path):
    monkeypatch.setattr(bucket, "_IN_USE_SECONDS", -1)
    blobs = bucket.BucketStore(store.new_url(), folder, 25)
    for name in "abc":
        (tmp_path / name).write_text(name * 10)
        blobs.put(f"{name}/file", tmp_path / name)
    assert [blobs.get(f"{name}/file").read_text() for name in "abac"] == [name * 10 for name in "abac"]
    assert sorted(path.name for path in folder.root.glob("cache/*")) == ["a", "c"]


def test_an_installation_moves_to_a_bucket_with_its_queued_jobs(shared, tmp_path):
    settings, local = Settings(data_dir=tmp_path / "old", **shared), {"database_url": shared["database_url"]}
    with running_services(tmp_path / "old", **local) as services:
        record = trained(services)
        expected = predictions(services, record.id)
    with running_services(tmp_path / "old", role="serve", **local) as services:
        queued = submit(services)
        with refused("storage_in_use"):
            move_to_bucket(settings)
    with refused("storage_mismatch"), running_services(tmp_path / "new", **shared):
        pass

    assert move_to_bucket(settings) == 2
    with running_services(tmp_path / "new", **shared) as services:
        assert predictions(services, record.id) == predictions(services, finish(services, queued).id) == expected
    with refused("storage_mismatch"), running_services(tmp_path / "old", **local):
        pass
