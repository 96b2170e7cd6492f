"""New rows that are unlike training's."""

import numpy as np
import pytest

from tests.tables.support import LIMITS, build, encode, parquet, to_bytes
from woodlot.tables.encode.encoding import Encoder
from woodlot.tables.formats.json_body import JsonBody
from woodlot.tables.options import ReadOptions
from woodlot.tables.spec import TableSpec

INCOMES = np.random.default_rng(0).lognormal(10.8, 0.6, 500).round().tolist()
DATASET, _ = build({"income": INCOMES, "town": ["u", "v"] * 250, "y": ["a", "b"] * 250})


def rows(*incomes, town="u"):
    return [{"income": income, "town": town} for income in incomes]


@pytest.mark.parametrize("income", [50_000_000, 50, -50_000])
def test_a_number_far_out_of_range_is_named(income):
    encoded = Encoder(DATASET.spec).read(JsonBody(to_bytes(rows(income))), ReadOptions(), LIMITS)
    (warning,) = encoded.warnings
    assert "'income'" in warning
    assert f"'{income}'" in warning


def test_many_more_gaps_are_named_but_a_few_are_not():
    assert "'income' is missing in 50%" in encode(DATASET, rows(*[None, 50_000] * 20)).warnings[0]
    assert encode(DATASET, rows(None)).warnings == encode(DATASET, rows(None, None, None, *INCOMES)).warnings == []


def test_cells_are_counted():
    encoded = encode(DATASET, rows(None, max(INCOMES) + 1, *INCOMES[:9], town="w"))
    assert (encoded.n_missing, encoded.n_unseen, encoded.n_out_of_range, len(encoded.warnings)) == (1, 11, 1, 1)


def test_a_spec_without_ranges_warns_of_nothing():
    stored = DATASET.spec.model_dump(exclude={"n_rows": True, "features": {"__all__": {"extent", "plausible"}}})
    encoder = Encoder(TableSpec.model_validate(stored))
    assert encoder.read(rows(1e12, *[None] * 50), ReadOptions(), LIMITS).warnings == []


def test_held_out_rows_seldom_raise_an_alarm():
    random, n_alarms = np.random.default_rng(0), 0
    for _ in range(40):
        columns = {
            "normal": random.normal(size=500),
            "skewed": random.lognormal(8, 1, 500),
            "rare": random.poisson(0.02, 500),
            "gappy": np.where(random.random(500) < 0.3, np.nan, random.random(500)),
            "y": random.random(500),
        }
        training, held_out = ({name: each[part] for name, each in columns.items()} for part in np.s_[:400, 400:])
        n_alarms += bool(encode(build(parquet(training))[0], parquet(held_out)).warnings)
    assert n_alarms <= 1
