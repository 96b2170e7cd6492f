"""A remote model and a local one take the same calls, and give the same results and errors."""

import inspect
import io
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import woodlot
from tests.support.server import PENGUINS
from woodlot.errors import InvalidInputError, WoodlotError
from woodlot.results import PACKED, Result, from_json
from woodlot.tables.formats.writing import write_csv

OPTIONS = {"n_estimators": 30, "random_state": 0, "id_column": "ring"}
ROWS = object()  # stands for some rows of the table
# A method, its arguments, and some columns of its table, for classes.
CALLS = [
    ("predict", [ROWS], {}, "ring prediction probability_Adelie probability_Chinstrap probability_Gentoo"),
    ("explain", [ROWS], {}, "ring baseline_Adelie baseline_Chinstrap baseline_Gentoo contribution_island_Adelie"),
    ("evaluate", [ROWS], {}, "n_covered error"),
    ("drift", [ROWS], {}, "name distance"),
    ("impute", [ROWS], {}, "species island"),
    ("imputed", [], {"limit": 5}, ""),
    ("oob", [], {}, "n_covered error"),
    ("oob_predictions", [], {"sort": "worst"}, "row ring actual prediction probability_Adelie"),
    ("oob_thresholds", [], {}, "threshold false_positive_rate true_positive_rate precision recall"),
    ("importance", [], {}, "name importance"),
    ("importance", [], {"method": "impurity"}, "name importance"),
    ("partial_dependence", [], {"feature": "island"}, "value prediction_Adelie"),
    ("proximity", [], {"rows": np.array([7, 2])}, "row ring proximity_7 proximity_2"),
    ("neighbors", [], {"k": 1}, "row ring neighbor_1 neighbor_id_1 proximity_1"),
    ("neighbors", [ROWS], {"k": 2}, "row ring neighbor_1 neighbor_2"),
    ("outliers", [], {}, "row ring score label"),
    ("outliers", [ROWS], {}, "row ring score label"),
    ("embedding", [], {}, "row ring axis_1 axis_2"),
    ("clusters", [], {}, "row ring cluster"),
    ("prototypes", [], {}, "label row name"),
    ("tree", [0], {"max_depth": 3}, "id depth"),
]


@pytest.fixture(scope="module")
def twins(remote, birds):
    return {
        target: [where.train(birds[::2], target=target, **OPTIONS) for where in (woodlot, remote)]
        for target in ("species", "body_mass_g")
    }


def outcome(method, /, *arguments, **options):
    try:
        return method(*arguments, **options)
    except WoodlotError as error:
        return type(error), error.code, error.detail.partition(" See ")[0]  # a method, or its route


def assert_same(local, remote):
    if not isinstance(local, Result):
        assert local == remote
        return
    anonymous = {"model_id": None, "against_id": None}
    assert dict(local) | anonymous == dict(remote) | anonymous == from_json(local.to_json()) | anonymous
    tables = [result.to_pandas().drop(columns=list(anonymous), errors="ignore") for result in (local, remote)]
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.parametrize("target", ["species", "body_mass_g"])
@pytest.mark.parametrize(("method", "arguments", "options", "columns"), CALLS, ids=[call[0] for call in CALLS])
def test_results_are_the_same_and_make_tables(twins, birds, target, method, arguments, options, columns):
    arguments = [birds[1::4] if argument is ROWS else argument for argument in arguments]
    local, remote = (outcome(getattr(model, method), *arguments, **options) for model in twins[target])
    assert_same(local, remote)
    if target == "species":
        assert [name for name in remote.to_polars().columns if name in columns.split()] == columns.split()
        assert len(pd.read_csv(io.BytesIO(write_csv(remote.to_arrow())))) == len(local.to_arrow()) > 0


@pytest.mark.parametrize(
    ("form", "n_rows"),
    [
        (lambda _: PENGUINS, 344),
        (lambda _: str(PENGUINS), 344),
        (lambda frame: frame.to_csv().encode(), 20),
        (lambda frame: frame.set_index("year", drop=False).astype({"island": "category"}), 20),
        (lambda frame: frame.assign(sex=[1, "male"] * 10, extra=[[1]] * 20), 20),
        (lambda frame: frame.to_dict("records"), 20),
        (lambda frame: frame.to_dict("list"), 20),
        (pl.from_pandas, 20),
        (pa.Table.from_pandas, 20),
    ],
)
def test_every_form_of_table(twins, birds, form, n_rows):
    local, remote = (model.predict(form(birds[:20]), quantiles=(0.1, 1)) for model in twins["body_mass_g"])
    assert_same(local, remote)
    assert remote.to_pandas()["quantile_1.0"].tolist() == [row[1] for row in local.quantiles]
    assert len(remote.predictions) == n_rows


def test_errors_are_the_same(twins, birds):
    for table, options in [(birds, {"treshold": 1}), (birds, {"quantiles": [0.5]}), (birds[["sex"]], {}), (None, {})]:
        local, remote = (outcome(model.predict, table, **options) for model in twins["species"])
        assert local == remote
        assert local[0] is InvalidInputError


def test_new_models_are_the_same(twins, birds):
    steps = [
        lambda model: model.grow(n_estimators=35),
        lambda model: model.select_features(min_features=6, validation_folds=0),
        lambda model: model.tune("mine", grid={"max_depth": [1, None]}, validation_folds=0),
        lambda model: model.retrain(birds[1::4], append=True),
    ]
    for step in steps:
        children = [step(model) for model in twins["species"]]
        for field in ("params", "features", "n_rows", "name", "id_column", "expected_error"):
            assert getattr(children[0], field) == getattr(children[1], field)
    assert_same(
        *(child.compare(birds[3::4], against=parent) for child, parent in zip(children, twins["species"], strict=True))
    )


def test_a_bundle_moves_either_way(twins, remote, birds, tmp_path):
    local, served = twins["species"]
    local.save(tmp_path / "up.woodlot")
    served.save(tmp_path / "down.woodlot", include_table=True)
    assert_same(local.predict(birds), remote.import_model(tmp_path / "up.woodlot").predict(birds))
    assert_same(woodlot.load(tmp_path / "down.woodlot").outliers(), served.outliers())


def test_a_notebook_shows_the_report(twins):
    for model in twins["species"]:
        assert model._repr_html_().startswith('<iframe sandbox srcdoc="&lt;!')


def test_large_replies_travel_in_binary(twins, birds):
    reply = twins["species"][1].request("POST", "predict", table=birds, headers={"Accept": PACKED})
    assert reply.headers["content-type"] == PACKED
    assert isinstance(twins["species"][1].predict(birds).fields["probabilities"], np.ndarray)


def test_the_methods_have_the_same_arguments():
    """A local method is for users, rather than for the server, if it takes options."""

    def arguments(kind, name):
        return [
            (each.name, each.kind, each.default) for each in inspect.signature(getattr(kind, name)).parameters.values()
        ]

    methods = inspect.getmembers(woodlot.Model, inspect.isfunction)
    names = {name for name, method in methods if "**options" in str(inspect.signature(method)) and name[0] != "_"}
    assert names >= {call[0] for call in CALLS}
    for name in names | {"save", "report"}:
        assert arguments(woodlot.RemoteModel, name) == arguments(woodlot.Model, name), name


def test_every_route_has_a_method(server, monkeypatch):
    """But for the Open Inference Protocol, which has clients of its own, and a browser's session."""
    called = set()

    def note(_, method, *segments, **__):
        called.add((method.lower(), "/" + "/".join(segments)))
        raise ConnectionAbortedError

    monkeypatch.setattr("woodlot.client.connection.Connection.request", note)
    client = woodlot.Client(server.url)
    for owner in (client, woodlot.RemoteModel(client.connection, "{}")):
        for name, method in inspect.getmembers(type(owner), inspect.isfunction):
            parameters = list(inspect.signature(method).parameters.values())[1:]
            for given in ([each.default is each.empty for each in parameters], [True] * len(parameters)):
                arguments = [
                    "{}"
                    for each, on in zip(parameters, given, strict=True)
                    if on and each.kind == each.POSITIONAL_OR_KEYWORD
                ]
                if name[0] != "_" and name not in ("request", "close"):
                    with pytest.raises(ConnectionAbortedError):
                        method(owner, *arguments)
    routes = server.client.get("/openapi.json").json()["paths"]
    wanted = {(verb, re.sub(r"{\w+}", "{}", path)) for path in routes for verb in routes[path]}
    assert called == {(verb, path) for verb, path in wanted if not path.startswith(("/v2", "/session"))}
