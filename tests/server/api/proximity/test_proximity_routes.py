import numpy as np
import pytest

from tests.support.replies import assert_problem, ok
from tests.support.server import PENGUINS, post_table

ROWS = [row for row in range(60) if row not in (0, 7)]
PAGED = ["proximity", *(f"proximity/{name}" for name in ("neighbors", "outliers", "embedding", "clusters")), "imputed"]
POSTED = ["proximity/neighbors", "proximity/outliers", "impute"]


def ids(rows):
    return [f"c{row}" for row in rows]


@pytest.fixture(scope="module")
def matrix(client, url):
    """Indexed by row number."""
    whole = np.full((60, 60), -1.0)
    whole[np.ix_(ROWS, ROWS)] = ok(client.get(f"{url}/proximity"))["matrix"]
    return whole


@pytest.mark.parametrize("route", PAGED)
def test_pages_join_up(client, url, route):
    whole, first = ok(client.get(f"{url}/{route}")), ok(client.get(f"{url}/{route}?limit=40"))
    second = ok(client.get(f"{url}/{route}?offset={first['next_offset']}"))
    assert (whole["total"], whole["next_offset"], second["next_offset"]) == (58, None, None)
    for name in whole.keys() & {"rows", "ids", "matrix", "neighbors", "scores", "coordinates", "clusters"}:
        assert first[name] + second[name] == whole[name]
    assert ok(client.get(f"{url}/{route}?offset=58"))["rows"] == []


@pytest.mark.parametrize("route", PAGED[:-1])
def test_rows_keep_their_numbers_and_ids(client, url, route):
    reply = ok(client.get(f"{url}/{route}"))
    assert sorted(reply["rows"]) == ROWS
    assert reply["ids"] == ids(reply["rows"])


def test_rows_choose_a_square(client, url, matrix):
    square = ok(client.get(f"{url}/proximity?rows=9,3,59"))
    assert (square["rows"], square["columns"], square["column_ids"]) == ([9, 3, 59], [9, 3, 59], ids([9, 3, 59]))
    assert square["matrix"] == matrix[np.ix_([9, 3, 59], [9, 3, 59])].tolist()
    assert_problem(client.get(f"{url}/proximity?rows=3,7"), 422, "unknown_row", "7")


def test_neighbours_are_named_by_row_number(client, url, matrix):
    reply = ok(client.get(f"{url}/proximity/neighbors?k=3&rows=59,8"))
    assert reply["rows"] == [59, 8]
    for place, row in enumerate([59, 8]):
        nearest = [other for other in np.argsort(-matrix[row], kind="stable") if other != row][:3]
        assert (reply["neighbors"][place], reply["neighbor_ids"][place]) == (nearest, ids(nearest))
        assert reply["proximities"][place] == matrix[row, nearest].tolist()


def test_a_posted_training_row_finds_itself_and_keeps_its_score(client, url, visits):
    found = ok(post_table(client, f"{url}/proximity/neighbors", visits[10:12], k=100))
    assert (found["rows"], found["ids"], len(found["neighbors"][0])) == ([0, 1], ["c10", "c11"], 58)
    assert found["proximities"][1][found["neighbors"][1].index(11)] == 1
    known = ok(client.get(f"{url}/proximity/outliers"))
    assert known["scores"] == sorted(known["scores"], reverse=True)
    assert (known["sampled"], set(known["n_reference_rows"])) == (False, {29})
    scored = ok(post_table(client, f"{url}/proximity/outliers", visits[10:12]))
    assert scored["scores"] == [known["scores"][known["rows"].index(row)] for row in (10, 11)]
    assert scored["labels"] == ["no", "yes"]


def test_the_map_and_its_clusters_show_the_classes(client, url):
    embedded = ok(client.get(f"{url}/proximity/embedding?dimensions=3"))
    assert (embedded["kind"], np.shape(embedded["coordinates"]), embedded["sampled"]) == ("gap", (58, 3), False)
    found = ok(client.get(f"{url}/proximity/clusters"))
    assert len({(row % 2, cluster) for row, cluster in zip(found["rows"], found["clusters"], strict=True)}) == 2


def test_prototypes_are_in_the_users_terms(client, url):
    healthy, ill = ok(client.get(f"{url}/proximity/prototypes"))["prototypes"]
    assert (healthy["label"], ill["label"], ill["id"], ill["row"] % 2) == ("no", "yes", f"c{ill['row']}", 1)
    fever, ward, seen = ill["features"]
    assert 38 < fever["lower_quartile"] < fever["median"] < fever["upper_quartile"] < 40
    assert ward == {"name": "ward", "mode": "east", "share": 1.0}
    assert seen["median"].startswith("2024-03-1")


def test_regression_has_everything_but_prototypes(client, penguin_mass):
    url = f"/models/{penguin_mass['id']}"
    assert all(len(ok(client.get(f"{url}/{route}"))["rows"]) == 342 for route in PAGED)
    assert all(len(ok(post_table(client, f"{url}/{route}", PENGUINS))["rows"]) == 344 for route in POSTED)
    assert_problem(client.get(f"{url}/proximity/prototypes"), 409, "not_classification")


def test_one_tree_on_two_rows_answers_every_route(client, train):
    table = {"x": [1.5, 2.5], "y": ["a", "b"]}
    url = f"/models/{train(table, target='y', n_estimators=1, max_samples=1)['id']}"
    assert all(len(ok(client.get(f"{url}/{route}"))["rows"]) == 2 for route in PAGED)
    assert all(len(ok(post_table(client, f"{url}/{route}", {"x": [None]}))["rows"]) == 1 for route in POSTED)
    assert len(ok(client.get(f"{url}/proximity/prototypes"))["prototypes"]) == 2
    assert sorted(ok(client.get(f"{url}/proximity?kind=gap"))["matrix"], key=str)[1] == [None, None]


def test_without_bootstrap_the_conflict_names_the_alternative(client, train):
    url = f"/models/{train(PENGUINS, target='species', bootstrap=False)['id']}/proximity"
    for route in ("?kind=oob", "?kind=gap", "/embedding", "/clusters"):
        assert_problem(client.get(url + route), 409, "no_out_of_bag", "kind=all")
    assert ok(client.get(f"{url}/clusters?kind=all"))["kind"] == "all"


@pytest.mark.parametrize(
    "query",
    ["?kind=near", "/neighbors?k=0", "/embedding?dimensions=51", "/embedding?kind=oob", "/clusters?n_clusters=0"],
)
def test_bad_options_are_named(client, url, query):
    assert_problem(client.get(f"{url}/proximity{query}"), 422, "invalid_option", query.split("?")[1].split("=")[0])


def test_a_reply_past_the_limit_is_refused(client, url):
    assert_problem(
        client.get(f"{url}/proximity", params={"rows": ",".join(["1"] * 5_000), "limit": 5_000}),
        422,
        "reply_too_large",
        "`limit`",
    )
