"""Targets, and the columns that are used or left out."""

import numpy as np
import pytest

from tests.tables.support import build, parquet, read, refusal
from woodlot.limits import Limits
from woodlot.tables.infer.inference import preview_columns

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


def test_duplicated_rows_warn_unless_grouped_or_bound_to_repeat():
    twice = {"g": list(range(N_ROWS)) * 2, "x": NOISE * 2, "y": SORTED_LABELS * 2}
    (warning,) = build(twice, ignore=["g"])[1]
    assert "150 of 300" in warning
    assert "group_column" in warning
    assert build(twice, group_column="g")[1] == []
    assert build({"x": [True, False] * 75, "y": SORTED_LABELS})[1] == []


def test_look_alike_labels_warn():
    assert "'Flat', 'flat', 'flat.'" in build(target_file(["flat", "Flat", "flat.", "house"]))[1][0]


def test_the_preview_never_refuses():
    columns = preview_columns(read("id,x,day,c\n1,1.5,01/02/2024,u\n2,2,01/03/2024,v\n"))
    assert [column.type for column in columns] == [None, "number", None, "category"]
    assert "date_format" in columns[2].note
