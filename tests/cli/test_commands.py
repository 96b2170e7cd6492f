"""The command as a user runs it. Its URL is always that of a server or a closed port that the test owns."""

import contextlib
import io
import json
import os
import pty
import re
import socket
import subprocess
import sys

import pandas as pd
import pytest

from tests.support.server import PENGUINS, ROOT

COMMAND = [sys.executable, "-m", "woodlot.cli"]
AWKWARD = "[red]\x1b]0;x\x07:smile:\u202e"
AWKWARD_SPELLED = r"[red]\x1b]0;x\x07:smile:\u202e"


def environment(url, **settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("WOODLOT_")}
    return inherited | {"PYTHONPATH": str(ROOT), "WOODLOT_URL": url, "TERM": "xterm", "COLUMNS": "200"} | settings


@pytest.fixture
def woodlot(server, tmp_path):
    def run(*arguments, exit_code=0, stdin="", **settings):
        result = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            cwd=tmp_path,
            env=environment(server.url, **settings),
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert result.returncode == exit_code, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run


def in_terminal(server, *arguments):
    screen, terminal = pty.openpty()
    output = b""
    with subprocess.Popen([*COMMAND, *arguments], env=environment(server.url), stdout=terminal, stderr=terminal):
        os.close(terminal)
        with contextlib.suppress(OSError):  # Linux's way to say that the other end has closed
            while chunk := os.read(screen, 4096):
                output += chunk
    os.close(screen)
    return output.decode()


def test_train_summarizes_and_sets_an_alias(woodlot, client):
    summary = woodlot("train", PENGUINS, "-t", "species", "--trees", 20, "--alias", "from-cli").stdout
    model = client.get("/models/from-cli").json()
    client.delete("/aliases/from-cli")
    error = model["expected_error"]["value"]
    for fact in [model["id"], "penguins.csv", "Gentoo", "344 rows", "20 trees", f"{error:.1%}"]:
        assert fact in summary
    assert re.search(r"Aliases +from-cli", summary)
    importance = next(line for line in summary.splitlines() if line.startswith("Importance"))
    assert "bill_length_mm" in importance
    assert "year" not in importance


def test_train_waits_for_the_job_and_passes_any_option(woodlot):
    arguments = ["--target", "body_mass_g", "--ignore", "sex,island", "-s", "max_depth=2", "-s", "wait=0", "--json"]
    model = json.loads(woodlot("train", "-", *arguments, stdin=PENGUINS.read_text()).stdout)
    assert (model["status"], model["params"]["max_depth"]) == ("ready", 2)
    assert not {"sex", "island"} & {feature["name"] for feature in model["features"]}
    assert model["id"] in woodlot("models").stdout
    woodlot("delete", model["id"])
    assert model["id"] not in [item["id"] for item in json.loads(woodlot("models", "--json").stdout)["items"]]


def test_predict_gives_the_same_rows_in_each_format(woodlot, penguins, tmp_path):
    table = PENGUINS.read_text().replace("Dream", "Atlantis")
    printed = woodlot("predict", penguins["id"], "-", stdin=table)
    assert "island" in printed.stderr
    expected = json.loads(woodlot("predict", penguins["id"], "-", "--json", stdin=table).stdout)["predictions"]
    woodlot("predict", penguins["id"], "-", "-o", "out.parquet", stdin=table)
    for frame in (pd.read_csv(io.StringIO(printed.stdout)), pd.read_parquet(tmp_path / "out.parquet")):
        assert frame["prediction"].tolist() == expected


def test_predict_will_not_overwrite_its_table(woodlot, penguins, tmp_path):
    (tmp_path / "table.csv").write_bytes(PENGUINS.read_bytes())
    woodlot("predict", penguins["id"], "table.csv", "-o", "./table.csv", exit_code=2)
    assert (tmp_path / "table.csv").read_bytes() == PENGUINS.read_bytes()


def test_report_and_export_save_files(woodlot, penguins, tmp_path):
    saved = json.loads(woodlot("report", penguins["id"], "--json").stdout)
    assert "<svg" in (tmp_path / saved["path"]).read_text()
    woodlot("export", penguins["id"], "-o", "forest.onnx")
    assert b"TreeEnsemble" in (tmp_path / "forest.onnx").read_bytes()


def test_a_model_is_judged_retrained_and_compared(woodlot, client, tmp_path):
    birds = pd.read_csv(PENGUINS)
    old, new = birds[birds.island != "Biscoe"], birds[birds.island == "Biscoe"]
    for name, part in {"old": old, "new": new[::2], "test": new[1::2]}.items():
        part.to_csv(tmp_path / name, index=False)
    first = json.loads(woodlot("train", "old", "-t", "body_mass_g", "--preset", "classic", "--json").stdout)["id"]
    error = client.post(f"/models/{first}/evaluate", content=(tmp_path / "test").read_bytes()).json()["rmse"]
    assert f"RMSE {error:,.5g}" in woodlot("evaluate", first, "test").stdout
    assert re.search(r"(?s)Drift +found.*\nflipper_length_mm", woodlot("drift", first, "new").stdout)
    second = json.loads(woodlot("retrain", first, "new", "--append", "--json").stdout)
    assert (second["preset"], second["n_rows"]) == ("classic", old.body_mass_g.count() + new[::2].body_mass_g.count())
    assert f"{second['id']} beats {first}" in woodlot("compare", second["id"], "test", "--against", first).stdout


def test_explain_adds_up_to_the_prediction(woodlot, penguin_mass):
    parts, rows = (
        pd.read_csv(io.StringIO(woodlot(command, penguin_mass["id"], PENGUINS).stdout))
        for command in ("explain", "predict")
    )
    assert parts.sum(axis=1).tolist() == pytest.approx(rows["prediction"].tolist())


def test_a_bundle_is_imported_and_an_alias_moves_to_it(woodlot, train):
    first = train(PENGUINS, target="sex")["id"]
    woodlot("export", first, "-o", "birds.woodlot")
    etag = json.loads(woodlot("alias", "moving", first, "-s", "threshold=0.3", "--json").stdout)["etag"]
    result = woodlot("import", "birds.woodlot", "--alias", "moving", "--json")
    assert "had the threshold 0.3" in result.stderr
    woodlot("alias", "moving", first, "--if-match", etag, exit_code=5)
    assert re.findall(r"\n(\w{24}) ", woodlot("alias", "moving").stdout) == [json.loads(result.stdout)["id"], first]
    assert "moving" in woodlot("alias").stdout
    woodlot("alias", "moving", "--delete")


def test_failures_have_their_own_exit_codes(woodlot):
    assert "species" in woodlot("train", PENGUINS, "-t", "specie", exit_code=5).stderr
    assert json.loads(woodlot("models", "absent", "--json", exit_code=6).stdout)["code"] == "model_not_found"
    assert "absent.csv" in woodlot("train", "absent.csv", "-t", "y", exit_code=2).stderr


def test_with_no_server_it_says_how_to_start_one(woodlot):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = woodlot("models", "--url", f"127.0.0.1:{closed.getsockname()[1]}", exit_code=3)
    assert "woodlot serve" in result.stderr


def test_the_key_comes_from_a_flag_or_the_environment(woodlot, start_server):
    url = start_server(api_key="secret").url
    assert "--key" in woodlot("models", "--url", url, exit_code=4).stderr
    assert "No models yet" in woodlot("models", "--url", url, "--key", "secret").stdout
    assert "No models yet" in woodlot("models", "--url", url, WOODLOT_API_KEY="secret").stdout


def test_a_bad_setting_is_named_without_its_value(woodlot):
    message = woodlot("serve", "--port", 0, exit_code=2, WOODLOT_API_KEY="two words").stderr
    assert "WOODLOT_API_KEY" in message
    assert "two words" not in message


def test_users_text_stays_text_in_a_terminal(server, tmp_path):
    table = tmp_path / "awkward.json"
    table.write_text(json.dumps([{"x": x, "y": AWKWARD if x < 10 else "plain"} for x in range(20)]))
    trained = in_terminal(server, "train", str(table), "-t", "y", "--name", AWKWARD)
    assert "Uploading" in trained
    model_id = trained.split()[-2]
    for output in (trained, in_terminal(server, "models"), in_terminal(server, "predict", model_id, str(table))):
        assert AWKWARD_SPELLED in output
        assert "\x1b]" not in output


def test_help_imports_nothing_heavy():
    result = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], cwd=ROOT, capture_output=True)
    imported = {line.split()[-1] for line in result.stderr.decode().splitlines()}
    assert b"train" in result.stdout
    assert not imported & {"numpy", "httpx", "fastapi", "sqlalchemy", "rich.console"}
