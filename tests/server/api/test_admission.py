"""A server with little memory, and requests that are small on the wire."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.replies import assert_problem, metric, ok, predict
from tests.support.server import post_table, running_server, wait_until

MIB = 1 << 20


@pytest.fixture(scope="module")
def server():
    with running_server(max_memory_bytes=600 * MIB) as server:  # 150 MiB for work
        server.model = server.train({"x": range(40), "y": [0.5, 1.5] * 20}, target="y", n_estimators=2)
        server.path = f"/models/{server.model['id']}/predict"
        yield server
        wait_until(lambda: metric(server.client, "woodlot_work_bytes") == 0)


def test_requests_that_fit_only_one_at_a_time_take_turns(server):
    body = gzip.compress(b"x\n" + b"1\n" * 800_000)
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda _: server.client.post(server.path, content=body), range(3)))
    assert [len(ok(reply)["predictions"]) for reply in replies] == [800_000] * 3


def test_what_could_never_fit_is_refused(server):
    for body in (gzip.compress(b"x\n" + b"1\n" * 4_000_000), b'{"columns": ["x"], "rows": [' + b"[1]," * 2_000_000):
        assert_problem(server.client.post(server.path, content=body), 413, "too_large_for_memory", "MAX_MEMORY_BYTES")
    maps = psutil.Process(server.process.pid).memory_maps
    wait_until(lambda: not [each for each in maps() if each.path.startswith(str(server.data_dir / "scratch"))], 10)


def test_long_labels_count_towards_a_reply(server):
    model = server.train({"x": range(40), "y": ["a" * 20_000, "b" * 20_000] * 20}, target="y", n_estimators=2)
    for accept in ("application/json", "text/csv"):
        reply = post_table(
            server.client, f"/models/{model['id']}/predict", b"x\n" + b"1\n" * 50_000, {"Accept": accept}
        )
        assert_problem(reply, 413, "too_large_for_memory")
    small = post_table(server.client, f"/models/{model['id']}/predict", {"x": [1] * 2400})
    assert_problem(small, 413, "too_large_for_memory")


def test_large_json_is_read_by_a_helper_as_small_json_is_read_here(server):
    client, rows = server.client, [{"x": row % 40, "note": "-" * 3000} for row in range(1000)]
    expected = predict(client, server.model, [{"x": row["x"]} for row in rows], missing_values=["3"])
    assert predict(client, server.model, rows, missing_values=["3"]) == expected
    assert psutil.Process(server.process.pid).children()
    assert predict(client, server.model, gzip.compress(json.dumps(rows).encode()), missing_values=["3"]) == expected
    assert_problem(post_table(client, server.path, [*rows, {"x": "soon"}]), 422, None, "row 1000")
    assert_problem(post_table(client, server.path, rows, treshold=1), 422, "unknown_option")

    sparse = [{"x": 1, f"key_{row}": "-" * 800} for row in range(3000)]
    assert_problem(post_table(client, server.path, sparse), 413, "too_large_for_memory")


def test_large_json_is_read_with_the_options_that_a_retraining_inherits(server):
    rows = [{"x": row % 40, "y": row % 7 + 0.5, "note": "-" * 3000} for row in range(1000)]
    parent = server.train(rows[:80], target="y", features=["x"], missing_values=["3"], n_estimators=2)
    child = post_table(server.client, f"/models/{parent['id']}/retrain", rows).json()
    assert child["features"][0]["n_missing"] == 25
