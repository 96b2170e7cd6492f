import io

import numpy as np
import pandas as pd
import pytest

from tests.support.replies import assert_problem, ok
from tests.support.server import post_table
from woodlot.server.api.formats import CSV, PARQUET


def as_frame(reply):
    return pd.DataFrame(reply["rows"], columns=reply["columns"])


def assert_filled(filled, sent):
    assert filled.loc[3, "fever"] == pytest.approx(39, abs=0.5)
    assert filled.loc[4, "ward"] == "west"
    assert filled.loc[5, "seen"].startswith("2024-0")
    assert ((filled == sent) | sent.isna()).all(axis=None)


def test_gaps_are_filled_and_all_else_comes_back_as_sent(client, url, visits):
    filled = as_frame(ok(post_table(client, f"{url}/impute", visits.to_csv(index=False).encode())))
    assert_filled(filled, visits)
    assert filled["ill"].isna().sum() == 2


def test_the_training_table_is_filled_like_a_posted_one(client, url, visits):
    reply = ok(client.get(f"{url}/imputed"))
    filled = as_frame(reply).set_axis(reply["row_numbers"])
    assert_filled(filled, visits.drop(index=[0, 7], columns="note"))
    posted = as_frame(ok(post_table(client, f"{url}/impute", visits)))
    assert (posted.loc[filled.index, filled.columns] == filled).all(axis=None)


@pytest.mark.parametrize(("media_type", "read"), [(CSV, pd.read_csv), (PARQUET, pd.read_parquet)])
def test_files_hold_the_same_table(client, url, visits, media_type, read):
    accept, sent = {"Accept": media_type}, visits.drop(columns="note")
    assert_filled(read(io.BytesIO(post_table(client, f"{url}/impute", sent, accept).content)), sent)
    stored = read(io.BytesIO(client.get(f"{url}/imputed", headers=accept).content))
    pd.testing.assert_frame_equal(stored, as_frame(ok(client.get(f"{url}/imputed"))))


def test_typed_columns_keep_their_types(client, train, visits):
    typed = visits.assign(seen=pd.to_datetime(visits["seen"]), beds=np.arange(60, dtype=np.int32) % 7)
    url = f"/models/{train(typed, target='ill', ignore=['case', 'note'])['id']}/impute"
    filled = pd.read_parquet(io.BytesIO(post_table(client, url, typed, {"Accept": PARQUET}).content))
    assert filled["seen"].notna().all()
    features = ["fever", "ward", "seen", "beds"]
    pd.testing.assert_frame_equal(filled.mask(typed.isna())[features], typed[features])
    first = as_frame(ok(post_table(client, url, typed))).iloc[0]
    assert (first["seen"][:10], repr(first["beds"].item())) == ("2024-07-10", "0")


def test_an_unseen_level_is_no_gap(client, url):
    reply = ok(post_table(client, f"{url}/impute", [{"fever": None, "ward": "north", "seen": "2024-03-11"}]))
    assert reply["rows"][0][1] == "north"
    assert "ward" in reply["warnings"][0]


def test_a_column_that_cannot_be_returned_is_named(client, url):
    reply = ok(post_table(client, f"{url}/impute", [{"fever": 37.0, "ward": "east", "seen": None, "tags": [1]}]))
    assert "tags" in reply["warnings"][0]


def test_an_absent_column_is_named(client, url):
    assert_problem(post_table(client, f"{url}/impute", [{"fever": 37.0, "seen": None}]), 422, None, "ward")
