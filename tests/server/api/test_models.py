"""Models and aliases."""

import itertools
import threading

import httpx
import numpy as np
import pandas as pd

from tests.support.replies import assert_problem, ok
from tests.support.server import PENGUINS, post_table, wait_until


def test_a_trained_model_describes_itself(client, penguins):
    assert ok(client.get(f"/models/{penguins['id']}")) == penguins
    assert (penguins["name"], penguins["status"], penguins["progress"]) == ("penguins.csv", "ready", 1)
    assert (penguins["task"], penguins["target"], penguins["n_rows"]) == ("classification", "species", 344)
    assert penguins["classes"] == ["Adelie", "Chinstrap", "Gentoo"]
    assert {"name": "sex", "type": "category", "n_missing": 11} in penguins["features"]
    assert penguins["params"].items() >= {"n_estimators": 30, "criterion": "gini", "max_features": 2}.items()
    assert penguins["oob"]["error"] < 0.05
    assert penguins["error"] is None
    assert penguins["size_bytes"] > 0
    assert penguins["created_at"].endswith("Z")
    assert all(seconds >= 0 for seconds in penguins["timings"].values())


def test_a_models_params_train_it_again(client, train):
    first = train(PENGUINS, target="species", random_state=None, class_weight="balanced", max_samples=200)
    assert 0 <= first["params"]["random_state"] < 2**32
    again = train(PENGUINS, **first["params"])
    assert (again["params"], again["oob"]) == (first["params"], first["oob"])


def test_without_waiting_the_reply_says_where_to_poll(client):
    reply = post_table(client, "/models?wait=0", PENGUINS, target="species", n_estimators=2000, name="later")
    assert reply.status_code == 202
    assert reply.json()["status"] in ("queued", "training")
    wait_until(lambda: client.get(reply.headers["location"]).json()["status"] == "ready")
    assert ok(client.get(reply.headers["location"]))["name"] == "later"


def test_a_model_in_training_cannot_be_used_and_can_be_deleted(server, client):
    noise = pd.DataFrame(np.random.default_rng(0).random((20_000, 4)), columns=list("abcy"))
    model = post_table(client, "/models?wait=0", noise, target="y", n_estimators=1000).json()
    path = f"/models/{model['id']}"
    assert_problem(post_table(client, f"{path}/predict", noise[:1]), 409, "model_not_ready")
    assert_problem(client.put("/aliases/early", json={"model_id": model["id"]}), 409, "model_not_ready")
    assert client.get(f"/v2{path}/ready").json() == {"name": model["id"], "ready": False}
    assert client.delete(path).status_code == 204
    assert_problem(client.get(path), 404, "model_not_found")
    wait_until(lambda: not list(server.data_dir.rglob(f"*{model['id']}*")))


def test_a_deleted_model_no_longer_predicts(client, train, penguin_rows):
    path = f"/models/{train(PENGUINS, target='species')['id']}"
    ok(post_table(client, f"{path}/predict", penguin_rows[:1]))
    assert client.delete(path).status_code == 204
    assert_problem(post_table(client, f"{path}/predict", penguin_rows[:1]), 404, "model_not_found")
    assert_problem(client.delete(path), 404, "model_not_found")


def test_a_refused_training_stores_nothing(client):
    total = ok(client.get("/models"))["total"]
    assert_problem(post_table(client, "/models", PENGUINS, target="specie"), 422, None, "species")
    assert_problem(post_table(client, "/models", PENGUINS, target="species", max_features=99), 422, None, "99")
    assert ok(client.get("/models"))["total"] == total


def test_models_are_listed_newest_first_in_pages(client, train):
    older, newer = (train(PENGUINS, target="species", n_estimators=1) for _ in range(2))
    first = ok(client.get("/models?limit=1"))
    second = ok(client.get("/models", params={"limit": 1, "offset": first["next_offset"]}))
    assert first["items"] + second["items"] == [newer, older]
    last = ok(client.get("/models", params={"offset": first["total"] - 1}))
    assert (len(last["items"]), last["next_offset"]) == (1, None)


def test_an_alias_stands_for_its_model_and_protects_it(client, train):
    model = train(PENGUINS, target="species")
    assert ok(client.put("/aliases/kept", json={"model_id": model["id"]}))["model_id"] == model["id"]
    assert ok(client.get("/models/kept"))["id"] == model["id"]
    assert ("kept", model["id"]) in [(item["alias"], item["model_id"]) for item in ok(client.get("/aliases"))["items"]]
    assert_problem(client.delete(f"/models/{model['id']}"), 409, "model_aliased", "kept")
    assert client.delete("/aliases/kept").status_code == 204
    assert_problem(client.get("/models/kept"), 404)
    assert_problem(client.delete("/aliases/kept"), 404, "alias_not_found")
    assert client.delete(f"/models/{model['id']}").status_code == 204


def test_options_alone_come_in_any_form(client, penguins):
    option = {"model_id": penguins["id"]}
    fields = {"model_id": (None, penguins["id"])}
    for form in ({"json": option}, {"params": option}, {"data": option}, {"files": fields}):
        assert ok(client.put("/aliases/any-form", **form))["model_id"] == penguins["id"]
    assert_problem(client.put("/aliases/any-form"), 422, "missing_option", "`model_id`")
    assert_problem(client.put("/aliases/any-form", json=[option]), 422, "invalid_option")
    assert_problem(client.put("/aliases/any-form", content="{"), 422, "invalid_json")
    assert_problem(client.put("/aliases/any-form", json={"model_id": "\0"}), 404, "model_not_found")
    assert client.delete("/aliases/any-form").status_code == 204


def test_no_request_fails_while_an_alias_moves_and_old_models_go(server, client, train, penguin_rows):
    models = [train(PENGUINS, target="species", n_estimators=5)["id"] for _ in range(5)]
    ok(client.put("/aliases/live", json={"model_id": models[0]}))
    replies, done = [], threading.Event()

    def call(rows):
        with httpx.Client(base_url=server.url, trust_env=False) as own:
            while not done.is_set():
                replies.append(own.post("/models/live/predict", json={"rows": rows}))

    callers = [threading.Thread(target=call, args=[rows]) for rows in (penguin_rows[:1], penguin_rows)]
    for caller in callers:
        caller.start()
    try:
        for old, new in itertools.pairwise(models):
            ok(client.put("/aliases/live", json={"model_id": new}))
            assert client.delete(f"/models/{old}").status_code == 204
            wait_until(lambda new=new: replies and replies[-1].json().get("model_id") == new)
    finally:
        done.set()
        for caller in callers:
            caller.join()
    assert {reply.status_code for reply in replies} == {200}
