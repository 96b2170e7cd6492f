"""The three forms of a body, and what is said of a wrong one."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.replies import assert_problem, ok, predict
from tests.support.server import PENGUINS, post_table, running_server, wait_until

CSV = PENGUINS.read_bytes()
OPTIONS = {"target": "species", "n_estimators": 5, "random_state": 1, "max_features": 1.0}
FORM = {"Content-Type": "multipart/form-data; boundary=b"}


def test_every_form_of_body_gives_the_same_model(client, penguin_rows):
    query = OPTIONS | {"ignore": "year,sex"}
    listed = OPTIONS | {"ignore": ["year", "sex"]}
    lines = "\n".join(map(json.dumps, penguin_rows))
    table = {"columns": list(penguin_rows[0]), "rows": [list(row.values()) for row in penguin_rows]}
    replies = [
        post_table(client, "/models", PENGUINS, **listed),
        client.post("/models", params=query, files={"file": CSV}),
        client.post("/models", params=query, files={"file": (None, CSV)}, data={"target": "species"}),
        client.post("/models", params=query, files={"file": (None, gzip.compress(CSV))}),
        client.post("/models", json={"rows": penguin_rows, **listed}),
        client.post("/models", json=table, params=query),
        client.post("/models", content=json.dumps(table | listed).encode("utf-8-sig")),
        client.post("/models", params=query, content=lines),
        client.post("/models", params=query, content=gzip.compress(CSV)),
        client.post("/models", params=query, content=iter([CSV[:100], CSV[100:]])),
        *(
            client.post("/models", params=query, content=CSV, headers={"Content-Type": media_type})
            for media_type in ("application/x-www-form-urlencoded", "application/json", "multipart/form-data")
        ),
    ]
    assert [reply.text for reply in replies if reply.status_code != 201] == []
    assert {reply.json()["params"]["max_features"] for reply in replies} == {5}
    shares = [predict(client, reply.json(), PENGUINS)["probabilities"] for reply in replies]
    assert all(own == shares[0] for own in shares)


def test_large_uploads_take_turns_from_the_disk_and_are_removed(server, client, penguins):
    header, *lines = CSV.splitlines()
    padded = b"\n".join([header + b",note", *(line + b"," + b"x" * 100_000 for line in lines)])
    expected = predict(client, penguins, PENGUINS)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: predict(client, penguins, padded), range(3))) == [expected] * 3
    for content in (padded, iter([padded])):  # only a body of known length may stay in memory
        assert ok(client.post(f"/models/{penguins['id']}/predict", content=content)) == expected
    held = psutil.Process(server.process.pid).memory_maps
    wait_until(lambda: not [each for each in held() if each.path.startswith(str(server.data_dir / "scratch"))])


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({}, "missing_option", ["`target`"]),
        ({"target": "species", "n_estimator": 5}, "unknown_option", ["`n_estimators`"]),
        ({"target": "species", "n_jobs": -1}, "unknown_option", ["WOODLOT_THREADS"]),
        ({"target": "species", "oob_score": True}, "unknown_option", ["always computed"]),
        ({"target": "species", "warm_start": True}, "unknown_option", ["/grow"]),
        ({"target": "species", "n_estimators": 0}, "invalid_option", ["`n_estimators`", "1"]),
        ({"target": "species", "criterion": "gain"}, "invalid_option", ["`criterion`", "gain_ratio"]),
        ({"target": "species", "wait": -1}, "invalid_option", ["`wait`"]),
    ],
)
def test_wrong_options_are_named_wherever_they_are_given(client, penguin_rows, options, code, words):
    assert_problem(post_table(client, "/models", PENGUINS, **options), 422, code, *words)
    assert_problem(post_table(client, "/models", penguin_rows, **options), 422, code, *words)
    assert_problem(client.post("/models", content=CSV, params=options), 422, code, *words)


def test_an_option_with_two_values_is_refused(client):
    assert_problem(post_table(client, "/models?target=sex", PENGUINS, target="species"), 422, "conflicting_option")
    assert_problem(client.post("/models?target=sex&target=species", content=CSV), 422, "conflicting_option", "sex")


def test_routes_without_options_refuse_them(client, penguins):
    assert_problem(client.get(f"/models/{penguins['id']}?full=1"), 422, "unknown_option", "no options")
    assert_problem(client.get("/models?limt=1"), 422, "unknown_option", "`limit`")


@pytest.mark.parametrize(
    ("request_parts", "code"),
    [
        ({}, "missing_table"),
        ({"files": {"table": CSV}}, "missing_table"),
        ({"files": [("file", CSV), ("file", CSV)]}, "invalid_form"),
        ({"content": CSV, "headers": FORM}, "invalid_form"),
        (
            {"content": b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n' + CSV, "headers": FORM},
            "invalid_form",
        ),
        ({"content": b'{"rows": [{"species": 1}'}, None),
        ({"content": b'{"rows": [{"species": 1}], "\\ud800": NaN}'}, None),
        ({"content": b'{"rows": ' + b"[" * 5000 + b"]" * 5000 + b"}"}, None),
        ({"content": bytes(range(256))}, None),
    ],
)
def test_a_broken_body_is_a_422(client, request_parts, code):
    assert_problem(client.post("/models?target=species", **request_parts), 422, code)


def test_unknown_routes_and_methods_are_problems(client):
    assert_problem(client.get("/model"), 404, "route_not_found")
    reply = client.patch("/models")
    assert_problem(reply, 405, "method_not_allowed")
    assert reply.headers["allow"] == "GET, HEAD, POST"


def test_limits_are_named():
    with running_server(max_upload_bytes=20_000, max_json_bytes=1000, max_reply_cells=11) as server:
        client, large = server.client, CSV * 2
        model = server.train(PENGUINS, target="species")
        for body in ({"content": large}, {"content": iter([large])}, {"files": {"file": large}}):
            assert_problem(client.post("/models?target=species", **body), 413, "body_too_large", "MAX_UPLOAD_BYTES")

        path, row = f"/models/{model['id']}/predict", [None] * len(model["features"])
        table = {"columns": [feature["name"] for feature in model["features"]]}
        assert len(ok(client.post(path, json=table | {"rows": [row] * 2}))["predictions"]) == 2
        assert_problem(client.post(path, json=table | {"rows": [row] * 3}), 422, "reply_too_large", "MAX_REPLY_CELLS")
        assert_problem(client.post(path, json=table | {"rows": [row] * 99}), 413, "body_too_large", "MAX_JSON_BYTES")
