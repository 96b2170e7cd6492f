"""Retried requests, retraining, imports, filters and the history of aliases."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.server import PENGUINS, post_table, wait_until

SMALL = {"target": "species", "n_estimators": 5, "min_samples_leaf": 1}


@pytest.fixture
def key():
    return {"Idempotency-Key": secrets.token_hex(8)}


@pytest.fixture
def alias():
    return f"/aliases/a{secrets.token_hex(4)}"


def fault(reply):
    return reply.status_code, reply.json()["code"]


def test_requests_with_one_key_make_one_model_even_at_once(client, key):
    def post(wait=30, table=PENGUINS, **changes):
        return post_table(client, "/models", table, key, name=key["Idempotency-Key"], wait=wait, **SMALL | changes)

    with ThreadPoolExecutor(6) as pool:
        (model_id,) = {reply.json()["id"] for reply in pool.map(post, [0, 1, 30] * 2)}
    assert post().json()["id"] == model_id
    assert client.get("/models", params={"name": key["Idempotency-Key"]}).json()["total"] == 1

    other_table = PENGUINS.read_bytes().replace(b"39.1", b"39.2")
    for reply in (post(n_estimators=6), post(table=other_table)):
        assert fault(reply) == (422, "idempotency_key_reused")
    client.delete(f"/models/{model_id}")
    assert post().json()["id"] != model_id


def test_a_key_is_honoured_when_the_queue_is_full(start_server, key):
    client = start_server(role="serve", max_queued_jobs=1).client
    first, again, other = (post_table(client, "/models", PENGUINS, each, wait=0, **SMALL) for each in (key, key, None))
    assert (first.status_code, again.json(), fault(other)) == (202, first.json(), (429, "queue_full"))
    assert [client.get(f"/models?status={each}").json()["total"] for each in ("queued", "training")] == [1, 0]
    assert client.get("/ready").json()["checks"].keys() == {"kernels", "aliases", "database", "storage", "disk"}


def test_a_key_covers_its_route(client, train, key):
    parents = [train(PENGUINS, **SMALL)["id"] for _ in range(2)]
    first, again, other = (
        client.post(f"/models/{parent}/grow", json={"n_estimators": 7}, headers=key) for parent in parents[:1] + parents
    )
    assert (first.json()["id"], fault(other)) == (again.json()["id"], (422, "idempotency_key_reused"))


def test_retraining_takes_the_parents_options_and_can_append(client, train, key):
    header, *rows = PENGUINS.read_bytes().splitlines(keepends=True)
    earlier, later = b"".join([header, *rows[::2]]), b"".join([header, *rows[1::2]])
    parent = train(earlier, ignore=["island"], max_depth=3, **SMALL)
    path = f"/models/{parent['id']}/retrain"
    alone, again = (post_table(client, path, later, key).json() for _ in range(2))
    direct = train(later, ignore=["island"], max_depth=3, **SMALL)
    assert (alone["id"], alone["parent_id"], alone["options"]) == (again["id"], parent["id"], parent["options"])
    assert (alone["oob"], alone["features"]) == (direct["oob"], direct["features"])

    both = post_table(client, path, later, append=True, n_estimators=6).json()
    assert (both["n_rows"], both["params"]["n_estimators"], both["params"]["max_depth"]) == (len(rows), 6, 3)
    client.delete(f"/models/{parent['id']}")
    assert client.get(f"/models/{both['id']}/oob/predictions").json()["total"] == len(rows)


def test_an_imported_model_has_a_new_id_and_survives_a_restart(client, penguins, start_server, key):
    def answers(client, model_id):
        replies = (post_table(client, f"/models/{model_id}/{route}", PENGUINS) for route in ("predict", "explain"))
        return [reply.json() | {"model_id": None} for reply in replies], client.get(f"/models/{model_id}/oob").json()

    export = f"/models/{penguins['id']}/export?format=woodlot"
    bare, whole = client.get(export).content, client.get(f"{export}&include_table=true").content
    first = start_server()
    replies = [first.client.post("/models/import", content=bare, headers=key) for _ in range(2)]
    replies.append(post_table(first.client, "/models/import", whole, name="whole"))
    without, again, with_table = (reply.json() for reply in replies)
    assert [reply.status_code for reply in replies] == [201] * 3
    assert without == again and without["id"] != without["imported_from"] == penguins["id"]
    assert (without["name"], with_table["name"]) == (penguins["name"], "whole")
    for bad in (bare[:-1], b"{}", PENGUINS.read_bytes()):
        assert fault(first.client.post("/models/import", content=bad)) == (422, "invalid_bundle")
    first.kill()

    other = start_server(first.data_dir).client
    assert other.get("/models").json()["total"] == 2
    assert answers(other, without["id"]) == answers(other, with_table["id"]) == answers(client, penguins["id"])
    assert fault(other.get(f"/models/{without['id']}/proximity")) == (409, "table_not_kept")
    assert fault(other.post(f"/models/{without['id']}/tune")) == (409, "table_not_kept")
    assert other.get(f"/models/{with_table['id']}/proximity").is_success


def test_an_alias_keeps_its_history_and_moves_only_from_the_version_seen(server, client, train, penguins, alias):
    other = train(PENGUINS, **SMALL)
    assert fault(client.put(alias, json={"model_id": other["id"]}, headers={"If-Match": "*"}))[0] == 412
    seen = client.put(alias, json={"model_id": penguins["id"]}).headers["ETag"]
    assert client.get(alias).headers["ETag"] == seen

    def move(_):
        return client.put(alias, json={"model_id": other["id"]}, headers={"If-Match": f'"0", {seen}'}).status_code

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(move, range(4))) == [200, 412, 412, 412]
    name = alias.rpartition("/")[2]
    assert client.get(f"/models/{other['id']}").json()["aliases"] == [name]
    assert [name] in [model["aliases"] for model in client.get("/models?status=ready").json()["items"]]

    assert fault(client.delete(alias, headers={"If-Match": seen})) == (412, "precondition_failed")
    assert client.delete(alias).status_code == 204
    assert fault(client.get(alias)) == (404, "alias_not_found")
    client.put(alias, json={"model_id": other["id"]})
    history = client.get(alias).json()["history"]
    assert [change["model_id"] for change in history] == [other["id"], None, other["id"], penguins["id"]]
    client.delete(alias)

    lines = wait_until(lambda: [json.loads(line) for line in server.log().splitlines() if f'"alias":"{name}"' in line])
    assert [lines[1][field] for field in ("caller", "from", "to")] == ["anonymous", penguins["id"], other["id"]]


def test_an_alias_stores_a_threshold_that_suits_its_model(client, train, penguins, alias):
    rows = [{"x": x, "y": "rare" if x % 5 == 0 else "common"} for x in range(40)]
    two_classes = train(rows, target="y")["id"]
    assert fault(client.put(alias, json={"model_id": penguins["id"], "threshold": 0.2})) == (422, "invalid_option")
    assert client.put(alias, json={"model_id": two_classes, "positive": "neither"}).status_code == 422
    client.put(alias, json={"model_id": two_classes, "threshold": 0.2})
    client.put(alias, json={"model_id": two_classes})
    history = client.get(alias).json()["history"]
    assert [(change["threshold"], change["positive"]) for change in history] == [(None, None), (0.2, "rare")]
    client.delete(alias)
