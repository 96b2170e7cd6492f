import json

import numpy as np
import pyarrow as pa
import pytest

from woodlot.errors import InvalidInputError
from woodlot.model.operations.replies import PageOptions, row_labels, row_positions
from woodlot.results import Labels, to_json
from woodlot.server.api.replies import json_bytes
from woodlot.tables.dataset import Dataset

DATASET = Dataset(spec=None, examples=None, row_numbers=np.array([0, 2, 5]), ids=pa.array(["a", "c", "f"]))


def test_any_array_becomes_strict_json(tmp_path):
    matrix = np.array([[1.0, np.nan], [np.inf, 4.0]])
    np.save(tmp_path / "mapped.npy", matrix)
    content = {
        "strided": matrix[:, 1],
        "transposed": matrix.T,
        "mapped": np.load(tmp_path / "mapped.npy", mmap_mode="r"),
        "objects": np.array(["a", None], object),
        "scalars": [np.int64(3), np.float64("nan"), np.bool_(True)],
    }
    assert json.loads(to_json(content)) == {
        "strided": [None, 4],
        "transposed": [[1, None], [None, 4]],
        "mapped": [[1, None], [None, 4]],
        "objects": ["a", None],
        "scalars": [3, None, True],
    }


def test_rows_are_found_by_number_and_labelled_with_ids():
    labelled = row_labels(DATASET, row_positions(DATASET, [5, 0]))
    assert json.loads(to_json(labelled)) == {"rows": [5, 0], "ids": ["f", "a"]}


@pytest.mark.parametrize("row", [-1, 1, 6, 10**30])
def test_an_unused_row_number_is_refused(row):
    with pytest.raises(InvalidInputError, match=f"no row {row}"):
        row_positions(DATASET, [0, row])


@pytest.mark.parametrize(("offset", "size", "next_offset"), [(0, 4, 4), (6, 4, None), (8, 2, None), (99, 0, None)])
def test_pages(offset, size, next_offset):
    page = PageOptions(offset=offset, limit=4).page(10)
    assert (page.size, page.fields()) == (size, {"total": 10, "next_offset": next_offset})


@pytest.mark.parametrize("n_rows", [0, 3, 120_001])
def test_json_in_pieces_is_the_same_json(n_rows):
    labels = Labels(["a", "b" * 99], np.arange(n_rows) % 2)
    shares = np.random.default_rng(0).random((n_rows, 3))
    content = {"labels": labels, "outputs": [{"data": labels}, {"data": shares[:, 1]}], 1: shares, "none": {}}
    assert json_bytes(content) == to_json(content)
