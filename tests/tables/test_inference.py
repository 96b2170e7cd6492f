"""Targets, and the columns that are used or left out."""

import numpy as np
import pytest

from tests.tables.support import build, parquet, read, refusal
from woodlot.diagnostics.matching import find_copies
from woodlot.limits import Limits
from woodlot.options import check_options
from woodlot.tables.infer.inference import preview_columns
from woodlot.tables.options import ColumnOptions

N_ROWS = 150
NOISE = np.random.default_rng(0).normal(size=N_ROWS).tolist()
SORTED_LABELS = sorted(["a", "b", "c"] * 50)


def with_column(name, cells):
    return {name: list(cells), "noise": NOISE, "y": SORTED_LABELS}


def target_file(cells):
    return "x,y\n" + "".join(f"{row}.5,{cell}\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["b", "a"], ("a", "b")),
        (["TRUE", "false"], (False, True)),
        ([10, 9] * 3, (9, 10)),
        (["1.0", "2.0", "NA"] * 3, (1, 2)),
        (list(range(20)) * 3, tuple(range(20))),
        (["01", "02"], ("01", "02")),
        (["+", "-"], ("+", "-")),
        (["None", "Some"], ("None", "Some")),
        (list(range(21)) * 3, ()),
        ([1, 2, 1, 2, 1], ()),
        ([0.5, 1] * 9, ()),
        (["$100", "$250.50"], ()),
    ],
)
def test_the_task_follows_the_target(cells, classes):
    spec = build(target_file(cells))[0].spec
    assert spec.task == ("classification" if classes else "regression")
    assert repr(spec.classes) == repr(classes)


@pytest.mark.parametrize("classes", [(False, True), (1, 2), ("1", "2"), ("false", "true")])
def test_labels_keep_their_type(classes):
    columns = {"x": NOISE[:6], "y": list(classes) * 3}
    for source in (columns, parquet(columns)):
        assert repr(build(source)[0].spec.classes) == repr(classes)


def test_the_task_can_be_chosen():
    assert build(target_file([0.5, 1.5]), task="classification")[0].spec.classes == (0.5, 1.5)
    assert build(target_file([3] * 9), task="regression")[0].examples.y.tolist() == [3] * 9


@pytest.mark.parametrize(
    ("cells", "options", "code", "named"),
    [
        (["a"] * 4, {}, "one_class", "only one class"),
        ([*range(1000, 1300), "POA"], {}, "invalid_number", "'POA' in row 300"),
        ([f"name {row}" for row in range(30)], {}, "invalid_target", "nearly all distinct"),
        (["", ""], {}, "invalid_target", "empty"),
        ([1.5, "inf"], {}, "infinite_value", "row 1"),
        ([1.5, 1e305], {}, "invalid_target", "Scale"),
        (["2024-01-01", "2024-01-02"], {}, "invalid_target", "dates"),
        (["a", "b"], {"task": "regression"}, "invalid_number", "'a'"),
        (["a", "b", "c"], {"limits": Limits(max_classes=2)}, "too_many_classes", "WOODLOT_MAX_CLASSES"),
    ],
)
def test_bad_targets(cells, options, code, named):
    assert named in refusal(code, build, target_file(cells), **options)


def test_rows_with_no_target_are_left_out_and_keep_their_numbers():
    dataset, warnings = build("x,c,y\n1,u,a\nnote,w,\n,,\n3,v,b\n4,v,\n")
    assert dataset.row_numbers.tolist() == [0, 2]
    assert dataset.spec.features[1].levels == ("u", "v")
    assert "2 rows" in warnings[0]


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("Id", range(1, 151), "row number"),
        ("Unnamed: 0", range(150), "row number"),
        ("index", range(150), "row number"),
        ("X", range(1, 151), "row number"),
        ("PassengerId", range(892, 1042), "identifier"),
        ("order_no", range(5000, 5450, 3), "identifier"),
        ("name", [f"guest {row % 145}" for row in range(150)], "identifier"),
    ],
)
def test_columns_that_name_rows_are_left_out_unless_asked_for(name, cells, reason):
    (ignored,) = build(with_column(name, cells))[0].spec.ignored
    assert (ignored.name, ignored.reason.partition(":")[0]) == (name, reason)
    assert build(with_column(name, cells), features=[name, "noise"])[0].examples.n_features == 2


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("t", range(1_700_000_000, 1_700_000_150)),
        ("year", range(1850, 2000)),
        ("x", range(150)),
        ("humid", range(150)),
        ("index", NOISE),
        ("store_id", [row % 9 for row in range(150)]),
        ("day", [f"{1850 + row}-01-01" for row in range(150)]),
        ("constant", [1] * 150),
    ],
)
def test_informative_columns_are_kept(name, cells):
    assert build(with_column(name, cells))[0].spec.ignored == ()


def test_a_counter_with_no_telling_name_is_kept_with_a_warning_unless_it_is_alone():
    assert "ignore" in build(with_column("flower", range(1, 151)))[1][0]
    dataset, warnings = build({"X": list(range(3000)), "y": ["a", "b"] * 1500})
    assert (dataset.examples.n_features, warnings) == (1, [])


def test_long_columns_of_names_are_left_out():
    columns = {"name": [f"guest {row}" for row in range(2000)], "x": [0.5] * 2000, "y": ["a", "b"] * 1000}
    for source in (columns, parquet(columns)):
        assert [column.name for column in build(source)[0].spec.ignored] == ["name"]


@pytest.mark.parametrize("cell", [None, "", "NA", [1, 2]])
def test_empty_and_nested_columns_are_left_out(cell):
    (ignored,) = build(with_column("void", [cell] * N_ROWS))[0].spec.ignored
    assert ignored.reason.startswith("unsupported" if isinstance(cell, list) else "empty")


def test_ids_weights_and_groups():
    text = "k,w,g,x,z,y\n7,1,b,1,oops,u\n8,0.5,a,2,1,v\n9,0,b,3,2,u\n"
    dataset, _ = build(text, id_column="k", weight_column="w", group_column="g", ignore=["z"])
    assert [feature.name for feature in dataset.spec.features] == ["x"]
    assert [column.name for column in dataset.spec.ignored] == ["k", "w", "g", "z"]
    assert dataset.ids.to_pylist() == [7, 8, 9]
    assert dataset.examples.weights.tolist() == [1, 0.5, 0]
    assert dataset.examples.groups.tolist() == [1, 0, 1]
    assert build(text.replace("7", "07"), id_column="k", features=["x"])[0].ids.to_pylist() == ["07", "8", "9"]


@pytest.mark.parametrize(
    ("options", "code", "named"),
    [
        ({"target": "lable"}, "unknown_column", "Did you mean 'label'?"),
        ({"ignore": ["zzz"]}, "unknown_column", "ignore names 'zzz'"),
        ({"features": ["label"]}, "conflicting_columns", "target and features"),
        ({"features": ["x"], "ignore": ["x"]}, "conflicting_columns", "features and ignore"),
        ({"ignore": ["x", "gap", "zero"]}, "no_features", "listed in ignore"),
        ({"weight_column": "x"}, "invalid_weight", "'-1' in row 1"),
        ({"weight_column": "gap"}, "invalid_weight", "an empty cell"),
        ({"weight_column": "zero"}, "invalid_weight", "is 0"),
        ({"group_column": "gap"}, "invalid_group", "row 1"),
        ({"group_column": "zero"}, "invalid_group", "one value"),
    ],
)
def test_bad_column_options(options, code, named):
    assert named in refusal(code, build, "x,gap,zero,label\n1,1,0,a\n-1,,0,b\n", **{"target": "label"} | options)


def test_a_name_in_another_case_matches_with_a_warning():
    dataset, warnings = build("x,Y\n1,a\n2,b\n")
    assert dataset.spec.target == "y"
    assert "case" in warnings[0]


def copies_in(dataset):
    return find_copies(dataset.examples.x, dataset.examples.y)


def test_copies_share_a_number():
    twice = copies_in(build({"x": NOISE * 2, "y": [*SORTED_LABELS, *SORTED_LABELS[:-1], "a"]})[0])
    assert (twice[:N_ROWS] == twice[N_ROWS:]).tolist() == [True] * 149 + [False]
    assert sorted(set(twice)) == list(range(151))
    assert copies_in(build({"x": NOISE, "y": SORTED_LABELS})[0]) is None


def test_rows_that_share_an_id_are_a_group():
    def groups(ids, **options):
        dataset, _ = build({"k": ids, "g": list("uuvvv"), "x": NOISE[:5], "y": NOISE[5:10]}, id_column="k", **options)
        return dataset.spec.group_column, dataset.examples.groups is not None and dataset.examples.groups.tolist()

    assert groups([7, 8, 7, None, None]) == ("k", [0, 1, 0, 2, 3])
    assert groups([7, 8, 7, 8, 9], group_column="g") == ("g", [0, 0, 1, 1, 1])
    assert groups([7, 8, 7, 8, 9], group_column="none") == groups([1, 2, 3, None, None]) == (None, False)
    assert groups([1, 1, 1, 1, 1]) == (None, False)


def test_the_time_column():
    days = {name: [f"{year}-01-{day}" for day in range(11, 16)] for name, year in (("born", 1950), ("sold", 1970))}
    table = days | {"week": [5, 4, 3, 2, 1], "shop": list("uuvvv"), "y": NOISE[:5]}
    found, named = build(table)[0], build(table, time_column="week", ignore=["week"])[0]
    assert (found.spec.time_column, found.spec.time_is_named, found.times[0]) == ("sold", False, 10 * 86_400)
    assert (named.spec.time_column, named.spec.time_is_named, named.times.tolist()) == ("week", True, table["week"])
    assert build(table, time_column="none")[0].times is build(table, features=["week"])[0].times is None
    assert "'shop'" in refusal("invalid_number", build, table, time_column="shop")


def test_an_unsupervised_table_has_no_target():
    dataset, _ = build("a,b\n1,u\n2,v\n", target=None, task="unsupervised")
    assert (dataset.spec.task, dataset.spec.target, dataset.spec.classes) == ("unsupervised", None, ())
    assert (dataset.examples.y.tolist(), dataset.examples.n_features) == ([0, 0], 2)
    assert refusal("missing_option", check_options, ColumnOptions, {}) == "`target` is required."
    assert "ignore" in refusal("invalid_option", check_options, ColumnOptions, {"task": "unsupervised", "target": "a"})


def test_look_alike_labels_warn():
    assert "'Flat', 'flat', 'flat.'" in build(target_file(["flat", "Flat", "flat.", "house"]))[1][0]


def test_the_preview_never_refuses():
    columns = preview_columns(read("id,x,day,c\n1,1.5,01/02/2024,u\n2,2,01/03/2024,v\n"))
    assert [column.type for column in columns] == [None, "number", None, "category"]
    assert "date_format" in columns[2].note
