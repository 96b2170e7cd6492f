"""However a table is saved, it trains the same model and gets the same predictions."""

import numpy as np
import pytest

from tests.tables.forms import CLEAN, FORMS, FRAME, N_ROWS, RECORDS
from tests.tables.support import LIMITS, build, encode, read, refusal, to_bytes
from woodlot.tables.encode.encoding import Encoder
from woodlot.tables.formats.reading import read_table
from woodlot.tables.infer.inference import build_dataset
from woodlot.tables.options import ColumnOptions, ReadOptions
from woodlot.tables.spec import TableSpec

CLEAN_SET, CLEAN_WARNINGS = build(CLEAN)
# The clean file's model has learnt nothing that would settle these.
NEEDS_AN_OPTION = {
    **dict.fromkeys(("dates as %d/%m/%Y", "dates as %d-%m-%Y"), ("ambiguous_date", "date_format", "dmy")),
    **dict.fromkeys(
        ("dates as %m/%d/%Y", "dates as %m/%d/%y", "dates as %m/%d/%Y 12:00 AM"),
        ("ambiguous_date", "date_format", "mdy"),
    ),
    "german thousands": ("ambiguous_number", "decimal", ","),
    "tabs and decimal commas": ("ambiguous_number", "decimal", ","),
    "quoted decimal commas": ("ambiguous_number", "decimal", ","),
}


def meaning(spec):
    return spec.task, spec.classes, [(each.name, each.type, each.n_missing, each.levels) for each in spec.features]


def test_the_clean_file():
    spec, x = CLEAN_SET.spec, CLEAN_SET.examples.x
    types = "category datetime number number number number category category"
    assert [feature.type for feature in spec.features] == types.split()
    assert spec.features[0].levels == ("Málaga", "New York, NY", "São Paulo", "Zürich")
    assert (spec.features[6].levels, spec.features[7].levels) == ((False, True), ("00501", "01234", "90210"))
    np.testing.assert_array_equal(x[:, 1], [day.timestamp() for day in FRAME.sold])
    np.testing.assert_array_equal(x[:, 2:7], FRAME.iloc[:, 2:7].astype(float))
    assert x.flags.c_contiguous
    assert CLEAN_WARNINGS == []


@pytest.mark.parametrize("form", FORMS)
def test_every_form_trains_and_predicts_like_the_clean_file(form):
    table = read(FORMS[form]())
    dataset, _ = build_dataset(table, ColumnOptions(target="y"), LIMITS)
    assert meaning(dataset.spec) == meaning(CLEAN_SET.spec)
    np.testing.assert_array_equal(dataset.examples.x, CLEAN_SET.examples.x)
    np.testing.assert_array_equal(dataset.examples.y, CLEAN_SET.examples.y)
    np.testing.assert_array_equal(dataset.row_numbers, np.arange(N_ROWS))

    stored = Encoder(TableSpec.model_validate_json(dataset.spec.model_dump_json()))
    np.testing.assert_array_equal(stored.encode_labelled(table)[0].examples.x, CLEAN_SET.examples.x)
    np.testing.assert_array_equal(stored.encode(read(RECORDS)).x, CLEAN_SET.examples.x)

    if form in NEEDS_AN_OPTION:
        code, option, value = NEEDS_AN_OPTION[form]
        assert option in refusal(code, encode, CLEAN_SET, FORMS[form]())
        table = read(FORMS[form](), **{option: value})
    if form != "units":
        labelled, _ = Encoder(CLEAN_SET.spec).encode_labelled(table)
        np.testing.assert_array_equal(labelled.examples.x, CLEAN_SET.examples.x)


@pytest.mark.parametrize("form", ["tsv", "cp1252", "gzip", "zip", "parquet", "arrow file", "xlsx", "json lines"])
def test_a_file_on_disk_may_be_deleted_once_read(form, tmp_path):
    path = tmp_path / "upload"
    path.write_bytes(to_bytes(FORMS[form]()))
    table = read_table(path, ReadOptions(), LIMITS)
    path.unlink()
    np.testing.assert_array_equal(Encoder(CLEAN_SET.spec).encode(table).x, CLEAN_SET.examples.x)
