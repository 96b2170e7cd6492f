import math

import numpy as np
import pytest

from tests.support.examples import make_trained
from woodlot.diagnostics.tree_listing import count_listed, list_tree
from woodlot.diagnostics.tree_text import condition, write_tree
from woodlot.forest.examples import Examples


def path_of(nodes, row):
    """The nodes that a row passes, by the rule that the docs give for reading a listing."""
    path = [nodes[0]]
    while (node := path[-1])["feature"] is not None:
        value, side = row[int(node["feature"][1:])], node["missing"]
        if not math.isnan(value) and node["levels"] is None:
            side = "left" if node["cut"] is None or value <= node["cut"] else "right"
        elif not math.isnan(value) and f"l{int(value)}" in node["levels"]:
            side = "left" if side == "right" else "right"
        path.append(nodes[node[side]])
    return path


def test_the_listing_predicts_as_the_tree_does(varied_model):
    x, nodes = varied_model.dataset.examples.x, list_tree(varied_model, 2).nodes
    outputs = varied_model.forest.part(2, 3).predict(x)
    expected = outputs.argmax(axis=1) if varied_model.spec.classes else outputs[:, 0]
    assert [path_of(nodes, row)[-1]["prediction"] for row in x] == expected.tolist()


def test_each_node_describes_its_in_bag_rows(varied_model):
    examples, nodes = varied_model.dataset.examples, list_tree(varied_model, 2).nodes
    passes = np.zeros((len(nodes), examples.n_rows))
    for number, row in enumerate(examples.x):
        for depth, node in enumerate(path_of(nodes, row)):
            passes[node["id"], number] = 1
            assert node["depth"] == depth
    for node, weights in zip(
        nodes, passes * varied_model.fitting_weights() * varied_model.forest.in_bag[2], strict=True
    ):
        assert (node["n_rows"], node["weight"]) == (np.count_nonzero(weights), pytest.approx(weights.sum()))
        if examples.n_classes:
            shares = np.bincount(examples.y.astype(int), weights) / weights.sum()
            assert node["share"] == pytest.approx(shares.max()) == shares[node["prediction"]]
        else:
            assert node["prediction"] == pytest.approx(np.average(examples.y, weights=weights))


def test_a_depth_limit_keeps_the_top(varied_model):
    whole, top = list_tree(varied_model, 0), list_tree(varied_model, 0, 1)
    assert top.nodes == whole.nodes[:3]
    assert (top.n_nodes, top.depth) == (len(whole.nodes), whole.nodes[-1]["depth"])
    assert count_listed(varied_model.forest, 0, 1) == 3
    assert " ...\n" in write_tree(top)


def test_text():
    x = np.array([[1], [2], [8], [9], [np.nan], [np.nan]])
    examples = Examples(x, np.array([4.0, 4, 10, 10, 4, 4]), 0, np.zeros(1, int))
    listing = list_tree(make_trained(examples, n_estimators=1, bootstrap=False, min_samples_split=2), 0)
    assert write_tree(listing).splitlines() == [
        "all rows: 6 (6 rows)",
        "|  x0 <= 5 or missing: 4 (4 rows) *",
        "|  x0 > 5: 10 (2 rows) *",
    ]


def test_a_split_that_only_sets_missing_values_apart_has_no_cut():
    examples = Examples(np.array([[1], [1], [np.nan], [np.nan]]), np.array([0.0, 0, 1, 1]), 2, np.zeros(1, int))
    root = list_tree(make_trained(examples, n_estimators=1, bootstrap=False), 0).nodes[0]
    assert (root["cut"], condition(root, "left"), condition(root, "right")) == (None, "x0 is present", "x0 is missing")


def test_a_line_break_in_a_name_or_level_stays_on_its_line():
    node = {"feature": "a\nb", "levels": ["c\rd", True], "missing": "right"}
    assert condition(node, "left") == r"'a\nb' in {'c\rd', true}"


def test_a_tree_thousands_deep_prints_in_linear_space(deep_model):
    listing = list_tree(deep_model, 0)
    lines = write_tree(listing).splitlines()
    assert listing.depth == 2999
    assert len(lines) == 5999
    assert max(map(len, lines)) < 200
