"""Rows that are added to a stored table."""

from dataclasses import replace

import numpy as np
import pytest

from tests.tables.support import LIMITS, build, read, refusal
from woodlot.tables.encode.appending import append_table

HEADER = "k;g;w;week;size;colour;grade;day;y\n"
OLD = "1;b;1;1;1,5;red;1;25/01/2024;5\n2;c;2;2;;NULL;2;26/01/2024;6\n3;b;1;3;2,5;;2;27/01/2024;5\n"
NEW = "4;a;3;4;1,250;blue;10;01/02/2024;4\n5;c;1;5;3;red;1;;\n1;c;1;6;3;red;1;;6\n"
ROLES = {"id_column": "k", "weight_column": "w", "column_types": {"grade": "category"}}


@pytest.mark.parametrize(
    "options",
    [
        {"task": "classification", "group_column": "g", "time_column": "none"},
        {"task": "regression", "time_column": "week", "ignore": ["week"]},
        {"task": "unsupervised", "target": None, "time_column": "day"},
    ],
)
def test_appending_gives_what_the_whole_file_gives(options):
    stored, whole = (build(HEADER + rows, **ROLES, **options)[0] for rows in (OLD, OLD + NEW))
    joined, _ = append_table(stored, read(HEADER + NEW), LIMITS)
    assert joined.spec == whole.spec
    for name in ("x", "y", "weights", "groups"):
        np.testing.assert_array_equal(getattr(joined.examples, name), getattr(whole.examples, name))
    for name in ("row_numbers", "ids", "times"):
        np.testing.assert_array_equal(getattr(joined, name), getattr(whole, name))


def test_groups_that_were_stored_without_labels_stay_apart():
    stored = replace(build(HEADER + OLD, group_column="g")[0], group_labels=None)
    assert append_table(stored, read(HEADER + NEW), LIMITS)[0].examples.groups.tolist() == [2, 3, 2, 0, 1]


def test_the_new_rows_need_every_column():
    stored, _ = build(HEADER + OLD, **ROLES)
    assert "'w'" in refusal("missing_column", append_table, stored, read(HEADER.replace("w;", "v;") + NEW), LIMITS)
