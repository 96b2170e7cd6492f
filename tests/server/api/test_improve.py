import numpy as np
import pytest

from tests.support.server import PENGUINS, post_table, wait_until


def improve(client, model, route, **options):
    reply = client.post(f"/models/{model['id']}/{route}", json=options)
    assert reply.status_code == 201, reply.text
    return reply.json()


def wide_table(n_rows, n_columns, n_planted=0):
    x = np.random.default_rng(0).normal(size=(n_rows, n_columns))
    y = np.arange(n_rows) % 2
    planted = [f"g{column}" for column in range(7, 7 + 50 * n_planted, 50)]
    table = {f"g{column}": x[:, column] for column in range(n_columns)}
    return table | {name: table[name] + 1.2 * y for name in planted} | {"y": y}, planted


def names(columns):
    return [column["name"] for column in columns]


def is_flagged(client, model):
    return any("biased low" in warning for warning in client.get(f"/models/{model['id']}/oob").json()["warnings"])


def test_planted_features_are_kept_and_noise_is_dropped(client, train):
    table, planted = wide_table(200, 300, n_planted=5)
    parent = train(table, target="y", n_estimators=100)
    model = improve(client, parent, "select-features", validation_folds=0)
    kept, search = names(model["features"]), model["search"]
    assert set(planted) <= set(kept) and len(kept) <= 75
    assert sorted(kept + names(model["ignored"])) == sorted(names(parent["features"]))
    assert model["parent_id"] == parent["id"] and search["validated_error"] is None
    assert search["steps"][search["best_step"]]["features"] == kept
    assert model["oob"]["error"] == min(step["oob_error"] for step in search["steps"])
    assert [len(search["steps"][end]["features"]) for end in (0, -1)] == [300, 2]

    only_kept = {name: table[name] for name in kept}
    direct = train(only_kept | {"y": table["y"]}, target="y", n_estimators=100)
    ours, theirs = (post_table(client, f"/models/{m['id']}/predict", only_kept).json() for m in (model, direct))
    assert ours["probabilities"] == theirs["probabilities"]


def test_on_noise_the_validated_error_is_at_chance_for_every_descendant(client, train):
    parent = train(wide_table(80, 1000)[0], target="y", n_estimators=100)
    selected = improve(client, parent, "select-features", drop_fraction=0.4)
    assert not is_flagged(client, parent)
    assert client.delete(f"/models/{parent['id']}").status_code == 204
    grown = improve(client, selected, "grow", n_estimators=120)
    tuned = improve(client, grown, "tune", grid={"min_samples_leaf": [1, 3]})
    assert grown["search"]["validated_error"] == selected["search"]["validated_error"]
    for model in (selected, grown, tuned):
        assert model["oob"]["error"] < 0.3
        assert 0.38 < model["search"]["validated_error"] < 0.65
        assert names(model["features"]) == names(selected["features"])
        assert is_flagged(client, model)


@pytest.mark.parametrize("route", ["select-features", "tune"])
def test_repeated_subjects_do_not_flatter_the_validated_error(client, train, route):
    subjects = {name: np.repeat(values, 4) for name, values in wide_table(60, 6)[0].items()}
    parent = train(subjects | {"subject": np.arange(240) // 4}, target="y", group_column="subject")
    assert improve(client, parent, route)["search"]["validated_error"] > 0.3


def test_tuning_needs_no_options(client, penguin_mass):
    reply = client.post(f"/models/{penguin_mass['id']}/tune")
    assert reply.status_code == 201
    model, search = reply.json(), reply.json()["search"]
    best = search["steps"][search["best_step"]]
    assert search["kept_parent"] and best == search["steps"][0] != min(search["steps"], key=lambda step: step["score"])
    assert search["validated_score"] == pytest.approx(search["validated_error"])
    assert search["parent_score"] == pytest.approx(search["validated_score"], rel=0.1)
    assert (
        search["best_params"] == best["params"] == {name: model["params"][name] for name in search["options"]["grid"]}
    )
    assert set(best["params"]) == {"max_features", "min_samples_leaf"}
    assert best["score"] == pytest.approx(model["oob"]["error"])
    assert search["steps"][0]["score"] == pytest.approx(penguin_mass["oob"]["error"])
    assert search["validated_error"] == pytest.approx(best["score"], rel=0.3)


def test_two_classes_are_tuned_for_the_highest_auc(client, train):
    parent = train(wide_table(100, 60, n_planted=2)[0], target="y")
    model = improve(client, parent, "tune", grid={"min_samples_leaf": [90, 2]}, validation_folds=0)
    assert (model["search"]["scoring"], model["search"]["best_params"]) == ("auc", {"min_samples_leaf": 2})
    assert model["search"]["steps"][1]["score"] == pytest.approx(model["oob"]["auc"])


def test_failed_cells_are_recorded(client, penguins):
    grid = {"max_features": [999, "banana", 2], "bootstrap": [False, True]}
    model = improve(client, penguins, "tune", grid=grid, scoring="log_loss", validation_folds=2)
    *failed, best = model["search"]["steps"]
    assert [step["score"] for step in failed] == [None] * 5
    assert "999" in failed[0]["error"] and "max_features" in failed[2]["error"] and "`folds`" in failed[4]["error"]
    assert best == {"params": {"max_features": 2, "bootstrap": True}, "score": model["oob"]["log_loss"], "error": None}
    assert any("5 of the grid's 6 cells" in warning for warning in model["warnings"])


def test_without_rows_out_of_bag_only_folds_can_score(client, train):
    parent = train(PENGUINS, target="species", bootstrap=False, n_estimators=5)
    for route in ("select-features", "tune"):
        reply = client.post(f"/models/{parent['id']}/{route}")
        assert (reply.status_code, reply.json()["code"]) == (409, "no_out_of_bag")
    assert improve(client, parent, "tune", grid={"max_depth": [1, 6]}, folds=3)["params"]["max_depth"] == 6
    assert improve(client, parent, "grow", n_estimators=6)["oob"] is None


@pytest.mark.parametrize("options", [{"target": "body_mass_g"}, {"target": "species", "class_weight": "balanced"}])
def test_growing_equals_training_that_many_from_the_start(client, train, options):
    parent = train(PENGUINS, n_estimators=7, random_state=None, **options)
    grown = improve(client, parent, "grow", n_estimators=20)
    direct = train(PENGUINS, n_estimators=20, random_state=parent["params"]["random_state"], **options)
    assert (grown["params"], grown["oob"]) == (direct["params"], direct["oob"])
    for route in ("oob/predictions", "importance", "importance?method=impurity"):
        assert (
            client.get(f"/models/{grown['id']}/{route}").json() == client.get(f"/models/{direct['id']}/{route}").json()
        )
    assert [step["oob_error"] for step in grown["search"]["steps"]] == [parent["oob"]["error"], direct["oob"]["error"]]
    assert not is_flagged(client, grown)


@pytest.mark.parametrize(
    ("route", "options", "named"),
    [
        ("select-features", {"drop_fraction": 1}, "drop_fraction"),
        ("select-features", {"min_features": 99}, "min_features"),
        ("select-features", {"validation_folds": 1}, "validation_folds"),
        ("select-features", {"validation_folds": 10**18}, "validation_folds"),
        ("select-features", {"validation_folds": 340}, "WOODLOT_MAX_SEARCH_FORESTS"),
        ("tune", {"grid": {"max_dept": [1]}}, "`max_depth`"),
        ("tune", {"grid": {"max_depth": []}}, "max_depth"),
        ("tune", {"grid": {"max_depth": 3}}, "grid"),
        ("tune", {"grid": {}}, "grid"),
        ("tune", {"grid": {"max_depth": [0, -1]}}, "max_depth"),
        ("tune", {"grid": {"max_depth": [1] * 9999, "min_samples_leaf": [1] * 9999}}, "WOODLOT_MAX_SEARCH_FORESTS"),
        ("tune", {"scoring": "auc"}, "regression"),
        ("tune", {"folds": 9999}, "folds"),
        ("grow", {}, "n_estimators"),
        ("grow", {"n_estimators": 30}, "new total"),
        ("grow", {"n_estimators": 10**6}, "WOODLOT_MAX_TREES"),
        ("grow", {"n_estimators": 10**18}, "n_estimators"),
    ],
)
def test_a_bad_request_is_refused_and_stores_nothing(client, penguin_mass, route, options, named):
    before = client.get("/models").json()["total"]
    reply = client.post(f"/models/{penguin_mass['id']}/{route}?wait=0", json=options)
    assert reply.status_code == 422
    assert named in reply.json()["detail"]
    assert client.get("/models").json()["total"] == before


def test_a_search_outlives_its_parent_and_a_crash(start_server, client, penguins):
    options = {"grid": {"n_estimators": [1500, 2000]}, "validation_folds": 3}
    first = start_server(lease_seconds=1)
    parent = first.train(PENGUINS, target="species")
    address = first.client.post(f"/models/{parent['id']}/tune?wait=0", json=options).headers["Location"]
    assert first.client.delete(f"/models/{parent['id']}").status_code == 204
    first.kill()
    second = start_server(first.data_dir)
    wait_until(lambda: second.client.get(address).json()["status"] in ("ready", "failed"))
    assert second.client.get(address).json()["search"] == improve(client, penguins, "tune", **options)["search"]


def test_a_cancelled_search_leaves_nothing_behind(server, client, penguins):
    endless = {"grid": {"n_estimators": [20_000] * 50}, "folds": 5, "wait": 0}
    # More of them than can run at once: the last starts only if cancelling stopped the others.
    for _ in range(3):
        reply = client.post(f"/models/{penguins['id']}/tune", json=endless)
        assert reply.status_code == 202
        address, model_id = reply.headers["Location"], reply.json()["id"]
        wait_until(lambda address=address: client.get(address).json()["progress"] > 0, 20)
        assert client.delete(address).status_code == 204
        assert client.get(address).status_code == 404
        wait_until(lambda model_id=model_id: not list(server.data_dir.rglob(f"*{model_id}*")), 20)
    assert post_table(client, f"/models/{penguins['id']}/predict", PENGUINS).is_success
