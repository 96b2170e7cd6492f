"""What real clients send, and what happens when they stall or leave."""

import gzip
import http.client
import json
import signal
import socket
import zlib
from contextlib import ExitStack

import httpx
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest

from tests.support.replies import assert_problem, metric, ok, predict
from tests.support.server import PENGUINS, running_server, wait_until
from tests.support.sockets import read_reply, send
from woodlot.limits import MIB

H2C = "\nConnection: Upgrade, HTTP2-Settings\nUpgrade: h2c\nHTTP2-Settings: AAMAAABkAAQCAAAAAAIAAAAA"
ENCODINGS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.fixture(scope="module")
def singles():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 60, (3000, 2)) / 10
    return pd.DataFrame(x.astype(np.float32), columns=["a", "b"]).assign(y=x.sum(axis=1) + rng.normal(size=3000) > 7)


@pytest.fixture(scope="module")
def model(train, singles):
    return train(singles, target="y")


@pytest.fixture(scope="module")
def impatient():
    with running_server(client_timeout_seconds=1.5) as server:
        server.model = server.train({"x": range(40), "y": ["a" * 2000, "b" * 2000] * 20}, target="y")["id"]
        yield server


def test_an_offer_to_upgrade_is_declined_and_the_body_is_kept(server, client, model):
    path, body = f"/models/{model['id']}/predict", b'{"rows": [{"a": 1, "b": 1}], "threshold": 0}'
    expected = client.post(path, content=body).content
    with send(server, f"POST {path}{H2C}", body) as connection:
        assert read_reply(connection) == (200, expected)
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert read_reply(connection)[0] == 200
    with send(server, f"POST {path}{H2C}", length=len(body)) as connection:  # as Java sends it, in two packets
        client.get("/health")
        connection.sendall(body)
        assert read_reply(connection) == (200, expected)
    chunked = client.post(path, content=iter([body]), headers={"Connection": "Upgrade", "Upgrade": "h2c"})
    assert chunked.content == expected


@pytest.mark.parametrize("n_with_head", [0, 10, 500_000])
def test_a_large_body_arrives_whole_and_apart_from_the_next_request(server, client, model, singles, n_with_head):
    path, body = f"/models/{model['id']}/predict", pd.concat([singles] * 40).to_csv(index=False).encode()
    assert len(body) > MIB
    expected = client.post(path, content=iter([body])).content  # in chunks, it takes another way
    with send(server, f"POST {path}", body[:n_with_head], length=len(body)) as connection:
        client.get("/health")
        connection.sendall(body[n_with_head:] + b"POST /none HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\n\r\n?")
        with connection.makefile("rb") as replies:
            assert replies.readline().split()[1] == b"200"
            assert replies.read(int(http.client.parse_headers(replies)["content-length"])) == expected
            assert replies.readline().split()[1] == b"404"


def test_small_predictions_keep_their_order_among_pipelined_requests(server, client, model):
    path = f"/models/{model['id']}/predict"
    bodies = [b'{"rows": [{"a": 1, "b": 1}]}', b"a,b\n5,5\n", b'{"rows": [{"a": 1}]}', b'{"rows": [{"a": 5, "b": 1}]}']
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n%b\r\n%b".encode()
    with send(server, f"POST {path}", bodies[0]) as connection:
        rest = [head % (len(body), b"", body) for body in bodies[1:]]
        connection.sendall(b"".join(rest) + head % (len(bodies[0]), b"Connection: close\r\n", bodies[0]))
        received = b"".join(iter(lambda: connection.recv(1 << 16), b""))
    replies = [reply.partition(b"\r\n\r\n")[2] for reply in received.split(b"HTTP/1.1 ")[1:]]
    assert replies == [client.post(path, content=body).content for body in (*bodies, bodies[0])]


@pytest.mark.parametrize("hosts", [b"", b"Host: localhost\r\n" * 2], ids=["none", "two"])
@pytest.mark.parametrize("body", [b'{"rows": [{"a": 1, "b": 1}]}', b"a,b\n5,5\n"], ids=["at once", "handed over"])
def test_a_small_request_needs_one_host_like_any_other(server, model, hosts, body):
    head = f"POST /models/{model['id']}/predict HTTP/1.1\r\nContent-Length: {len(body)}\r\n".encode()
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        connection.sendall(head + hosts + b"\r\n" + body)
        assert read_reply(connection)[0] == 400


def test_requests_that_come_together_each_get_their_own_reply(server, client, model):
    path = f"/models/{model['id']}/predict"
    bodies = [json.dumps({"rows": [{"a": at / 8, "b": 3}] * (1 if at % 5 else 900)}).encode() for at in range(40)]
    with ExitStack() as stack:
        connections = [stack.enter_context(send(server, f"POST {path}", length=len(body))) for body in bodies]
        server.process.send_signal(signal.SIGSTOP)  # so that it finds them all in one turn of its loop
        try:
            for connection, body in zip(connections, bodies, strict=True):
                connection.sendall(body)
            connections[1].shutdown(socket.SHUT_WR)
            connections[2].close()
        finally:
            server.process.send_signal(signal.SIGCONT)
        del connections[2], bodies[2]
        assert list(map(read_reply, connections)) == [(200, client.post(path, content=body).content) for body in bodies]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_an_encoded_body_is_read_as_a_plain_one(client, model, encoding):
    path, tensor = f"/models/{model['id']}/predict", {"name": "x", "datatype": "FP64", "shape": [1, 2], "data": [1, 1]}
    for plain in [
        client.build_request("POST", path, json={"rows": [{"a": 1, "b": 1}], "threshold": 0}),
        client.build_request("POST", path, files={"file": b"a,b\n1,1\n"}, data={"threshold": "0"}),
        client.build_request("POST", f"/v2/models/{model['id']}/infer", json={"inputs": [tensor]}),
        client.build_request("POST", f"/models/{model['id']}/grow", json={"n_estimator": 1}),
    ]:
        headers = {"Content-Type": plain.headers["content-type"], "Content-Encoding": encoding}
        encoded = client.post(plain.url, content=ENCODINGS[encoding](plain.read()), headers=headers)
        assert encoded.content == client.send(plain).content
        assert encoded.is_success or encoded.json()["code"] == "unknown_option"


def test_a_broken_encoding_is_refused(client, model):
    for body in (gzip.compress(b"a,b\n" + b"1,1\n" * 999)[:-12], b"a,b\n1,1\n"):
        reply = client.post(f"/models/{model['id']}/predict", content=body, headers={"Content-Encoding": "gzip"})
        assert_problem(reply, 422, "damaged_file", "Content-Encoding")


@pytest.mark.parametrize("n_rows", [1, 100, 3000])
def test_single_precision_tensors_get_the_answers_of_a_parquet_file(client, model, singles, n_rows):
    x = np.ascontiguousarray(singles[["a", "b"]][:n_rows])
    expected = np.ravel(predict(client, model, singles[:n_rows])["probabilities"]).tolist()
    path, tensor = f"/v2/models/{model['id']}/infer", {"name": "x", "datatype": "FP32", "shape": x.shape}
    head = json.dumps({"inputs": [tensor | {"parameters": {"binary_data_size": x.nbytes}}]}).encode()
    headers = {"Inference-Header-Content-Length": str(len(head)), "Content-Encoding": "deflate"}
    binary = client.post(path, content=zlib.compress(head + x.tobytes()), headers=headers)
    text = client.post(path, json={"inputs": [tensor | {"data": x.ravel().tolist()}]})
    assert ok(binary)["outputs"][1]["data"] == ok(text)["outputs"][1]["data"] == expected
    assert ok(client.get("/v2"))["extensions"] == ["binary_tensor_data"]


@pytest.mark.parametrize("length", [100, 10_000_000])
def test_a_stalled_upload_is_ended(impatient, length):
    with send(impatient, "POST /models?target=y", b"x,y\n", length) as connection:
        status, body = read_reply(connection)
        assert (status, json.loads(body)["code"], connection.recv(1)) == (408, "request_timeout", b"")
    wait_until(lambda: metric(impatient.client, "woodlot_work_bytes") == 0)


def test_a_stalled_head_is_dropped_but_an_idle_connection_is_not(impatient):
    prediction = f"POST /models/{impatient.model}/predict", b'{"rows": [{"x": 1}]}'
    with send(impatient, *prediction) as idle, send(impatient, "GET /health") as stalled:
        assert read_reply(idle)[0] == read_reply(stalled)[0] == 200
        stalled.sendall(b"GET /hea")
        assert stalled.recv(1) == b""
        idle.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert read_reply(idle)[0] == 200


def test_an_unread_reply_holds_its_memory_only_until_the_time_out(impatient):
    with send(impatient, f"POST /models/{impatient.model}/predict", b"x\n" + b"1\n" * 20_000) as connection:
        wait_until(lambda: metric(impatient.client, "woodlot_work_bytes") > 30_000_000)
        wait_until(lambda: metric(impatient.client, "woodlot_work_bytes") == 0)
        with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
            read_reply(connection)


def test_work_stops_when_its_client_leaves(impatient):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((10_000, 9)), columns=list("abcdefghy"))
    model = impatient.train(frame, target="y", n_estimators=20, min_samples_leaf=1)
    with send(impatient, f"POST /models/{model['id']}/explain\nX-Request-ID: left", frame[:5000].to_parquet()):
        wait_until(lambda: metric(impatient.client, "woodlot_computations") == 1)
    (line,) = wait_until(lambda: [line for line in impatient.log().splitlines() if '"left"' in line])
    assert json.loads(line)["status"] == 400  # had it run to its end, this would be 200
    assert metric(impatient.client, "woodlot_computations") == 0


def test_an_upload_that_stalls_through_sigterm_gets_a_503(impatient):
    with send(impatient, "POST /models?target=y", PENGUINS.read_bytes(), 10_000_000) as connection:
        wait_until(lambda: metric(impatient.client, "woodlot_work_bytes"))
        assert impatient.stop() == 0
        status, body = read_reply(connection)
    assert (status, json.loads(body)["code"]) == (503, "server_stopping")


def test_workers_end_with_a_killed_parent(start_server):
    server = start_server(args=["--workers", "2"], max_memory_bytes=8 << 30)
    wait_until(lambda: metric(server.client, "woodlot_workers") == 2)
    assert metric(server.client, "woodlot_work_budget_bytes") < 8 << 30
    children = psutil.Process(server.process.pid).children()
    server.process.kill()

    def has_ended(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(has_ended, children)))
    with pytest.raises(httpx.TransportError):
        server.client.get("/health")
